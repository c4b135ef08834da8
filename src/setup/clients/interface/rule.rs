//! One rule about tools, whichever client it is from.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;

use globset::{Glob, GlobMatcher};
use serde_json::Value;

use super::section::SettingsLevel;

/// Each toolkit's tools, or why it did not start. A toolkit that was never tried is absent.
pub type ToolLists = HashMap<String, Result<Vec<ListedTool>, String>>;

/// A tool of a server that kitbag serves too.
pub struct ListedTool {
    /// The server's own name for the tool.
    pub own: String,
    /// kitbag's name for the tool. It is `None` if the toolkit's settings filter the tool out.
    pub exposed: Option<String>,
    /// A rule of kitbag's makes a person approve each call.
    pub asks: bool,
}

/// What a rule says of a tool. The variants go from the least strict to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Decision {
    Allow,
    Ask,
    Deny,
}

pub struct ClientRule {
    pub decision: Decision,
    /// A glob of the names that a [`ToolNamer`] gives.
    pub pattern: String,
    pub matcher: Option<GlobMatcher>,
    /// The rule holds only for some agents, modes or arguments.
    pub is_conditional: bool,
    pub place: Place,
    /// The rule as it is written, if it is an item of the list at its place. This is what is
    /// removed with its server.
    pub item: Option<Value>,
}

/// Where and how a rule is written for kitbag's tools.
#[derive(Clone)]
pub struct Place {
    pub file: PathBuf,
    /// The level of the file that had the rule. If that file has none, kitbag may not edit it, and
    /// `file` is the user's main file instead.
    pub level: Option<SettingsLevel>,
    /// The keys that lead to a list or an object of rules.
    pub keys: Vec<String>,
    pub takes_globs: bool,
    /// Spells the rule for one of kitbag's tool names.
    pub spell: Speller,
}

/// Gives the name by which a client's rules know a server's tool. Wildcards in `tool` are kept.
pub type ToolNamer = fn(server: &str, tool: &str) -> String;

pub type Speller = Rc<dyn Fn(&str) -> Spelling>;

pub enum Spelling {
    Item(Value),
    /// An item of a list in which the last rule that matches wins.
    OrderedItem(Value),
    Member(String, Value),
}

impl ClientRule {
    pub fn new(decision: Decision, pattern: String, place: Place) -> Self {
        let matcher = matcher(&pattern);
        Self { decision, matcher, pattern, is_conditional: false, place, item: None }
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matcher.as_ref().map_or(self.pattern == name, |matcher| matcher.is_match(name))
    }

    /// Tells whether the rule may match some name that begins with `start`.
    pub fn may_match_from(&self, start: &str) -> bool {
        match self.pattern.split_once(['*', '?']) {
            Some((literal, _)) => literal.starts_with(start) || start.starts_with(literal),
            None => self.pattern.starts_with(start),
        }
    }
}

/// Gives `None` for a name with no wildcard. Clients know only the wildcards `*` and `?`.
pub fn matcher(pattern: &str) -> Option<GlobMatcher> {
    if !pattern.contains(['*', '?']) {
        return None;
    }
    Some(Glob::new(&as_glob(pattern)).ok()?.compile_matcher())
}

/// Turns a client's pattern into a glob of kitbag's, in which more characters are special.
pub fn as_glob(pattern: &str) -> String {
    globset::escape(pattern).replace("[*]", "*").replace("[?]", "?")
}

pub fn server_colon_tool(server: &str, tool: &str) -> String {
    format!("{server}:{tool}")
}

pub fn server_slash_tool(server: &str, tool: &str) -> String {
    format!("{server}/{tool}")
}

/// Replaces with `_` each character that is neither an ASCII letter or digit nor among `kept`.
pub fn sanitized(name: &str, kept: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric() && !kept.contains(c), "_")
}
