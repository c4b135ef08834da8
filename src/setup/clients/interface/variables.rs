//! Rewriting the variables in a client's entry in kitbag's syntax. These are the forms that several
//! clients share.

use std::path::Path;

use serde_json::Value;

use crate::setup::template::{TemplateSegment, literal, reference, rewrite, variable_of};
use crate::setup::variable_name;

/// What the variables of one server's entry may refer to.
pub struct VariableContext<'a> {
    pub server: &'a str,
    /// The `inputs` beside the list of servers, which describe the values that the user is asked for.
    pub inputs: &'a Value,
    pub project: Option<&'a Path>,
}

/// Translates a text of a client that expands no variables.
pub fn no_variables(_: &VariableContext, text: &str, _: &mut Vec<String>) -> String {
    literal(text)
}

/// Translates a text of a client that expands `${NAME}` and its relatives.
pub fn braced(variables: &VariableContext, text: &str, unsupported: &mut Vec<String>) -> String {
    rewrite(text, |segment| match segment {
        TemplateSegment::Text(text) => literal(text),
        TemplateSegment::Reference(inside) => variables.reference_or_text(inside, unsupported),
    })
}

/// Translates a text of a client that expands `$NAME` as well as `${NAME}`.
pub fn braced_or_bare(
    variables: &VariableContext,
    text: &str,
    unsupported: &mut Vec<String>,
) -> String {
    rewrite(text, |segment| match segment {
        TemplateSegment::Text(text) => with_bare_variables(text),
        TemplateSegment::Reference(inside) => variables.reference_or_text(inside, unsupported),
    })
}

impl VariableContext<'_> {
    /// Translates `${inside}`. If kitbag has no equal of it, it is kept as plain text and added to
    /// `unsupported`.
    pub fn reference_or_text(&self, inside: &str, unsupported: &mut Vec<String>) -> String {
        self.translate_reference(inside).unwrap_or_else(|| {
            unsupported.push(format!("`{}`", reference(inside)));
            literal(&reference(inside))
        })
    }

    /// Translates what stands between a reference's braces, or gives `None` if kitbag has no equal
    /// of it. A value that the client asks for, or reads from a file, becomes a variable for the
    /// user to set.
    pub fn translate_reference(&self, inside: &str) -> Option<String> {
        let (name, default) = variable_of(inside);
        match name.split_once(':').unwrap_or(("", name)) {
            ("", "workspaceRoot" | "CLAUDE_PROJECT_DIR") | ("workspaceFolder", _) => {
                Some(reference("workspaceFolder"))
            }
            ("", "workspaceFolderBasename") if self.project.is_some() => {
                Some(literal(self.project?.file_name()?.to_str()?))
            }
            ("", "pathSeparator" | "/") => Some("/".into()),
            ("", _) if is_name(name) => Some(with_default(name, default)),
            ("input", id) => {
                let mut inputs = self.inputs.as_array().into_iter().flatten();
                let input = inputs.rfind(|it| it["id"] == id && it["password"] != true);
                let default = input.and_then(|input| input["default"].as_str()).map(literal);
                Some(with_default(&variable_name(self.server, id), default.as_deref()))
            }
            ("file", path) => {
                let label = Path::new(path).file_stem()?.to_str()?;
                Some(reference(&variable_name(self.server, label)))
            }
            _ => None,
        }
    }
}

fn with_default(name: &str, default: Option<&str>) -> String {
    default.map_or_else(|| reference(name), |default| reference(&format!("{name}:-{default}")))
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Turns each `$NAME` into a reference, if the name is set or looks like that of a variable. Any other
/// `$word` stays text, because a client leaves an unset one as it is and a password may hold one.
fn with_bare_variables(text: &str) -> String {
    let mut parts = text.split('$');
    let mut written = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let end = part.find(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let (name, rest) = part.split_at(end.unwrap_or(part.len()));
        let is_usual = name.starts_with(char::is_uppercase)
            && !name.contains(char::is_lowercase)
            && !written.ends_with(char::is_alphanumeric);
        if !written.ends_with('$') && (is_usual || std::env::var_os(name).is_some()) {
            written.extend([&reference(name), rest]);
        } else {
            written += &literal(&format!("${part}"));
        }
    }
    written
}
