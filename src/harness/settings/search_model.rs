//! The setting `kitbag.search.model`.

use std::path::{Path, PathBuf};

use super::json::Node;
use crate::Diagnostic;

#[derive(Clone, Debug, PartialEq)]
pub enum SearchModel {
    /// `OWNER/NAME` on Hugging Face.
    Hub(String),
    Folder(PathBuf),
}

impl SearchModel {
    pub const DEFAULT: &str = "Xenova/all-MiniLM-L6-v2";
    pub const SUGGESTION: &str = "to search by meaning too, put \"kitbag\": {\"search\": \
        {\"model\": true}} in the settings, and `kitbag sync` fetches a model of 23 MB";

    pub fn read(node: &Node, home: &Path) -> Result<Option<Self>, Diagnostic> {
        if let Ok(is_on) = node.flag() {
            return Ok(if is_on { Some(Self::Hub(Self::DEFAULT.into())) } else { None });
        }
        let expected = |_| node.expected("true, a name on Hugging Face, or a folder", "true");
        let text = node.text().map_err(expected)?;
        let folder = node.path(home).map_err(expected)?;
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let is_name =
            text.split_once('/').is_some_and(|(owner, name)| is_part(owner) && is_part(name));
        Ok(Some(if is_name && !folder.is_dir() { Self::Hub(text) } else { Self::Folder(folder) }))
    }
}
