//! A toolkit's last failure, and when it will be tried again.

use std::time::Duration;

use tokio::time::Instant;

use crate::Diagnostic;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After this many failures in a row, a process is no longer restarted unasked.
const TRIES: u32 = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Setback {
    /// Trying again would fail the same way, at some cost: an install, or an update.
    Lasting,
    /// The process did not come up.
    Start,
    /// The process had come up, and then ended.
    Crash,
    /// A remote server, which may be back at any moment.
    Unreachable,
    Login,
}

#[derive(Clone, Debug)]
pub struct Trouble {
    pub why: Diagnostic,
    pub setback: Setback,
    pub retry_at: Option<Instant>,
    /// A single command's host is gone before then, so it names no time.
    pub host_stays: bool,
}

impl Trouble {
    /// `streak` counts the failures in a row, this one included.
    pub fn new(why: Diagnostic, setback: Setback, streak: u32, host_stays: bool) -> Self {
        let pause =
            FIRST_PAUSE.saturating_mul(1 << streak.saturating_sub(1).min(16)).min(LONGEST_PAUSE);
        let retries = match setback {
            Setback::Lasting | Setback::Login => false,
            Setback::Start | Setback::Crash => streak < TRIES,
            Setback::Unreachable => true,
        };
        Self { why, setback, retry_at: retries.then(|| Instant::now() + pause), host_stays }
    }

    /// Whether a call is told of the failure at once, rather than causing another try.
    pub fn refuses_calls(&self) -> bool {
        matches!(self.setback, Setback::Lasting | Setback::Start)
    }

    pub fn explain(&self) -> Diagnostic {
        let when = match (self.retry_at, self.setback) {
            (_, Setback::Login) => return self.why.clone(),
            (Some(_), _) if !self.host_stays => return self.why.clone(),
            (Some(at), _) => {
                let wait = at.saturating_duration_since(Instant::now());
                format!("in {} s", wait.as_secs_f32().ceil().max(1.0))
            }
            (None, Setback::Crash) => "at its next call".to_owned(),
            (None, _) => "after an edit or `kitbag sync`".to_owned(),
        };
        self.why.clone().also_hint(&format!("it will be tried again {when}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn pauses_double_up_to_a_cap_and_only_remote_servers_are_tried_for_ever() {
        let pause = |setback, streak| {
            let trouble = Trouble::new(Diagnostic::new("down"), setback, streak, true);
            trouble.retry_at.map(|at| (at - Instant::now()).as_millis())
        };
        let starts: Vec<_> = (1..=5).map(|streak| pause(Setback::Start, streak)).collect();
        assert_eq!(starts, [Some(250), Some(500), Some(1000), Some(2000), None]);
        assert_eq!(pause(Setback::Unreachable, u32::MAX), Some(60_000));
        assert_eq!(pause(Setback::Lasting, 1), None);
    }
}
