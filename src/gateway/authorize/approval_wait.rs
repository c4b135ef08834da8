//! Measuring how long a call waits for a person's approval, since that is not counted as latency.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

tokio::task_local! {
    /// While a script runs, this is the stopwatch of the call that started the script.
    static OF_SCRIPT: ApprovalWait;
}

/// A stopwatch that a call shares with its record, so that a cancelled call's wait is known too.
#[derive(Clone, Default)]
pub struct ApprovalWait(Arc<Mutex<Stopwatch>>);

#[derive(Default)]
struct Stopwatch {
    /// The number of calls that are waiting. A script can have several at once, and that time
    /// counts only once.
    waiting: usize,
    running_since: Option<Instant>,
    /// The total of the waits that have ended.
    before: Duration,
}

impl ApprovalWait {
    /// Counts the time that `asking` takes, for this call and for the script that made it, if any.
    pub async fn during<T>(&self, asking: impl Future<Output = T>) -> T {
        let _own = self.start();
        let _of_script = OF_SCRIPT.try_with(Self::start);
        asking.await
    }

    /// Runs a script, so that the waits of the calls that it makes count for this call too.
    pub async fn around_script<T>(&self, script: impl Future<Output = T>) -> T {
        OF_SCRIPT.scope(self.clone(), script).await
    }

    pub fn total(&self) -> Duration {
        self.0.lock().total()
    }

    fn start(&self) -> Running {
        let mut stopwatch = self.0.lock();
        stopwatch.waiting += 1;
        stopwatch.running_since.get_or_insert_with(Instant::now);
        Running(self.clone())
    }
}

impl Stopwatch {
    fn total(&self) -> Duration {
        self.before + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }
}

/// A guard for one wait. Dropping the last guard stops the stopwatch.
struct Running(ApprovalWait);

impl Drop for Running {
    fn drop(&mut self) {
        let Self(ApprovalWait(stopwatch)) = self;
        let mut stopwatch = stopwatch.lock();
        stopwatch.waiting -= 1;
        if stopwatch.waiting == 0 {
            stopwatch.before = stopwatch.total();
            stopwatch.running_since = None;
        }
    }
}
