//! Tells from the reflogs which commits were made in this clone.
//!
//! git itself writes the start of each reflog message, so a commit cannot claim to be local, as it
//! can claim any author.

use std::collections::{HashMap, HashSet};

use super::repository::Repository;
use crate::Diagnostic;

/// The steps of a rebase that make a commit.
const REBASE_STEPS: &[&str] =
    &["(pick)", "(reword)", "(edit)", "(squash)", "(fixup)", "(continue)", "(merge)"];

#[derive(Default)]
pub struct Reflog {
    /// Every commit that a branch or `HEAD` has been at.
    pub visited: HashSet<String>,
    /// The commits that were made here, each with the commit that it rewrites or copies, if any.
    pub made_here: HashMap<String, Option<String>>,
}

struct Line<'a> {
    commit: &'a str,
    /// The command, such as `commit (amend)` or `pull --rebase (pick)`.
    action: &'a str,
    detail: &'a str,
    /// What a cherry-pick keeps of its original: the author, the date and the subject.
    stamp: &'a str,
}

impl Reflog {
    pub fn read(repository: &Repository) -> Result<Self, Diagnostic> {
        let format = "--format=%H%x00%gD%x00%gs%x00%ae %at %s";
        let args = ["log", "--walk-reflogs", "--exclude=refs/stash", "--all", format];
        let output = repository.output(&mut repository.command(&args), "")?;
        let output = String::from_utf8_lossy(&output);

        let mut logs: HashMap<&str, Vec<Line>> = HashMap::new();
        for text in output.lines().rev() {
            let fields: Vec<&str> = text.splitn(4, '\0').collect();
            let [commit, selector, message, stamp] = fields[..] else { continue };
            let (name, _) = selector.rsplit_once("@{").unwrap_or((selector, ""));
            let (action, detail) = message.split_once(": ").unwrap_or((message, ""));
            logs.entry(name).or_default().push(Line { commit, action, detail, stamp });
        }
        let mut reflog = Self::default();
        for lines in logs.values() {
            reflog.add(lines);
        }
        let lines: Vec<&Line> = logs.values().flatten().collect();
        reflog.add_cherry_picks(&lines);
        Ok(reflog)
    }

    /// Adds the log of one reference, oldest line first.
    fn add(&mut self, lines: &[Line]) {
        let mut previous = None;
        let mut before_rebase = None;
        for line in lines {
            self.visited.insert(line.commit.to_owned());
            if line.action.ends_with("(start)") {
                before_rebase = previous;
            }
            if line.is_new_work() {
                self.made_here.insert(line.commit.to_owned(), None);
            } else if line.action == "commit (amend)" {
                self.add_rewrite(line, previous);
            } else if line.is_rebase_step() {
                self.add_rewrite(line, before_rebase);
            }
            previous = Some(line.commit);
        }
    }

    /// A rewrite whose original is not known could be of anybody's work, so it is left out.
    fn add_rewrite(&mut self, line: &Line, original: Option<&str>) {
        if let Some(original) = original {
            self.made_here.insert(line.commit.to_owned(), Some(original.to_owned()));
        }
    }

    /// The log does not say what was picked, so this looks for a local commit with the same stamp.
    fn add_cherry_picks(&mut self, lines: &[&Line]) {
        let local = lines.iter().filter(|line| self.made_here.contains_key(line.commit));
        let originals: HashMap<&str, &str> = local.map(|line| (line.stamp, line.commit)).collect();
        for line in lines {
            let is_pick = ["cherry-pick", "commit (cherry-pick)"].contains(&line.action);
            if is_pick && !line.is_fast_forward() && !self.made_here.contains_key(line.commit) {
                self.add_rewrite(line, originals.get(line.stamp).copied());
            }
        }
    }
}

impl Line<'_> {
    fn is_new_work(&self) -> bool {
        let is_merge = self.action.starts_with("merge") || self.action.starts_with("pull");
        ["commit", "commit (initial)", "commit (merge)", "revert"].contains(&self.action)
            || (is_merge && !self.is_rebase_step() && self.detail.starts_with("Merge made by"))
    }

    fn is_rebase_step(&self) -> bool {
        let is_rebase = self.action.starts_with("rebase") || self.action.starts_with("pull");
        let is_step = REBASE_STEPS.iter().any(|step| self.action.ends_with(step));
        is_rebase && is_step && !self.is_fast_forward()
    }

    fn is_fast_forward(&self) -> bool {
        self.detail.eq_ignore_ascii_case("fast-forward")
    }
}
