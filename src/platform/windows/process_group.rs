//! A process and its descendants, ended together. On Windows they are the members of a job.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::process::Child;
use tokio::time::{sleep, timeout};
use windows_sys::Win32::System::Console::{CTRL_BREAK_EVENT, GenerateConsoleCtrlEvent};

use super::job::Job;
use super::process::{KILLED, console_processes};

const AFTER_CTRL_BREAK: Duration = Duration::from_secs(3);
const AFTER_KILL: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_millis(10);

/// The trees of every watchdog in this process, oldest first.
static TREES: Mutex<Vec<Weak<Tree>>> = Mutex::new(Vec::new());

/// A job and its first process. Dropping this kills whatever is left in the job.
pub(super) struct Tree {
    pub number: u64,
    leader: Option<u32>,
    job: Job,
}

impl Tree {
    pub fn new(job: Job, leader: &Child) -> Arc<Self> {
        static NEXT_NUMBER: AtomicU64 = AtomicU64::new(0);
        let number = NEXT_NUMBER.fetch_add(1, Ordering::Relaxed);
        let tree = Arc::new(Self { number, leader: leader.id(), job });
        let mut trees = TREES.lock();
        trees.retain(|tree| tree.strong_count() > 0);
        trees.push(Arc::downgrade(&tree));
        tree
    }

    fn newest(is_wanted: impl Fn(&Self) -> bool) -> Option<Arc<Self>> {
        TREES.lock().iter().rev().filter_map(Weak::upgrade).find(|tree| is_wanted(tree))
    }

    async fn until_gone(&self, leader: &mut Child) {
        let _ = leader.wait().await;
        while !self.job.is_empty() {
            sleep(POLL).await;
        }
    }
}

/// The number of a tree. Unlike a process id, it is never given to another.
#[derive(Clone, Copy)]
pub struct ProcessGroup(u64);

impl ProcessGroup {
    pub fn led_by(leader: &Child) -> Option<Self> {
        let id = leader.id()?;
        Some(Self(Tree::newest(|tree| tree.leader == Some(id))?.number))
    }

    /// The request to end is a Ctrl-Break. Where none can be sent, the kill comes at once.
    pub async fn terminate(self, leader: &mut Child) {
        let Some(tree) = self.tree() else { return };
        if send_ctrl_break(leader)
            && timeout(AFTER_CTRL_BREAK, tree.until_gone(leader)).await.is_ok()
        {
            return;
        }
        tree.job.kill(KILLED);
        let _ = timeout(AFTER_KILL, tree.until_gone(leader)).await;
    }

    /// This waits a moment for the processes to go, since their folders cannot be deleted before.
    pub fn kill(self) {
        let Some(tree) = self.tree() else { return };
        tree.job.kill(KILLED);
        let began = Instant::now();
        while !tree.job.is_empty() && began.elapsed() < AFTER_KILL {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    fn tree(self) -> Option<Arc<Tree>> {
        Tree::newest(|tree| tree.number == self.0)
    }
}

/// Sends Ctrl-Break to the leader's group, and tells whether it could. The leader must be on this
/// process's console. With any other id, and with 0, the event could reach the user's own programs.
fn send_ctrl_break(leader: &Child) -> bool {
    let Some(id) = leader.id().filter(|id| *id != 0 && console_processes().contains(id)) else {
        return false;
    };
    // SAFETY: The call has no preconditions.
    unsafe { GenerateConsoleCtrlEvent(CTRL_BREAK_EVENT, id) != 0 }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use tokio::io::{AsyncBufReadExt, BufReader};
    use tokio::process::Command;

    use super::super::process::start_detached;
    use super::super::watchdog::Watchdog;
    use super::*;

    const HAS_OWN_CONSOLE: &str = "KITBAG_TEST_HAS_OWN_CONSOLE";
    const POLITE: &str = "import os, signal, time
signal.signal(signal.SIGBREAK, lambda *_: os._exit(7))
print(flush=True)
for _ in range(6000): time.sleep(0.01)";

    #[tokio::test]
    async fn a_process_is_asked_to_end_before_it_is_killed() {
        crate::platform::testing::skip_on!(Wine, "it cannot send Ctrl-Break");
        // The tests may have no console, so this one runs itself again as a shared host would run.
        if std::env::var_os(HAS_OWN_CONSOLE).is_none() {
            let mut again = Command::new(std::env::current_exe().unwrap());
            again.args(["--exact", std::thread::current().name().unwrap()]);
            start_detached(again.env(HAS_OWN_CONSOLE, "1").as_std_mut());
            let output = String::from_utf8(again.output().await.unwrap().stdout).unwrap();
            return assert!(output.contains(" 1 passed"), "{output}");
        }
        let mut command = Command::new("python");
        command.args(["-S", "-c", POLITE]).stdout(Stdio::piped());
        let watchdog = Watchdog::new();
        let (mut child, _) = watchdog.spawn(&mut command, false, |_| Ok(())).unwrap();
        BufReader::new(child.stdout.take().unwrap()).lines().next_line().await.unwrap();
        ProcessGroup::led_by(&child).unwrap().terminate(&mut child).await;
        assert_eq!(child.wait().await.unwrap().code(), Some(7));
    }
}
