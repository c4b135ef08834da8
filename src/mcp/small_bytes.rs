//! A byte string that is stored inline if it is short, and shared otherwise. Ids, keys and names
//! are short, so a call neither allocates nor counts references for them.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};

use bytes::Bytes;

/// The most bytes that fit inline without making [`SmallBytes`] larger than `Bytes`.
const INLINE: usize = 23;

#[derive(Clone, Debug)]
pub enum SmallBytes {
    Inline([u8; INLINE], u8),
    Shared(Bytes),
}

impl SmallBytes {
    pub const fn from_static(text: &'static str) -> Self {
        Self::Shared(Bytes::from_static(text.as_bytes()))
    }

    #[inline]
    pub fn copy(bytes: &[u8]) -> Self {
        let mut inline = [0; INLINE];
        let Some(room) = inline.get_mut(..bytes.len()) else { return bytes.to_vec().into() };
        room.copy_from_slice(bytes);
        Self::Inline(inline, bytes.len() as u8)
    }

    /// Copies `bytes`, and puts a double quote on each side. Nothing is escaped.
    pub fn quoted(bytes: &[u8]) -> Self {
        let length = bytes.len() + 2;
        if length > INLINE {
            return [b"\"", bytes, b"\""].concat().into();
        }
        let mut inline = [b'"'; INLINE];
        inline[1..length - 1].copy_from_slice(bytes);
        Self::Inline(inline, length as u8)
    }

    #[inline]
    pub fn slice(&self, range: Range<usize>) -> Self {
        match self {
            Self::Shared(bytes) if range.len() > INLINE => Self::Shared(bytes.slice(range)),
            _ => Self::copy(&self[range]),
        }
    }
}

impl Deref for SmallBytes {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        match self {
            Self::Inline(bytes, length) => &bytes[..INLINE.min(usize::from(*length))],
            Self::Shared(bytes) => bytes,
        }
    }
}

impl From<Vec<u8>> for SmallBytes {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Shared(bytes.into())
    }
}

impl From<SmallBytes> for Bytes {
    fn from(small: SmallBytes) -> Self {
        match small {
            SmallBytes::Shared(bytes) => bytes,
            inline => Self::copy_from_slice(&inline),
        }
    }
}

impl PartialEq for SmallBytes {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for SmallBytes {}

impl Hash for SmallBytes {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (**self).hash(hasher);
    }
}
