//! The stdio transport, which has one message on each line. Reading and writing never wait for each
//! other.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Diagnostic;
use crate::mcp::{Line, LineReader, Message, Outbox};
use crate::upstream::quirks::stdio as quirks;
use crate::upstream::{Link, RequestFailure, Transport};
use crate::util::timeout::timeout;

#[async_trait]
impl Transport for Outbox {
    async fn send(&self, link: &Arc<Link>, message: Message) -> Result<(), RequestFailure> {
        link.enqueue(self, message)
    }

    async fn close(&self, _: &Link) {
        Outbox::close(self);
    }

    fn outbox(&self) -> Option<&Outbox> {
        Some(self)
    }
}

/// Writes what the link sends to `sink`. When the link is closed, `sink` is dropped, which closes
/// the toolkit's input.
pub async fn write(link: Arc<Link>, sink: impl AsyncWrite + Unpin) {
    if let Some(outbox) = link.transport.outbox() {
        // An error means that the toolkit has closed its input. Its output and its exit will say
        // why.
        let _ = outbox.write_to(sink).await;
    }
}

/// Reads until the stream ends, then retires the link.
pub async fn read(link: Arc<Link>, source: impl AsyncRead + Unpin) {
    let limit = link.limits.message_bytes;
    let mut lines = LineReader::new(source, limit);
    let mut follows_header = false;
    let why = loop {
        let next = if std::mem::take(&mut follows_header) {
            let next = timeout(quirks::FRAME_WAIT, lines.next()).await;
            match (next, quirks::framing_error(lines.unfinished())) {
                (Ok(next), _) => next,
                (Err(_), Some(why)) => return link.end(&why),
                (Err(_), None) => continue,
            }
        } else {
            lines.next().await
        };
        match next {
            Ok(Some(Line::Whole(line))) => {
                follows_header = quirks::is_frame_header(&line);
                link.receive(&line, None);
            }
            Ok(Some(Line::Oversized(ends))) => link.receive_oversized(&ends, None),
            Ok(None) => break Diagnostic::new("it closed its output"),
            Err(error) => {
                let why = Diagnostic::new("it was cut off").caused_by(&error);
                return link.end(&why);
            }
        }
        // One read can hold thousands of lines, and a flood must not starve other toolkits.
        tokio::task::coop::consume_budget().await;
    };
    link.retire(why);
}
