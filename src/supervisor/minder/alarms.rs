//! What a minder does unasked: retries, refreshes and idle stops.

use std::sync::Arc;

use tokio::time::Instant;

use super::{A_MOMENT, Minder, Purpose};
use crate::supervisor::Lane;
use crate::supervisor::instance::Instance;
use crate::supervisor::toolkit::Shown;

impl Minder {
    pub(super) fn next_alarm(&self) -> Option<Instant> {
        let shown = self.toolkit.shown.lock();
        let idle = shown.instances.iter().filter_map(|(lane, it)| self.idle_at(&shown, *lane, it));
        idle.chain(self.next_start(&shown).map(|(at, _)| at)).min()
    }

    /// When it will next be started unasked, and why.
    fn next_start(&self, shown: &Shown) -> Option<(Instant, Purpose)> {
        match &shown.trouble {
            _ if self.attempts.contains_key(&Lane::Main) => None,
            Some(trouble) => Some((trouble.retry_at?, Purpose::Retry)),
            None => shown.instances.is_empty().then_some((self.refresh_at?, Purpose::Refresh)),
        }
    }

    /// A process that stands in for a broken update could not be started again, so it stays.
    fn idle_at(&self, shown: &Shown, lane: Lane, instance: &Arc<Instance>) -> Option<Instant> {
        let stands_in = shown.trouble.is_some() || shown.broken.is_some() || shown.stage.is_some();
        let at = instance.idle_at().filter(|_| !stands_in)?;
        let is_watched = self.toolkit.subscribed.lock().lanes().contains(&lane);
        Some(if is_watched { at.max(Instant::now() + A_MOMENT) } else { at })
    }

    pub(super) fn wake(&mut self) {
        let now = Instant::now();
        let mut shown = self.toolkit.shown.lock();
        let is_idle = |(lane, it): &&(Lane, Arc<Instance>)| {
            self.idle_at(&shown, *lane, it).is_some_and(|at| at <= now)
        };
        let idle: Vec<_> = shown.instances.iter().filter(is_idle).map(|(lane, _)| *lane).collect();
        shown.instances.retain(|(lane, _)| !idle.contains(lane));
        let due = self.next_start(&shown).filter(|(at, _)| *at <= now);
        drop(shown);
        if let Some((_, purpose)) = due {
            self.start_main(purpose);
        }
    }
}
