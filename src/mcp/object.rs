//! A JSON object opened one level deep, so that a member can be read or spliced.

use std::borrow::Cow;

use super::Json;
use super::scan::{Scanned, Scanner};
use super::small_bytes::SmallBytes;

const META: &str = "_meta";

/// Members in their written order. Each value is still the bytes that it arrived as.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Object {
    /// A key is the text between its quotes.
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

    /// What kitbag writes itself, from `json!({…})`.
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

    /// Whether every key is among `known`.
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

    /// The items of the array at `key`; none if it is anything else.
    pub fn items(&self, key: &str) -> Vec<Json> {
        self.get(key).and_then(Json::items).unwrap_or_default()
    }

    /// Replaces a member where it stands, or adds it last. `key` needs no escapes.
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

    /// Adds a member whose key came from outside.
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

    /// Edits `_meta`, which is made if need be and dropped if the edit empties it.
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

    /// Whether one of `keys` is written twice.
    #[inline]
    pub(super) fn repeats<const N: usize>(&self, keys: [&str; N]) -> bool {
        let mut seen = [false; N];
        self.members.iter().any(|(own, _)| {
            let index = keys.iter().position(|key| key.as_bytes() == &own[..]);
            index.is_some_and(|index| std::mem::replace(&mut seen[index], true))
        })
    }

    /// Its size as JSON, to within a byte.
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

    /// Of a repeated key the last counts, as in every SDK.
    #[inline]
    fn position(&self, key: &str) -> Option<usize> {
        self.members.iter().rposition(|(own, _)| **own == *key.as_bytes())
    }
}

impl Json {
    pub fn object(&self) -> Option<Object> {
        Object::scan(&mut Scanner::new(&self.0, usize::MAX), &self.0).ok()
    }

    /// The member `key`, if this is an object that has it.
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
