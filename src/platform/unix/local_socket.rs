//! Connections between processes of one user, which are addressed by a path.

use std::path::Path;
use std::{fs, io};

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{UnixListener, UnixStream};

use super::{permissions, pipe};

/// The most bytes that a socket's path may have. The limit is that of macOS; Linux allows 107.
pub const LONGEST_PATH: usize = 103;

pub struct LocalListener(UnixListener);

pub struct LocalStream(UnixStream);

impl LocalListener {
    /// Listens at `path`, for this user alone. The caller removes the file when it is done.
    ///
    /// The path appears only once the socket listens. A path that refuses connections has
    /// therefore been left by a process that has ended, and may be removed.
    pub fn bind(path: &Path) -> io::Result<Self> {
        let draft = path.with_extension("new");
        let listener = UnixListener::bind(&draft)?;
        permissions::make_private(&draft)?;
        fs::rename(&draft, path)?;
        Ok(Self(listener))
    }

    pub async fn accept(&self) -> io::Result<LocalStream> {
        let (stream, _address) = self.0.accept().await?;
        Ok(LocalStream(stream))
    }
}

impl LocalStream {
    pub async fn connect(path: &Path) -> io::Result<Self> {
        UnixStream::connect(path).await.map(Self)
    }

    /// The id of the process at the other end, if the system tells it.
    pub fn peer_process(&self) -> Option<u32> {
        self.0.peer_cred().ok()?.pid()?.try_into().ok()
    }

    /// Splits the connection into halves that are tuned for many calls. The other end sees it close
    /// once both halves have been dropped.
    pub fn into_pipes(self) -> io::Result<(pipe::Reader, pipe::Writer)> {
        pipe::split(self.0)
    }

    /// Splits the connection so that the other end's input ends as soon as the writing half is
    /// dropped.
    pub fn into_halves(self) -> (impl AsyncRead + Send + Unpin, impl AsyncWrite + Send + Unpin) {
        self.0.into_split()
    }
}
