//! The calls in flight, so that a slow one can be recorded as begun before it ends.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use crate::audit::{CallDetails, CallOutcome, CallSubject, EndedCall};

/// A call that has lasted this long is recorded as begun. Most calls end sooner, and so cost only
/// one write.
pub const SLOW: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct RunningCalls {
    /// The calls that have not been recorded as begun, by their numbers.
    unrecorded: HashMap<u64, RunningCall>,
    last_number: u64,
}

struct RunningCall {
    began: Instant,
    subject: Arc<CallSubject>,
    toolkit: Option<Arc<str>>,
    details: Option<Box<CallDetails>>,
}

impl RunningCalls {
    /// Adds a call, and returns the number by which the other methods know it.
    pub fn add(
        &mut self,
        began: Instant,
        subject: Arc<CallSubject>,
        details: Option<Box<CallDetails>>,
    ) -> u64 {
        self.last_number += 1;
        let call = RunningCall { began, subject, toolkit: None, details };
        self.unrecorded.insert(self.last_number, call);
        self.last_number
    }

    pub fn set_toolkit(&mut self, number: u64, toolkit: &str) {
        if let Some(call) = self.unrecorded.get_mut(&number) {
            call.toolkit = (!toolkit.is_empty()).then(|| toolkit.into());
        }
    }

    /// Forgets a call that has ended, and says whether it had been recorded as begun.
    pub fn end(&mut self, number: u64) -> bool {
        self.unrecorded.remove(&number).is_none()
    }

    pub fn is_empty(&self) -> bool {
        self.unrecorded.is_empty()
    }

    /// Takes out the calls that have become slow. Each has the time at which it began and no
    /// duration, and the writer replaces its outcome with `begun`.
    pub fn take_slow(&mut self) -> impl Iterator<Item = (u64, EndedCall)> {
        let slow = self.unrecorded.extract_if(|_, call| call.began.elapsed() >= SLOW);
        slow.map(|(number, RunningCall { began, subject, toolkit, details })| {
            let time = SystemTime::now() - began.elapsed();
            let outcome = CallOutcome::Cancelled;
            (number, EndedCall { time, subject, toolkit, took: Duration::ZERO, outcome, details })
        })
    }
}
