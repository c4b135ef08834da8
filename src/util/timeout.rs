//! Timeouts that do not blame a peer for the time that this process was suspended.
//!
//! After Ctrl-Z and `fg`, tokio fires every overdue timer before it has read what arrived meanwhile.
//! These timeouts therefore end with a grace period, which is as long as the timer was late.

use std::time::Duration;

use tokio::time::{Instant, sleep, sleep_until};

/// This is long enough for the runtime to poll for input once more.
const SHORTEST_GRACE: Duration = Duration::from_millis(10);
const LONGEST_GRACE: Duration = Duration::from_secs(10);
/// This stands for "never", since an `Instant` cannot be arbitrarily far away.
pub const FOREVER: Duration = Duration::from_secs(365 * 24 * 60 * 60);

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[error("it timed out")]
pub struct Elapsed;

/// Returns once `deadline` has passed, and what arrived before it has had time to be read.
pub async fn sleep_until_expired(deadline: Instant) {
    sleep_until(deadline).await;
    sleep(deadline.elapsed().clamp(SHORTEST_GRACE, LONGEST_GRACE)).await;
}

pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    timeout_at(Instant::now() + limit.min(FOREVER), work).await
}

pub async fn timeout_at<T>(deadline: Instant, work: impl Future<Output = T>) -> Result<T, Elapsed> {
    tokio::select! {
        biased;
        output = work => Ok(output),
        () = sleep_until_expired(deadline) => Err(Elapsed),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[tokio::test(start_paused = true)]
    async fn a_late_timer_leaves_time_to_read_and_a_punctual_one_does_not() {
        let suspended = async {
            tokio::time::advance(5 * SECOND).await;
            sleep(SECOND).await;
        };
        assert_eq!(timeout(SECOND, suspended).await, Ok(()));
        assert_eq!(timeout(SECOND, sleep(2 * SECOND)).await, Err(Elapsed));
    }
}
