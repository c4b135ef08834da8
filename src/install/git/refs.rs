//! A repository's tags and branches: what a revision stands for, and which one follows it.

use std::collections::BTreeMap;

use pep440_rs::Version;

use crate::Diagnostic;
use crate::harness::{GitPin, GitSource, check_revision, is_commit};

/// git abbreviates a commit to no fewer digits than this.
const SHORTEST_COMMIT: usize = 4;

/// Each tag and branch, with its commit.
#[derive(Default)]
pub struct Refs {
    tags: BTreeMap<String, String>,
    branches: BTreeMap<String, String>,
    head: Option<String>,
    pub default_branch: Option<String>,
}

enum Revision<'a> {
    Tag(&'a str),
    Branch(&'a str),
    /// A commit's id, which may be abbreviated.
    Commit,
}

impl Refs {
    /// Reads what `git ls-remote --symref` prints.
    pub fn parse(listing: &str) -> Self {
        let mut refs = Self::default();
        for (target, name) in listing.lines().filter_map(|line| line.split_once('\t')) {
            if name == "HEAD" && !is_commit(target) {
                refs.default_branch = target.strip_prefix("ref: refs/heads/").map(String::from);
            } else if !is_commit(target) {
                continue;
            } else if name == "HEAD" {
                refs.head = Some(target.into());
            } else if let Some(branch) = name.strip_prefix("refs/heads/") {
                refs.branches.insert(branch.into(), target.into());
            } else if let Some(tag) = name.strip_prefix("refs/tags/") {
                // An annotated tag comes twice, and its second line has the commit.
                refs.tags.insert(tag.trim_end_matches("^{}").into(), target.into());
            }
        }
        refs
    }

    /// Finds a revision as git does, which takes a tag before a branch of the same name.
    fn find(&self, revision: &str) -> Result<Revision<'_>, Diagnostic> {
        let head = self.head.as_ref().filter(|_| ["", "HEAD"].contains(&revision));
        if let Some(commit) = self.tags.get(revision) {
            return Ok(Revision::Tag(commit));
        }
        if let Some(commit) = self.branches.get(revision).or(head) {
            return Ok(Revision::Branch(commit));
        }
        if revision.len() >= SHORTEST_COMMIT && revision.bytes().all(|it| it.is_ascii_hexdigit()) {
            return Ok(Revision::Commit);
        }
        let name = if revision.is_empty() { "HEAD" } else { revision };
        Err(Diagnostic::new(format!("the repository has no revision `{name}`"))
            .hint("name one of its tags, branches or commits"))
    }

    pub fn is_tag(&self, revision: &str) -> bool {
        self.tags.contains_key(revision)
    }

    /// Gives the commit that `revision` stands for now. It stays abbreviated if the revision is.
    pub fn commit_of(&self, revision: &str) -> Result<String, Diagnostic> {
        Ok(match self.find(revision)? {
            Revision::Tag(commit) | Revision::Branch(commit) => commit.into(),
            Revision::Commit => revision.to_lowercase(),
        })
    }

    /// Fails if the source's revision is gone, or stands for another commit than the one that was
    /// taken for it. A branch may move on.
    pub fn check(&self, source: &GitSource, toolkit: &str) -> Result<(), Diagnostic> {
        let revision = &source.written.revision;
        let (found, Some(taken)) = (self.find(revision)?, &source.commit) else { return Ok(()) };
        let why = match found {
            Revision::Tag(now) if now != taken => {
                format!("its tag `{revision}` has moved from commit {taken:.12} to {now:.12}")
            }
            Revision::Commit if !taken.starts_with(&revision.to_lowercase()) => {
                format!("`{revision}` is no tag or branch, nor is it the locked {taken:.12}")
            }
            _ => return Ok(()),
        };
        let named = shell_words::quote(&format!("{toolkit}@{revision}")).into_owned();
        Err(Diagnostic::new(why).hint(format!(
            "ask its author why; only if you trust what it is now, run `kitbag update {named}`"
        )))
    }

    /// Gives the tag or branch that a user means by `version`, which may lack the start that the
    /// `current` tag has, as `1.1.0` does for `v1.1.0`.
    pub fn named(&self, version: &str, current: &str) -> String {
        let start = version_in(current).map_or("v", |(start, _)| start);
        let spellings = [version.to_owned(), format!("{start}{version}"), format!("v{version}")];
        let is_known =
            |name: &String| self.tags.contains_key(name) || self.branches.contains_key(name);
        spellings.into_iter().find(is_known).unwrap_or_else(|| version.into())
    }

    /// Gives the head of the branch `revision`, or the newest version tag of its series if that is
    /// newer. A series is the tags with one start, such as `v` or `notes-v`. A pre-release follows
    /// only another pre-release.
    pub fn successor(&self, revision: &str) -> Option<GitPin> {
        match self.find(revision).ok()? {
            Revision::Branch(commit) => {
                return Some(GitPin { revision: revision.into(), commit: commit.into() });
            }
            Revision::Commit => return None,
            Revision::Tag(_) => {}
        }
        let (series, current) = version_in(revision)?;
        let newer = self.tags.iter().filter_map(|(tag, commit)| {
            let (start, version) = version_in(tag)?;
            let follows = start.trim_end_matches('v') == series.trim_end_matches('v')
                && version > current
                && (!version.any_prerelease() || current.any_prerelease());
            follows.then_some((version, tag, commit))
        });
        let (_, tag, commit) = newer.max()?;
        Some(GitPin { revision: tag.clone(), commit: commit.clone() })
    }
}

/// Splits a tag such as `notes-v1.2.0` into its start and its version. PEP 440 reads the usual
/// semantic versions, and also those of two or four numbers.
fn version_in(tag: &str) -> Option<(&str, Version)> {
    check_revision(tag).ok()?;
    tag.match_indices(|c: char| c.is_ascii_digit()).find_map(|(at, _)| {
        let (start, version) = tag.split_at(at);
        let is_at_boundary = !start.ends_with(|c: char| c.is_ascii_digit() || c == '.');
        // A bare number, such as a date or a build's, would pass for the newest version of all.
        if !is_at_boundary || (start.is_empty() && !version.contains('.')) {
            return None;
        }
        Some((start, version.parse().ok()?))
    })
}
