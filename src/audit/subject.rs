//! Who called what: the part of an audit line that many calls share, and that is costly to mask.

use std::sync::OnceLock;

use super::mask::Mask;
use crate::mcp::caller::{Principal, PrincipalId};

/// A line shows this many bytes of a name.
const LONGEST_NAME: usize = 256;
/// More is masked than is shown, so that cutting a name cannot expose the start of a secret.
const LONGEST_MASKED: usize = 4096;

pub struct CallSubject {
    pub(super) principal: String,
    pub(super) principal_id: PrincipalId,
    pub(super) method: &'static str,
    /// The built-in tool through which the call was made, if any.
    pub(super) via: Option<&'static str>,
    unmasked: SubjectNames,
    /// The writer's thread fills this in for the first line, and later lines reuse it.
    masked: OnceLock<SubjectNames>,
}

/// The texts of a subject that the client chose, and that may therefore hold a secret.
pub(super) struct SubjectNames {
    pub client: Option<String>,
    /// The name of the tool or prompt, or the URI of the resource.
    pub target: String,
}

impl CallSubject {
    pub fn new(
        principal: &Principal,
        client: Option<&str>,
        method: &'static str,
        name: &str,
        via: Option<&'static str>,
    ) -> Self {
        let unmasked = SubjectNames {
            client: client.map(|client| cut(client, LONGEST_MASKED)),
            target: cut(name, LONGEST_MASKED),
        };
        Self {
            principal: principal.name.clone(),
            principal_id: principal.id,
            method,
            via,
            unmasked,
            masked: OnceLock::new(),
        }
    }

    pub(super) fn masked_names(&self, mask: &Mask) -> &SubjectNames {
        self.masked.get_or_init(|| SubjectNames {
            client: self.unmasked.client.as_deref().map(|client| mask_name(client, mask)),
            target: mask_name(&self.unmasked.target, mask),
        })
    }

    /// Estimates the memory that the subject holds.
    pub(super) fn size(&self) -> usize {
        self.unmasked.target.len() + self.unmasked.client.as_ref().map_or(0, String::len)
    }
}

/// Names a caller for a person: the principal, which kitbag has verified, and after it the name that
/// the client has chosen for itself.
pub fn caller_label(principal: &str, client: Option<&str>) -> String {
    match client {
        Some(client) if client != principal => format!("{principal} ({client})"),
        _ => principal.to_owned(),
    }
}

/// A single word, as most tools' names are, is checked only against the known secrets. Anything
/// else, such as a URI, is also searched for what looks like a secret.
fn mask_name(name: &str, mask: &Mask) -> String {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    let masked = if is_word { mask.prose(name) } else { mask.text(name) };
    cut(&masked, LONGEST_NAME)
}

fn cut(text: &str, bytes: usize) -> String {
    text[..text.floor_char_boundary(bytes)].to_owned()
}
