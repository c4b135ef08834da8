//! Waiting for conditions.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a cold install on a loaded machine. Only a failing test waits it out,
/// and one that is built with `IMPATIENT` set fails sooner.
pub const PATIENCE: Duration =
    Duration::from_secs(if option_env!("IMPATIENT").is_some() { 25 } else { 120 });
const POLL: Duration = Duration::from_millis(20);

#[track_caller]
pub fn wait_within<T>(limit: Duration, what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(start.elapsed() < limit, "waited {limit:?} in vain for {what}");
        sleep(POLL + start.elapsed() / 20);
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Option<T>) -> T {
    wait_within(PATIENCE, what, probe)
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()));
}

/// For showing that something does not happen, where no later event can prove it.
#[track_caller]
pub fn holds_for(span: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < span {
        sleep(POLL);
        assert!(condition(), "it stopped being true that {what}");
    }
}
