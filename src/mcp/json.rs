//! A JSON value, held as the text that it was written in.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use serde::de::{DeserializeOwned, Error as _, Visitor};
use serde::ser::Error as _;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use super::Malformed;
use super::scan::{self, Scanner};
use super::small_bytes::SmallBytes;

/// A valid JSON value whose text has no line breaks. Cloning is cheap, since long text is shared.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Json(pub(super) SmallBytes);

impl Json {
    pub const NULL: Self = Self::literal("null");
    pub const TRUE: Self = Self::literal("true");
    pub const EMPTY: Self = Self::literal("{}");

    /// Makes a constant. `text` is not checked, so it must be valid JSON on one line.
    pub const fn literal(text: &'static str) -> Self {
        Self(SmallBytes::from_static(text))
    }

    /// Validates `bytes` as JSON that is at most `nesting` levels deep. Line breaks become spaces.
    pub fn parse(bytes: impl Into<Bytes>, nesting: usize) -> Result<Self, Malformed> {
        scan::whole(bytes.into(), nesting, |scanner, bytes| Ok(Self(bytes.slice(scanner.value()?))))
    }

    /// Serializes `value`. A value that cannot be written as JSON, such as a path that is not
    /// UTF-8, becomes `null`.
    pub fn of<T: Serialize + ?Sized>(value: &T) -> Self {
        serde_json::to_vec(value).map_or(Self::NULL, |bytes| Self(bytes.into()))
    }

    pub fn array(items: impl IntoIterator<Item = Self>) -> Self {
        let mut bytes = vec![b'['];
        for item in items {
            if bytes.len() > 1 {
                bytes.push(b',');
            }
            bytes.extend_from_slice(&item.0);
        }
        bytes.push(b']');
        Self(bytes.into())
    }

    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.0).unwrap_or_default()
    }

    /// Copies the value, so that keeping it does not keep alive the whole buffer that it was read
    /// into.
    pub fn detached(&self) -> Self {
        Self(SmallBytes::copy(&self.0))
    }

    #[inline]
    pub fn is_null(&self) -> bool {
        self.bytes() == b"null"
    }

    pub fn is_string(&self) -> bool {
        self.0.starts_with(b"\"")
    }

    pub fn is_number(&self) -> bool {
        matches!(self.0.first(), Some(b'-' | b'0'..=b'9'))
    }

    /// Tells whether JSON-RPC allows this value as a request's id.
    pub fn is_id(&self) -> bool {
        self.is_string() || self.is_number()
    }

    pub fn is_object(&self) -> bool {
        self.0.starts_with(b"{")
    }

    pub fn is_array(&self) -> bool {
        self.0.starts_with(b"[")
    }

    /// Tells whether this value is the string `text`, however it is escaped.
    pub fn is(&self, text: &str) -> bool {
        match &self.0[..] {
            [b'"', plain @ .., b'"'] if !plain.contains(&b'\\') => plain == text.as_bytes(),
            _ => self.as_str().is_some_and(|own| own == text),
        }
    }

    /// Returns the unescaped text, if this value is a string. Half of a surrogate pair is read as
    /// replacement characters.
    pub fn as_str(&self) -> Option<Cow<'_, str>> {
        let inner = self.text().strip_prefix('"')?.strip_suffix('"')?;
        if !inner.contains('\\') {
            return Some(Cow::Borrowed(inner));
        }
        let mut deserializer = serde_json::Deserializer::from_slice(&self.0);
        deserializer.deserialize_bytes(LossyText).ok().map(Cow::Owned)
    }

    pub fn as_u64(&self) -> Option<u64> {
        self.0.iter().try_fold(0_u64, |number, byte| {
            let digit = char::from(*byte).to_digit(10)?;
            number.checked_mul(10)?.checked_add(digit.into())
        })
    }

    pub fn items(&self) -> Option<Vec<Self>> {
        let mut items = Vec::new();
        let mut scanner = Scanner::new(&self.0, usize::MAX);
        scanner.items(|span| items.push(Self(self.0.slice(span)))).ok()?;
        Some(items)
    }

    pub fn decode<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.0)
    }
}

impl From<&str> for Json {
    fn from(text: &str) -> Self {
        if scan::plain_end(text.as_bytes(), 0) == text.len() {
            return Self(SmallBytes::quoted(text.as_bytes()));
        }
        Self::of(text)
    }
}

impl From<u64> for Json {
    fn from(number: u64) -> Self {
        Self(SmallBytes::copy(itoa::Buffer::new().format(number).as_bytes()))
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::of(&value)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_slice(&self.0).map_err(S::Error::custom)?;
        raw.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(text.into_boxed_bytes(), usize::MAX).map_err(D::Error::custom)
    }
}

/// Reads a string that may hold a lone surrogate, which `serde_json` accepts only when it is asked
/// for bytes.
struct LossyText;

impl Visitor<'_> for LossyText {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}
