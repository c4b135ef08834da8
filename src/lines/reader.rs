//! Splitting a stream into lines without ever holding more than the limit.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::wire::Malformed;

const READ_SIZE: usize = 32 << 10;
/// How much of each end of an oversized line is kept, to look for its id in.
const FRAGMENT: usize = 1 << 10;
/// How far past the limit a line may run before it is taken to be endless.
const PATIENCE: usize = 64 << 20;
/// A buffer that grew past this is given back rather than reused.
const WORTH_REUSING: usize = 4 << 20;

#[derive(Debug, PartialEq)]
pub enum Line {
    Whole(Bytes),
    /// The start of a line that has just passed the limit.
    OversizedHead(Bytes),
    /// The end of that line. What lay between is gone.
    OversizedTail(Bytes),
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
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    /// While an oversized line is being skipped: the bytes dropped since it passed the limit.
    skipped: Option<usize>,
}

impl<R: AsyncRead + Unpin> LineReader<R> {
    pub fn new(source: R, limit: usize) -> Self {
        Self { source, limit, buffer: BytesMut::new(), searched: 0, skipped: None }
    }

    /// The next line that is not blank; `None` at the end of the stream. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Line>, ReadError> {
        loop {
            match self.take_buffered()? {
                Some(Line::Whole(line)) if line.is_empty() => continue,
                Some(line) => return Ok(Some(line)),
                None => {}
            }
            if self.buffer.capacity() - self.buffer.len() < READ_SIZE / 4 {
                self.buffer.reserve(READ_SIZE);
            }
            if self.source.read_buf(&mut self.buffer).await? == 0 {
                if self.buffer.is_empty() {
                    return Ok(None);
                }
                self.buffer.extend_from_slice(b"\n");
            }
        }
    }

    fn take_buffered(&mut self) -> Result<Option<Line>, ReadError> {
        let end = memchr::memchr(b'\n', &self.buffer[self.searched..]).map(|at| self.searched + at);
        let length = end.unwrap_or(self.buffer.len());
        self.searched = length;
        if self.skipped.is_none() && length > self.limit {
            let head = Bytes::copy_from_slice(&self.buffer[..length.min(FRAGMENT)]);
            self.keep_fragment();
            self.buffer = BytesMut::from(&self.buffer[..]);
            self.skipped = Some(0);
            return Ok(Some(Line::OversizedHead(head)));
        }
        if let Some(skipped) = self.skipped {
            let skipped = skipped + self.keep_fragment();
            if skipped > PATIENCE {
                return Err(ReadError::Endless(self.limit));
            }
            self.skipped = end.is_none().then_some(skipped);
            return Ok(end.map(|_| Line::OversizedTail(self.split_line())));
        }
        Ok(end.map(|_| Line::Whole(self.split_line())))
    }

    /// Drops all but the end of what has been searched, and says how much that was.
    fn keep_fragment(&mut self) -> usize {
        let excess = self.searched.saturating_sub(FRAGMENT);
        self.buffer.advance(excess);
        self.searched -= excess;
        excess
    }

    fn split_line(&mut self) -> Bytes {
        let mut line = self.buffer.split_to(std::mem::take(&mut self.searched) + 1).freeze();
        if line.len() > WORTH_REUSING {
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

    #[tokio::test]
    async fn lines_are_trimmed_and_reading_goes_on_after_an_oversized_one() {
        let long = format!("<{}>", "x".repeat(100_000));
        let input = format!("\u{feff}one\r\n\n{long}\nlast");
        let mut reader = LineReader::new(input.as_bytes(), 5000);
        let mut lines = Vec::new();
        while let Some(line) = reader.next().await.unwrap() {
            lines.push(line);
        }
        let expected = [
            Line::Whole("one".into()),
            Line::OversizedHead(long[..FRAGMENT].to_owned().into()),
            Line::OversizedTail(long[long.len() - FRAGMENT..].to_owned().into()),
            Line::Whole("last".into()),
        ];
        assert_eq!(lines, expected);
    }

    #[tokio::test]
    async fn an_endless_line_is_given_up() {
        let mut reader = LineReader::new(tokio::io::repeat(b'x'), 5000);
        assert!(matches!(reader.next().await, Ok(Some(Line::OversizedHead(_)))));
        assert!(matches!(reader.next().await, Err(ReadError::Endless(5000))));
        assert!(reader.buffer.capacity() < 1 << 20);
    }
}
