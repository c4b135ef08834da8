//! The names under which tools and prompts are exposed.

use std::collections::HashSet;
use std::path::Path;

use crate::harness::{ClientPermissions, Globs, Prefix, Spec};
use crate::util::files::digest;

/// Clients allow 64 characters, and add a prefix of their own.
const LONGEST: usize = 48;
/// A hashed name is a stem of this many characters, an underscore, and [`HASH`] hexadecimal digits.
const STEM: usize = 39;
const HASH: usize = 8;
/// A long prefix is shortened to the first of these lengths that leaves room for the item's name.
/// They are few, so that most of a toolkit's tools share one short prefix.
const SHORT_PREFIXES: [usize; 3] = [20, 14, 8];
/// A prefix of up to this many characters is never shortened, since it is then the item's name that
/// is too long.
const LONGEST_KEPT_PREFIX: usize = 14;
/// A short prefix ends in an underscore and this many hexadecimal digits.
const PREFIX_HASH: usize = 4;
const SEPARATOR: &str = "__";
const RESERVED: &str = "kitbag__";

/// The names that one tool or prompt can get.
pub struct ExposedName<'a> {
    pub plain: String,
    /// Whether clients accept `plain`.
    pub is_valid: bool,
    prefix: Option<&'a str>,
    toolkit_and_name: [&'a str; 2],
}

impl<'a> ExposedName<'a> {
    pub fn new(toolkit: &'a str, prefix: &'a Prefix, name: &'a str) -> Self {
        let prefix = prefix_text(toolkit, prefix);
        let plain = match prefix {
            Some(prefix) => [prefix, SEPARATOR, name].concat(),
            None => name.to_owned(),
        };
        let is_valid =
            plain.len() <= LONGEST && plain.chars().all(is_allowed) && !plain.starts_with(RESERVED);
        Self { plain, is_valid, prefix, toolkit_and_name: [toolkit, name] }
    }

    /// Returns the name that the item gets unless another item has taken it.
    pub fn unless_taken(&self, permissions: &ClientPermissions) -> String {
        if self.is_valid {
            return self.plain.clone();
        }
        match self.shortened() {
            Some(short) if self.kept_long_by(permissions).is_none() => short,
            _ => self.hashed(),
        }
    }

    /// Returns the name with a shorter prefix, if hashing would cut off part of the item's own name
    /// and a shorter prefix saves it.
    pub fn shortened(&self) -> Option<String> {
        if self.is_valid || self.plain.chars().count() <= STEM {
            return None;
        }
        let [_, own] = self.toolkit_and_name;
        let name = if own.chars().all(is_allowed) {
            own.to_owned()
        } else {
            format!("{}_{}", sanitized(own), &digest(self.toolkit_and_name)[..HASH])
        };
        let mut names = short_prefixes(self.prefix?).into_iter().map(|start| start + &name);
        names.find(|name| name.len() <= LONGEST)
    }

    /// Finds a client's file with a permission that would lapse if the prefix were shortened.
    pub fn kept_long_by<'p>(&self, permissions: &'p ClientPermissions) -> Option<&'p Path> {
        let short = self.shortened()?;
        permissions.file_that_needs(&self.hashed(), &short)
    }

    /// Finds a client's file that needs the short name although another permission needs the long
    /// one. Under either name, one of the two would lapse.
    pub fn contested_by<'p>(&self, permissions: &'p ClientPermissions) -> Option<&'p Path> {
        self.kept_long_by(permissions)?;
        permissions.file_that_needs(&self.shortened()?, &self.hashed())
    }

    /// Returns the name that the item gets if it can have neither its plain one nor a shortened one.
    pub fn hashed(&self) -> String {
        self.with_hash(&digest(self.toolkit_and_name))
    }

    fn with_hash(&self, hash: &str) -> String {
        format!("{}_{}", stem(&self.plain), &hash[..HASH])
    }
}

/// Hands out distinct names. The first item to ask for a plain name gets it.
pub struct Names {
    /// The names so far, with `-` written as `_`, since some clients do not tell the two apart.
    taken: HashSet<String>,
}

impl Names {
    pub fn reserving(built_in: &[&str]) -> Self {
        Self { taken: built_in.iter().map(|name| (*name).to_owned()).collect() }
    }

    pub fn claim(&mut self, exposed: &ExposedName<'_>, permissions: &ClientPermissions) -> String {
        let preferred = exposed.unless_taken(permissions);
        if self.take(&preferred) {
            return preferred;
        }
        let mut hash = digest(exposed.toolkit_and_name);
        loop {
            let hashed = exposed.with_hash(&hash);
            if self.take(&hashed) {
                return hashed;
            }
            hash = digest([hash]);
        }
    }

    fn take(&mut self, name: &str) -> bool {
        self.taken.insert(name.replace('-', "_"))
    }
}

/// Says whether `exposed` could name an item of this toolkit. It needs no lists, which may not be
/// known yet.
pub fn could_expose(toolkit: &str, prefix: &Prefix, exposed: &str) -> bool {
    exposed.starts_with(&stem(&ExposedName::new(toolkit, prefix, "").plain))
        || without_short_prefix(toolkit, prefix, exposed).is_some()
}

/// Says whether `prefix` can begin an exposed name as it is written. Its length is not judged.
pub fn is_plain_prefix(prefix: &str) -> bool {
    prefix.chars().all(is_allowed) && ![prefix, SEPARATOR].concat().starts_with(RESERVED)
}

