//! Reads text files as editors and shells really save them, with byte-order marks and any line
//! ends.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};

use crate::Diagnostic;

const MAX_BYTES: u64 = 64 << 20;
const SAVE_AS_UTF8: &str = "save the file as UTF-8";

/// The bytes of a file are neither UTF-8 nor what their byte-order mark says.
#[derive(Debug, thiserror::Error)]
#[error("line {line} is not UTF-8 text; {SAVE_AS_UTF8}")]
struct NotText {
    line: usize,
}

/// Reads a file's text, without any byte-order mark and with `\n` line ends.
pub fn read_text(path: &Path) -> io::Result<String> {
    text_from(&read_bytes(path)?)
}

/// Reads a file as [`read_text`] does, but puts U+FFFD for bytes that are not text. This is for
/// searching source code and other programs' files, whose encoding is for those programs to judge.
pub fn read_text_lossy(path: &Path) -> io::Result<String> {
    Ok(with_plain_line_ends(&UTF_8.decode(&read_bytes(path)?).0))
}

/// Reads a file as [`read_text`] does, and gives `None` if it is not there.
pub fn read_optional(path: &Path) -> Result<Option<String>, Diagnostic> {
    unless_absent(path, read_text(path))
}

/// Tells a file or folder that is not there from one that cannot be read. Only "not found" means
/// absent. A link that leads nowhere does not, since its target may be on a disk that is not
/// mounted.
pub fn unless_absent<T>(path: &Path, read: io::Result<T>) -> Result<Option<T>, Diagnostic> {
    let error = match read {
        Ok(content) => return Ok(Some(content)),
        Err(error) => error,
    };
    if error.kind() == io::ErrorKind::NotFound && dangling_link(path).is_none() {
        return Ok(None);
    }
    Err(unreadable(path, &error))
}

/// Finds the link that leads nowhere, if `path` or a folder above it is one.
fn dangling_link(path: &Path) -> Option<&Path> {
    let nearest = path.ancestors().find(|path| path.symlink_metadata().is_ok())?;
    match fs::exists(nearest) {
        Ok(false) => Some(nearest),
        _ => None,
    }
}

/// Reads a JSON file that may have comments. It gives null if the file is absent or cannot be read.
pub fn read_json(path: &Path) -> serde_json::Value {
    let text = read_text_lossy(path).unwrap_or_default();
    jsonc_parser::parse_to_serde_value(&text, &Default::default()).unwrap_or_default()
}

pub fn unreadable(path: &Path, error: &io::Error) -> Diagnostic {
    let file = path.display();
    if let Some(NotText { line }) = error.get_ref().and_then(|inner| inner.downcast_ref()) {
        return Diagnostic::new(format!("{file}:{line}: this file cannot be read"))
            .cause(format!("line {line} is not UTF-8 text"))
            .hint(SAVE_AS_UTF8);
    }
    let fault = Diagnostic::new(format!("{file} cannot be read"));
    match dangling_link(path) {
        Some(link) => fault
            .cause(format!("{} is a link to something that is not there", link.display()))
            .hint("restore what it leads to, or remove the link"),
        None => fault.cause(error).hint("check that it is there, and that you may read it"),
    }
}

/// Gives advice on a syntax error in this line. The common errors come from pasting from a web page
/// or a chat.
pub fn syntax_hint(text: &str, line: usize) -> &'static str {
    match text.lines().nth(line.saturating_sub(1)).unwrap_or_default() {
        line if line.starts_with("```") => "remove the ``` lines that came with it",
        line if line.contains(['“', '”']) => {
            "replace the curly quotation marks with straight ones"
        }
        line if line.contains('\u{a0}') => {
            "replace the no-break spaces in that line with plain ones"
        }
        line if line.contains(":\\") => "write each backslash twice",
        _ => "look for a missing comma, quotation mark or bracket at or before that place",
    }
}

/// Decodes bytes by their byte-order mark, which is dropped, or as UTF-8 if they have none.
pub fn decode(bytes: &[u8]) -> io::Result<(Cow<'_, str>, &'static Encoding)> {
    let (text, encoding, is_malformed) = UTF_8.decode(bytes);
    // No text holds a NUL, and the parsers would misread the lines around one.
    let first_fault = if is_malformed {
        text.find(['\0', char::REPLACEMENT_CHARACTER])
    } else {
        text.trim_end_matches('\0').find('\0')
    };
    let Some(offset) = first_fault else { return Ok((text, encoding)) };
    let line = with_plain_line_ends(&text[..offset]).matches('\n').count() + 1;
    Err(io::Error::new(io::ErrorKind::InvalidData, NotText { line }))
}

/// Gives what [`read_text`] would for a file with these bytes.
pub fn text_from(bytes: &[u8]) -> io::Result<String> {
    Ok(with_plain_line_ends(&decode(bytes)?.0))
}

fn with_plain_line_ends(text: &str) -> String {
    // DOS tools end a file with Ctrl-Z.
    let text = text.trim_start_matches('\u{feff}').trim_end_matches(['\u{1a}', '\0']);
    text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace('\r', "\n")
}

fn read_bytes(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block, and a device may never end.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
    }
    let mut bytes = Vec::new();
    if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 64 MiB"));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn utf8_and_every_marked_encoding_give_the_same_text() {
        let saved = "\u{feff}A=café\r\nB=2\r\n";
        for bytes in [
            saved.as_bytes().to_vec(),
            saved.encode_utf16().flat_map(u16::to_le_bytes).collect(),
            saved.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            "A=café\rB=2\r\x1a".into(),
        ] {
            assert_eq!(text_from(&bytes).unwrap(), "A=café\nB=2\n", "{bytes:?}");
        }
    }

    #[test]
    fn a_pipe_is_refused_instead_of_waited_for() {
        crate::platform::testing::skip_on!(Windows, "it has no named pipes among its files");
        let folder = tempfile::tempdir().unwrap();
        let pipe = folder.path().join(".env");
        crate::platform::testing::make_named_pipe(&pipe);
        assert!(read_optional(&pipe).unwrap_err().to_string().contains("not a regular file"));
        assert_eq!(read_optional(&folder.path().join("absent")).unwrap(), None);
    }
}
