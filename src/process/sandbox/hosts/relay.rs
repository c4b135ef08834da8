//! Carries the bytes of one allowed connection, both ways and unchanged.

use std::cell::Cell;
use std::io::{self, PipeReader, PipeWriter};
use std::net::Shutdown;
use std::pin::Pin;
use std::task::{self, Poll, ready};
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::task::yield_now;
use tokio_util::sync::CancellationToken;

use super::connections::closed;
use super::context::BrokerContext;
use super::dial::{DialError, dial};
use super::greeting::{self, Greeting};
use super::policy::AllowedTarget;
use crate::harness::Destination;
use crate::process::kernel::descriptors::splice;

/// The size that a pipe is given. It counts against the user's allowance for pipes. A pipe of this
/// size holds far more bytes than that when they come from a socket, whose pages are large.
const PIPE_BYTES: i32 = 256 << 10;
const MOST_AT_ONCE: usize = 1 << 20;
/// The relay sends keep-alive probes of its own, since those of the process reach only the relay.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new().with_time(Duration::from_secs(60));

thread_local! {
    /// The pipe that connections borrow while they have bytes in transit. They do not keep one
    /// each, since a user may have only a few large pipes.
    static SPARE_PIPE: Cell<Option<(PipeReader, PipeWriter)>> = const { Cell::new(None) };
}

/// Connects to `target`, and carries bytes until either side is done. The process already believes
/// that its connection is open, so any failure reaches it as a reset.
pub(super) async fn serve(
    process: &TcpStream,
    target: &AllowedTarget,
    context: &BrokerContext,
    given_up: &CancellationToken,
) {
    let destination = &target.destination;
    let refusals = &context.refusals;
    // The server is dialled before the process has sent anything, since some servers speak first.
    match given_up.run_until_cancelled(dial(target, &context.proxies)).await {
        Some(Ok(mut server)) => {
            let exchanging = exchange(process, &mut server, destination, context);
            match given_up.run_until_cancelled(exchanging).await {
                Some(Ok(())) => return,
                Some(Err(_)) | None => reset(&server),
            }
        }
        Some(Err(DialError::NotPublic(address))) => {
            refusals.refuse(destination, &format!("to follow a wildcard to {address} for"));
        }
        Some(Err(DialError::Failed(error))) => {
            refusals.log(&format!("kitbag: could not connect it to {destination}: {error}"));
        }
        None => {}
    }
    reset(process);
}

async fn exchange(
    process: &TcpStream,
    server: &mut TcpStream,
    destination: &Destination,
    context: &BrokerContext,
) -> io::Result<()> {
    server.set_nodelay(true)?;
    for stream in [process, &*server] {
        SockRef::from(stream).set_tcp_keepalive(&KEEPALIVE)?;
    }
    let (from_server, mut to_server) = server.split();
    let outwards = async {
        let (greeting, start) = greeting::read(&mut SharedReader(process)).await?;
        if !is_allowed(greeting, destination, context) {
            return Err(io::ErrorKind::PermissionDenied.into());
        }
        // A failure here is ignored, so that what the server sent before it left still reaches the
        // process.
        let _ = to_server.write_all(&start).await;
        drop(start);
        carry(process, to_server.as_ref()).await
    };
    let inwards = async {
        tokio::select! {
            biased;
            carried = carry(from_server.as_ref(), process) => carried,
            // Once the process has closed its socket nobody reads the answer, and a server that
            // hangs would keep the connection for ever.
            () = closed(process) => Ok(()),
        }
    };
    tokio::try_join!(outwards, inwards)?;
    Ok(())
}

/// Reads from a stream through a shared reference. Tokio's own reader needs an exclusive one.
struct SharedReader<'a>(&'a TcpStream);

impl AsyncRead for SharedReader<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        task: &mut task::Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        loop {
            ready!(self.0.poll_read_ready(task))?;
            match self.0.try_read_buf(buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(error) => return Poll::Ready(Err(error)),
                Ok(_) => return Poll::Ready(Ok(())),
            }
        }
    }
}

/// Whether the server name in a TLS greeting is allowed. One address often serves many sites, and
/// that name chooses among them.
fn is_allowed(greeting: Greeting, destination: &Destination, context: &BrokerContext) -> bool {
    match greeting {
        Greeting::Nameless => return true,
        Greeting::Names(name) => {
            let named = Destination { port: destination.port, ..Destination::named(&name) };
            if context.policy.borrow().allow(named.clone()).is_some() {
                return true;
            }
            context.refusals.refuse(&named, "a TLS greeting for");
        }
        Greeting::Unreadable => {
            let what = format!("a TLS greeting to {destination} that cannot be read");
            context.refusals.refuse_unlistable(&what);
        }
    }
    false
}

/// Moves bytes through a pipe, so that the kernel need not copy them, until either side is done.
async fn carry(from: &TcpStream, to: &TcpStream) -> io::Result<()> {
    let mut since_yielding = 0;
    loop {
        let (pipe, mut held) = from.async_io(Interest::READABLE, || fill_pipe(from)).await?;
        if held == 0 {
            SPARE_PIPE.set(Some(pipe));
            let _ = SockRef::from(to).shutdown(Shutdown::Write);
            return Ok(());
        }
        since_yielding += held;
        while held > 0 {
            match to.async_io(Interest::WRITABLE, || splice(&pipe.0, to, held)).await {
                Ok(sent) => held -= sent,
                // This is no error, so that the other direction can still carry what is left to
                // read before it ends too.
                Err(_) => return Ok(()),
            }
        }
        SPARE_PIPE.set(Some(pipe));
        // A download must not hold up the process's other connections.
        if since_yielding > MOST_AT_ONCE {
            since_yielding = 0;
            yield_now().await;
        }
    }
}

fn fill_pipe(from: &TcpStream) -> io::Result<((PipeReader, PipeWriter), usize)> {
    let pipe = SPARE_PIPE.take().map_or_else(large_pipe, Ok)?;
    match splice(from, &pipe.1, MOST_AT_ONCE) {
        Ok(held) => Ok((pipe, held)),
        Err(error) => {
            SPARE_PIPE.set(Some(pipe));
            Err(error)
        }
    }
}

fn large_pipe() -> io::Result<(PipeReader, PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    // A pipe of the default size works too, only more slowly.
    let _ = fcntl(&writer, FcntlArg::F_SETPIPE_SZ(PIPE_BYTES));
    Ok((reader, writer))
}

/// Makes closing `stream` send a reset, which its peer cannot mistake for the end of the data.
fn reset(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}
