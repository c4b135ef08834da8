//! This process's stdin and stdout. A parent seldom opens them so that the runtime could wait on
//! them, so each has a thread.

use std::fs::File;
use std::io;
use std::os::windows::io::AsHandle;

use tokio::io::{AsyncRead, AsyncWrite};

use super::file_status::FileStatus;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// No flags are changed, so there are none to put back.
pub struct OriginalFlags;

pub fn open() -> io::Result<(Input, Output, OriginalFlags)> {
    Ok((Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout()), OriginalFlags))
}

pub fn stdin_as_file() -> io::Result<File> {
    io::stdin().as_handle().try_clone_to_owned().map(File::from)
}

pub fn is_stdout(file: &File) -> io::Result<bool> {
    let stdout = File::from(io::stdout().as_handle().try_clone_to_owned()?);
    Ok(FileStatus::of_open(&stdout)?.id() == FileStatus::of_open(file)?.id())
}
