//! Finding the id of a message that cannot be read, so that its call fails rather than hangs.

use memchr::memmem;

use super::Json;
use super::scan::Scanner;

/// Looks where SDKs put the id: among the first members, or among the last.
pub fn salvage_id(fragment: &[u8]) -> Option<Json> {
    first_id(fragment).or_else(|| last_id(fragment))
}

/// The `id` of the object that `bytes` begins, if it comes before any nested value.
fn first_id(bytes: &[u8]) -> Option<Json> {
    let mut found = None;
    // The scan is expected to fail further on.
    let _ = Scanner::new(bytes, 1).members(|scanner, key| {
        let value = scanner.value()?;
        if &bytes[key] == br#""id""# {
            found = Json::parse(bytes[value].to_vec(), 0).ok();
        }
        Ok(())
    });
    found.filter(|id| id.is_string() || id.is_number())
}

/// The `id` of the object that `bytes` ends, if only plain members follow it.
fn last_id(bytes: &[u8]) -> Option<Json> {
    let start = memmem::rfind(bytes, br#""id""#)?;
    let ending = [b"{", &bytes[start..]].concat();
    Json::parse(ending.clone(), 1).ok()?;
    first_id(&ending)
}
