//! The limit on open files, of which each toolkit takes four and each HTTP client one.

use std::fs::File;
use std::sync::LazyLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::process::Command;

/// Tried in turn: macOS refuses more than `OPEN_MAX`, whatever the hard limit says.
const CEILINGS: [u64; 2] = [1 << 20, 10_240];
/// Enough to install and start one toolkit.
const RESERVE: usize = 16;

/// Reading it raises the limit, once.
static ORIGINAL: LazyLock<Option<Rlimit>> = LazyLock::new(|| {
    let original = getrlimit(Resource::Nofile);
    // `None` stands for no limit.
    let (current, maximum) = (original.current?, original.maximum.unwrap_or(u64::MAX));
    let wanted = CEILINGS.map(|ceiling| maximum.min(ceiling));
    let set = |soft| setrlimit(Resource::Nofile, Rlimit { current: Some(soft), ..original });
    wanted.into_iter().any(|soft| soft > current && set(soft).is_ok()).then_some(original)
});

/// Raises the soft limit towards the hard one.
pub(super) fn raise_limit() {
    LazyLock::force(&ORIGINAL);
}

/// Gives a child the original limit, since programs that use `select` break above 1,024.
pub(super) fn restore_limit_in(command: &mut Command) {
    let Some(original) = *ORIGINAL else { return };
    let restore = move || {
        let _ = setrlimit(Resource::Nofile, original);
        Ok(())
    };
    // SAFETY: between fork and exec it makes one system call.
    unsafe { command.pre_exec(restore) };
}

/// Whether the limit may be why something has just failed, whatever its error said.
pub fn is_out_of_files() -> bool {
    let opened: Result<Vec<_>, _> = (0..RESERVE).map(|_| File::open("/dev/null")).collect();
    opened.is_err()
}
