//! A JSON object that is parsed one level deep, so that a member can be read or replaced while the
//! others keep their bytes.

use std::borrow::Cow;

use super::Json;
use super::scan::{Scanned, Scanner};
use super::small_bytes::SmallBytes;

const META: &str = "_meta";

/// The members of an object, in the order in which they were written. Each value is still the bytes
/// that it arrived as.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// Each key is held as it was written between its quotes, so it may contain escapes.
    members: Vec<(SmallBytes, Json)>,
}

impl Object {
    pub(super) fn scan(scanner: &mut Scanner<'_>, bytes: &SmallBytes) -> Scanned<Self> {
        let mut members = Vec::with_capacity(4);
        scanner.members(|scanner, key| {
            members.push((SmallBytes::copy(key), Json(bytes.slice(scanner.value()?))));
            Ok(())
        })?;
        Ok(Self { members })
    }

    /// Builds an object that kitbag writes itself, usually from `json!({…})`. A value that does not
    /// serialize to an object gives an empty one.
    pub fn of(value: &impl serde::Serialize) -> Self {
        Json::of(value).object().unwrap_or_default()
    }

    pub fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    #[inline]
    pub fn get(&self, key: &str) -> Option<&Json> {
        self.position(key).map(|index| &self.members[index].1)
    }

    #[inline]
    pub fn has(&self, key: &str) -> bool {
        self.position(key).is_some()
    }

    /// Tells whether every key of the object is among `known`.
    pub fn has_only(&self, known: &[&str]) -> bool {
        self.members.iter().all(|(key, _)| known.iter().any(|known| **key == *known.as_bytes()))
    }

    pub fn str(&self, key: &str) -> Option<Cow<'_, str>> {
        self.get(key)?.as_str()
    }

    pub fn is_true(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| value.bytes() == b"true")
    }

    pub fn object(&self, key: &str) -> Option<Self> {
        self.get(key)?.object()
    }

    /// Returns the items of the array at `key`. The list is empty if that member is missing or is
    /// not an array.
    pub fn items(&self, key: &str) -> Vec<Json> {
        self.get(key).and_then(Json::items).unwrap_or_default()
    }

    /// Replaces a member where it stands, or adds it at the end. `key` is written as it is, so it
    /// must contain nothing that JSON escapes.
    pub fn set(&mut self, key: &'static str, value: impl Into<Json>) {
        match self.position(key) {
            Some(index) => self.members[index].1 = value.into(),
            None => self.members.push((SmallBytes::from_static(key), value.into())),
        }
    }

    pub fn with(mut self, key: &'static str, value: impl Into<Json>) -> Self {
        self.set(key, value);
        self
    }

    pub fn set_if_absent(&mut self, key: &'static str, value: Json) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Adds a member at the end, and escapes its key, which may therefore be any text.
    pub fn push(&mut self, key: &str, value: Json) {
        let quoted = Json::from(key).0;
        self.members.push((quoted.slice(1..quoted.len() - 1), value));
    }

    pub fn remove(&mut self, key: &str) -> Option<Json> {
        self.position(key).map(|index| self.members.remove(index).1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (String, &Json)> {
        self.members.iter().map(|(key, value)| {
            let quoted = Json(SmallBytes::quoted(key));
            (quoted.as_str().unwrap_or_default().into_owned(), value)
        })
    }

    pub fn values(&self) -> impl Iterator<Item = &Json> {
        self.members.iter().map(|(_, value)| value)
    }

    #[inline]
    pub fn meta(&self, key: &str) -> Option<Json> {
        self.get(META)?.get(key)
    }

    /// Lets `edit` change the `_meta` member. The member is created if the edit adds to it, and
    /// removed if the edit empties it.
    pub fn edit_meta<T>(&mut self, edit: impl FnOnce(&mut Self) -> T) -> T {
        let mut meta = self.object(META).unwrap_or_default();
        let was_empty = meta.is_empty();
        let output = edit(&mut meta);
        if !meta.is_empty() {
            self.set(META, meta);
        } else if !was_empty {
            self.remove(META);
        }
        output
    }

    /// Tells whether any of `keys` occurs twice in the object.
    #[inline]
    pub(super) fn repeats<const N: usize>(&self, keys: [&str; N]) -> bool {
        let mut seen = [false; N];
        self.members.iter().any(|(own, _)| {
            let index = keys.iter().position(|key| key.as_bytes() == &own[..]);
            index.is_some_and(|index| std::mem::replace(&mut seen[index], true))
        })
    }

    /// Returns the length of the object as JSON, to within a byte.
    pub fn size(&self) -> usize {
        2 + self.members.iter().map(|(key, value)| key.len() + value.0.len() + 4).sum::<usize>()
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        out.push(b'{');
        for (index, (key, value)) in self.members.iter().enumerate() {
            if index > 0 {
                out.push(b',');
            }
            out.push(b'"');
            out.extend_from_slice(key);
            out.push(b'"');
            out.push(b':');
            out.extend_from_slice(&value.0);
        }
        out.push(b'}');
    }

    /// Finds the member named `key`. If the key is repeated the last one counts, as in every SDK.
    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().rposition(|(own, _)| **own == *key.as_bytes())
    }
}

impl Json {
    pub fn object(&self) -> Option<Object> {
        Object::scan(&mut Scanner::new(&self.0, usize::MAX), &self.0).ok()
    }

    /// Returns the member `key`, if this value is an object that has it. This scans the whole
    /// object, so use [`Self::object`] to read several members.
    pub fn get(&self, key: &str) -> Option<Self> {
        let mut found = None;
        let scanned = Scanner::new(&self.0, usize::MAX).members(|scanner, own| {
            let value = scanner.value()?;
            if own == key.as_bytes() {
                found = Some(value);
            }
            Ok(())
        });
        scanned.ok().and(found).map(|span| Self(self.0.slice(span)))
    }
}

impl From<&Object> for Json {
    fn from(object: &Object) -> Self {
        let mut bytes = Vec::with_capacity(object.size());
        object.write(&mut bytes);
        Self(bytes.into())
    }
}

impl From<Object> for Json {
    fn from(object: Object) -> Self {
        Self::from(&object)
    }
}
