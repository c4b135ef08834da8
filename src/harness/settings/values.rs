//! Reads a setting as the kind of value that its key calls for.

use std::collections::HashSet;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::json::{Node, Value};
use crate::Diagnostic;
use crate::harness::{Globs, Profile};
use crate::util::nearest::nearest;

/// Times are cut to this, which is longer than any real limit and short enough to add to the
/// present instant.
const LONGEST: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

/// The hint for an unknown key that is refused, and not merely warned of, because it may be a
/// misspelt limit.
pub const MAY_BE_A_LIMIT: &str = "correct or remove it: it may have been meant to limit access";

impl Node {
    pub fn members(&self) -> Result<&[Node], Diagnostic> {
        match &self.value {
            Value::Object(members) => Ok(members),
            _ => Err(self.expected("an object", "{ … }")),
        }
    }

    /// Gives the items of a list. A lone value counts as a list of one.
    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Reads text. A number or a flag is taken as it was spelled.
    pub fn text(&self) -> Result<String, Diagnostic> {
        match &self.value {
            Value::Text(text) if text.contains('\0') => Err(self
                .error(format_args!("`{}` holds a NUL character", self.key))
                .hint("remove the \\u0000")),
            Value::Text(text) | Value::Number(text) => Ok(text.clone()),
            Value::Flag(flag) => Ok(flag.to_string()),
            _ => Err(self.expected("text", "\"…\"")),
        }
    }

    pub fn texts(&self) -> Result<Vec<String>, Diagnostic> {
        let texts: Result<_, _> = self.items().iter().map(Self::text).collect();
        texts.map_err(|_| self.expected("a list of texts", "[\"a\", \"b\"]"))
    }

    pub fn flag(&self) -> Result<bool, Diagnostic> {
        self.read(|text| text.to_ascii_lowercase().parse().ok(), "true or false", "true")
    }

    pub fn count(&self) -> Result<NonZeroUsize, Diagnostic> {
        let parse = |text: &str| {
            let number = text.parse::<f64>().ok().filter(|number| number.fract() == 0.0)?;
            NonZeroUsize::new(number.min(u32::MAX.into()) as usize)
        };
        self.read(parse, "a whole number above zero", "100")
    }

    /// Reads a time, which may be zero.
    pub fn duration(&self) -> Result<Duration, Diagnostic> {
        self.read(parse_duration, "a number of seconds or a time with its unit", "\"10m\"")
    }

    /// Reads a time that must be longer than zero.
    pub fn timeout(&self) -> Result<Duration, Diagnostic> {
        let timeout = self.duration()?;
        if timeout.is_zero() {
            return Err(self.expected("longer than zero", "\"10m\""));
        }
        Ok(timeout)
    }

    pub fn globs(&self) -> Result<Globs, Diagnostic> {
        self.patterns(Globs::new)
    }

    pub fn profile(&self) -> Result<Profile, Diagnostic> {
        self.patterns(|patterns| Profile::new(&patterns))
    }

