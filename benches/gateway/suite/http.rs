//! Just enough HTTP/1.1 that the client and the echo server cost next to nothing.

use std::io::BufRead;

use super::common::Result;

#[derive(Default)]
pub struct Message {
    pub session: Option<String>,
    pub body: Vec<u8>,
}

pub fn read(input: &mut impl BufRead) -> Result<Message> {
    let (mut message, mut length, mut chunked) = (Message::default(), 0, false);
    let mut line = String::new();
    while next_line(input, &mut line)? {
        let (name, value) =
            line.split_once(':').map_or(("", ""), |(name, value)| (name, value.trim()));
        if name.eq_ignore_ascii_case("content-length") {
            length = value.parse()?;
        } else if name.eq_ignore_ascii_case("transfer-encoding") {
            chunked = true;
        } else if name.eq_ignore_ascii_case("mcp-session-id") {
            message.session = Some(value.to_owned());
        }
    }
    loop {
        if chunked {
            next_line(input, &mut line)?;
            length = usize::from_str_radix(line.trim(), 16)?;
        }
        let start = message.body.len();
        message.body.resize(start + length, 0);
        input.read_exact(&mut message.body[start..])?;
        if !chunked || next_line(input, &mut line)? || length == 0 {
            return Ok(message);
        }
    }
}

/// Says whether the line holds anything.
fn next_line(input: &mut impl BufRead, line: &mut String) -> Result<bool> {
    line.clear();
    if input.read_line(line)? == 0 {
        return Err("the connection was closed".into());
    }
    Ok(!line.trim().is_empty())
}

/// The last message of a body that is either JSON or an event stream.
pub fn last_message(body: &[u8]) -> &[u8] {
    if body.starts_with(b"{") {
        return body;
    }
    body.rsplit(|byte| *byte == b'\n')
        .find_map(|line| line.strip_prefix(b"data:"))
        .unwrap_or_default()
}
