//! Reading and writing pipes and sockets on the runtime's own thread.

mod writer;

use std::io;
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub use writer::FdWriter;

/// Reads a pipe or a socket. Unlike a `UnixStream`, it does not listen for room to write.
pub type FdReader = pipe::Receiver;

pub fn reader(fd: OwnedFd) -> io::Result<FdReader> {
    never_block(&fd)?;
    pipe::Receiver::from_owned_fd_unchecked(fd)
}

/// The socket closes when both halves have been dropped.
pub fn split(socket: UnixStream) -> io::Result<(FdReader, FdWriter)> {
    let fd = OwnedFd::from(socket.into_std()?);
    Ok((reader(fd.try_clone()?)?, FdWriter::new(fd)?))
}

fn never_block(fd: &OwnedFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    fcntl(fd, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
    Ok(())
}
