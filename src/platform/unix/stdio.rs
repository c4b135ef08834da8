//! This process's stdin and stdout, read and written without a thread in between.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use nix::fcntl::{FcntlArg, OFlag, fcntl};
use tokio::io::{AsyncRead, AsyncWrite};

use super::file_status::FileStatus;
use super::pipe;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// Puts the flags of stdin and stdout back when it is dropped. Other processes may share the
/// streams, and would not expect them to be non-blocking.
pub struct OriginalFlags(Vec<(OwnedFd, OFlag)>);

pub fn open() -> io::Result<(Input, Output, OriginalFlags)> {
    let mut original = OriginalFlags(Vec::new());
    let input: Input = match original.pollable(io::stdin().as_fd())? {
        Some(fd) => Box::new(pipe::Reader::new(fd)?),
        None => Box::new(tokio::io::stdin()),
    };
    let output: Output = match original.pollable(io::stdout().as_fd())? {
        Some(fd) => Box::new(pipe::Writer::new(fd)?),
        None => Box::new(tokio::io::stdout()),
    };
    Ok((input, output, original))
}

/// Stdin as a file, whose size can be asked for if it has been redirected from one.
pub fn stdin_as_file() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// Whether `file` is the very file, pipe or terminal that stdout writes to.
pub fn is_stdout(file: &File) -> io::Result<bool> {
    let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    Ok(FileStatus::of_open(&stdout)?.id() == FileStatus::of_open(file)?.id())
}

impl OriginalFlags {
    /// Remembers the flags of `fd`, and returns a copy of it if the runtime can wait on it. That
    /// holds for a pipe, and for the socket that Node gives its children. A terminal or a file
    /// needs a thread.
    fn pollable(&mut self, fd: BorrowedFd<'_>) -> io::Result<Option<OwnedFd>> {
        let flags = OFlag::from_bits_retain(fcntl(fd, FcntlArg::F_GETFL)?);
        self.0.push((fd.try_clone_to_owned()?, flags));
        let file = File::from(fd.try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        Ok(if kind.is_fifo() || kind.is_socket() { Some(file.into()) } else { None })
    }
}

impl Drop for OriginalFlags {
    fn drop(&mut self) {
        // The flags are restored in reverse order. If stdin and stdout are one socket, only the
        // first entry has its original flags.
        for (fd, flags) in self.0.iter().rev() {
            let _ = fcntl(fd, FcntlArg::F_SETFL(*flags));
        }
    }
}
