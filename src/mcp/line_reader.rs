//! Splitting a stream into lines without ever holding more than the limit.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::mcp::{Malformed, Salvage};
use crate::util::large::{LARGE, aside, give_others_a_turn};

const READ_SIZE: usize = 32 << 10;
/// This many bytes are kept of each end of an oversized line, since its id may be among them.
const FRAGMENT: usize = 1 << 10;
/// A line that runs on for this many bytes past the limit is taken to be endless.
const LONGEST_SKIP: usize = 64 << 20;
/// After a line longer than this, the buffer is freed rather than reused.
const LARGEST_REUSED_BUFFER: usize = 4 << 20;

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Bytes),
    /// The part of an oversized line that tells which request it belongs to. Usually that is its
    /// start, which is returned without waiting for the rest. If the start shows a message but no
    /// id, it is the start and the end joined together.
    Oversized(Bytes),
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("a line has no end: {}", Malformed::TooLarge(*.0))]
    Endless(usize),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct LineReader<R> {
    source: R,
    limit: usize,
    buffer: BytesMut,
    /// The number of bytes at the start of the buffer that are known to hold no line break.
    searched: usize,
    skipping: Option<Skipping>,
}

/// An oversized line whose end has not come yet.
struct Skipping {
    /// The number of bytes that have been dropped since the line passed the limit.
    dropped: usize,
    /// The start of the line, unless the caller has already been given it.
    head: Option<Bytes>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self { source, limit, buffer: BytesMut::new(), searched: 0, skipping: None }
    }

    /// Returns the next line that is not blank, or `None` at the end of the stream. No input is
    /// lost if the future is dropped.
    pub async fn next(&mut self) -> Result<Option<Line>, ReadError> {
        loop {
            match self.take_buffered()? {
                Some(Line::Whole(line)) if line.is_empty() => continue,
                Some(line) => return Ok(Some(line)),
                None => {}
            }
            // A quick writer always has more ready, so other calls get a turn between its parts.
            if self.buffer.len() >= LARGE {
                give_others_a_turn().await;
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
                aside(self.buffer.len(), || self.buffer.reserve(READ_SIZE));
            }
            if self.source.read_buf(&mut self.buffer).await? == 0 {
                if self.buffer.is_empty() {
                    return Ok(None);
                }
                self.buffer.extend_from_slice(b"\n");
            }
        }
    }

    /// Returns the bytes that have been read of a line that has not ended yet.
    pub fn unfinished(&self) -> &[u8] {
        &self.buffer
    }

    /// Takes the next line out of the buffer. Returns `None` if more input is needed first.
    fn take_buffered(&mut self) -> Result<Option<Line>, ReadError> {
        let end = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
        self.searched = end.unwrap_or(self.buffer.len());
        let skipping = match self.skipping.take() {
            Some(skipping) => skipping,
            None if self.searched <= self.limit => {
                if end.is_none() {
                    return Ok(None);
                }
                return Ok(Some(Line::Whole(self.split_line())));
            }
            None => {
                let head = Bytes::copy_from_slice(&self.buffer[..self.searched.min(FRAGMENT)]);
                self.keep_fragment();
                self.buffer = BytesMut::from(&self.buffer[..]);
                if !matches!(Salvage::of_start(&head), Salvage { kind: Some(_), id: None }) {
                    self.skipping = Some(Skipping { dropped: 0, head: None });
                    return Ok(Some(Line::Oversized(head)));
                }
                Skipping { dropped: 0, head: Some(head) }
            }
        };
        let dropped = skipping.dropped + self.keep_fragment();
        if dropped > LONGEST_SKIP {
            return Err(ReadError::Endless(self.limit));
        }
        if end.is_none() {
            self.skipping = Some(Skipping { dropped, ..skipping });
            return Ok(None);
        }
        let tail = self.split_line();
        match skipping.head {
            Some(head) => Ok(Some(Line::Oversized([head, tail].concat().into()))),
            None => self.take_buffered(),
        }
    }

    /// Drops the bytes that have been searched, except for the last [`FRAGMENT`] of them. Returns
    /// how many it dropped.
    fn keep_fragment(&mut self) -> usize {
        let excess = self.searched.saturating_sub(FRAGMENT);
        self.buffer.advance(excess);
        self.searched -= excess;
        excess
    }

    /// Takes out the line that ends at `searched`, without a byte order mark or trailing white
    /// space.
    fn split_line(&mut self) -> Bytes {
        let mut line = self.buffer.split_to(self.searched + 1).freeze();
        self.searched = 0;
        if line.len() > LARGEST_REUSED_BUFFER {
            self.buffer = BytesMut::from(&self.buffer[..]);
        }
        if line.starts_with("\u{feff}".as_bytes()) {
            line.advance(3);
        }
        line.truncate(line.trim_ascii_end().len());
        line
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn lines_of(input: &str) -> Vec<Line> {
        let mut reader = LineReader::new(input.as_bytes(), 5000);
        let mut lines = Vec::new();
        while let Some(line) = reader.next().await.unwrap() {
            lines.push(line);
        }
        lines
    }

    #[tokio::test]
    async fn lines_are_trimmed_and_reading_goes_on_after_an_oversized_one() {
        let long = format!("<{}>", "x".repeat(100_000));
        let expected = [
            Line::Whole("one".into()),
            Line::Oversized(long[..FRAGMENT].to_owned().into()),
            Line::Whole("last".into()),
        ];
        assert_eq!(lines_of(&format!("\u{feff}one\r\n\n{long}\nlast")).await, expected);
    }

    #[tokio::test]
    async fn an_oversized_message_is_given_once_with_its_id_wherever_that_stands() {
        for size in [6000, 100_000] {
            let body = format!(r#""result":{{"x":"{}"}}"#, "x".repeat(size));
            let lines = lines_of(&format!("{{\"id\":1,{body}}}\n{{{body},\"id\":2}}\n")).await;
            let ids = lines.iter().map(|line| match line {
                Line::Oversized(ends) => Salvage::of(ends).id?.as_u64(),
                Line::Whole(_) => None,
            });
            assert_eq!(ids.collect::<Vec<_>>(), [Some(1), Some(2)]);
        }
    }

    #[tokio::test]
    async fn an_endless_line_is_given_up() {
        let mut reader = LineReader::new(tokio::io::repeat(b'x'), 5000);
        assert!(matches!(reader.next().await, Ok(Some(Line::Oversized(_)))));
        assert!(matches!(reader.next().await, Err(ReadError::Endless(5000))));
        assert!(reader.buffer.capacity() < 1 << 20);
    }
}
