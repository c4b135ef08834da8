//! This process's stdin and stdout, read and written without a thread in between.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Puts the streams' flags back when dropped, since other processes may share them.
pub struct Restore(Vec<(OwnedFd, OFlag)>);

enum Kind {
    Pipe(OwnedFd),
    /// What Node gives its children.
    Socket(UnixStream),
    /// A terminal or a file, which only a thread can wait on.
    Other,
}

pub fn open() -> io::Result<(Input, Output, Restore)> {
    let mut restore = Restore(Vec::new());
    let input: Input = match restore.classify(io::stdin().as_fd())? {
        Kind::Pipe(fd) => Box::new(pipe::Receiver::from_owned_fd(fd)?),
        Kind::Socket(socket) => Box::new(socket),
        Kind::Other => Box::new(tokio::io::stdin()),
    };
    let output: Output = match restore.classify(io::stdout().as_fd())? {
        Kind::Pipe(fd) => Box::new(pipe::Sender::from_owned_fd(fd)?),
        Kind::Socket(socket) => Box::new(socket),
        Kind::Other => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, restore))
}

impl Restore {
    fn classify(&mut self, fd: BorrowedFd<'_>) -> io::Result<Kind> {
        let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
        self.0.push((fd.try_clone_to_owned()?, flags));
        let file = File::from(fd.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        if kind.is_socket() {
            let socket = std::os::unix::net::UnixStream::from(OwnedFd::from(file));
            socket.set_nonblocking(true)?;
            return UnixStream::from_std(socket).map(Kind::Socket);
        }
        Ok(if kind.is_fifo() { Kind::Pipe(file.into()) } else { Kind::Other })
    }
}

impl Drop for Restore {
    fn drop(&mut self) {
        // Last first: where both are one socket, only the first saw its original flags.
        for (fd, flags) in self.0.iter().rev() {
            let _ = fcntl(fd, FcntlArg::F_SETFL(*flags));
        }
    }
}
