//! Writing to a pipe or a socket without being woken whenever the other side reads.
//!
//! tokio always listens for room to write, and a socket reports room after each of its peer's
//! reads. That is one needless wake-up a call, so this listens only while the descriptor is full.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::pin::Pin;
use std::task::{Context, Poll};

use tokio::io::AsyncWrite;
use tokio::net::unix::pipe;

pub struct Writer {
    file: File,
    /// This waits for room to write. It exists only from a write that found the pipe full until the
    /// next flush.
    room: Option<pipe::Sender>,
}

impl Writer {
    pub(in crate::platform) fn new(fd: OwnedFd) -> io::Result<Self> {
        super::set_nonblocking(&fd)?;
        Ok(Self { file: fd.into(), room: None })
    }
}

impl AsyncWrite for Writer {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        let Self { file, room } = self.get_mut();
        let room = match room {
            Some(room) => room,
            None => match file.write(bytes) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    room.insert(pipe::Sender::from_file_unchecked(file.try_clone()?)?)
                }
                written => return Poll::Ready(written),
            },
        };
        Pin::new(room).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.room = None;
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_flush(context)
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};
    use tokio::net::UnixStream;

    use crate::platform::pipe::split;

    #[tokio::test]
    async fn a_socket_that_fills_again_and_again_gets_everything() {
        let (near, far) = UnixStream::pair().unwrap();
        let (_, mut writer) = split(near).unwrap();
        let (mut reader, _) = split(far).unwrap();
        let sent: Vec<u8> = (0..4_000_000_u32).map(|at| (at % 251) as u8).collect();
        let writing = async {
            for part in sent.chunks(1_000_000) {
                writer.write_all(part).await.unwrap();
                writer.flush().await.unwrap();
            }
            drop(writer);
        };
        let mut received = Vec::new();
        tokio::join!(writing, reader.read_to_end(&mut received)).1.unwrap();
        assert!(received == sent);
    }
}
