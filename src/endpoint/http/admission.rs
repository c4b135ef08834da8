//! Accepts connections while descriptors last, and answers 503 when they run low.

use std::fs::File;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::mcp::{Json, Message, RpcError};
use crate::platform::open_files;

/// An eighth of the descriptors, up to this many, is kept for toolkits and the command line.
const LARGEST_RESERVE: usize = 128;
/// At most this many refused connections hold a descriptor of that reserve at once.
const REFUSALS: usize = 8;
/// A refused client has this long to begin its request, since clients drop a response that comes
/// before it.
const REQUEST_WAIT: Duration = Duration::from_millis(250);
/// The rest of a refused request is read for this long, since closing a socket with unread bytes
/// resets the connection and loses the response.
const DRAIN: Duration = Duration::from_millis(20);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

pub struct Admission {
    open_file_limit: usize,
    refusals: Arc<Semaphore>,
    /// A descriptor that is closed to make room for a refusal, when toolkits have taken the reserve
    /// too.
    spare: Option<File>,
    has_warned: bool,
}

impl Admission {
    pub fn new() -> Self {
        Self {
            open_file_limit: open_files::limit().unwrap_or(usize::MAX),
            refusals: Arc::new(Semaphore::new(REFUSALS)),
            spare: open_files::spare(),
            has_warned: false,
        }
    }

    /// Returns the next connection that there is room for, and refuses the others meanwhile.
    pub async fn accept(&mut self, listener: &TcpListener) -> (TcpStream, SocketAddr) {
        let limit = self.open_file_limit;
        let reserve_begins = limit - (limit / 8).min(LARGEST_RESERVE);
        loop {
            let (stream, peer) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(error) => {
                    let is_full = open_files::is_limit_error(&error);
                    if is_full && self.spare.is_some() {
                        self.spare = None;
                    } else {
                        sleep(ACCEPT_PAUSE).await;
                    }
                    continue;
                }
            };
            self.spare = self.spare.take().or_else(open_files::spare);
            if open_files::open_before(&stream) < reserve_begins && self.spare.is_some() {
                return (stream, peer);
            }
            self.refuse(stream).await;
        }
    }

    async fn refuse(&mut self, mut stream: TcpStream) {
        let why = format!(
            "kitbag has too many open files to take another connection (the limit is {}); \
             close idle streams, or raise the hard limit (`ulimit -Hn`, or `LimitNOFILE`)",
            self.open_file_limit
        );
        if !self.has_warned {
            self.has_warned = true;
            tracing::warn!("{why}");
        }
        let body = Message::Response(Json::NULL, Err(RpcError::internal(why))).to_bytes();
        let head = format!(
            "HTTP/1.1 {}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\
             retry-after: 1\r\nconnection: close\r\n\r\n",
            StatusCode::SERVICE_UNAVAILABLE,
            body.len()
        );
        let permit = self.refusals.clone().acquire_owned().await;
        tokio::spawn(async move {
            let _ = timeout(REQUEST_WAIT, stream.read_u8()).await;
            let _ = stream.write_all(&[head.as_bytes(), &body].concat()).await;
            let _ = timeout(DRAIN, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
            drop(stream);
            drop(permit);
        });
    }
}
