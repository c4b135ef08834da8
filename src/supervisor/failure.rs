//! Why a toolkit cannot be used, and when it will be tried again.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::Diagnostic;
use crate::harness::{Spec, Waiting};
use crate::process::is_out_of_files;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this many failures in a row, a process is no longer restarted unasked.
const TRIES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum FailureKind {
    /// The toolkit's entry or manifest cannot be read.
    Settings,
    /// An install or an update failed. Another try would cost as much, and fail the same way.
    Permanent,
    /// The process did not come up.
    Start,
    /// The process had come up, and then ended.
    Crash,
    /// A remote server cannot be reached. It may be back at any moment, so it is tried for ever.
    Unreachable,
    /// kitbag has too many open files, which passes as toolkits stop and clients leave.
    OutOfFiles,
    /// A remote server wants a login.
    Login,
    /// A command of `kitbag.secrets` failed. It may prompt the user, so only a call tries again.
    Secret,
    /// git has brought a change that waits for `kitbag trust`.
    Untrusted,
}

#[derive(Clone, Debug)]
pub struct ToolkitFailure {
    pub kind: FailureKind,
    /// The reason, without the hints that [`explain`](Self::explain) adds.
    pub why: Diagnostic,
    pub log_hint: Option<String>,
    pub retry: Retry,
    /// The change that the plan holds back until `kitbag trust`, if that is the cause.
    pub waiting: Option<Arc<Waiting>>,
}

/// When a toolkit that has failed is started again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retry {
    /// No try is promised. The cause has to be mended first, or the host will be gone by then.
    Unscheduled,
    At(Instant),
    AtNextCall,
    AfterEdit,
}

impl ToolkitFailure {
    pub fn new(kind: FailureKind, why: Diagnostic) -> Self {
        Self { kind, why, log_hint: None, retry: Retry::Unscheduled, waiting: None }
    }

    pub fn waiting(name: &str, waiting: &Arc<Waiting>) -> Self {
        Self { waiting: Some(waiting.clone()), ..Self::untrusted(name, waiting.why.clone()) }
    }

    pub fn untrusted(name: &str, why: Diagnostic) -> Self {
        Self::new(FailureKind::Untrusted, why.within(format!("toolkit `{name}` waits for trust")))
    }

    /// Makes a failure from `why`, with the toolkit's name in front and its secrets masked. `what`
    /// says what happened to the toolkit, such as "could not start".
    pub fn of(spec: &Spec, what: &str, kind: FailureKind, why: Diagnostic) -> Self {
        let (kind, why) = match kind {
            FailureKind::Start | FailureKind::Permanent if is_out_of_files() => {
                let hint =
                    "kitbag has too many open files: raise the limit that `ulimit -Hn` shows";
                (FailureKind::OutOfFiles, why.hint(hint))
            }
            _ => (kind, why),
        };
        let why = why.map_text(|text| spec.secrets.mask(text).into_owned());
        let mut log_hint = None;
        if spec.launch.is_some() {
            let name = shell_words::quote(&spec.name);
            log_hint = Some(format!("the whole log is in `kitbag logs {name}`"));
        }
        Self { log_hint, ..Self::new(kind, why.within(format!("toolkit `{}` {what}", spec.name))) }
    }

    /// Schedules the next try. `streak` counts the failures in a row, this one included.
    pub fn with_retry(self, streak: u32, now: Instant) -> Self {
        let pause =
            FIRST_PAUSE.saturating_mul(1 << streak.saturating_sub(1).min(16)).min(LONGEST_PAUSE);
        let retry = match self.kind {
            FailureKind::Settings | FailureKind::Login | FailureKind::Untrusted => {
                Retry::Unscheduled
            }
            FailureKind::Unreachable | FailureKind::OutOfFiles => Retry::At(now + pause),
            FailureKind::Start | FailureKind::Crash if streak < TRIES => Retry::At(now + pause),
            FailureKind::Crash | FailureKind::Secret => Retry::AtNextCall,
            FailureKind::Start | FailureKind::Permanent => Retry::AfterEdit,
        };
        Self { retry, ..self }
    }

    /// Tells whether a call gets this failure at once. After any other, a call starts the toolkit
    /// again.
    pub fn refuses_calls(&self) -> bool {
        matches!(self.kind, FailureKind::Permanent | FailureKind::Start)
    }

    /// Returns the failure as users are told it, with hints about the log and the next try.
    pub fn explain(&self) -> Diagnostic {
        let when = match self.retry {
            Retry::Unscheduled => None,
            Retry::At(at) => {
                let wait = at.saturating_duration_since(Instant::now());
                Some(format!("in {} s", wait.as_secs_f32().ceil().max(1.0)))
            }
            Retry::AtNextCall => Some("at its next call".into()),
            Retry::AfterEdit => Some("after an edit or `kitbag sync`".into()),
        };
        let retry_hint = when.map(|when| format!("it will be tried again {when}"));
        let mut why = self.why.clone();
        for hint in self.log_hint.iter().chain(&retry_hint) {
            why = why.also_hint(hint);
        }
        why
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_cap_and_only_remote_servers_are_tried_for_ever() {
        let now = Instant::now();
        let pause = |kind, streak| {
            let failure = ToolkitFailure::new(kind, Diagnostic::new("down"));
            match failure.with_retry(streak, now).retry {
                Retry::At(at) => Some((at - now).as_millis()),
                _ => None,
            }
        };
        let starts: Vec<_> = (1..=5).map(|streak| pause(FailureKind::Start, streak)).collect();
        assert_eq!(starts, [Some(250), Some(500), Some(1000), Some(2000), None]);
        assert_eq!(pause(FailureKind::Unreachable, u32::MAX), Some(60_000));
        assert_eq!(pause(FailureKind::Permanent, 1), None);
    }
}
