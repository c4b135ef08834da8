//! Keeps passwords and this machine's paths out of a lock.
//!
//! A git or archive address that holds either is recorded as an alias. An install takes the address
//! itself from the toolkit's own manifest again.

use crate::platform::path_syntax::is_absolute;
use crate::util::files::digest;

/// The addresses in a toolkit's manifest that must not be recorded, as they are written there.
pub struct PrivateAddresses(Vec<String>);

impl PrivateAddresses {
    pub fn among(lines: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let private = |line: &str| {
            let address = address_in(line)?;
            let has_login = without_login(address) != address;
            let is_private = has_login || address.contains("file://") || address.contains('?');
            is_private.then(|| address.into())
        };
        Self(lines.into_iter().filter_map(|line| private(line.as_ref())).collect())
    }

    /// Replaces the first address in `text` by its alias if it is private, and otherwise takes its
    /// login out.
    pub fn hide(&self, text: &str) -> String {
        let Some(address) = address_in(text) else { return text.into() };
        let is_private = self.0.iter().any(|private| alias(private) == alias(address));
        text.replacen(address, &if is_private { alias(address) } else { without_login(address) }, 1)
    }

    pub fn restore(&self, text: &str) -> String {
        self.0.iter().fold(text.into(), |text, address| text.replace(&alias(address), address))
    }

    /// Returns a requirement as the lock records it, with no login and no absolute path in it.
    pub fn portable(&self, line: &str) -> String {
        let hidden = self.hide(line);
        let words = hidden.split_whitespace().map(|word| {
            if is_absolute(word) || word.contains("file:/") { alias(word) } else { word.into() }
        });
        words.collect::<Vec<_>>().join(" ")
    }
}

/// Returns the first address in `text`, up to any `@REVISION` or `#FRAGMENT`.
fn address_in(text: &str) -> Option<&str> {
    let (before, rest) = text.split_once("://")?;
    let start = before.trim_end_matches(|c: char| c.is_ascii_alphabetic() || c == '+').len();
    let rest = rest.split([' ', '#']).next()?;
    let path = rest.find('/').unwrap_or(rest.len());
    // An `@` that follows a slash begins an npm scope, and not a revision.
    let revision = rest[path..].rfind('@').filter(|at| !rest[..path + at].ends_with('/'));
    Some(&text[start..before.len() + "://".len() + revision.map_or(rest.len(), |at| path + at)])
}

/// Takes the login out of an address. SSH's usual `git@` stays, since it is no secret and is
/// needed.
fn without_login(address: &str) -> String {
    let (scheme, rest) = address.split_once("://").unwrap_or(("", address));
    match rest.split('/').next().and_then(|authority| authority.rsplit_once('@')) {
        Some((login, _)) if login != "git" => format!("{scheme}://{}", &rest[login.len() + 1..]),
        _ => address.into(),
    }
}

/// Returns the alias of an address, which is the same however an installer respells the address.
fn alias(address: &str) -> String {
    let plain = without_login(address);
    let plain = plain.trim_start_matches("git+").trim_end_matches('/').trim_end_matches(".git");
    format!("declared:{}", &digest([plain])[..12])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn logins_and_paths_are_hidden_and_come_back_from_the_manifest() {
        let addresses = PrivateAddresses::among([
            "a @ git+https://me:s3cret@host/a.git@main",
            "b@git+file:///home/me/b#main",
        ]);
        for (resolved, installed) in [
            (
                "a @ git+https://host/a@1f#subdirectory=x",
                "a @ git+https://me:s3cret@host/a.git@1f#subdirectory=x",
            ),
            ("git+file:///home/me/b#1f", "git+file:///home/me/b#1f"),
            ("git+https://s3cret@host/c#1f", "git+https://host/c#1f"),
            ("git+ssh://git@host/d#1f", "git+ssh://git@host/d#1f"),
        ] {
            let hidden = addresses.hide(resolved);
            assert!(!hidden.contains("s3cret") && !hidden.contains("/home"), "{hidden}");
            assert_eq!(addresses.restore(&hidden), installed);
        }
        assert!(!addresses.portable("-e /home/me/c").contains("/home"));
    }
}
