//! Accepts connections, cuts off those that stop reading, and closes the listener when the host
//! drains.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Sleep, sleep, timeout};
use tokio_util::sync::CancellationToken;
use tokio_util::task::task_tracker::{TaskTracker, TaskTrackerToken};

use super::admission::Admission;
use super::owner::Ends;
use crate::platform::tcp::finish_handshakes;
use crate::util::large::aside;

/// A connection is closed if its client reads nothing for this long while an answer is ready.
const STALL: Duration = Duration::from_secs(10);

/// Knows whether connections still come in, and how many are open.
#[derive(Clone, Default)]
pub struct ConnectionTracker {
    stopped_accepting: CancellationToken,
    open: TaskTracker,
}

impl ConnectionTracker {
    /// Waits until the listener has closed, and then for at most `grace` until no connection is open.
    pub async fn closed(&self, grace: Duration) {
        self.stopped_accepting.cancelled().await;
        let _ = timeout(grace, self.all_ended()).await;
    }

    /// Waits until no connection is open.
    pub async fn all_ended(&self) {
        self.open.close();
        self.open.wait().await;
    }
}

/// The listener, with what it needs to refuse connections and to close.
pub struct Connections {
    listener: Option<TcpListener>,
    admission: Admission,
    stop: CancellationToken,
    tracker: ConnectionTracker,
    /// The connections that the kernel had already accepted when the listener closed.
    backlog: Vec<(TcpStream, SocketAddr)>,
}

impl Connections {
    pub fn new(listener: TcpListener, stop: CancellationToken, tracker: ConnectionTracker) -> Self {
        let admission = Admission::new();
        Self { listener: Some(listener), admission, stop, tracker, backlog: Vec::new() }
    }

    /// Waits for the next connection. Once the listener has closed, it waits for ever.
    pub async fn accept(&mut self) -> (Connection, Ends) {
        let (stream, peer) = self.next().await;
        let _ = stream.set_nodelay(true);
        let ends = Ends::new(stream.local_addr().ok(), peer);
        (Connection { stream, stalled: None, _open: self.tracker.open.token() }, ends)
    }

    async fn next(&mut self) -> (TcpStream, SocketAddr) {
        if let Some(listener) = &self.listener
            && let Some(accepted) =
                self.stop.run_until_cancelled(self.admission.accept(listener)).await
        {
            return accepted;
        }
        // The host is stopping. The connections that the kernel has already accepted are still
        // served, since a load balancer can safely retry a refused connection elsewhere, but not
        // one that was reset.
        if let Some(Ok(listener)) = self.listener.take().map(TcpListener::into_std) {
            finish_handshakes(&listener).await;
            let waiting: Vec<_> = std::iter::from_fn(|| listener.accept().ok()).collect();
            drop(listener);
            let adopt = |(stream, peer): (std::net::TcpStream, _)| {
                stream.set_nonblocking(true).ok()?;
                Some((TcpStream::from_std(stream).ok()?, peer))
            };
            self.backlog = waiting.into_iter().filter_map(adopt).collect();
        }
        match self.backlog.pop() {
            Some(accepted) => accepted,
            None => {
                self.tracker.stopped_accepting.cancel();
                std::future::pending().await
            }
        }
    }
}

pub struct Connection {
    stream: TcpStream,
    /// A timer that runs while a write makes no progress.
    stalled: Option<Pin<Box<Sleep>>>,
    _open: TaskTrackerToken,
}

impl Connection {
    fn fail_if_stalled(
        &mut self,
        cx: &mut Context<'_>,
        written: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if written.is_ready() {
            self.stalled = None;
            return written;
        }
        let stalled = self.stalled.get_or_insert_with(|| Box::pin(sleep(STALL)));
        stalled.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Connection {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Connection {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.fail_if_stalled(cx, written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let size = slices.iter().map(|slice| slice.len()).sum();
        let written = aside(size, || Pin::new(&mut self.stream).poll_write_vectored(cx, slices));
        self.fail_if_stalled(cx, written)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
