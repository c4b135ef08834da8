//! Reads a `.env.example`, which names variables and describes them. Its values are never used.

use std::collections::BTreeMap;
use std::path::Path;

use super::{StatementKind, statements};
use crate::harness::file_names::EXAMPLE_ENV_FILE;
use crate::harness::secrets::sensitive::{holds_secret, is_secret_name};
use crate::harness::text::read_text_lossy;
use crate::util::text::cut;

const LONGEST_DESCRIPTION: usize = 600;

pub struct ExampleVariable {
    /// The comments just above the variable's line, and the one at its end.
    pub description: Option<String>,
    /// This is true if each person has to supply a value: the example has none, or has only a
    /// stand-in for a secret.
    pub wants_value: bool,
}

impl ExampleVariable {
    /// Reads the `.env.example` in `folder`. It only describes, so one that cannot be read names
    /// nothing, and a bad line is passed over.
    pub fn all_in(folder: &Path) -> BTreeMap<String, Self> {
        let text = read_text_lossy(&folder.join(EXAMPLE_ENV_FILE)).unwrap_or_default();
        let mut variables = BTreeMap::new();
        let mut comments = Vec::new();
        for statement in statements(&text) {
            let line = statement.text.trim();
            if let StatementKind::Assignment { name, value } = &statement.kind {
                comments.extend(statement.comment());
                let wants_value = value.is_empty() || is_secret_name(name) || holds_secret(value);
                let description = description(&comments);
                variables.insert((*name).to_owned(), Self { description, wants_value });
            }
            if line.starts_with('#') && !is_switched_off(line) {
                comments.push(line);
            } else {
                comments.clear();
            }
        }
        variables
    }

    /// Tells whether the description calls the variable optional, as in `# Optional: a proxy`.
    pub fn is_optional(&self) -> bool {
        let description = self.description.as_deref().unwrap_or_default().to_lowercase();
        description.starts_with("optional") || description.contains("(optional")
    }
}

/// Tells whether a comment is a line such as `# PORT=80`. The comments above it describe that
/// variable, and not the next one.
fn is_switched_off(comment: &str) -> bool {
    let first = statements(comment.trim_start_matches('#')).next();
    first.is_some_and(|it| matches!(it.kind, StatementKind::Assignment { .. }))
}

fn description(comments: &[&str]) -> Option<String> {
    let texts = comments.iter().map(|comment| comment.trim().trim_start_matches('#').trim());
    // A line with no letter or digit is a ruler.
    let texts: Vec<_> = texts.filter(|text| text.contains(char::is_alphanumeric)).collect();
    if texts.is_empty() { None } else { Some(cut(&texts.join(" "), LONGEST_DESCRIPTION)) }
}
