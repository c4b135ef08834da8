//! Keeps one client's large message from holding up the calls of all others.
//!
//! A host serves its calls on one thread at a time. If it has many clients, it runs on
//! [`shared_runtime`]. There the serving thread can hand its other tasks to a new thread, and then
//! take as long as it needs to scan, copy or free a large message. On any other runtime, that work
//! is done in place.

#![allow(clippy::missing_const_for_thread_local, reason = "with MinGW, clippy misses the `const`")]

use std::cell::Cell;
use std::future::poll_fn;
use std::io;
use std::pin::Pin;

use tokio::runtime::{Builder, Runtime};

/// Work on this many bytes takes longer than handing the other tasks to a new thread.
pub const LARGE: usize = 256 << 10;
/// The serving thread gets as much stack as a main thread has on Linux.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    /// This is true on the threads of a [`shared_runtime`].
    static MAY_HAND_OVER: Cell<bool> = const { Cell::new(false) };
}

/// Makes the runtime of a host that has many clients. It has one worker, since passing a call
/// between threads would cost more than the call does.
pub fn shared_runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread()
        .worker_threads(1)
        .thread_stack_size(STACK_BYTES)
        .on_thread_start(|| MAY_HAND_OVER.set(true))
        .enable_all()
        .build()
}

/// Runs `work` on a message of `size` bytes. If the message is large, the calling task runs beside
/// the other tasks from now until it next waits.
#[inline]
pub fn aside<T>(size: usize, work: impl FnOnce() -> T) -> T {
    if size < LARGE { work() } else { hand_over(work) }
}

#[cold]
#[inline(never)]
fn hand_over<T>(work: impl FnOnce() -> T) -> T {
    if MAY_HAND_OVER.get() { tokio::task::block_in_place(work) } else { work() }
}

/// Works like [`aside`], for each step of a future.
pub fn poll_aside<Work: Future>(
    size: usize,
    mut work: Pin<&mut Work>,
) -> impl Future<Output = Work::Output> {
    poll_fn(move |context| aside(size, || work.as_mut().poll(context)))
}

/// Waits until the runtime has looked for input, and has run the tasks that were ready.
pub async fn give_others_a_turn() {
    // The yield has a task of its own, since the caller's would be resumed at once if it has also
    // woken itself, as a task that receives an HTTP body does.
    let _ = tokio::spawn(tokio::task::yield_now()).await;
}

#[cfg(test)]
mod tests {
    use std::pin::pin;
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    /// Blocks until a task that it has spawned has run.
    fn wait_for_another_task() -> bool {
        let (sender, receiver) = mpsc::channel();
        tokio::spawn(async move { sender.send(()) });
        receiver.recv_timeout(Duration::from_secs(60)).is_ok()
    }

    #[test]
    fn other_tasks_run_during_work_on_a_large_message() {
        let runtime = shared_runtime().unwrap();
        let task = runtime.spawn(async {
            assert!(aside(LARGE, wait_for_another_task));
            assert!(poll_aside(LARGE, pin!(async { wait_for_another_task() })).await);
        });
        runtime.block_on(task).unwrap();
    }

    #[tokio::test]
    async fn a_turn_is_given_even_by_a_task_that_wakes_itself() {
        let (sender, receiver) = mpsc::channel();
        let task = tokio::spawn(async move {
            tokio::spawn(async move {
                tokio::task::yield_now().await;
                sender.send(())
            });
            let mut turn = pin!(give_others_a_turn());
            let waking = poll_fn(|context| {
                context.waker().wake_by_ref();
                turn.as_mut().poll(context)
            });
            waking.await;
            receiver.try_recv()
        });
        assert_eq!(task.await.unwrap(), Ok(()));
    }

    #[tokio::test]
    async fn on_another_runtime_the_work_is_done_in_place() {
        let thread = || std::thread::current().id();
        assert_eq!(aside(LARGE, thread), thread());
    }
}
