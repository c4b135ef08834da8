//! Text as it is shown to a person.

/// At most `most` bytes of `text`, and an ellipsis if there were more.
pub fn cut(text: &str, most: usize) -> String {
    let ending = if text.len() > most { "…" } else { "" };
    text[..text.floor_char_boundary(most)].to_owned() + ending
}

/// Controls, characters of no width, those that reorder text, tags, and variation selectors but
/// for the two that follow emoji. A model reads them, and a person does not see them.
pub fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}')
        || matches!(c, '\u{fe00}'..='\u{fe0d}' | '\u{feff}' | '\u{e0000}'..='\u{e0fff}')
}

/// Whether `text` is a name, an address or a short label, and has no room for a sentence.
pub fn is_name(text: &str) -> bool {
    const MOST_WORDS: usize = 3;
    const LONGEST_LABEL: usize = 40;
    const LONGEST_NAME: usize = 128;
    // Some scripts put no spaces between words, so only ASCII gets the length of a name.
    let is_one_word = text.chars().all(|c| c.is_ascii_graphic());
    let longest = if is_one_word { LONGEST_NAME } else { LONGEST_LABEL };
    text.len() <= longest
        && text.split_whitespace().count() <= MOST_WORDS
        && !text.contains(is_invisible)
}
