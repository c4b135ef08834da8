//! Serves one client over a byte stream.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Endpoint;
use super::peer::{Peer, Role};
use super::session::{Session, SessionGuard};
use super::sink::Sink;
use crate::mcp::caller::{Client, View};
use crate::mcp::{Json, Line, LineReader, Malformed, Message, Outbox, Refused, RpcError};
use crate::util::large::aside;

/// After the end of the input, the calls that are still in flight get this long to finish.
pub const GRACE: Duration = Duration::from_secs(3);
/// At the end, the messages that are already queued get this long to be written.
const FLUSH: Duration = Duration::from_secs(1);

pub struct Stream {
    session: SessionGuard,
    pub outbox: Arc<Outbox>,
    writing: AbortOnDropHandle<std::io::Result<()>>,
}

impl Stream {
    pub fn new(
        endpoint: &Arc<Endpoint>,
        view: View,
        role: Role,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        let outbox = Arc::new(Outbox::new(endpoint.gateway.options().limits.backlog_bytes));
        let is_command_line = role == Role::CommandLine;
        let client = Client {
            takes_whole_results: is_command_line,
            sees_credentials: is_command_line,
            ..Client::local(view)
        };
        let session =
            Session::open(Peer::new(endpoint, endpoint.local_client(client), role), outbox.clone());
        let queue = outbox.clone();
        let writing = tokio::spawn(async move { queue.write_to(output).await });
        Self { session, outbox, writing: AbortOnDropHandle::new(writing) }
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.session.0.peer
    }

    /// Serves until the input ends, the output fails, or the client stops reading. `first` is a
    /// line that has already been read from `input`.
    pub async fn serve(
        mut self,
        mut input: LineReader<impl AsyncRead + Unpin>,
        first: Option<Bytes>,
        grace: Duration,
    ) {
        let session = &self.session.0;
        let sink: Arc<dyn Sink> = self.outbox.clone();
        let limits = session.peer.endpoint.gateway.options().limits;
        let reading = async {
            if let Some(line) = &first {
                session.accept_line(line, limits.nesting, &sink);
            }
            let too_large = || Err(Malformed::TooLarge(limits.message_bytes));
            loop {
                match input.next().await {
                    Ok(Some(Line::Whole(line))) => {
                        aside(line.len(), || session.accept_line(&line, limits.nesting, &sink))
                    }
                    Ok(Some(Line::Oversized(ends))) => {
                        session.accept_parsed(&ends, too_large(), &sink)
                    }
                    Ok(None) => break,
                    Err(error) => {
                        sink.send(Message::Response(
                            Json::NULL,
                            Err(RpcError::invalid_request(&error)),
                        ));
                        tracing::warn!("a client was cut off: {error}");
                        return;
                    }
                }
                self.outbox.has_room().await;
                tokio::task::coop::consume_budget().await;
            }
            let _ = timeout(grace, session.drained()).await;
        };
        tokio::select! {
            biased;
            () = reading => {}
            () = self.outbox.stalled() => {
                tracing::warn!("a client was cut off: {}", Refused::Backlog(limits.backlog_bytes));
                return;
            }
            _ = &mut self.writing => return,
        }
        drop(self.session);
        self.outbox.close();
        let _ = timeout(FLUSH, &mut self.writing).await;
    }
}
