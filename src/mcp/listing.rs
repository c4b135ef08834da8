//! The tools, prompts, resources and instructions that one toolkit offers, under its own names.

use std::fmt;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde::{Deserialize, Serialize};

use super::mend::{mend_members, mend_schemas};
use super::parts::{ByPart, Part};
use crate::mcp::{Json, Object, protocol};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Tool,
    Prompt,
    Resource,
    Template,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Tool, Self::Prompt, Self::Resource, Self::Template];

    pub fn listed_by(method: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.method() == method)
    }

    pub fn method(self) -> &'static str {
        match self {
            Self::Tool => protocol::LIST_TOOLS,
            Self::Prompt => protocol::LIST_PROMPTS,
            Self::Resource => protocol::LIST_RESOURCES,
            Self::Template => protocol::LIST_TEMPLATES,
        }
    }

    /// Returns the key under which a list result holds items of this kind.
    pub fn member(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource => "resources",
            Self::Template => "resourceTemplates",
        }
    }

    pub fn capability(self) -> &'static str {
        match self {
            Self::Tool => "tools",
            Self::Prompt => "prompts",
            Self::Resource | Self::Template => "resources",
        }
    }

    pub fn part(self) -> Part {
        match self {
            Self::Tool => Part::Tool,
            Self::Prompt => Part::Prompt,
            Self::Resource => Part::Resource,
            Self::Template => Part::Template,
        }
    }

    /// Returns the key of the member that identifies an item of this kind, as a request names it.
    pub fn key(self) -> &'static str {
        match self {
            Self::Tool | Self::Prompt => "name",
            Self::Resource => "uri",
            Self::Template => "uriTemplate",
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.part().fmt(f)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listing {
    pub capabilities: Json,
    pub instructions: Option<String>,
    pub tools: Vec<Item>,
    pub prompts: Vec<Item>,
    pub resources: Vec<Item>,
    pub templates: Vec<Item>,
    /// Skills are kept only to notice changes. Clients get a toolkit's skills from the toolkit
    /// itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skills: Vec<Item>,
    /// A sentence for each item that was left out or mended, which says why.
    pub warnings: Vec<String>,
    /// The items that have changed or appeared since the user accepted the toolkit's definitions.
    #[serde(default, skip_serializing_if = "ByPart::is_empty")]
    pub marks: ByPart<Mark>,
}

/// A note that the user has not accepted an item as it is now.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    /// The definition that the user did accept. A new item has none.
    pub accepted: Option<Json>,
    /// The id of the running instance that made the change. The change counts as accepted for as
    /// long as that instance runs.
    #[serde(skip)]
    pub excused_for: Option<u64>,
}

impl Listing {
    pub fn new(capabilities: Json, instructions: Option<String>) -> Self {
        Self {
            capabilities,
            instructions,
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Vec::new(),
            templates: Vec::new(),
            skills: Vec::new(),
            warnings: Vec::new(),
            marks: ByPart::default(),
        }
    }

    /// Tells whether two listings have the same items and instructions, whatever their warnings and
    /// marks.
    pub fn has_same_definitions(&self, other: &Self) -> bool {
        Kind::ALL.into_iter().all(|kind| self.items(kind) == other.items(kind))
            && self.skills == other.skills
            && self.instructions == other.instructions
    }

    pub fn items(&self, kind: Kind) -> &[Item] {
        match kind {
            Kind::Tool => &self.tools,
            Kind::Prompt => &self.prompts,
            Kind::Resource => &self.resources,
            Kind::Template => &self.templates,
        }
    }

    pub fn items_mut(&mut self, kind: Kind) -> &mut Vec<Item> {
        match kind {
            Kind::Tool => &mut self.tools,
            Kind::Prompt => &mut self.prompts,
            Kind::Resource => &mut self.resources,
            Kind::Template => &mut self.templates,
        }
    }
}

/// A tool, prompt, resource or template, mended so that no client rejects the list that it is in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "StoredItem")]
pub struct Item {
    /// The item's name or URI.
    pub key: Box<str>,
    pub json: Json,
    /// A hash of `json`, so that telling whether a list has changed need not read all its text.
    #[serde(skip)]
    pub hash: u64,
}

#[derive(Deserialize)]
struct StoredItem {
    key: Box<str>,
    json: Json,
}

impl From<StoredItem> for Item {
    fn from(StoredItem { key, json }: StoredItem) -> Self {
        Self { hash: BuildHasherDefault::<DefaultHasher>::new().hash_one(&json), key, json }
    }
}

impl Item {
    /// Checks and mends an item. Returns the item, unless it must be left out, and a warning for
    /// leaving it out or for each change to it.
    pub fn new(kind: Kind, json: &Json) -> (Option<Self>, Vec<String>) {
        let written = json.object().unwrap_or_default();
        let Some(key) = written.str(kind.key()).filter(|key| !key.is_empty()) else {
            let start = json.text();
            return (
                None,
                vec![format!("{kind} `{start:.60}` is left out: it has no `{}`", kind.key())],
            );
        };
        let mut mended = written.clone();
        let mut notes = Vec::new();
        let mut outcome = mend_members(&mut mended, &mut notes);
        if kind == Kind::Tool {
            outcome = outcome.and_then(|()| mend_schemas(&mut mended, &mut notes));
        } else if written.str("name").is_none() {
            mended.set("name", &*key);
        }
        if let Err(fault) = outcome {
            return (None, vec![format!("{kind} `{key}` is left out: {fault}")]);
        }
        let json = if mended == written { json.detached() } else { mended.into() };
        let warnings = notes.iter().map(|note| format!("{kind} `{key}`: {note:.400}")).collect();
        (Some(StoredItem { key: key.into(), json }.into()), warnings)
    }

    /// Makes an item of `json` as it is, without checking or mending it.
    pub fn unchecked(key: &str, json: Json) -> Self {
        StoredItem { key: key.into(), json }.into()
    }

    pub fn object(&self) -> Object {
        self.json.object().unwrap_or_default()
    }
}
