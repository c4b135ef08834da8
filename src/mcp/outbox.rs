//! What waits to be written to one peer. Senders never wait, and the queue is bounded.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::mcp::Message;

/// Small messages are gathered up to this size, so that a burst costs one write.
const CHUNK: usize = 64 << 10;
/// A peer that takes nothing for this long, with the backlog past its limit, has stopped reading.
const STALL: Duration = Duration::from_secs(3);
const RECHECK: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refused {
    #[error("the connection is closed")]
    Closed,
    #[error("it is not reading, and {0} bytes wait for it: the limit `kitbag.limits.backlogBytes`")]
    Backlog(usize),
}

pub struct Outbox {
    limit: usize,
    queue: Mutex<Queue>,
    overflowed: Notify,
}

#[derive(Default)]
struct Queue {
    chunks: VecDeque<Vec<u8>>,
    /// A written chunk, kept for its allocation.
    spare: Vec<u8>,
    backlog: usize,
    /// How many chunks have been handed out.
    taken: u64,
    closed: bool,
    /// The consumer, while it waits.
    waker: Option<Waker>,
}

impl Queue {
    fn wake(&mut self) {
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

impl Outbox {
    pub fn new(limit: usize) -> Self {
        Self { limit, queue: Mutex::default(), overflowed: Notify::new() }
    }

    /// One message of any size fits while the backlog is in bounds.
    pub fn send(&self, message: &Message) -> Result<(), Refused> {
        self.send_with(|out| write_line(message, out))
    }

    pub fn send_with(&self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Refused> {
        self.push(self.limit, write)
    }

    /// Queues past the limit, for a sender that awaits [`has_room`](Self::has_room) in between.
    pub fn force_send(&self, message: &Message) {
        let _ = self.push(usize::MAX, |out| write_line(message, out));
    }

    pub fn force_send_line(&self, line: &[u8]) {
        let _ = self.push(usize::MAX, |out| {
            out.reserve(line.len() + 1);
            out.extend_from_slice(line);
            out.push(b'\n');
        });
    }

    fn push(&self, limit: usize, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Refused> {
        let mut queue = self.queue.lock();
        if queue.closed {
            return Err(Refused::Closed);
        }
        if queue.backlog > limit {
            return Err(Refused::Backlog(limit));
        }
        let Queue { chunks, spare, backlog, .. } = &mut *queue;
        if chunks.back().is_none_or(|chunk| chunk.len() >= CHUNK) {
            chunks.push_back(std::mem::take(spare));
        }
        if let Some(chunk) = chunks.back_mut() {
            let before = chunk.len();
            write(chunk);
            *backlog += chunk.len() - before;
        }
        if queue.backlog > self.limit {
            self.overflowed.notify_one();
        }
        queue.wake();
        Ok(())
    }

    /// Waits while the backlog is past the limit; `false` if the peer has stopped taking any.
    pub async fn has_room(&self) -> bool {
        let (mut taken, mut time_left) = (None, STALL);
        loop {
            {
                let queue = self.queue.lock();
                if queue.backlog <= self.limit {
                    return true;
                }
                if taken.replace(queue.taken) != Some(queue.taken) {
                    time_left = STALL;
                }
            }
            let Some(left) = time_left.checked_sub(RECHECK) else { return false };
            time_left = left;
            Box::pin(tokio::time::sleep(RECHECK)).await;
        }
    }

    /// Returns when the backlog is past the limit and the peer has stopped taking any.
    pub async fn stalled(&self) {
        loop {
            self.overflowed.notified().await;
            if !self.has_room().await {
                return;
            }
        }
    }

    /// Whether the peer is far enough behind that what it can do without should be left out.
    pub fn is_congested(&self) -> bool {
        self.queue.lock().backlog > self.limit / 2
    }

    /// Takes no more. What is queued is still handed out.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.closed = true;
        queue.wake();
    }

    /// Takes no more, and drops what is queued.
    pub fn abandon(&self) {
        let closed = Queue { closed: true, ..Queue::default() };
        std::mem::replace(&mut *self.queue.lock(), closed).wake();
    }

    /// The next bytes to write; `None` once it is closed and empty. For one consumer.
    pub async fn next(&self) -> Option<Vec<u8>> {
        poll_fn(|context| {
            let mut queue = self.queue.lock();
            let chunk = queue.chunks.pop_front();
            match &chunk {
                Some(chunk) => {
                    queue.backlog -= chunk.len();
                    queue.taken += 1;
                }
                None if queue.closed => {}
                None => {
                    queue.waker = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
            Poll::Ready(chunk)
        })
        .await
    }

    /// Writes until it is closed and empty, or the peer has gone.
    pub async fn write_to(&self, mut sink: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(mut chunk) = self.next().await {
            let written = async { sink.write_all(&chunk).await.and(sink.flush().await) };
            written.await.inspect_err(|_| self.abandon())?;
            if chunk.capacity() <= 2 * CHUNK {
                chunk.clear();
                self.queue.lock().spare = chunk;
            }
        }
        Ok(())
    }
}

fn write_line(message: &Message, out: &mut Vec<u8>) {
    out.reserve(message.size());
    message.write(out);
    out.push(b'\n');
}
