//! The queue of bytes that wait to be written to one peer. Senders never wait, and the queue is
//! bounded.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::io;
use std::task::{Poll, Waker};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;

use crate::mcp::Message;
use crate::util::large::{LARGE, aside, give_others_a_turn};

/// Small messages are gathered up to this size, so that a burst costs one write.
const CHUNK: usize = 64 << 10;
/// A peer that takes nothing for this long, with the backlog past its limit, has stopped reading.
const STALL: Duration = Duration::from_secs(3);
const RECHECK: Duration = Duration::from_millis(10);

const LINE: Framing = Framing { before: b"", after: b"\n" };

/// The bytes that a transport puts around each message.
pub struct Framing {
    pub before: &'static [u8],
    pub after: &'static [u8],
}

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
    chunks: VecDeque<Chunk>,
    /// A chunk that has been written and emptied, kept so that its allocation can be reused.
    spare: Vec<u8>,
    /// The number of bytes in `chunks`.
    backlog: usize,
    /// The number of chunks that the consumer has taken. It shows whether the peer is still
    /// reading.
    taken: u64,
    closed: bool,
    /// Wakes the consumer, if it is waiting for a chunk.
    waker: Option<Waker>,
}

enum Chunk {
    Bytes(Vec<u8>),
    /// A large message is turned into bytes by the consumer, so that no sender waits for the copy.
    Large(Box<Message>, &'static Framing),
}

impl Chunk {
    fn size(&self) -> usize {
        match self {
            Self::Bytes(bytes) => bytes.len(),
            Self::Large(message, _) => message.size(),
        }
    }

    fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Large(message, framing) => aside(message.size(), move || {
                let mut bytes = Vec::new();
                framing.write(&message, &mut bytes);
                bytes
            }),
        }
    }
}

impl Framing {
    fn write(&self, message: &Message, out: &mut Vec<u8>) {
        out.reserve(self.before.len() + message.size() + self.after.len());
        out.extend_from_slice(self.before);
        message.write(out);
        out.extend_from_slice(self.after);
    }
}

impl Queue {
    /// Adds the bytes that `write` appends to its argument.
    fn add_bytes(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if !matches!(self.chunks.back(), Some(Chunk::Bytes(last)) if last.len() < CHUNK) {
            self.chunks.push_back(Chunk::Bytes(std::mem::take(&mut self.spare)));
        }
        if let Some(Chunk::Bytes(last)) = self.chunks.back_mut() {
            let before = last.len();
            write(last);
            self.backlog += last.len() - before;
        }
    }

    fn add_message(&mut self, message: &Message, framing: &'static Framing) {
        let size = message.size();
        if size < LARGE {
            return self.add_bytes(|out| framing.write(message, out));
        }
        self.chunks.push_back(Chunk::Large(Box::new(message.clone()), framing));
        self.backlog += size;
    }

    fn wake(&mut self) {
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
    }
}

impl Outbox {
    pub fn new(limit: usize) -> Self {
        Self { limit, queue: Mutex::default(), overflowed: Notify::new() }
    }

    /// Queues a message, unless the backlog is already past the limit. The message's own size does
    /// not count, so one that is larger than the limit can still be sent.
    pub fn send(&self, message: &Message) -> Result<(), Refused> {
        self.send_framed(message, &LINE)
    }

    /// Works like [`Self::send`], for a transport that does not have one message on each line.
    pub fn send_framed(&self, message: &Message, framing: &'static Framing) -> Result<(), Refused> {
        self.push(self.limit, |queue| queue.add_message(message, framing))
    }

    /// Works like [`Self::send`], for the bytes that `write` appends to its argument.
    pub fn send_with(&self, write: impl FnOnce(&mut Vec<u8>)) -> Result<(), Refused> {
        self.push(self.limit, |queue| queue.add_bytes(write))
    }

    /// Queues a message even if the backlog is past the limit. A sender that does this repeatedly
    /// must await [`has_room`](Self::has_room) in between, or the queue has no bound.
    pub fn force_send(&self, message: &Message) {
        let _ = self.push(usize::MAX, |queue| queue.add_message(message, &LINE));
    }

