//! Recognises errors that a sandbox may have caused. The program that reports one cannot know that
//! it is confined, so kitbag adds a hint.

use super::Confinement;
use crate::harness::Network;

const DENIED: [&str; 4] = ["permission denied", "eacces", "eperm", "operation not permitted"];
const MISSING: [&str; 2] = ["no such file", "enoent"];
/// How C libraries, curl, PostgreSQL, Go and Node say that a name has no address.
const NO_SUCH_NAME: [&str; 9] = [
    "failure in name resolution",
    "name or service not known",
    "name does not resolve",
    "could not resolve host",
    "could not translate host name",
    "no such host",
    "enotfound",
    "eai_again",
    "fetch failed",
];

impl Confinement {
    /// Tells whether `error` says that access was denied, which is how a sandbox refuses.
    pub fn may_have_denied(error: &str) -> bool {
        says_any(error, &DENIED)
    }

    pub fn hint_for(&self, error: &str) -> Option<String> {
        let toolkit = shell_words::quote(self.toolkit.as_ref()?);
        let limits_hosts = matches!(self.network, Network::None | Network::Hosts(_));
        if Self::may_have_denied(error) {
            Some(format!(
                "its sandbox may have refused that: the user can grant it with \
                 `kitbag sandbox {toolkit}` and `--read`, `--write` or `--allow`"
            ))
        } else if self.misses_file_at_home(error) {
            Some(format!(
                "in its sandbox, `~` and HOME are a folder of the toolkit's own. Give it the file's \
                 absolute path, which the user can grant with `kitbag sandbox {toolkit} --read PATH`"
            ))
        } else if limits_hosts && says_any(error, &NO_SUCH_NAME) {
            Some(format!(
                "its sandbox may have refused that host: the user can allow it with \
                 `kitbag sandbox {toolkit} --allow HOST`"
            ))
        } else {
            None
        }
    }

    fn misses_file_at_home(&self, error: &str) -> bool {
        let Some(home) = self.home.as_ref().and_then(|home| home.to_str()) else { return false };
        error.lines().any(|line| line.contains(home) && says_any(line, &MISSING))
    }
}

fn says_any(error: &str, phrases: &[&str]) -> bool {
    let error = error.to_lowercase();
    let is_whole = |(at, _): (usize, &str)| !error[..at].ends_with(char::is_alphanumeric);
    phrases.iter().any(|phrase| error.match_indices(phrase).any(is_whole))
}
