//! Hiding secrets in what a client or a toolkit wrote, before it is recorded or shown.

use crate::harness::{Sensitive, is_secret_name};
use crate::mcp::{Json, Object};
use crate::supervisor::ToolkitDirectory;
use crate::util::secrets::Secrets;

const HIDDEN: Json = Json::literal(r#""***""#);
/// Values that are nested deeper than this are hidden without being read.
const DEEPEST: usize = 32;

/// Hides the secrets of every toolkit, and the host's own tokens and signing key.
pub struct Mask(Secrets);

impl Mask {
    pub fn new(directory: &ToolkitDirectory) -> Self {
        let plan = directory.plan();
        let options = directory.options();
        let specs: Vec<_> = plan.toolkits.values().filter_map(|toolkit| toolkit.spec()).collect();
        let of_toolkits = specs.iter().map(|spec| &spec.secrets);
        let tokens = options.http.tokens.iter().map(|token| &token.value);
        let own = Secrets::new(tokens.chain(&options.http.signing_key).cloned());
        Self(Secrets::union(of_toolkits.chain([&own])))
    }

    #[cfg(test)]
    pub(super) fn empty() -> Self {
        Self(Secrets::default())
    }

    /// Hides the known secrets and whatever looks like one, such as the password in an address.
    pub fn text(&self, text: &str) -> String {
        let text = self.0.mask(text);
        let mut found = Sensitive::default();
        found.text(&text);
        found.finish().mask(&text).into_owned()
    }

    /// Hides the known secrets alone, so that prose about tokens and keys stays readable.
    pub fn prose(&self, text: &str) -> String {
        self.0.mask(text).into_owned()
    }

    /// Masks every text in `arguments`, and hides each member that is named like a secret.
    pub fn arguments(&self, arguments: &Json) -> Json {
        self.value(arguments, DEEPEST)
    }

    fn value(&self, value: &Json, depth: usize) -> Json {
        let Some(depth) = depth.checked_sub(1) else { return HIDDEN };
        if let Some(members) = value.object() {
            let mut masked = Object::default();
            for (key, value) in members.iter() {
                let value = if is_secret_name(&key) { HIDDEN } else { self.value(value, depth) };
                masked.push(&self.text(&key), value);
            }
            masked.into()
        } else if let Some(items) = value.items() {
            Json::array(items.iter().map(|item| self.value(item, depth)))
        } else if let Some(text) = value.as_str() {
            self.text(&text).as_str().into()
        } else if self.0.mask(value.text()) == value.text() {
            value.clone()
        } else {
            HIDDEN
        }
    }
}
