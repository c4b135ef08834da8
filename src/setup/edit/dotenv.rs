//! Adding a variable to the text of a `.env` file, and taking it out again.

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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::harness::Dotenv;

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
