//! The names by which the user's clients refer to tools, in their permissions, hooks and subagents.
//!
//! A permission names a tool as kitbag serves it, so it would lapse if that name changed. The
//! catalogue therefore asks here before it shortens a prefix. Clients write such names in many
//! formats and behind prefixes of their own, so their files are read as plain words.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::{fmt, fs};

use globset::{Glob, GlobMatcher};

/// No client's prefix and tool's name together are longer than this.
const LONGEST_WORD: usize = 200;

type ReadFiles = Box<dyn FnOnce() -> Vec<PermissionFile> + Send>;

/// The clients' files. They are read once, at the first question, which most hosts never ask.
#[derive(Clone, Default)]
pub struct ClientPermissions(Option<Arc<LazyLock<Vec<PermissionFile>, ReadFiles>>>);

struct PermissionFile {
    path: PathBuf,
    /// The words that could end in an exposed name.
    names: BTreeSet<String>,
    /// The words with a wildcard, each also without the parts that could be a client's prefix.
    patterns: Vec<GlobMatcher>,
}

impl ClientPermissions {
    pub fn in_files(find: impl FnOnce() -> Vec<PathBuf> + Send + 'static) -> Self {
        let read = move || find().into_iter().filter_map(PermissionFile::read).collect();
        Self(Some(Arc::new(LazyLock::new(Box::new(read)))))
    }

    /// Finds a file with a permission that holds for a tool under `name`, and would not under its
    /// `other` name. A wildcard does not count if its file also has a permission for `other`.
    pub fn file_that_needs(&self, name: &str, other: &str) -> Option<&Path> {
        let name = folded(name);
        let other = folded(other);
        let needs = |file: &&PermissionFile| {
            let knows_other = file.has_name(&other) || file.has_pattern_for(&other, &name);
            file.has_name(&name) || (file.has_pattern_for(&name, &other) && !knows_other)
        };
        self.0.as_ref()?.iter().find(needs).map(|file| &*file.path)
    }
}

impl PermissionFile {
    fn read(path: PathBuf) -> Option<Self> {
        // A hook's matcher is a regular expression, in which `.*` is the wildcard.
        let text = folded(&String::from_utf8_lossy(&fs::read(&path).ok()?)).replace(".*", "*");
        let is_in_word = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '*' | '?');
        let mut names = BTreeSet::new();
        let mut patterns = BTreeSet::new();
        for word in text.split(|c| !is_in_word(c)).filter(|word| word.len() <= LONGEST_WORD) {
            if word.contains('*') {
                // Markdown's emphasis, as in `**word**`, is no pattern.
                if !word.contains("**") {
                    patterns.insert(word);
                    patterns.extend(word.match_indices('_').map(|(at, _)| &word[at + 1..]));
                }
            } else if word.contains('_') {
                names.insert(word.to_owned());
            }
        }
        let patterns = patterns.into_iter().filter_map(|pattern| Glob::new(pattern).ok());
        Some(Self { path, names, patterns: patterns.map(|glob| glob.compile_matcher()).collect() })
    }

    fn has_name(&self, name: &str) -> bool {
        self.names.iter().any(|word| word.ends_with(name))
    }

    /// Tells whether some pattern matches `name` and not `other`.
    fn has_pattern_for(&self, name: &str, other: &str) -> bool {
        self.patterns.iter().any(|pattern| pattern.is_match(name) && !pattern.is_match(other))
    }
}

/// Writes `-` as `_`, since some clients do so in their permissions.
fn folded(text: &str) -> String {
    text.replace('-', "_")
}

/// The files belong to the host and not to a toolkit, so they never make two specs differ.
impl PartialEq for ClientPermissions {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for ClientPermissions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ClientPermissions")
    }
}
