//! Reading the files, and the stdin, whose text a command sends to a host.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use crate::cli::context::{CommandContext, CommandFailure};
use crate::platform::stdio;
use crate::{Diagnostic, harness};

/// Reads the texts of one request, which together must fit `kitbag.limits.messageBytes`.
pub struct RequestInput {
    limit: usize,
    /// How much of the limit the texts so far have left.
    room: usize,
    has_read_stdin: bool,
}

impl RequestInput {
    pub fn new(context: &CommandContext) -> Result<Self, CommandFailure> {
        let limit = context.harnesses()?.read().options.limits.message_bytes;
        Ok(Self { limit, room: limit, has_read_stdin: false })
    }

    /// Reads a file's text, or stdin's for `-`. A byte order mark sets the encoding, and is
    /// dropped.
    pub fn read(&mut self, file: &str) -> Result<String, Diagnostic> {
        let (name, opened) = match file {
            "-" => ("stdin", self.open_stdin()?),
            path => (path, File::open(path)),
        };
        let unreadable = |error| Diagnostic::new(format!("{name} could not be read")).cause(error);
        let bytes = opened.and_then(|file| read_up_to(file, self.room)).map_err(unreadable)?;
        let bytes = bytes.ok_or_else(|| self.too_large(name))?;
        let (text, _) = harness::decode(&bytes).map_err(|error| {
            harness::unreadable(Path::new(name), &error)
                .also_hint("if it is not text, encode it as the tool expects, as with `base64`")
        })?;
        self.room =
            self.room.checked_sub(size_in_json(&text)).ok_or_else(|| self.too_large(name))?;
        Ok(text.into_owned())
    }

    fn open_stdin(&mut self) -> Result<io::Result<File>, Diagnostic> {
        if self.has_read_stdin {
            return Err(Diagnostic::new("stdin is named twice").hint("give a file for one of them"));
        }
        self.has_read_stdin = true;
        Ok(stdio::stdin_as_file())
    }

    fn too_large(&self, name: &str) -> Diagnostic {
        let limit = self.limit;
        Diagnostic::new(format!("{name} is too large to be sent"))
            .cause(format!(
                "a request may have {limit} bytes, the limit `kitbag.limits.messageBytes`"
            ))
            .hint("give the tool the file's path if it takes one, or raise that limit")
    }
}

/// Reads a file, or returns `None` if it has more than `limit` bytes. Only a pipe or a device has
/// to be read to find that out.
fn read_up_to(file: File, limit: usize) -> io::Result<Option<Vec<u8>>> {
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.len() > limit as u64 {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    file.take((limit as u64).saturating_add(1)).read_to_end(&mut bytes)?;
    Ok((bytes.len() <= limit).then_some(bytes))
}

/// Returns the size of `text` as a JSON string. Escapes can make that six times the size of its
/// file.
fn size_in_json(text: &str) -> usize {
    let size = |byte| match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    };
    text.bytes().map(size).sum()
}
