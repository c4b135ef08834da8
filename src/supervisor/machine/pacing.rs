//! Spaces out the reloads of a toolkit whose source changes whenever it starts. Such a change is
//! likely the server's own write, but may be an edit, so its reload is put off and never dropped.
//!
//! A server writes at about the same time after each start, and a person does not.

use std::time::Duration;

use tokio::time::Instant;

/// Delays after a start that differ by less than this count as the same.
const TOLERANCE: Duration = Duration::from_secs(1);
/// If a server's writes usually come within this time after its start, one that comes earlier than
/// usual counts as the server's too.
const WARM_UP: Duration = Duration::from_secs(5);
/// This many changes in a row that came with a start still reload at once.
const FREE_RELOADS: u32 = 2;
/// The first pause before a postponed reload. Each further pause is four times as long.
const FIRST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct Pacing {
    /// When the last start of the main instance succeeded or failed.
    pub start_ended: Option<Instant>,
    /// When a postponed reload is due, and the source digest that it is for.
    pub postponed: Option<(Instant, String)>,
    /// How many starts in a row were followed by a change at the usual time.
    streak: u32,
    /// The longest delay from a start to a change, since the last change at an unusual time.
    usual_delay: Duration,
}

impl Pacing {
    /// Tells whether the change to this source digest is reloaded now. If it is not, the reload is
    /// postponed.
    pub fn allows(&mut self, source: &str, is_starting: bool, now: Instant) -> bool {
        if self.postponed.as_ref().is_some_and(|(_, known)| known == source) {
            return false;
        }
        let delay = match self.start_ended {
            _ if is_starting => Duration::ZERO,
            Some(start_ended) => now - start_ended,
            None => return true,
        };
        if !self.is_usual(delay) {
            self.streak = 0;
            self.usual_delay = delay;
            self.postponed = None;
            return true;
        }

        self.usual_delay = self.usual_delay.max(delay);
        if let Some((_, known)) = &mut self.postponed {
            // A further write after the same start shares the reload that is already due.
            source.clone_into(known);
            return false;
        }
        self.streak += 1;
        let Some(step) = self.streak.checked_sub(FREE_RELOADS + 1) else { return true };
        self.postponed = Some((now + FIRST_PAUSE * 4u32.pow(step.min(10)), source.to_owned()));
        false
    }

    fn is_usual(&self, delay: Duration) -> bool {
        let is_earlier_in_warm_up = delay <= self.usual_delay && self.usual_delay < WARM_UP;
        delay < TOLERANCE || delay.abs_diff(self.usual_delay) < TOLERANCE || is_earlier_in_warm_up
    }
}
