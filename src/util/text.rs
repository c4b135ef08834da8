//! Text as it is shown to a person.

/// At most `most` bytes of `text`, and an ellipsis if there were more.
pub fn cut(text: &str, most: usize) -> String {
    let ending = if text.len() > most { "…" } else { "" };
    text[..text.floor_char_boundary(most)].to_owned() + ending
}

/// The kinds of characters that a model reads and a person does not see.
#[derive(Clone, Copy, PartialEq)]
pub enum Unseen {
    /// Controls, line separators and the characters that reorder text. A terminal obeys these, so
    /// they can change how the text around them looks.
    Control,
    /// Characters of no width, tags, and most variation selectors. Some scripts and emoji need them.
    ZeroWidth,
    /// The two variation selectors that choose how an emoji is drawn, which ordinary text is full of.
    EmojiSelector,
}

impl Unseen {
    /// [`is_name`] rests on this table, and decides what the stored hash of a resource covers. A
    /// change here can therefore make accepted definitions look changed.
    pub fn of(c: char) -> Option<Self> {
        match c {
            _ if c.is_control() => Some(Self::Control),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => Some(Self::Control),
            '\u{200b}'..='\u{200f}' | '\u{2060}'..='\u{2065}' | '\u{feff}' => Some(Self::ZeroWidth),
            '\u{fe00}'..='\u{fe0d}' | '\u{e0000}'..='\u{e0fff}' => Some(Self::ZeroWidth),
            '\u{fe0e}' | '\u{fe0f}' => Some(Self::EmojiSelector),
            _ => None,
        }
    }
}

/// Whether `c` could hide something from a person who has to judge a text.
pub fn is_invisible(c: char) -> bool {
    matches!(Unseen::of(c), Some(Unseen::Control | Unseen::ZeroWidth))
}

/// Whether a terminal, or a program that splits lines, would obey `c` and not show it.
pub fn is_display_control(c: char) -> bool {
    Unseen::of(c) == Some(Unseen::Control)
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
