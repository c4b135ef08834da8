//! Where a client keeps the files of its subagents, skills and commands, and what they can say.

use std::path::PathBuf;

use super::section::{OtherProjects, RuleFile};
use crate::util::dirs::Dirs;

pub struct AgentFolders {
    /// Gives the user's own folders.
    pub user: fn(&Dirs) -> Vec<PathBuf>,
    /// The name of the folder in a project, and in each folder above it up to the repository's top.
    pub project: &'static str,
    /// Gives the folders whose rules hold too, but whose files are not kitbag's to edit.
    pub foreign: fn(&[RuleFile], &OtherProjects) -> Vec<PathBuf>,
    /// The subfolders of all those folders that are searched. In one named `skills`, only the files
    /// named `SKILL.md` count.
    pub subfolders: &'static [&'static str],
    pub format: AgentFormat,
}

#[derive(Clone, Copy)]
pub enum AgentFormat {
    /// An agent is a Markdown file with rules in its front matter.
    Markdown {
        /// The keys of the front matter that name tools or servers.
        keys: &'static [(&'static str, KeyMeaning)],
        /// A name under those keys may have a wildcard in any place.
        takes_globs: bool,
    },
    /// An agent is a TOML file of settings, which may switch a server off or filter its tools.
    Toml {
        /// The key of the table that has the servers' settings.
        servers_key: &'static str,
    },
}

/// What a key of the front matter says about the tools that it names.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyMeaning {
    /// The agent has only the listed tools.
    Allowlist,
    /// The listed tools run without asking.
    Approvals,
    /// The agent lacks the listed tools.
    Denials,
    /// The value maps each pattern to a decision.
    Permissions,
    /// The value names whole servers. kitbag's name cannot be added there, because it would stand
    /// for all of kitbag's toolkits.
    Servers,
    /// The value cannot be rewritten safely. A hook is an example, since its script may look at the
    /// tool's name too.
    Opaque,
}
