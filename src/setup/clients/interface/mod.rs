//! What kitbag must know of a client, and the tools with which a client's file says it.
//!
//! Each file in `known` fills in one [`ClientApp`]. No field has a default, so a client that lacks
//! a part does not compile. All other code works from these fields, and never asks which client
//! it has.

pub mod agents;
pub mod folders;
pub mod kitbag_entry;
pub mod rule;
pub mod rule_reader;
pub mod section;
pub mod variables;
pub mod write_back;

use std::collections::HashSet;
use std::path::Path;

use serde::{Serialize, Serializer};
use serde_json::Value;

use crate::Diagnostic;
use crate::harness::real_path;
use crate::util::dirs::Dirs;
use agents::AgentFolders;
use kitbag_entry::KitbagEntryForm;
use rule::{ClientRule, Place, ToolNamer};
use rule_reader::RuleReader;
use section::{OtherProjects, RulePath, Section, SettingsLevel};
use variables::VariableContext;
use write_back::{RestoredServer, ToolRestriction};

/// An agent or editor that keeps MCP settings of its own.
pub struct ClientApp {
    /// The name on the command line and in JSON output. The file names of stored `connect` records
    /// start with it, so it must never change.
    pub id: &'static str,
    /// Other names that the command line accepts.
    pub aliases: &'static [&'static str],
    /// The name in messages.
    pub title: &'static str,
    pub files: SettingsFiles,
    pub entries: EntryDialect,
    pub kitbag_entry: KitbagEntryForm,
    pub rules: RuleDialect,
    /// This is `None` for a client whose subagents, skills and commands have no rules about tools.
    pub agents: Option<AgentFolders>,
    pub write_back: WriteBack,
    pub abilities: Abilities,
}

/// Where a client keeps its servers and its rules.
pub struct SettingsFiles {
    /// Gives the user's lists of servers. There is at least one, and kitbag is registered in the
    /// first.
    pub user_sections: fn(&Dirs) -> Vec<Section>,
    /// Gives the lists of servers of the project with this root. kitbag is registered in the first.
    pub project_sections: fn(&Dirs, root: &Path) -> Vec<Section>,
    /// Gives the files whose rules and switches hold in the folder `here`, in rising precedence,
    /// with the user's main file first. `with_servers` are the files of the sections, in that order.
    pub rule_files: fn(&Dirs, here: &Path, with_servers: Vec<RulePath>) -> Vec<RulePath>,
    /// The keys beside a list of servers that the client's other functions look at. The rest of a
    /// large file is not parsed.
    pub keys_beside_servers: &'static [&'static str],
    /// Reads the settings of all the user's projects, for a client that keeps them in one place.
    pub all_projects: fn(&Dirs) -> OtherProjects,
    /// Says why the client ignores `file`, which belongs to the project at `root`. It gives `None`
    /// if the client reads the file.
    pub why_untrusted: fn(file: &Path, root: &Path, user_settings: &Value) -> Option<Diagnostic>,
}

/// How a client reads the entry of a server. The names of an entry's keys are not listed here,
/// because `servers::translate` accepts every client's names from any client.
pub struct EntryDialect {
    /// Rewrites the variables in one text of an entry in kitbag's syntax. A variable that kitbag
    /// has no equal of is kept as plain text, and is added to `unsupported`.
    pub translate_variables:
        fn(&VariableContext, text: &str, unsupported: &mut Vec<String>) -> String,
    /// The unit of an entry's `timeout`.
    pub timeout_unit: TimeUnit,
    /// The client starts a server in the folder that the user has open.
    pub has_workspace: bool,
    /// The client merges entries of one name from several files, so a project may change just a
    /// few keys of a user's entry.
    pub merges_entries: bool,
    /// Tells whether one of the client's files switches off the server `name`, whose entry is in a
    /// section of that level.
    pub is_switched_off: fn(settings: &Value, name: &str, SettingsLevel) -> bool,
}

#[derive(Clone, Copy)]
pub enum TimeUnit {
    Seconds,
    Milliseconds,
}

/// How a client writes its rules about tools.
pub struct RuleDialect {
    pub tool_name: ToolNamer,
    /// Reads the rules that may concern one server, in rising precedence.
    pub read: fn(&RuleReader) -> Vec<ClientRule>,
    /// Gives the place for a rule that lets one of kitbag's tools run without a question. It gives
    /// `None` if the client's files cannot say that.
    pub approval_place: fn(&RuleReader) -> Option<Place>,
    pub server_allowlist: Option<ServerAllowlist>,
}

/// A list in a client's settings that names the only servers which it starts. The client also runs
/// the tools of those servers without asking.
pub struct ServerAllowlist {
    /// The keys that lead to the list.
    pub keys: &'static [&'static str],
    /// Gives a rule that makes the client ask about a tool of kitbag's in spite of the list.
    pub ask_rule: fn(&RuleReader) -> Option<ClientRule>,
}

/// How `disconnect` gives a restored server the limits that its toolkit had. Each function returns
/// false if the client's files cannot say all of what is asked, and the user is then warned.
pub struct WriteBack {
    pub restrict_tool: fn(&mut RestoredServer, &ToolRestriction) -> bool,
    pub switch_off: fn(&mut RestoredServer) -> bool,
}

/// What a client is known to do with the tools that it is served.
pub struct Abilities {
    /// The client shows the form of an elicitation.
    pub shows_forms: bool,
    /// The client lists tools again after `notifications/tools/list_changed`.
    pub follows_list_changes: bool,
    /// The most tools that the client accepts.
    pub max_tools: Option<usize>,
}

impl ClientApp {
    /// Tells whether the client has left settings, or a folder for them, in the user's home.
    pub fn is_installed(&self, dirs: &Dirs) -> bool {
        let has_folder = |file: &Path| file.parent().is_some_and(|p| p != dirs.home && p.is_dir());
        let sections = (self.files.user_sections)(dirs);
        sections.iter().any(|section| section.file.exists() || has_folder(&section.file))
    }

    /// Gives the project's sections, then the user's. There is always at least one.
    pub fn sections(&self, dirs: &Dirs, project: Option<&Path>) -> Vec<Section> {
        let user = (self.files.user_sections)(dirs);
        let mut sections = match project {
            Some(root) => (self.files.project_sections)(dirs, root),
            None => Vec::new(),
        };
        // When the project is the home folder, its file is the user's own.
        sections.retain(|section| !user.iter().any(|own| own.is_same_as(section)));
        sections.extend(user);
        sections
    }

    /// Gives the files whose rules and switches hold in the folder `here`, each of them once.
    pub fn rule_files(&self, dirs: &Dirs, here: &Path) -> Vec<RulePath> {
        let mut sections = self.sections(dirs, Some(here));
        sections.sort_by_key(|section| section.level != SettingsLevel::User);
        let with_servers = sections.into_iter().map(|it| (it.file, Some(it.level))).collect();
        let mut files = (self.files.rule_files)(dirs, here, with_servers);
        let mut seen = HashSet::new();
        files.retain(|(file, _)| seen.insert(real_path(file)));
        files
    }

    /// Gives the name by which the client's rules know a tool. Wildcards in `tool` are kept.
    pub fn tool_name(&self, server: &str, tool: &str) -> String {
        (self.rules.tool_name)(server, tool)
    }
}

impl PartialEq for ClientApp {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Serialize for ClientApp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.id)
    }
}