    pub fn force_send_line(&self, line: &[u8]) {
        let write = |out: &mut Vec<u8>| {
            out.reserve(line.len() + 1);
            out.extend_from_slice(line);
            out.push(b'\n');
        };
        let _ = self.push(usize::MAX, |queue| queue.add_bytes(write));
    }

    fn push(&self, limit: usize, add: impl FnOnce(&mut Queue)) -> Result<(), Refused> {
        let mut queue = self.queue.lock();
        if queue.closed {
            return Err(Refused::Closed);
        }
        if queue.backlog > limit {
            return Err(Refused::Backlog(limit));
        }
        add(&mut queue);
        if queue.backlog > self.limit {
            self.overflowed.notify_one();
        }
        queue.wake();
        Ok(())
    }

    /// Waits until the backlog is within the limit. Returns false if the peer has taken nothing for
    /// [`STALL`].
    pub async fn has_room(&self) -> bool {
        let mut taken = None;
        let mut time_left = STALL;
        loop {
            {
                let queue = self.queue.lock();
                if queue.backlog <= self.limit {
                    return true;
                }
                if taken != Some(queue.taken) {
                    taken = Some(queue.taken);
                    time_left = STALL;
                }
            }
            let Some(left) = time_left.checked_sub(RECHECK) else { return false };
            time_left = left;
            // The timer is boxed, so that it does not enlarge the future of every caller.
            Box::pin(tokio::time::sleep(RECHECK)).await;
        }
    }

    /// Waits until the backlog is past the limit and the peer has stopped reading.
    pub async fn stalled(&self) {
        loop {
            self.overflowed.notified().await;
            if !self.has_room().await {
                return;
            }
        }
    }

    /// Tells whether the peer is so far behind that messages it can do without, such as logs and
    /// progress, should be left out.
    pub fn is_congested(&self) -> bool {
        self.queue.lock().backlog > self.limit / 2
    }

    /// Refuses further messages. The consumer still gets those that are queued.
    pub fn close(&self) {
        let mut queue = self.queue.lock();
        queue.closed = true;
        queue.wake();
    }

    /// Refuses further messages, and discards those that are queued.
    pub fn abandon(&self) {
        let closed = Queue { closed: true, ..Queue::default() };
        std::mem::replace(&mut *self.queue.lock(), closed).wake();
    }

    /// Waits for the next bytes to write, and returns `None` once the outbox is closed and empty.
    /// Only one task may call this, since only one waker is kept.
    pub async fn next(&self) -> Option<Vec<u8>> {
        let taking = poll_fn(|context| {
            let mut queue = self.queue.lock();
            let chunk = queue.chunks.pop_front();
            match &chunk {
                Some(chunk) => {
                    queue.backlog -= chunk.size();
                    queue.taken += 1;
                }
                None if queue.closed => {}
                None => {
                    queue.waker = Some(context.waker().clone());
                    return Poll::Pending;
                }
            }
            Poll::Ready(chunk)
        });
        taking.await.map(Chunk::into_bytes)
    }

    /// Writes the queue to `sink` until the outbox is closed and empty, or the peer has gone.
    pub async fn write_to(&self, mut sink: impl AsyncWrite + Unpin) -> io::Result<()> {
        while let Some(mut chunk) = self.next().await {
            if let Err(error) = write_chunk(&chunk, &mut sink).await {
                self.abandon();
                return Err(error);
            }
            if chunk.capacity() <= 2 * CHUNK {
                chunk.clear();
                self.queue.lock().spare = chunk;
            } else {
                aside(chunk.len(), || drop(chunk));
            }
        }
        Ok(())
    }
}

/// Writes a chunk. A quick reader always has room, so other calls get a turn between the parts of a
/// large one.
async fn write_chunk(mut chunk: &[u8], sink: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    while let Some((part, rest)) = chunk.split_at_checked(LARGE) {
        sink.write_all(part).await?;
        give_others_a_turn().await;
        chunk = rest;
    }
    sink.write_all(chunk).await?;
    sink.flush().await
}
