//! Parses `.env` files. Their values are literal: nothing in them is expanded.

mod example;
mod stored;

use std::collections::BTreeMap;
use std::path::Path;

use super::given::GivenValue;
use crate::Diagnostic;
use crate::harness::text::read_optional;
pub use example::ExampleVariable;
pub use stored::{StoredGiven, StoredValues};

pub type Variables = BTreeMap<String, String>;
/// The variables whose lines cannot be read, each with the fault of its line.
pub type DamagedVariables = BTreeMap<String, Diagnostic>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Dotenv {
    pub variables: Variables,
    /// The marks on the variables that were given to one toolkit.
    pub given: Vec<GivenValue>,
    /// The lines that could not be read: their numbers, and why.
    pub bad_lines: Vec<(usize, &'static str)>,
    /// The variables whose last line is one of the `bad_lines`, each with that line.
    pub damaged: BTreeMap<String, (usize, &'static str)>,
}

impl Dotenv {
    /// A file that is not there is empty, and so is a folder: `.env` is a common name for a
    /// Python environment.
    pub fn read(file: &Path) -> Result<Self, Diagnostic> {
        match read_optional(file) {
            Ok(text) => Ok(Self::parse(&text.unwrap_or_default())),
            Err(_) if file.is_dir() => Ok(Self::default()),
            Err(fault) => Err(fault),
        }
    }

    /// Reads a file of which some lines may be bad, with a warning about those.
    pub fn read_leniently(file: &Path, warnings: &mut Vec<String>) -> Result<Self, Diagnostic> {
        let dotenv = Self::read(file)?;
        if let Some(fault) = dotenv.fault(file) {
            let warning = fault.to_string();
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(dotenv)
    }

    pub fn parse(text: &str) -> Self {
        let mut dotenv = Self::default();
        let mut number = 1;
        for Statement { text, kind } in statements(text) {
            match kind {
                StatementKind::Blank => dotenv.given.extend(GivenValue::parse(text)),
                StatementKind::Assignment { name, value } => {
                    dotenv.variables.insert(name.into(), value);
                    dotenv.damaged.remove(name);
                }
                StatementKind::Bad { meant, why } => {
                    dotenv.bad_lines.push((number, why));
                    dotenv.damaged.extend(meant.map(|name| (name.into(), (number, why))));
                }
            }
            number += text.matches('\n').count();
        }
        dotenv
    }

    /// Tells whether a line could set a variable of this name.
    pub fn is_name(name: &str) -> bool {
        !name.is_empty() && name.chars().all(is_in_name)
    }

    /// Gives the fault of the first bad line. It never quotes the line, which may hold a secret.
    pub fn fault(&self, file: &Path) -> Option<Diagnostic> {
        self.bad_lines.first().map(|line| line_fault(file, *line))
    }

    /// Tells why `name` has no value, if its line is bad. Nothing else may stand in for that value,
    /// since the line was written to replace any default and any other file's value.
    pub fn fault_of(&self, name: &str, file: &Path) -> Option<Diagnostic> {
        let fault = line_fault(file, *self.damaged.get(name)?);
        Some(fault.within(format!("the line that sets `{name}` cannot be read")))
    }

    /// Updates `damaged`, which comes from the files that this one overrides. A good line here
    /// mends a variable, and a bad one damages it.
    pub fn note_damage(&self, file: &Path, damaged: &mut DamagedVariables) {
        damaged.retain(|name, _| !self.variables.contains_key(name));
        for name in self.damaged.keys() {
            damaged.extend(self.fault_of(name, file).map(|fault| (name.clone(), fault)));
        }
    }
}

/// One line of a `.env` file, or the several lines of one value.
pub struct Statement<'a> {
    /// The text as it stands in the file, with its line end.
    pub text: &'a str,
    pub kind: StatementKind<'a>,
}

#[derive(PartialEq)]
pub enum StatementKind<'a> {
    /// An empty line, or a comment.
    Blank,
    Assignment {
        name: &'a str,
        value: String,
    },
    /// A line that cannot be read, with the variable that it was most likely meant to set.
    Bad {
        meant: Option<&'a str>,
        why: &'static str,
    },
}

impl<'a> Statement<'a> {
    /// Gives the comment at the end of an assignment, from its `#`.
    pub fn comment(&self) -> Option<&'a str> {
        let text = self.text.trim_end();
        let last_line = text.rfind('\n').unwrap_or(0);
        let hashes = text.rmatch_indices('#').map(|(at, _)| at).take_while(|at| *at > last_line);
        // A `#` starts the comment if the text before it means the same as the whole.
        let means_the_same = |at: &usize| {
            statements(&text[..*at]).next().is_some_and(|before| before.kind == self.kind)
        };
        hashes.take_while(means_the_same).last().map(|at| &text[at..])
    }
}

/// Splits a file's text into its statements, which together make up all of it.
pub fn statements(mut rest: &str) -> impl Iterator<Item = Statement<'_>> {
    std::iter::from_fn(move || {
        if rest.is_empty() {
            return None;
        }
        let (line, mut after) = split_line(rest);
        let kind = if is_blank(line) {
            StatementKind::Blank
        } else {
            match assignment(rest) {
                Ok((name, value, tail)) => {
                    after = tail;
                    StatementKind::Assignment { name, value }
                }
                Err(why) => StatementKind::Bad { meant: meant_name(line), why },
            }
        };
        let text = &rest[..rest.len() - after.len()];
        rest = after;
        Some(Statement { text, kind })
    })
}

