//! Who called what: the part of an audit line that many calls share, and that is costly to mask.

use std::sync::OnceLock;

use serde::Serialize;

use super::mask::Mask;
use crate::mcp::Json;

const LONGEST_NAME: usize = 256;
/// More is masked than is shown, so that the cut cannot expose the start of a secret.
const LONGEST_MASKED: usize = 4096;

pub struct Subject {
    members: Members,
    masked: OnceLock<Json>,
}

/// In the order of the audit line.
#[derive(Serialize)]
struct Members {
    principal: String,
    client: Option<String>,
    method: &'static str,
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    via: Option<&'static str>,
}

impl Subject {
    pub fn new(
        principal: &str,
        client: Option<&str>,
        method: &'static str,
        name: &str,
        via: Option<&'static str>,
    ) -> Self {
        let members = Members {
            principal: principal.into(),
            client: client.map(|name| cut(name, LONGEST_MASKED).into()),
            method,
            name: cut(name, LONGEST_MASKED).into(),
            via,
        };
        Self { members, masked: OnceLock::new() }
    }

    /// Its members as JSON, without the braces around them.
    pub fn masked(&self, mask: &Mask) -> &[u8] {
        let object = self.masked.get_or_init(|| {
            let hide = |text: &str| {
                let is_word = text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
                cut(&if is_word { mask.prose(text) } else { mask.text(text) }, LONGEST_NAME).into()
            };
            let Members { principal, client, name, .. } = &self.members;
            let (client, name) = (client.as_deref().map(hide), hide(name));
            Json::of(&Members { principal: principal.clone(), client, name, ..self.members })
        });
        &object.bytes()[1..object.bytes().len() - 1]
    }

    pub fn principal(&self) -> &str {
        &self.members.principal
    }

    /// About the memory that it holds.
    pub fn size(&self) -> usize {
        self.members.name.len() + self.members.client.as_ref().map_or(0, String::len)
    }
}

fn cut(text: &str, bytes: usize) -> &str {
    &text[..text.floor_char_boundary(bytes)]
}
