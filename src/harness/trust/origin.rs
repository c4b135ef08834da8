//! Tells whether a part's present version is the user's own work on what they have seen.
//!
//! The work tree is taken as one more local commit. From there the history is followed back until
//! each path ends in something that has been seen. A commit from elsewhere that changes the part
//! on the way makes it wait, whatever was done on top of it.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::resemblance::TextEdit;
use super::seen::SeenPart;
use super::version::{FileKind, Parts, Version};
use crate::harness::Location;
use crate::harness::git::{CommitHistory, FileVersions, INDEX};

/// One part throughout a repository's history.
pub struct PartHistory<'a> {
    pub history: &'a CommitHistory,
    pub files: &'a FileVersions,
    /// The file's path from the top of the work tree.
    pub path: &'a Path,
    /// The part's version in each content of its file, as [`versions_by_blob`] gives them.
    pub versions: HashMap<&'a str, Version>,
    pub seen: SeenPart,
    pub last_text: &'a str,
    /// This tells whether a change from the first text to the second may apply without being seen.
    pub is_harmless: &'a dyn Fn(&str, &str) -> bool,
}

/// Why a part waits.
#[derive(Clone, Debug, PartialEq)]
pub enum WaitReason {
    /// This commit changes the part, and no reflog says that the commit was made here.
    Commit(String),
    /// The part is as an older commit has it, in a version that the user has not seen.
    UnseenPast,
    /// git is still writing, so it is too early to tell.
    Unsettled,
}

/// Gives the part's version in each content that its file has had.
pub fn versions_by_blob<'a>(
    blobs: &'a HashMap<&'a str, Option<Parts>>,
    part: &str,
) -> HashMap<&'a str, Version> {
    let version = |(blob, parts): (&&'a str, &Option<Parts>)| match parts {
        Some(parts) => (*blob, parts.get(part).cloned().unwrap_or_default()),
        // Content that cannot be split may hold anything, so it is like no other version.
        None => (*blob, Version { digest: (*blob).to_owned(), text: "".into() }),
    };
    blobs.iter().map(version).collect()
}

/// Splits each content that a file has had. `None` stands for one that cannot be split.
pub fn split_blobs<'a>(
    files: &'a FileVersions,
    path: &Path,
    kind: FileKind,
    project: &Location,
) -> HashMap<&'a str, Option<Parts>> {
    let split = |blob: &'a str| (blob, files.content(blob).and_then(|it| kind.split(it, project)));
    files.blobs_of(path).into_iter().map(split).collect()
}

