//! Finds out whether a server has forgotten a legacy session, whatever words it uses for that.
//!
//! The specification says 404. Servers also say 400, 401, or 200 with an error that has no id, and
//! each of those can have other causes. So kitbag sends a probe: it asks for a list that this
//! session has read before. If that is rejected too, the session is gone. If it is rejected in the
//! same way, the server turns every request away before looking at it, and so has not run the first
//! one.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::StatusCode;

use crate::Diagnostic;
use crate::mcp::Request;
use crate::mcp::listing::{Kind, Listing};
use crate::upstream::{Link, RequestFailure};

const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A response that turns a request away instead of answering it.
pub struct Rejection {
    pub status: StatusCode,
    pub text: String,
    /// The failure to report if the session turns out not to be the cause.
    pub failure: RequestFailure,
}

#[derive(Default)]
pub struct SessionCheck {
    /// The method that serves as the probe, which is that of a list that the session has read.
    probe: OnceLock<&'static str>,
    /// The signature of the probe's rejection, once there has been one.
    probe_rejection: OnceLock<String>,
}

impl SessionCheck {
    pub fn note_listing(&self, listing: &Listing) {
        if let Some(kind) = Kind::ALL.into_iter().find(|kind| !listing.items(*kind).is_empty()) {
            self.probe.get_or_init(|| kind.method());
        }
    }

    /// Returns the failure for a request with this `method` that was rejected, and retires `link`
    /// if its session is gone. The failure is `NotSent` only if the request cannot have run.
    pub async fn judge(
        &self,
        link: &Arc<Link>,
        method: &str,
        rejection: Rejection,
    ) -> RequestFailure {
        // These statuses speak of the request's size, or of a passing overload or outage.
        if matches!(rejection.status.as_u16(), 408 | 413 | 429 | 501..) {
            return rejection.failure;
        }
        let Some(&probe) = self.probe.get() else { return rejection.failure };
        let signature = rejection.signature(method);
        if method == probe {
            self.probe_rejection.get_or_init(|| signature);
            return session_lost(link, rejection.failure);
        }
        let _ = link.exchange(Request::bare(probe), None, PROBE_TIMEOUT).await;
        // After a 500 the call may have run, whatever became of the probe.
        if self.probe_rejection.get() == Some(&signature) && !rejection.status.is_server_error() {
            return session_lost(link, rejection.failure);
        }
        rejection.failure
    }
}

impl Rejection {
    /// Returns the status and the words by which two rejections are compared. It leaves out what
    /// differs between requests: ids, times and the method.
    fn signature(&self, method: &str) -> String {
        let text = self.text.replace(method, "");
        let words = text.split(|c: char| c.is_whitespace() || "\",".contains(c));
        let words = words.filter(|word| !word.contains(|c: char| c.is_ascii_digit()));
        [self.status.as_str()].into_iter().chain(words).collect()
    }
}

/// Retires `link`, and returns the failure that lets the request be sent again on a new session.
pub fn session_lost(link: &Link, cause: RequestFailure) -> RequestFailure {
    link.not_sent(Diagnostic::from(cause).within("the server no longer knows the session"))
}