fn line_fault(file: &Path, (number, why): (usize, &str)) -> Diagnostic {
    Diagnostic::new(format!("{}:{number}: this line {why}", file.display()))
        .hint("write NAME=value, with quotation marks around a value of several lines")
}

/// Guesses the variable that a bad line was meant to set, as in `DB="test`, `DB: test` or `set
/// DB=test`.
fn meant_name(line: &str) -> Option<&str> {
    let is_filler = |word: &str| {
        ["", "-", "export", "set", "env"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    line.split(|c| !is_in_name(c)).find(|word| !is_filler(word))
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || "_.-".contains(c)
}

/// Reads the name and the value at the start of `text`, and gives the lines after them too.
fn assignment(text: &str) -> Result<(&str, String, &str), &'static str> {
    let (line, after) = split_line(text);
    let (left, right) = line.split_once('=').ok_or("has no `=`")?;
    let name = match left.trim().split_once(char::is_whitespace) {
        Some(("export", name)) => name.trim_start(),
        _ => left.trim(),
    };
    if !Dotenv::is_name(name) {
        return Err("does not start with a variable's name");
    }
    let from_value = &text[line.len() - right.trim_start().len()..];
    let (value, after) = match right.trim_start().chars().next() {
        Some(quote @ ('"' | '\'' | '`')) => quoted(&from_value[1..], quote)?,
        Some('“' | '‘') => return Err("has curly quotation marks"),
        _ => pem_block(from_value).unwrap_or_else(|| (uncommented(right).trim().into(), after)),
    };
    if value.contains('\0') { Err("holds a NUL character") } else { Ok((name, value, after)) }
}

/// Reads a quoted value, and gives the lines after it too. `text` starts just inside the opening
/// quote.
fn quoted(text: &str, quote: char) -> Result<(String, &str), &'static str> {
    let mut value = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        if c == quote {
            let (trailer, after) = split_line(chars.as_str());
            if is_blank(trailer) {
                return Ok((value, after));
            }
            break;
        }
        if c == '\\'
            && quote == '"'
            && let Some(escaped) = chars.clone().next().and_then(unescape)
        {
            chars.next();
            value.push(escaped);
        } else {
            value.push(c);
        }
    }
    // In a line such as `A="{"b": 1}"`, the outermost quotes are the ones that were meant.
    let (line, after) = split_line(text);
    let inner = line.trim_end().strip_suffix(quote);
    inner
        .map(|inner| (inner.into(), after))
        .ok_or("has a quotation that does not end with its value")
}

/// Gives the character that `letter` stands for after a backslash, if the two are an escape.
fn unescape(letter: char) -> Option<char> {
    match letter {
        'n' => Some('\n'),
        'r' => Some('\r'),
        't' => Some('\t'),
        '"' | '\\' | '$' => Some(letter),
        _ => None,
    }
}

/// Reads a key or certificate of several lines that was pasted without quotes.
fn pem_block(text: &str) -> Option<(String, &str)> {
    let first = split_line(text).0;
    if !first.starts_with("-----BEGIN ") || first.contains("-----END ") {
        return None;
    }
    let last = text.find("\n-----END ")? + 1;
    let (line, after) = split_line(&text[last..]);
    Some((text[..last + line.trim_end().len()].into(), after))
}

/// A `#` starts a comment only after white space.
fn uncommented(value: &str) -> &str {
    let mut hashes = value.match_indices('#').map(|(at, _)| &value[..at]);
    hashes.find(|before| before.ends_with(char::is_whitespace)).unwrap_or(value)
}

fn split_line(text: &str) -> (&str, &str) {
    text.split_once('\n').unwrap_or((text, ""))
}

fn is_blank(line: &str) -> bool {
    line.trim_start().chars().next().is_none_or(|first| first == '#')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_what_was_meant() {
        let pem = "-----BEGIN KEY-----\nabc=\n-----END KEY-----";
        for (written, meant) in [
            ("A=b", "b"),
            ("  export\tA = b c  # why", "b c"),
            ("A=a$b#c", "a$b#c"),
            ("A=${B}", "${B}"),
            ("A=#fff", "#fff"),
            ("A= # none", ""),
            ("A=it's", "it's"),
            (r#"A="a # b\n\"c\" \d" # why"#, "a # b\n\"c\" \\d"),
            (r"A='a\nb'", r"a\nb"),
            (r#"A="{"b": 1}""#, r#"{"b": 1}"#),
            ("A=old\nA=new", "new"),
            (&format!("A=\"{pem}\""), pem),
            (&format!("A={pem}"), pem),
        ] {
            let dotenv = Dotenv::parse(&format!("# note\n\n{written}\nZ=1"));
            let variables = [("A".into(), meant.into()), ("Z".into(), "1".into())].into();
            assert_eq!(dotenv, Dotenv { variables, ..Dotenv::default() }, "{written}");
        }
    }

    #[test]
    fn a_bad_line_is_numbered_and_costs_no_other() {
        let dotenv = Dotenv::parse("A='1\n2'\nhunter2\nB=\"open\nC=\"3\"\n");
        assert_eq!(dotenv.variables.keys().collect::<Vec<_>>(), ["A", "C"]);
        assert_eq!(dotenv.bad_lines.iter().map(|bad| bad.0).collect::<Vec<_>>(), [3, 4]);
        let fault = dotenv.fault(Path::new(".env")).unwrap().to_string();
        assert!(fault.starts_with(".env:3:") && !fault.contains("hunter2"), "{fault}");
    }
}