impl PartHistory<'_> {
    /// Gives the reason why the version in the work tree waits, or `None` if it passes.
    pub fn reason_to_wait(&self, now: &Version) -> Option<WaitReason> {
        let heads = &self.history.heads;
        let arrivals = self.arrivals();
        if self.history.is_applying_mail {
            return Some(WaitReason::Unsettled);
        }
        if let Some(head) = heads.iter().find(|head| self.at(head).digest == now.digest) {
            return self.follow(std::slice::from_ref(head), &arrivals);
        }
        if let Some(origin) = self.follow(heads, &arrivals) {
            return Some(origin);
        }
        if let Some(commit) = self.source_of(now, heads, &arrivals) {
            return Some(WaitReason::Commit(commit.to_owned()));
        }
        // What was checked out of another commit is in the index, even once it has been edited.
        let staged = self.at(INDEX);
        let is_staged_anew = self.files.blob(self.path, INDEX).is_some()
            && heads.iter().all(|head| self.at(head).digest != staged.digest)
            && staged.text.as_ref() != self.last_text;
        if is_staged_anew && let Some(commit) = self.repeated_by(&staged, heads, &arrivals) {
            return Some(WaitReason::Commit(commit.to_owned()));
        }
        if self.history.is_checking_out && !arrivals.is_empty() {
            return Some(WaitReason::Unsettled);
        }
        None
    }

    /// Follows the history back from `start`, and returns the first reason to wait.
    fn follow(&self, start: &[String], arrivals: &[&str]) -> Option<WaitReason> {
        let mut due: Vec<&String> = start.iter().collect();
        let mut visited = HashSet::new();
        while let Some(commit) = due.pop() {
            let version = self.at(commit);
            if !visited.insert(commit) || version.digest == self.seen.last {
                continue;
            }
            let Some(parents) = self.history.parents.get(commit) else {
                if self.passes_in_the_past(commit, &version) {
                    continue;
                }
                return Some(WaitReason::UnseenPast);
            };
            let own = self.history.made_here.get(commit);
            if let Some(same) = parents.iter().find(|it| self.at(it).digest == version.digest) {
                // A merge from elsewhere can bring back an old version by choosing the old side.
                if own.is_none() && self.undoes_a_later_version(&version, parents) {
                    return Some(WaitReason::Commit(commit.clone()));
                }
                due.push(same);
            } else if let Some(original) = own {
                if self.seen.all.contains(&version.digest) {
                    continue;
                }
                if let Some(source) = self.source_of(&version, parents, arrivals) {
                    return Some(WaitReason::Commit(source.to_owned()));
                }
                due.extend(parents.iter().chain(original));
            } else if self.changes_nothing_that_matters(&version, parents) {
                due.extend(parents);
            } else if !self.is_seen_successor(&version, parents) {
                return Some(WaitReason::Commit(commit.clone()));
            }
        }
        None
    }

    /// Judges a version in a commit at which the project was trusted, or in an ancestor of one.
    fn passes_in_the_past(&self, commit: &str, version: &Version) -> bool {
        self.seen.all.contains(&version.digest)
            || self.history.made_here.contains_key(commit)
            || self.history.known.iter().any(|known| self.at(known).digest == version.digest)
    }

    /// Lists the arrivals: the commits from elsewhere, on any branch, that change the part in a way
    /// that has to wait.
    fn arrivals(&self) -> Vec<&str> {
        let mut arrivals = Vec::new();
        for (commit, parents) in &self.history.parents {
            let version = self.at(commit);
            let passes = self.history.made_here.contains_key(commit)
                || version.digest == self.seen.last
                || parents.iter().any(|parent| self.at(parent).digest == version.digest)
                || self.changes_nothing_that_matters(&version, parents)
                || self.is_seen_successor(&version, parents);
            if !passes {
                arrivals.push(commit.as_str());
            }
        }
        arrivals
    }

    fn changes_nothing_that_matters(&self, version: &Version, parents: &[String]) -> bool {
        if parents.is_empty() {
            return version.digest.is_empty();
        }
        let is_readable = |it: &Version| it.digest.is_empty() || !it.text.is_empty();
        parents.iter().map(|parent| self.at(parent)).all(|before| {
            is_readable(&before)
                && is_readable(version)
                && (self.is_harmless)(&before.text, &version.text)
        })
    }

    /// Tells whether the version has been seen, and was first seen later than every version that
    /// these commits and their ancestors hold. So the user's own work passes when it comes back
    /// squashed. A commit that drops a rule still waits, even though the user once saw the settings
    /// without that rule.
    fn is_seen_successor(&self, version: &Version, parents: &[String]) -> bool {
        let Some(rank) = self.rank(version) else { return false };
        let first_parent = |commit: &&String| self.history.parents.get(*commit)?.first();
        parents.iter().all(|parent| {
            let mut line = std::iter::successors(Some(parent), first_parent);
            line.all(|commit| self.rank(&self.at(commit)) < Some(rank))
        })
    }

    fn undoes_a_later_version(&self, version: &Version, parents: &[String]) -> bool {
        let Some(rank) = self.rank(version) else { return false };
        parents.iter().any(|parent| self.rank(&self.at(parent)) > Some(rank))
    }

    /// Gives a version's position among those that have been seen, oldest first.
    fn rank(&self, version: &Version) -> Option<usize> {
        self.seen.all.iter().position(|digest| *digest == version.digest)
    }

    /// Finds the commit from elsewhere whose change a local edit of `bases` has taken over, if
    /// there is one.
    fn source_of<'c>(
        &self,
        version: &Version,
        bases: &[String],
        arrivals: &[&'c str],
    ) -> Option<&'c str> {
        let same = arrivals.iter().find(|commit| self.at(commit).digest == version.digest);
        same.copied().or_else(|| self.repeated_by(version, bases, arrivals))
    }

    fn repeated_by<'c>(
        &self,
        version: &Version,
        bases: &[String],
        arrivals: &[&'c str],
    ) -> Option<&'c str> {
        let mut before = self.texts(bases);
        before.push(self.last_text);
        let own = TextEdit { before, after: &version.text };
        arrivals.iter().copied().find(|commit| {
            let before = self.texts(&self.history.parents[*commit]);
            own.repeats(&TextEdit { before, after: self.text(commit) })
        })
    }

    fn at(&self, commit: &str) -> Version {
        self.find(commit).cloned().unwrap_or_default()
    }

    fn text(&self, commit: &str) -> &str {
        self.find(commit).map_or("", |version| &version.text)
    }

    fn texts(&self, commits: &[String]) -> Vec<&str> {
        commits.iter().map(|commit| self.text(commit)).collect()
    }

    fn find(&self, commit: &str) -> Option<&Version> {
        self.versions.get(self.files.blob(self.path, commit)?)
    }
}
