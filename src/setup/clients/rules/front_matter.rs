//! The front matter of a Markdown file, read as lines of text.
//!
//! Clients take front matter that is not valid YAML, such as a description with a colon in it, so
//! no YAML parser can be used. Working on the text also keeps the rest of the file as it is.

use std::ops::Range;

/// One top-level key. Its value runs up to the next one.
pub struct Field<'a> {
    /// The key is empty for text that stands before any key.
    pub key: &'a str,
    text: &'a str,
    value: Range<usize>,
}

/// A run of the characters that tools' names and their patterns are made of.
pub struct Word<'a> {
    pub text: &'a str,
    start: usize,
}

/// Text to put into the file, and where.
pub struct Insertion {
    pub at: usize,
    pub text: String,
}

/// Gives the fields of a file. A file has none unless it starts with a line `---`.
pub fn fields(text: &str) -> Vec<Field<'_>> {
    let Some(extent) = extent(text) else { return Vec::new() };
    let mut fields = vec![Field { key: "", text, value: extent.start..extent.start }];
    let mut top_indent = None;
    let mut start = extent.start;
    for line in text[extent].split_inclusive('\n') {
        let end = start + line.len();
        let indent = line.len() - line.trim_start().len();
        // The first key sets the indentation of the top level.
        if let Some((key, length)) = key_of(line)
            && indent <= *top_indent.get_or_insert(indent)
        {
            fields.push(Field { key, text, value: start + length..end });
        } else if let Some(field) = fields.last_mut() {
            field.value.end = end;
        }
        start = end;
    }
    fields
}

/// Gives `text` without the pieces that were inserted into its front matter, as far as they are
/// still there.
pub fn without(text: &str, inserted: &[String]) -> String {
    let mut text = text.to_owned();
    for piece in inserted.iter().rev() {
        let Some(extent) = extent(&text) else { break };
        if let Some(at) = text[extent.clone()].find(piece) {
            let start = extent.start + at;
            text.replace_range(start..start + piece.len(), "");
        }
    }
    text
}

/// Gives the range between the two lines `---`.
fn extent(text: &str) -> Option<Range<usize>> {
    let opening = text.trim_start().split_inclusive('\n').next()?;
    if opening.trim_end() != "---" {
        return None;
    }
    let start = text.len() - text.trim_start().len() + opening.len();
    let lines = text[start..].split_inclusive('\n').take_while(|line| !line.starts_with("---"));
    Some(start..start + lines.map(str::len).sum::<usize>())
}

/// Gives the key that a line starts with, and the length of the line up to its value.
fn key_of(line: &str) -> Option<(&str, usize)> {
    let (before, _) = line.split_once(':')?;
    let key = before.trim().trim_matches(['"', '\'']);
    let is_key = key.starts_with(char::is_alphabetic) && key.chars().all(is_word_character);
    is_key.then_some((key, before.len() + 1))
}

fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || "_-./*?".contains(character)
}

impl<'a> Field<'a> {
    pub fn value(&self) -> &'a str {
        self.text[self.value.clone()].trim()
    }

    /// Gives the words of the value, except those in comments.
    pub fn words(&self) -> Vec<Word<'a>> {
        let mut words = Vec::new();
        let mut line_start = self.value.start;
        for line in self.text[self.value.clone()].split_inclusive('\n') {
            let uncommented = if line.starts_with('#') { "" } else { line };
            let uncommented = uncommented.split(" #").next().unwrap_or_default();
            let mut start = line_start;
            for piece in uncommented.split_inclusive(|it| !is_word_character(it)) {
                let text = piece.trim_end_matches(|it| !is_word_character(it));
                if !text.is_empty() {
                    words.push(Word { text, start });
                }
                start += piece.len();
            }
            line_start += line.len();
        }
        words
    }

    /// Adds `name` to a list, ahead of its item `word`, however the list is written.
    pub fn item_beside(&self, word: &Word, name: &str) -> Insertion {
        let (line_start, before, _) = self.line_around(word);
        let quote = before.chars().next_back().filter(|it| ['"', '\''].contains(it));
        let quote = quote.map(String::from).unwrap_or_default();
        if before.trim_end_matches(['"', '\'']).trim() == "-" {
            return Insertion { at: line_start, text: format!("{before}{name}{quote}\n") };
        }
        let mut lines = self.value().lines().filter(|line| !line.trim_start().starts_with('#'));
        if lines.next().is_some_and(|line| line.trim_start().starts_with('[')) {
            let text = format!("{quote}{name}{quote}, ");
            return Insertion { at: word.start - quote.len(), text };
        }
        // The list is one string. In a skill, it may have only spaces between its items.
        let has_spaces_only = !self.value().contains(',') && self.value().contains(' ');
        let separator = if has_spaces_only { " " } else { ", " };
        Insertion { at: word.start, text: format!("{name}{separator}") }
    }

    /// Adds the key `name` to a map, with the value that the key `word` has there. Gives `None`
    /// unless `word` and its whole value are one line.
    pub fn member_beside(&self, word: &Word, name: &str) -> Option<Insertion> {
        let (at, before, _) = self.line_around(word);
        let indent = before.trim_end_matches(['"', '\'']);
        if !indent.trim().is_empty() {
            return None;
        }
        let value = self.value_of(word)?;
        Some(Insertion { at, text: format!("{indent}\"{name}\": {value}\n") })
    }

    /// Gives the value of the key `word`, if that is one plain word in the same line.
    pub fn value_of(&self, word: &Word) -> Option<&'a str> {
        let (_, _, after) = self.line_around(word);
        let value = after.trim_start_matches(['"', '\'', ' ']).strip_prefix(':')?;
        let value = value.split(" #").next()?.trim();
        let bare = value.trim_matches(['"', '\'']);
        (!bare.is_empty() && bare.chars().all(char::is_alphabetic)).then_some(value)
    }

    /// Gives the start of the word's line, and the line's text before and after the word.
    fn line_around(&self, word: &Word) -> (usize, &'a str, &'a str) {
        let start = self.text[..word.start].rfind('\n').map_or(0, |at| at + 1);
        let after = self.text[word.start + word.text.len()..].lines().next().unwrap_or_default();
        (start, &self.text[start..word.start], after)
    }
}
