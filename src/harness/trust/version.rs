//! Names a part of a project's file, and holds one version of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::Value;

use crate::util::files::digest;

/// The text of a larger file is neither kept nor shown. Its digest still counts.
pub const MOST_TEXT_BYTES: usize = 1 << 20;
/// In a settings file, the name of an entry's part starts with this.
pub const ENTRY: &str = "toolkits.";
/// In a settings file, the name of an option's part starts with this.
pub const OPTION: &str = "kitbag.";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartName {
    /// The file's path from the project's root, with no link followed.
    pub file: String,
    pub part: String,
}

/// What a part holds. The default stands for a part that is absent.
#[derive(Clone, Debug, Default)]
pub struct Version {
    pub digest: String,
    /// The text is empty if the content is not text or is too large.
    pub text: Arc<str>,
}

pub type Parts = BTreeMap<String, Version>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileKind {
    Source,
    Link,
    ToolkitJson,
    /// A settings file, which has a part for each entry and each option.
    Settings,
    /// A lock, which has a part for each toolkit.
    Lock,
    /// A `.env` file, which has a part for each variable.
    Variables,
}

impl Version {
    /// Line ends make no difference, since git may change them on the way to the work tree.
    pub fn of(bytes: &[u8]) -> Self {
        match str::from_utf8(bytes) {
            Ok(text) if bytes.len() <= MOST_TEXT_BYTES => {
                let text = text.replace("\r\n", "\n");
                Self { digest: digest([&text]), text: text.into() }
            }
            _ => Self { digest: digest([bytes]), text: "".into() },
        }
    }

    pub fn of_json(value: &Value) -> Self {
        let text = format!("{value:#}\n");
        Self { digest: digest([&text]), text: text.into() }
    }
}
