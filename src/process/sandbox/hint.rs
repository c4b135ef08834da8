//! Recognises errors that a sandbox may have caused. The program that reports one cannot know that
//! it is confined, so kitbag adds a hint.

use super::Confinement;
use crate::harness::Network;

const DENIED: [&str; 4] = ["permission denied", "eacces", "eperm", "operation not permitted"];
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
    pub fn hint_for(&self, error: &str) -> Option<&'static str> {
        let error = error.to_lowercase();
        let says = |phrase: &&str| {
            let is_whole = |(at, _)| !error[..at].ends_with(char::is_alphanumeric);
            error.match_indices(phrase).any(is_whole)
        };
        if DENIED.iter().any(says) {
            Some(
                "its sandbox may have refused that: the user can grant it with `kitbag sandbox NAME` and `--read`, `--write` or `--allow`",
            )
        } else if matches!(self.network, Network::None | Network::Hosts(_))
            && NO_SUCH_NAME.iter().any(says)
        {
            Some(
                "its sandbox may have refused that host: the user can allow it with `kitbag sandbox NAME --allow HOST`",
            )
        } else {
            None
        }
    }
}
