//! Adding a variable to the text of a `.env` file, and taking it out again.

use crate::Diagnostic;
use crate::harness::{Dotenv, GivenValue, Statement, StatementKind, statements};

/// Gives the line that sets a variable, quoted so that it reads back as exactly `value`.
pub fn line(name: &str, value: &str) -> String {
    if value.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/@+=%".contains(c)) {
        return format!("{name}={value}\n");
    }
    let escapes =
        [('\\', r"\\"), ('"', r#"\""#), ('$', r"\$"), ('\n', r"\n"), ('\r', r"\r"), ('\t', r"\t")];
    let escaped = escapes.iter().fold(value.to_owned(), |text, (c, to)| text.replace(*c, to));
    format!("{name}=\"{escaped}\"\n")
}

/// Gives `text` with more lines at its end.
pub fn appended(text: &str, lines: &str) -> String {
    let is_open = !text.is_empty() && !text.ends_with('\n') && !lines.is_empty();
    [text, if is_open { "\n" } else { "" }, lines].concat()
}

/// Gives `text` without any line that is among `lines`.
pub fn without(text: &str, lines: &str) -> String {
    let is_kept = |line: &&str| !lines.lines().any(|added| added == line.trim_end());
    text.split_inclusive('\n').filter(is_kept).collect()
}

/// Gives `text` with the variable set to `value`, and with those of the `marks` that it lacks. If a
/// line sets the variable already, only its value changes. Of several such lines the last stays,
/// since the others would keep an old secret.
pub fn with_variable(
    text: &str,
    (name, value): (&str, &str),
    marks: &[GivenValue],
) -> Result<String, Diagnostic> {
    check_swallows_nothing(text, name)?;
    let before = Dotenv::parse(text);
    let marks = marks.iter().filter(|mark| !before.given.contains(mark));
    let marks: String = marks.map(GivenValue::line).collect();
    let all: Vec<_> = statements(text).collect();
    let changed = match all.iter().rposition(|statement| sets(statement, name)) {
        Some(last) => {
            let new = marks + &replacement(&all[last], name, value);
            let before = all[..last].iter().filter(|it| !sets(it, name)).map(|it| it.text);
            let after = all[last + 1..].iter().map(|it| it.text);
            before.chain([&*new]).chain(after).collect()
        }
        None => appended(text, &(marks + &line(name, value))),
    };
    let mut expected = before;
    expected.variables.insert(name.into(), value.into());
    check_reads_as(changed, &expected)
}

/// Gives `text` without the lines that set the variable, and without its marks.
pub fn without_variable(text: &str, name: &str) -> Result<String, Diagnostic> {
    check_swallows_nothing(text, name)?;
    let is_its_mark = |line: &str| GivenValue::parse(line).is_some_and(|it| it.variable == name);
    let kept = statements(text).filter(|it| !sets(it, name) && !is_its_mark(it.text));
    let mut expected = Dotenv::parse(text);
    expected.variables.remove(name);
    check_reads_as(kept.map(|statement| statement.text).collect(), &expected)
}

/// Tells whether the statement sets the variable, or is a damaged line that was meant to.
fn sets(statement: &Statement, wanted: &str) -> bool {
    match statement.kind {
        StatementKind::Assignment { name, .. } => name == wanted,
        StatementKind::Bad { meant, .. } => meant == Some(wanted),
        StatementKind::Blank => false,
    }
}

/// Refuses to drop a value whose further lines look like assignments. A forgotten quotation mark
/// makes one value of several variables, which would all be lost with it.
fn check_swallows_nothing(text: &str, name: &str) -> Result<(), Diagnostic> {
    let mut first = 1;
    for statement in statements(text) {
        if sets(&statement, name)
            && let Some(further) = statement.text.lines().skip(1).position(looks_like_assignment)
        {
            let number = first + 1 + further;
            return Err(Diagnostic::new("the .env was not changed, since that could lose a value")
                .cause(format!(
                    "its line {number} looks like another variable, but is part of `{name}`"
                ))
                .hint(format!(
                    "close the quotation on line {first}, or delete the whole value by hand"
                )));
        }
        first += statement.text.matches('\n').count();
    }
    Ok(())
}

fn looks_like_assignment(line: &str) -> bool {
    let Some((left, right)) = line.split_once('=') else { return false };
    let name = left.trim().trim_start_matches("export ").trim_start();
    // A line of Base64, as in a key, may end with `=` or `==`.
    let is_padding = right.trim().trim_matches(['=', '"', '\'', '`']).is_empty();
    Dotenv::is_name(name) && !is_padding
}

/// Rewrites a statement with a new value. Its `export`, its spacing and its comment stay.
fn replacement(old: &Statement, name: &str, value: &str) -> String {
    let (StatementKind::Assignment { .. }, Some((left, right))) =
        (&old.kind, old.text.split_once('='))
    else {
        return line(name, value);
    };
    let written = right.trim_start_matches([' ', '\t']);
    let is_blank = written.starts_with(['#', '\n']);
    let gap = if is_blank { "" } else { &right[..right.len() - written.len()] };
    let mut new = format!("{left}={gap}{}", line("", value)[1..].trim_end_matches('\n'));
    if let Some(comment) = old.comment() {
        let before = old.text.trim_end().strip_suffix(comment).unwrap_or_default();
        let space = &before[before.trim_end().len()..];
        new.extend([if space.is_empty() { " " } else { space }, comment]);
    }
    if old.text.ends_with('\n') {
        new.push('\n');
    }
    new
}

/// Refuses an edit that changes another variable, as it can after a quotation that is never closed.
fn check_reads_as(text: String, expected: &Dotenv) -> Result<String, Diagnostic> {
    if Dotenv::parse(&text).variables == expected.variables {
        return Ok(text);
    }
    let number = expected.bad_lines.first().map_or(1, |(number, _)| *number);
    Err(Diagnostic::new("the .env was not changed, since that would change its other values")
        .hint(format!("mend its line {number} first")))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_value_reads_back(value in r#"(-----BEGIN |[a-zé“ #=$"'`\\\n\r\t-]){0,12}"#) {
            let line = line("B", &value);
            let text = appended("# mine\nA=1", &line);
            let variables = [("A".into(), "1".into()), ("B".into(), value)].into();
            prop_assert_eq!(Dotenv::parse(&text), Dotenv { variables, ..Dotenv::default() });
            prop_assert_eq!(without(&text, &line), "# mine\nA=1\n");
        }
    }
}
