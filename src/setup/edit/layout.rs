//! How a text was saved: its encoding, its byte-order mark and its line ends.

use std::borrow::Cow;
use std::io;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};

use crate::harness::decode;

/// A longer line end is listed before those that it starts with, so that the first match is right.
const LINE_ENDS: [&str; 4] = ["\r\r\n", "\r\n", "\n", "\r"];

pub struct Layout<'a> {
    encoding: &'static Encoding,
    /// The bytes of the byte-order mark, if the file has one.
    mark: &'a [u8],
    /// The text after the mark, with its own line ends.
    saved: Cow<'a, str>,
}

impl<'a> Layout<'a> {
    /// Fails for bytes that are not text, which could not be written back as they are.
    pub fn of(bytes: &'a [u8]) -> io::Result<Self> {
        let (saved, encoding) = decode(bytes)?;
        let mark = &bytes[..Encoding::for_bom(bytes).map_or(0, |(_, length)| length)];
        Ok(Self { encoding, mark, saved })
    }

    /// Gives the text with no byte-order mark, and with a line feed at the end of each line.
    pub fn text(&self) -> Cow<'_, str> {
        let body = self.parts().1;
        if !body.contains('\r') {
            return body.into();
        }
        let lines = lines(body).into_iter();
        lines.flat_map(|(line, end)| [line, if end.is_empty() { "" } else { "\n" }]).collect()
    }

    /// Gives the bytes for a changed [`Self::text`], in this layout. The lines before and after the
    /// change keep their own ends, and new lines get the most common one.
    pub fn save(&self, mut text: String) -> Vec<u8> {
        let (head, body, tail) = self.parts();
        if !body.contains('\r') {
            text.insert_str(0, head);
            return self.encode(text + tail);
        }
        let old = lines(body);
        let new = lines(&text);
        let count = |end: &&str| old.iter().filter(|line| line.1 == *end).count();
        let usual = LINE_ENDS.into_iter().filter(|end| count(end) > 0).max_by_key(count);
        let same = |(a, b): &(&Line, &Line)| a.0 == b.0 && a.1.is_empty() == b.1.is_empty();
        let before = old.iter().zip(&new).take_while(same).count();
        let after = old[before..].iter().rev().zip(new[before..].iter().rev());
        let after = after.take_while(same).count();

        let changed = new[before..new.len() - after].iter();
        let changed = changed.map(|&(line, end)| match usual {
            Some(usual) if end == "\n" => (line, usual),
            _ => (line, end),
        });
        let first = old[..before].iter().copied();
        let last = old[old.len() - after..].iter().copied();
        let body: String = first.chain(changed).chain(last).flat_map(<[&str; 2]>::from).collect();
        self.encode([head, &body, tail].concat())
    }

    /// Splits the text into any repeated byte-order marks, the content, and the Ctrl-Z or NUL bytes
    /// with which DOS tools end a file.
    fn parts(&self) -> (&str, &str, &str) {
        let rest = self.saved.trim_start_matches('\u{feff}');
        let body = rest.trim_end_matches(['\u{1a}', '\0']);
        (&self.saved[..self.saved.len() - rest.len()], body, &rest[body.len()..])
    }

    fn encode(&self, text: String) -> Vec<u8> {
        let mut bytes = self.mark.to_vec();
        if self.encoding == UTF_16LE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_le_bytes));
        } else if self.encoding == UTF_16BE {
            bytes.extend(text.encode_utf16().flat_map(u16::to_be_bytes));
        } else {
            bytes.extend_from_slice(text.as_bytes());
        }
        bytes
    }
}

/// A line's content, and its line end.
type Line<'a> = (&'a str, &'a str);

fn lines(mut text: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    while !text.is_empty() {
        let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
        let end = LINE_ENDS.into_iter().find(|end| rest.starts_with(end)).unwrap_or("");
        lines.push((line, end));
        text = &rest[end.len()..];
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_new_line_is_saved_as_the_others_were() {
        let little = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big = |text: &str| text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let cases: [(Vec<u8>, Vec<u8>); 5] = [
            ("\u{feff}é\r\nz".into(), "\u{feff}é\r\nnew\r\nz".into()),
            ("é\rz\r\x1a".into(), "é\rnew\rz\r\x1a".into()),
            ("é\r\nz\ny\n".into(), "é\r\nnew\nz\ny\n".into()),
            (little("\u{feff}é\r\nz"), little("\u{feff}é\r\nnew\r\nz")),
            (big("\u{feff}é\nz"), big("\u{feff}é\nnew\nz")),
        ];
        for (before, after) in cases {
            let layout = Layout::of(&before).unwrap();
            assert_eq!(layout.save(layout.text().into()), before);
            assert_eq!(layout.save(layout.text().replace("é\nz", "é\nnew\nz")), after);
        }
    }

    #[test]
    fn what_could_not_be_written_back_is_refused() {
        assert!(Layout::of(b"\xe9").is_err());
        assert!(Layout::of(b"\xff\xfea\x00\x00\xd8").is_err());
    }
}
