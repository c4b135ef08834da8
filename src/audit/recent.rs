//! What a dashboard shows of calls: the latest ones, and the latencies of the last quarter of an
//! hour, fine enough to plot and bounded in size.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use super::ended_call::{EndedCall, milliseconds};
use super::line::AuditLine;
use super::outcome::CallOutcome;
use crate::mcp::caller::PrincipalId;

/// Calls are counted in slots of this length, each of which is one point of the plot.
pub const SLOT: Duration = Duration::from_secs(5);
const SLOTS: u64 = 180;
/// A call is counted for this long after it has ended.
pub const RECENT: Duration = Duration::from_secs(SLOT.as_secs() * SLOTS);
/// The dashboard shows this many of the latest calls, so as many are kept of each group.
pub const LATEST: usize = 50;
/// The histogram has this many bins for each doubling of latency, so a quantile is off by 4.5% at
/// most.
const BINS_PER_OCTAVE: f64 = 8.0;

/// The recent calls of each group. The groups are kept apart, so that a busy toolkit or user does
/// not push out the others' calls.
#[derive(Default)]
pub struct RecentCalls(BTreeMap<CallGroup, GroupCalls>);

/// The key for the calls that one principal has made to one toolkit, which may since have been
/// removed.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct CallGroup {
    /// The toolkit's name, which is empty for calls to a name that no toolkit has.
    pub toolkit: String,
    /// This is `None` for calls that were read from the history, which knows only names. A name
    /// would not do, since a later token may have the same one.
    pub principal: Option<PrincipalId>,
}

#[derive(Default)]
pub struct GroupCalls {
    /// The slots that had calls, by their number since the Unix epoch.
    slots: BTreeMap<u64, Latencies>,
    lines: VecDeque<Vec<u8>>,
}

#[derive(Clone, Default)]
pub struct Latencies {
    pub calls: u64,
    pub errors: u64,
    /// A histogram: the number of calls in each bin, by the logarithm of their latency in
    /// microseconds.
    bins: BTreeMap<u16, u64>,
}

impl RecentCalls {
    /// Counts a call that was read from the history. Its line is not kept, since it can be read
    /// from there again.
    pub fn count(&mut self, line: &AuditLine<'_>) {
        let calls = self.group_mut(line.toolkit.as_deref(), None);
        calls.count(line.time, line.latency_ms() * 1e3, line.has_failed());
    }

    pub(super) fn add_ended(&mut self, call: &EndedCall, line: &[u8]) {
        let approval_ms = call.details.as_ref().and_then(|details| details.approval_ms);
        let latency_ms = milliseconds(call.took) - approval_ms.unwrap_or(0.0);
        let calls = self.group_mut(call.toolkit.as_deref(), Some(call.subject.principal_id));
        calls.count(call.time, latency_ms * 1e3, CallOutcome::FAILURES.contains(&call.outcome));
        calls.keep(line);
    }

    pub fn groups(&self) -> impl Iterator<Item = (&CallGroup, &GroupCalls)> {
        self.0.iter()
    }

    fn group_mut(
        &mut self,
        toolkit: Option<&str>,
        principal: Option<PrincipalId>,
    ) -> &mut GroupCalls {
        let toolkit = toolkit.unwrap_or_default().to_owned();
        self.0.entry(CallGroup { toolkit, principal }).or_default()
    }
}

impl GroupCalls {
    /// Returns each slot that is still recent, with its age counted in slots.
    pub fn by_age(&self, now: SystemTime) -> impl Iterator<Item = (u64, &Latencies)> {
        let now = slot(now);
        let aged = self.slots.iter().map(move |(slot, it)| (now.saturating_sub(*slot), it));
        aged.filter(|(age, _)| *age < SLOTS)
    }

    /// Returns the audit lines of the latest calls, however old they are, oldest first.
    pub fn latest(&self) -> impl Iterator<Item = &[u8]> {
        self.lines.iter().map(Vec::as_slice)
    }

    fn count(&mut self, time: SystemTime, micros: f64, has_failed: bool) {
        let latencies = self.slots.entry(slot(time)).or_default();
        *latencies.bins.entry((micros.log2() * BINS_PER_OCTAVE).round() as u16).or_default() += 1;
        latencies.calls += 1;
        latencies.errors += u64::from(has_failed);
        if self.slots.len() as u64 > SLOTS {
            self.slots.pop_first();
        }
    }

    /// Adds a line to the latest ones. Once they are full, it reuses the buffer of the oldest.
    fn keep(&mut self, line: &[u8]) {
        let oldest = if self.lines.len() == LATEST { self.lines.pop_front() } else { None };
        let mut buffer = oldest.unwrap_or_default();
        line.clone_into(&mut buffer);
        self.lines.push_back(buffer);
    }
}

fn slot(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() / SLOT.as_secs()
}

impl Latencies {
    pub fn include(&mut self, other: &Self) {
        self.calls += other.calls;
        self.errors += other.errors;
        for (bin, calls) in &other.bins {
            *self.bins.entry(*bin).or_default() += calls;
        }
    }

    /// Returns the latency, in milliseconds, that this share of the calls stayed within.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let rank = (self.calls as f64 * share).ceil() as u64;
        let mut passed = 0;
        for (bin, calls) in &self.bins {
            passed += calls;
            if passed >= rank {
                return Some((f64::from(*bin) / BINS_PER_OCTAVE).exp2().round() / 1e3);
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_close_and_old_slots_go() {
        let mut calls = GroupCalls::default();
        let time = |slot| SystemTime::UNIX_EPOCH + SLOT * slot;
        for slot in 0..1000 {
            calls.count(time(slot), f64::from(slot + 1) * 1e3, false);
        }
        assert_eq!(calls.slots.len() as u64, SLOTS);

        let mut all = Latencies::default();
        for (_, latencies) in calls.by_age(time(1079)) {
            all.include(latencies);
        }
        assert_eq!(all.calls, 100);
        for (share, exact) in [(0.5, 950.0), (0.95, 995.0)] {
            assert!((all.quantile(share).unwrap() / exact - 1.0).abs() < 0.045);
        }
        assert_eq!(Latencies::default().quantile(0.5), None);
    }
}
