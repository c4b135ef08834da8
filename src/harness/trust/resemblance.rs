//! Recognises a commit's change in a text that may have been edited since.
//!
//! `git restore`, `merge --squash` and `cherry-pick --no-commit` bring a change and log nothing, so
//! only the text can show where it is from.

use std::collections::{HashMap, HashSet};

/// Shorter words, and so most numbers, are too common to tell anything.
const SHORTEST_WORD: usize = 4;

/// A change from some earlier texts to a later one.
pub struct TextEdit<'a> {
    pub before: Vec<&'a str>,
    pub after: &'a str,
}

impl TextEdit<'_> {
    /// Tells whether this edit also makes much of the change that `other` makes.
    pub fn repeats(&self, other: &TextEdit) -> bool {
        let added = other.added_lines();
        let own_before: Vec<_> = self.before.iter().map(|text| line_counts(text)).collect();
        let own_after = line_counts(self.after);
        let most_before = |line: &str| own_before.iter().map(|it| count(it, line)).max();
        let fewest_before = |line: &str| own_before.iter().map(|it| count(it, line)).min();

        if added.is_empty() {
            let mut removed = other.removed_lines();
            removed.retain(|line, left| fewest_before(line) > Some(*left));
            return is_most(&removed, |line| Some(count(&own_after, line)) < fewest_before(line));
        }
        let mut new_here = added;
        new_here.retain(|line, total| most_before(line) < Some(*total));
        is_most(&new_here, |line| Some(count(&own_after, line)) > most_before(line))
            || self.repeats_words_of(other)
    }

    /// Tells whether this edit has all the words that `other` introduced. That finds the change
    /// even when the very lines that it made have been edited again.
    fn repeats_words_of(&self, other: &TextEdit) -> bool {
        let mut new_words = words(other.after);
        for text in other.before.iter().chain(&self.before) {
            let old_words = words(text);
            new_words.retain(|word| !old_words.contains(word));
        }
        !new_words.is_empty() && new_words.is_subset(&words(self.after))
    }

    /// Lists the lines that occur more often after the edit, each with its count afterwards.
    fn added_lines(&self) -> HashMap<&str, usize> {
        let mut lines = line_counts(self.after);
        for before in self.before.iter().map(|text| line_counts(text)) {
            lines.retain(|line, total| count(&before, line) < *total);
        }
        lines
    }

    /// Lists the lines that occur less often after the edit, each with its count afterwards.
    fn removed_lines(&self) -> HashMap<&str, usize> {
        let after = line_counts(self.after);
        let before = line_counts(self.before.first().copied().unwrap_or_default());
        let fewer = before.into_iter().filter(|(line, total)| count(&after, line) < *total);
        fewer.map(|(line, _)| (line, count(&after, line))).collect()
    }
}

/// Tells whether the chosen lines make up more than half of the text of all the `lines`.
fn is_most(lines: &HashMap<&str, usize>, is_chosen: impl Fn(&str) -> bool) -> bool {
    let all: usize = lines.keys().map(|line| line.len()).sum();
    let chosen: usize = lines.keys().filter(|line| is_chosen(line)).map(|line| line.len()).sum();
    chosen * 2 > all
}

/// Counts how often each line occurs. Lines of punctuation alone are left out, and so is a final
/// comma, which changes when an item is added after the line.
fn line_counts(text: &str) -> HashMap<&str, usize> {
    let mut counts = HashMap::new();
    for line in text.lines().filter(|line| line.contains(char::is_alphanumeric)) {
        *counts.entry(line.trim().trim_end_matches(',')).or_default() += 1;
    }
    counts
}

fn count(counts: &HashMap<&str, usize>, line: &str) -> usize {
    counts.get(line).copied().unwrap_or_default()
}

fn words(text: &str) -> HashSet<&str> {
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    words.filter(|word| word.len() >= SHORTEST_WORD).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASE: &str = "import os\ncheck(user)\nrun('old', 1)\n";

    fn repeats(own: &str, theirs: &str) -> bool {
        let edit = |after| TextEdit { before: vec![BASE], after };
        edit(own).repeats(&edit(theirs))
    }

    #[test]
    fn a_change_is_found_under_further_edits() {
        let theirs = "import os\ncheck(user)\nrun('pulled', 1)\n";
        assert!(repeats(&format!("{theirs}mine()\n"), theirs));
        assert!(repeats("import os\ncheck(user)\nrun('pulled', 2)\n", theirs));
        assert!(repeats("import os, re\nrun('old', 1)\n", "import os\nrun('old', 1)\n"));
    }

    #[test]
    fn another_edit_of_the_same_lines_is_not_taken_for_it() {
        let theirs = "import os\nimport json\ncheck(user)\nrun('pulled from afar', 1)\n";
        assert!(!repeats("import os\nimport json\ncheck(user)\nrun('mine', 1)\n", theirs));
        assert!(!repeats(&format!("{BASE}mine()\n"), "import os\nrun('old', 1)\n"));
    }
}
