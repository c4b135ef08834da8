//! Reading and writing pipes and sockets on the runtime's own thread.

mod writer;

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::{AsyncRead, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe::Receiver;

pub use writer::Writer;

/// Reads a pipe or a socket. Unlike a `UnixStream`, it is not woken when there is room to write.
pub struct Reader(Receiver);

/// Makes a pipe whose second end is to be a child's input.
pub fn to_child() -> io::Result<(Writer, PipeReader)> {
    let (its_end, own_end) = io::pipe()?;
    Ok((Writer::new(own_end.into())?, its_end))
}

/// Makes a pipe whose second end is to be a child's output.
pub fn from_child() -> io::Result<(Reader, PipeWriter)> {
    let (own_end, its_end) = io::pipe()?;
    Ok((Reader::new(own_end.into())?, its_end))
}

/// Splits a socket into halves. It closes when both have been dropped.
pub(super) fn split(socket: UnixStream) -> io::Result<(Reader, Writer)> {
    let fd = OwnedFd::from(socket.into_std()?);
    Ok((Reader::new(fd.try_clone()?)?, Writer::new(fd)?))
}

impl Reader {
    pub(super) fn new(fd: OwnedFd) -> io::Result<Self> {
        set_nonblocking(&fd)?;
        Receiver::from_owned_fd_unchecked(fd).map(Self)
    }
}

impl AsyncRead for Reader {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

fn set_nonblocking(fd: &OwnedFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    fcntl(fd, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
    Ok(())
}
