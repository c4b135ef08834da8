//! One pass over JSON text that validates it, bounds its depth and reports where values lie.

use std::ops::Range;

use bytes::Bytes;
use smallvec::SmallVec;

use super::Malformed;
use super::small_bytes::SmallBytes;

pub type Scanned<T> = Result<T, ScanError>;

/// The reason that a scan has stopped. Every step can return one, so it is kept small: the position
/// stays in the scanner.
pub enum ScanError {
    NotJson,
    TooDeep,
}

pub struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
    /// The number of further containers that may be opened inside those that are open.
    nesting: usize,
    saw_line_break: bool,
}

// The smallest steps are marked `inline(always)`, since a build that is optimised for size would
// not inline them.
impl<'a> Scanner<'a> {
    /// Starts a scan. The caller must check that `bytes` is UTF-8, since the scanner does not.
    pub fn new(bytes: &'a [u8], nesting: usize) -> Self {
        Self { bytes, at: 0, nesting, saw_line_break: false }
    }

    /// Skips white space, and returns the next byte without consuming it.
    #[inline(always)]
    pub fn peek(&mut self) -> Option<u8> {
        match self.bytes.get(self.at) {
            Some(&byte) if byte > b' ' => Some(byte),
            _ => self.peek_past_space(),
        }
    }

    #[inline(never)]
    fn peek_past_space(&mut self) -> Option<u8> {
        loop {
            match *self.bytes.get(self.at)? {
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.saw_line_break = true,
                byte => return Some(byte),
            }
            self.at += 1;
        }
    }

    /// Checks that nothing but white space is left.
    fn finish(&mut self) -> Scanned<()> {
        if self.peek().is_none() { Ok(()) } else { Err(ScanError::NotJson) }
    }

    /// Walks an object. `each` gets the text between a key's quotes, and must consume its value.
    /// Needless escapes in a key are undone, so that `"n\u0061me"` cannot hide from routing.
    #[inline]
    pub fn members(
        &mut self,
        mut each: impl FnMut(&mut Self, &[u8]) -> Scanned<()>,
    ) -> Scanned<()> {
        let mut more = self.enter(b'{')?;
        let mut unescaped = None;
        while more {
            let (quoted, has_escape) = self.key()?;
            let mut key = &quoted[1..quoted.len() - 1];
            if has_escape && let Some(plain) = plain_key(quoted) {
                key = unescaped.insert(plain).as_bytes();
            }
            each(self, key)?;
            more = self.advance(b'{')?;
        }
        Ok(())
    }

    /// Walks an array, and gives `each` the place of every item.
    pub fn items(&mut self, mut each: impl FnMut(Range<usize>)) -> Scanned<()> {
        let mut more = self.enter(b'[')?;
        while more {
            each(self.value()?);
            more = self.advance(b'[')?;
        }
        Ok(())
    }

    /// Validates one value, and returns its place.
    #[inline(always)]
    pub fn value(&mut self) -> Scanned<Range<usize>> {
        let first = self.peek();
        let start = self.at;
        match first {
            Some(opening @ (b'{' | b'[')) => self.container(opening)?,
            _ => self.scalar(first)?,
        }
        Ok(start..self.at)
    }

    /// Validates an object or an array. This uses a loop rather than recursion, so that no depth
    /// can exhaust the stack.
    fn container(&mut self, mut opening: u8) -> Scanned<()> {
        let mut more = self.enter(opening)?;
        // This stack has the opening bracket of each container around the current one.
        let mut outer = SmallVec::<[u8; 16]>::new();
        loop {
            if !more {
                let Some(around) = outer.pop() else { return Ok(()) };
                opening = around;
            } else {
                if opening == b'{' {
                    self.key()?;
                }
                match self.peek() {
                    Some(inner @ (b'{' | b'[')) => {
                        outer.push(opening);
                        opening = inner;
                        more = self.enter(inner)?;
                        continue;
                    }
                    first => self.scalar(first)?,
                }
            }
            more = self.advance(opening)?;
        }
    }

    #[inline(always)]
    fn scalar(&mut self, first: Option<u8>) -> Scanned<()> {
        match first {
            Some(b'"') => self.string().map(|_has_escape| ()),
            Some(b't') => self.word(b"true"),
            Some(b'f') => self.word(b"false"),
            Some(b'n') => self.word(b"null"),
            _ => self.number(),
        }
    }

    /// Opens a container, and tells whether it holds anything. An empty one is closed again at
    /// once.
    #[inline(always)]
    fn enter(&mut self, opening: u8) -> Scanned<bool> {
        if self.peek() != Some(opening) {
            return Err(ScanError::NotJson);
        }
        if self.nesting == 0 {
            return Err(ScanError::TooDeep);
        }
        self.at += 1;
        let is_empty = self.take(closing(opening));
        self.nesting -= usize::from(!is_empty);
        Ok(!is_empty)
    }

