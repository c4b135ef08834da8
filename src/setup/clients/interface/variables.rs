//! Each client's way of writing variables, in kitbag's.

use std::path::Path;

use serde_json::Value;

use crate::setup::clients::client::Client;
use crate::setup::template::{Segment, literal, reference, rewrite, variable_of};
use crate::setup::variable_name;

pub struct Variables<'a> {
    pub client: Client,
    pub server: &'a str,
    /// The `inputs` of a VS Code file.
    pub inputs: &'a Value,
    pub project: Option<&'a Path>,
}

impl Variables<'_> {
    /// Adds to `lost` what has no equal, which is then kept as text.
    pub fn translate(&self, text: &str, lost: &mut Vec<String>) -> String {
        if matches!(self.client, Client::ClaudeDesktop | Client::Zed | Client::Codex) {
            return literal(text);
        }
        if self.client == Client::Opencode {
            return self.translate_braces(text);
        }
        rewrite(text, |segment| match segment {
            Segment::Reference(inside)
                if self.client == Client::Cline && !inside.starts_with("env:") =>
            {
                literal(&reference(inside))
            }
            Segment::Text(text) if self.client == Client::Copilot => with_bare_variables(text),
            Segment::Text(text) if self.client == Client::Gemini => with_bare_variables(text),
            Segment::Text(text) => literal(text),
            Segment::Reference(inside) => self.translate_reference(inside).unwrap_or_else(|| {
                lost.push(format!("`{}`", reference(inside)));
                literal(&reference(inside))
            }),
        })
    }

    /// opencode writes `{env:NAME}` and `{file:PATH}`, with no `$`.
    fn translate_braces(&self, text: &str) -> String {
        let found = text.match_indices('{').find_map(|(at, _)| {
            let (inside, rest) = text[at + 1..].split_once('}')?;
            let is_variable = inside.starts_with("env:") || inside.starts_with("file:");
            Some((&text[..at], self.translate_reference(inside).filter(|_| is_variable)?, rest))
        });
        match found {
            Some((before, variable, rest)) => {
                literal(before) + &variable + &self.translate_braces(rest)
            }
            None => literal(text),
        }
    }

    fn translate_reference(&self, inside: &str) -> Option<String> {
        let (name, default) = variable_of(inside);
        match name.split_once(':').unwrap_or(("", name)) {
            ("", "workspaceRoot" | "CLAUDE_PROJECT_DIR") | ("workspaceFolder", _) => {
                Some(reference("workspaceFolder"))
            }
            ("", "workspaceFolderBasename") => Some(literal(self.project?.file_name()?.to_str()?)),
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

/// Gemini CLI leaves a `$word` that is not set as it is, and a password may hold one.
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
