//! Finding the names that are most like a misspelt one.

/// Edit distances are slow, so only this many names get one: those that share the most letter pairs
/// with the misspelt name.
const SHORTLIST: usize = 100;
/// Names are cut to this many characters, since a misspelt one may be of any length.
const LONGEST_COMPARED: usize = 100;
/// A name gains this much likeness if it contains the misspelt one, or is the start of it.
const PART_BONUS: f64 = 0.3;
/// A name that is less alike than this is not worth suggesting by itself.
const LIKELY_MEANT: f64 = 0.5;

/// Returns the name that was most likely meant by `wrong`, if any is near enough.
pub fn nearest<'a>(wrong: &str, names: &[&'a str]) -> Option<&'a str> {
    let ranked = rank_by_likeness(wrong, names.iter().map(|name| (*name, *name)));
    let (name, likeness) = *ranked.first()?;
    (likeness >= LIKELY_MEANT).then_some(name)
}

/// Ranks names by their likeness to `wrong`, the most alike first. A likeness of 0 means that the
/// two have nothing in common, and one of 1 or more that they are as good as equal.
///
/// Each name comes with a second spelling that is compared too, as a tool has its exposed name and
/// its own. The first spelling is the one that is returned.
pub fn rank_by_likeness<'a>(
    wrong: &str,
    names: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<(&'a str, f64)> {
    let plain_wrong = plain(wrong);
    let mut ranked = Vec::new();
    for (name, other) in shortlist(wrong, names) {
        let best = likeness(&plain_wrong, &plain(name)).max(likeness(&plain_wrong, &plain(other)));
        ranked.push((name, best));
    }
    ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
    ranked
}

/// Removes the case and the word separators, in which `callTimeout` and `call_timeout` differ.
fn plain(name: &str) -> String {
    let letters = name.chars().filter(|c| !matches!(c, '_' | '-')).take(LONGEST_COMPARED);
    letters.flat_map(char::to_lowercase).collect()
}

fn likeness(wrong: &str, name: &str) -> f64 {
    let is_part = wrong.len() > 2 && (name.contains(wrong) || wrong.starts_with(name));
    let bonus = if is_part { PART_BONUS } else { 0.0 };
    strsim::normalized_damerau_levenshtein(wrong, name) + bonus
}

fn shortlist<'a>(
    wrong: &str,
    names: impl Iterator<Item = (&'a str, &'a str)>,
) -> Vec<(&'a str, &'a str)> {
    let mut is_in_wrong = vec![false; 1 << 16];
    for pair in letter_pairs(wrong) {
        is_in_wrong[pair] = true;
    }
    let overlap = |name: &str| {
        let shared = letter_pairs(name).filter(|pair| is_in_wrong[*pair]).count();
        shared as f64 / (name.len() + wrong.len() + 1) as f64
    };
    let mut scored: Vec<_> = names.map(|it| (it, overlap(it.0).max(overlap(it.1)))).collect();
    scored.sort_by(|a, b| b.1.total_cmp(&a.1));
    scored.into_iter().take(SHORTLIST).map(|(spellings, _)| spellings).collect()
}

/// Gives each two neighbouring bytes as one number of 16 bits, whatever their case.
fn letter_pairs(name: &str) -> impl Iterator<Item = usize> {
    let lower = |byte: u8| usize::from(byte.to_ascii_lowercase());
    name.as_bytes().windows(2).map(move |pair| lower(pair[0]) << 8 | lower(pair[1]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_misspelt_name_is_found_among_many() {
        let mut names: Vec<_> = (0..1000).map(|number| format!("list_items_{number}")).collect();
        names.push("git_commit".into());
        let ranked = rank_by_likeness("comit", names.iter().map(|it| (&**it, &**it)));
        assert_eq!(ranked[0].0, "git_commit");
    }

    #[test]
    fn a_suggestion_is_made_only_when_one_is_near() {
        let known = ["command", "args", "env", "callTimeout", "includeTools"];
        assert_eq!(nearest("comand", &known), Some("command"));
        assert_eq!(nearest("include_tools", &known), Some("includeTools"));
        assert_eq!(nearest("timeout", &known), Some("callTimeout"));
        assert_eq!(nearest("environment", &known), Some("env"));
        assert_eq!(nearest("autoApprove", &known), None);
    }
}