    fn patterns<T>(
        &self,
        compile: impl FnOnce(Vec<String>) -> Result<T, globset::Error>,
    ) -> Result<T, Diagnostic> {
        let patterns = self.texts()?;
        // Patterns are compiled by recursion, so a very long one could overflow the stack.
        if patterns.iter().any(|pattern| pattern.len() > 512) {
            return Err(self.expected("patterns of at most 512 bytes each", r#"["a_*", "b_*"]"#));
        }
        compile(patterns).map_err(|error| {
            self.error(format_args!("`{}` holds a pattern that cannot be read", self.key))
                .cause(error)
                .hint("`*` stands for any text and `?` for one character; `[[]` is a literal `[`")
        })
    }

    pub fn one_of<T: Copy>(&self, choices: &[(&str, T)]) -> Result<T, Diagnostic> {
        let text = self.text().unwrap_or_default();
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
        found.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| format!("\"{name}\"")).collect();
            self.expected(&format!("one of {}", names.join(", ")), &names[0])
        })
    }

    pub fn path(&self, home: &Path) -> Result<PathBuf, Diagnostic> {
        match self.text()? {
            text if text.is_empty() => Err(self.expected("a path", "\"./folder\"")),
            text => Ok(self.locate(&text, home)),
        }
    }

    /// Makes an absolute path of one that was written in this node's file.
    pub fn locate(&self, path: &str, home: &Path) -> PathBuf {
        self.origin.base.join(expand_tilde(path, home)).components().collect()
    }

    /// Gives a warning for each member whose key is not among the `known` ones.
    pub fn unknown_keys(&self, known: &[&str]) -> Vec<String> {
        let members = self.members().unwrap_or_default().iter();
        let unknown = members.filter(|member| !known.contains(&&*member.key) && !member.is_note());
        let remark = |member: &Node| match nearest(&member.key, known) {
            Some(near) => {
                member.remark(format_args!("unknown key `{}`; did you mean `{near}`?", member.key))
            }
            None => member.remark(format_args!("unknown key `{}`", member.key)),
        };
        unknown.map(remark).collect()
    }

    /// Refuses a key that one file writes twice in any object within this value. Only one of the
    /// two would count, and the other may be the stricter.
    pub fn check_no_repeats(&self) -> Result<(), Diagnostic> {
        let mut seen = HashSet::new();
        for member in self.members().unwrap_or_default().iter().filter(|it| !it.is_note()) {
            if !seen.insert((&member.key, &member.origin.file)) {
                return Err(member.written_twice());
            }
        }
        match &self.value {
            Value::List(inner) | Value::Object(inner) => {
                inner.iter().try_for_each(Self::check_no_repeats)
            }
            _ => Ok(()),
        }
    }

    pub fn written_twice(&self) -> Diagnostic {
        self.error(format_args!("`{}` is written twice", self.key)).hint("merge the two into one")
    }

    /// Makes the fault of an unknown key that may stand for `meant`, a key that sets a limit.
    pub fn misspelling_of(&self, meant: &str) -> Diagnostic {
        self.error(format_args!("unknown key `{}`; did you mean `{meant}`?", self.key))
            .hint(MAY_BE_A_LIMIT)
    }

    pub fn is_note(&self) -> bool {
        is_note_key(&self.key)
    }

    fn read<T>(
        &self,
        parse: impl Fn(&str) -> Option<T>,
        what: &str,
        example: &str,
    ) -> Result<T, Diagnostic> {
        let value = self.text().ok().and_then(|text| parse(text.trim()));
        value.ok_or_else(|| self.expected(what, example))
    }
}

/// Tells whether people write comments under this key in strict JSON.
pub fn is_note_key(key: &str) -> bool {
    key.starts_with("//") || ["$schema", "$comment", "_comment"].contains(&key)
}

pub fn parse_duration(text: &str) -> Option<Duration> {
    let duration = match text.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok()?,
        Err(_) => humantime::parse_duration(text).ok()?,
    };
    Some(duration.min(LONGEST))
}

pub fn expand_tilde(text: &str, home: &Path) -> String {
    match text.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with(std::path::is_separator) => {
            format!("{}{rest}", home.display())
        }
        _ => text.into(),
    }
}

/// Puts a key in lower case, and drops the marks between its words.
pub fn plain_key(key: &str) -> String {
    key.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// Finds the known key from which `key` differs only by a slip. This is stricter than [`nearest`],
/// for places where other programs' keys stand too.
pub fn near_miss<'a>(key: &str, known: &[&'a str]) -> Option<&'a str> {
    let key = plain_key(key);
    let distance = |name: &&str| strsim::damerau_levenshtein(&key, &plain_key(name));
    let is_slip = |name: &&str| {
        let most = if name.len() > 6 { 2 } else { 1 };
        // The lengths are compared first, since the distance is slow to compute for a very long
        // key.
        key.len().abs_diff(name.len()) <= most && distance(name) <= most
    };
    known.iter().copied().filter(is_slip).min_by_key(distance)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_seconds_or_have_units() {
        for (text, millis) in [("90", 90_000), ("0.5", 500), ("1h 30m", 5_400_000), ("20ms", 20)] {
            assert_eq!(parse_duration(text), Some(Duration::from_millis(millis)), "{text}");
        }
        assert_eq!(parse_duration("1e15"), Some(LONGEST));
        for text in ["", "-1", "NaN", "inf", "soon", "10 parsecs"] {
            assert_eq!(parse_duration(text), None, "{text}");
        }
    }
}