/// Says whether a name ends in a hash, as those do that were too long, invalid or taken.
pub fn looks_hashed(exposed: &str) -> bool {
    let (_, end) = exposed.rsplit_once('_').unwrap_or_default();
    end.len() == HASH && end.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Returns the positions of the patterns that begin with the toolkit's `PREFIX__`, and match `name`
/// as clients see it. The long prefix and its short forms all count, whichever the item is served
/// under. A position may come more than once.
pub fn prefixed_positions(spec: &Spec, globs: &Globs, name: &str) -> Vec<usize> {
    let patterns = globs.patterns();
    if patterns.is_empty() {
        return Vec::new();
    }
    let toolkit = &spec.name;
    let prefix = &spec.exposure.prefix;
    let exposed = ExposedName::new(toolkit, prefix, name);
    let hashed = exposed.hashed();
    let mut found = globs.positions(&exposed.plain);
    if *prefix != Prefix::Name {
        found.extend(globs.positions(&format!("{toolkit}__{name}")));
    }
    for start in exposed.prefix.map(short_prefixes).unwrap_or_default() {
        found.extend(globs.positions(&(start + name)));
    }
    if let Some(short) = exposed.shortened() {
        found.extend(globs.positions(&short));
    }
    // A valid name is hashed only if it collides. A wildcard must not match that unused hash by
    // chance, so only the exact text counts.
    let may_match_hash = |position: &usize| !exposed.is_valid || patterns[*position] == hashed;
    found.extend(globs.positions(&hashed).into_iter().filter(may_match_hash));
    found.retain(|position| without_prefix(toolkit, prefix, &patterns[*position]).is_some());
    found
}

/// Returns what follows the toolkit's `PREFIX__` or `NAME__` in `pattern`, if it begins with
/// either.
pub fn without_prefix<'a>(toolkit: &str, prefix: &Prefix, pattern: &'a str) -> Option<&'a str> {
    if !pattern.contains(SEPARATOR) && pattern.len() < STEM {
        return None;
    }
    let rest = [toolkit].into_iter().chain(prefix_text(toolkit, prefix)).find_map(|start| {
        let start = [start, SEPARATOR].concat();
        pattern.strip_prefix(&start).or_else(|| pattern.strip_prefix(&stem(&start)))
    });
    rest.or_else(|| without_short_prefix(toolkit, prefix, pattern))
}

fn without_short_prefix<'a>(toolkit: &str, prefix: &Prefix, name: &'a str) -> Option<&'a str> {
    short_prefixes(prefix_text(toolkit, prefix)?).iter().find_map(|start| name.strip_prefix(start))
}

/// Returns the short forms of a long prefix, longest first, each with the separator. A name such
/// as `io.github.owner/server` says most in its last part, so they begin with that.
fn short_prefixes(prefix: &str) -> Vec<String> {
    if prefix.chars().count() <= LONGEST_KEPT_PREFIX {
        return Vec::new();
    }
    let last_part = prefix.rsplit('/').find(|part| !part.is_empty()).unwrap_or_default();
    let last_part = sanitized(last_part);
    let words: Vec<_> = last_part.split('_').filter(|word| !word.is_empty()).collect();
    let readable = words.join("_");
    let hash = &digest([prefix])[..PREFIX_HASH];
    let shorten = |length: usize| {
        let start = &readable[..readable.len().min(length - PREFIX_HASH - 1)];
        format!("{}_{hash}{SEPARATOR}", start.trim_end_matches(['-', '_']))
    };
    SHORT_PREFIXES.map(shorten).into()
}

fn prefix_text<'a>(toolkit: &'a str, prefix: &'a Prefix) -> Option<&'a str> {
    match prefix {
        Prefix::Name => Some(toolkit),
        Prefix::Custom(prefix) => Some(prefix),
        Prefix::None => None,
    }
}

/// Returns the start of `name` as it stands before a hash, with invalid characters replaced.
fn stem(name: &str) -> String {
    let mut stem = sanitized(name);
    stem.truncate(STEM);
    stem
}

fn sanitized(name: &str) -> String {
    name.replace(|c| !is_allowed(c), "_")
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn claim(names: &mut Names, toolkit: &str, name: &str) -> String {
        names.claim(&ExposedName::new(toolkit, &Prefix::Name, name), &ClientPermissions::default())
    }

    #[test]
    fn the_later_of_two_that_read_alike_is_hashed() {
        let mut names = Names::reserving(&[]);
        assert_eq!(claim(&mut names, "db", "get-user"), "db__get-user");
        let hash = &digest(["db", "get_user"])[..8];
        assert_eq!(claim(&mut names, "db", "get_user"), format!("db__get_user_{hash}"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_names_come_out_valid_and_distinct(
            claims in prop::collection::vec(("[a_é /-]{1,45}", "[a_.-]{1,3}|.{1,60}"), 1..30),
        ) {
            let (mut names, mut seen) = (Names::reserving(&[]), HashSet::new());
            for (toolkit, name) in claims {
                let exposed = claim(&mut names, &toolkit, &name);
                prop_assert!(exposed.len() <= LONGEST && exposed.chars().all(is_allowed));
                prop_assert!(could_expose(&toolkit, &Prefix::Name, &exposed));
                prop_assert!(seen.insert(exposed.replace('-', "_")));
            }
        }
    }
}
