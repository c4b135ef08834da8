//! Messages over a byte stream, one a line, in bounded memory.

mod fd_reader;
mod fd_writer;
mod outbox;
mod reader;

use std::io;
use std::os::fd::OwnedFd;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::net::UnixStream;

pub use fd_reader::FdReader;
pub use fd_writer::FdWriter;
pub use outbox::{Outbox, Refused};
pub use reader::{Line, LineReader};

/// The socket closes when both halves have been dropped.
pub fn split(socket: UnixStream) -> io::Result<(FdReader, FdWriter)> {
    let fd = OwnedFd::from(socket.into_std()?);
    Ok((FdReader::new(fd.try_clone()?)?, FdWriter::new(fd)?))
}

fn never_block(fd: &OwnedFd) -> io::Result<()> {
    let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
    fcntl(fd, FcntlArg::F_SETFL(flags | OFlag::O_NONBLOCK))?;
    Ok(())
}
