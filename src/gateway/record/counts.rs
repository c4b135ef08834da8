//! The counts of each toolkit's calls since the host started.

use std::sync::Arc;
use std::time::Duration;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use crate::audit::CallOutcome;

/// The name under which a call is counted if it belongs to no toolkit.
pub const NO_TOOLKIT: &str = "";
/// The upper bounds of the latency histogram, in seconds.
pub const BOUNDS: [f64; 16] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1., 2.5, 5., 15., 60., 600.];

/// The counts by toolkit name, starting with [`NO_TOOLKIT`]. Only names from the settings are
/// added, so no client can make the map grow.
pub struct CountsByToolkit(IndexMap<Arc<str>, CallCounts, RandomState>);

/// The index of the toolkit that a call in flight is counted under.
#[derive(Clone, Copy)]
pub(super) struct Row(usize);

impl Default for CountsByToolkit {
    fn default() -> Self {
        Self(IndexMap::from_iter([(NO_TOOLKIT.into(), CallCounts::default())]))
    }
}

impl CountsByToolkit {
    pub fn get(&self, toolkit: &str) -> Option<&CallCounts> {
        self.0.get(toolkit)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &CallCounts)> {
        self.0.iter().map(|(name, counts)| (&**name, counts))
    }

    /// Counts a new call as in flight, under [`NO_TOOLKIT`] until its toolkit is known.
    pub(super) fn begin(&mut self) -> Row {
        self.0[0].in_flight += 1;
        Row(0)
    }

    /// Moves a call in flight to the counts of `toolkit`.
    pub(super) fn transfer(&mut self, row: &mut Row, toolkit: &str) {
        self.0[row.0].in_flight -= 1;
        let known = self.0.get_index_of(toolkit);
        row.0 = known.unwrap_or_else(|| self.0.insert_full(toolkit.into(), Default::default()).0);
        self.0[row.0].in_flight += 1;
    }

    /// Counts a call as ended, and returns the name of its toolkit if it has one.
    pub(super) fn end(
        &mut self,
        row: Row,
        outcome: CallOutcome,
        took: Duration,
    ) -> Option<&Arc<str>> {
        let (name, counts) = self.0.get_index_mut(row.0)?;
        counts.count(outcome, took);
        (row.0 > 0).then_some(name)
    }
}

#[derive(Default)]
pub struct CallCounts {
    pub in_flight: u64,
    /// The number of calls with each outcome, in the order of [`CallOutcome::NAMES`].
    pub outcomes: [u64; CallOutcome::NAMES.len()],
    /// The latency histogram. A call is counted under the first of [`BOUNDS`] that it stayed
    /// within.
    buckets: [u64; BOUNDS.len()],
    pub seconds: f64,
}

impl CallCounts {
    pub fn calls(&self) -> u64 {
        self.outcomes.iter().sum()
    }

    /// Returns, for each of [`BOUNDS`], the number of calls that took no longer than that.
    pub fn within(&self) -> impl Iterator<Item = u64> {
        (1..=BOUNDS.len()).map(|end| self.buckets[..end].iter().sum())
    }

    /// Counts a call that has ended.
    fn count(&mut self, outcome: CallOutcome, took: Duration) {
        let seconds = took.as_secs_f64();
        self.in_flight -= 1;
        self.outcomes[outcome as usize] += 1;
        self.seconds += seconds;
        if let Some(bucket) = BOUNDS.iter().position(|bound| seconds <= *bound) {
            self.buckets[bucket] += 1;
        }
    }
}