    /// Goes on after a value in a container. Returns true if another value follows, and otherwise
    /// closes the container.
    #[inline(always)]
    fn advance(&mut self, opening: u8) -> Scanned<bool> {
        if self.take(b',') {
            return Ok(true);
        }
        self.nesting += 1;
        if self.take(closing(opening)) { Ok(false) } else { Err(ScanError::NotJson) }
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    /// Consumes a key and its colon. Returns the key with its quotes, and whether it has an escape.
    #[inline(always)]
    fn key(&mut self) -> Scanned<(&'a [u8], bool)> {
        if self.peek() != Some(b'"') {
            return Err(ScanError::NotJson);
        }
        let start = self.at;
        let has_escape = self.string()?;
        let quoted = &self.bytes[start..self.at];
        if self.take(b':') { Ok((quoted, has_escape)) } else { Err(ScanError::NotJson) }
    }

    /// Consumes a string, and tells whether it has an escape.
    #[inline(always)]
    fn string(&mut self) -> Scanned<bool> {
        self.at = plain_end(self.bytes, self.at + 1);
        let has_escape = self.bytes.get(self.at) != Some(&b'"');
        if has_escape {
            self.escapes()?;
        }
        self.at += 1;
        Ok(has_escape)
    }

    /// Goes from a string's first escape to its closing quote.
    #[inline(never)]
    fn escapes(&mut self) -> Scanned<()> {
        loop {
            let length = match self.bytes[self.at..] {
                [b'"', ..] => return Ok(()),
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => {
                    6
                }
                _ => return Err(ScanError::NotJson),
            };
            self.at = plain_end(self.bytes, self.at + length);
        }
    }

    fn number(&mut self) -> Scanned<()> {
        self.skip(|byte| byte == b'-');
        if !self.skip(|byte| byte == b'0') {
            self.digits()?;
        }
        if self.skip(|byte| byte == b'.') {
            self.digits()?;
        }
        if self.skip(|byte| matches!(byte, b'e' | b'E')) {
            self.skip(|byte| matches!(byte, b'+' | b'-'));
            self.digits()?;
        }
        Ok(())
    }

    #[inline]
    fn digits(&mut self) -> Scanned<()> {
        let start = self.at;
        while self.bytes.get(self.at).is_some_and(u8::is_ascii_digit) {
            self.at += 1;
        }
        if self.at == start { Err(ScanError::NotJson) } else { Ok(()) }
    }

    #[inline(always)]
    fn skip(&mut self, wanted: impl FnOnce(u8) -> bool) -> bool {
        let found = self.bytes.get(self.at).is_some_and(|byte| wanted(*byte));
        self.at += usize::from(found);
        found
    }

    fn word(&mut self, word: &[u8]) -> Scanned<()> {
        if !self.bytes[self.at..].starts_with(word) {
            return Err(ScanError::NotJson);
        }
        self.at += word.len();
        Ok(())
    }
}

#[inline(always)]
fn closing(opening: u8) -> u8 {
    if opening == b'{' { b'}' } else { b']' }
}

/// Unescapes a key, if the result has only the characters that the protocol's own keys have. Such a
/// key can be written out again without escapes.
#[cold]
fn plain_key(quoted: &[u8]) -> Option<String> {
    let key: String = serde_json::from_slice(quoted).ok()?;
    key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_./-".contains(&byte)).then_some(key)
}

/// Finds the next quote, backslash or control character from `at` on, or else the end of `bytes`.
///
/// It tests eight bytes at a time. Subtracting a bound from every byte of a word sets the high bit
/// of each ASCII byte that was below the bound. A borrow can wrongly mark later bytes too, but only
/// the first mark is used.
#[inline(always)]
pub fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    while let Some(word) = bytes.get(at..).and_then(<[u8]>::first_chunk) {
        let word = u64::from_le_bytes(*word);
        let below = |flip: u8, bound: u8| {
            (word ^ (ONES * u64::from(flip))).wrapping_sub(ONES * u64::from(bound))
        };
        // Flipping the second bit turns a quote into 0x20 and leaves the control characters below
        // that, so one subtraction finds both. Flipping a backslash's own bits makes it zero.
        let found = (below(2, b' ' + 1) | below(b'\\', 1)) & !word & (ONES << 7);
        if found != 0 {
            return at + found.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    while bytes.get(at).is_some_and(|byte| !matches!(byte, b'"' | b'\\' | ..b' ')) {
        at += 1;
    }
    at
}

/// Runs `read` on `bytes`, and checks that they are UTF-8 and hold nothing after the value. If the
/// text has line breaks, it is read again with spaces in their place, so that the result can be
/// relayed on one line.
pub fn whole<T>(
    bytes: Bytes,
    nesting: usize,
    read: impl Fn(&mut Scanner<'_>, &SmallBytes) -> Scanned<T>,
) -> Result<T, Malformed> {
    str::from_utf8(&bytes).map_err(|error| Malformed::NotJson(error.valid_up_to()))?;
    let bytes = SmallBytes::Shared(bytes);
    let mut scanner = Scanner::new(&bytes, nesting);
    let value = read(&mut scanner, &bytes);
    let spans_lines = scanner.saw_line_break;
    match value.and_then(|value| scanner.finish().map(|()| value)) {
        Err(ScanError::NotJson) => Err(Malformed::NotJson(scanner.at)),
        Err(ScanError::TooDeep) => Err(Malformed::TooDeep(nesting)),
        Ok(value) if !spans_lines => Ok(value),
        Ok(_) => {
            // In valid JSON a raw line break can only be white space.
            let flat = bytes.iter().map(|&it| if matches!(it, b'\n' | b'\r') { b' ' } else { it });
            whole(flat.collect(), nesting, read)
        }
    }
}
