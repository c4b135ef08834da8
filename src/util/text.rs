//! Text as it is shown to a person.

/// At most `most` bytes of `text`, and an ellipsis if there were more.
pub fn cut(text: &str, most: usize) -> String {
    let ending = if text.len() > most { "…" } else { "" };
    text[..text.floor_char_boundary(most)].to_owned() + ending
}
