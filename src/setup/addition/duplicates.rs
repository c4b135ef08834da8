//! Refuses a server that a toolkit has already. Rules and switches belong to a toolkit's name, so a
//! second toolkit for the same server would have none of them.

use std::env;

use serde_json::Value;
use url::Url;

use super::harnesses::HarnessesAsRead;
use crate::Diagnostic;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::setup::template::{self, TemplateSegment};
use crate::setup::{Draft, DraftFolder, Editor, Fingerprint, edit};
use crate::util::json::each_string;

/// What tells an entry for the same server from any other.
pub(super) enum ServerMark {
    /// The address or the package, in one spelling.
    Program(String),
    /// Text that any entry for a detected service would contain. Its package may serve others too.
    Service(String),
}

impl ServerMark {
    pub(super) fn of_published(draft: &Draft) -> Self {
        let mut entry = Value::from(draft.entry.clone());
        if let Some(DraftFolder::Files(files)) = &draft.folder
            && let Some((_, text)) = files.iter().find(|(name, _)| *name == TOOLKIT_FILE)
        {
            entry = serde_json::from_str(text).unwrap_or(entry);
        }
        Self::Program(program_of(&entry))
    }

    /// Fails if a toolkit of either harness has this server, whether or not it runs.
    pub(super) fn check_new(&self, harnesses: &HarnessesAsRead) -> Result<(), Diagnostic> {
        for location in harnesses.harnesses.locations() {
            let editor = Editor { location: location.clone() };
            let mut entries = editor.all_entries()?;
            for toolkit in harnesses.plan.entries.iter().filter(|it| it.scope == location.scope) {
                let file = toolkit.path.join(TOOLKIT_FILE);
                if file.is_file() {
                    entries.push((toolkit.name.clone(), edit::read(&file)?));
                }
            }
            for (name, entry) in entries {
                let is_same = match self {
                    Self::Program(program) => {
                        !program.is_empty()
                            && *program == program_of(&filled(entry, &name, &editor))
                    }
                    Self::Service(text) => entry.to_string().contains(text),
                };
                if is_same {
                    let why = format!("the toolkit `{name}` has this server already");
                    return Err(Diagnostic::new(why).hint(
                        "use that one; only the user can enable it, change its rules, or add a \
                         second with `kitbag add`",
                    ));
                }
            }
        }
        Ok(())
    }
}

/// Fills in the entry's variables. A disabled toolkit has no spec that would have them.
fn filled(mut entry: Value, toolkit: &str, editor: &Editor) -> Value {
    let stored = editor.dotenv_values(toolkit);
    each_string(&mut entry, &mut |text| {
        *text = template::rewrite(text, |segment| {
            let TemplateSegment::Reference(inside) = segment else { return segment.written() };
            let (name, default) = template::variable_of(inside);
            let value = stored.get(name).cloned().or_else(|| env::var(name).ok());
            value.or(default.map(String::from)).unwrap_or_else(|| template::reference(inside))
        });
    });
    entry
}

/// Gives the entry's address or package, without what may differ while the server stays the same.
fn program_of(entry: &Value) -> String {
    let fingerprint = Fingerprint::of(entry, &Default::default());
    let program = fingerprint.program().to_lowercase();
    let Ok(url) = Url::parse(&program) else {
        let package = program.split(['[', '<', '>', '~', '!', ' ']).next().unwrap_or_default();
        return package.replace(['_', '.'], "-");
    };
    let host = match url.host_str().unwrap_or_default().trim_end_matches('.') {
        "127.0.0.1" | "[::1]" => "localhost",
        host => host,
    };
    format!("{host}:{}{}", url.port().unwrap_or_default(), url.path().trim_end_matches('/'))
}
