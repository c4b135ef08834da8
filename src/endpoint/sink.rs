//! Where the messages for a client go.

use crate::mcp::{Message, Notification, Outbox, Refused, RpcError, protocol};

/// Takes the messages for one client or one response. No method may block, since the tasks that
/// read from toolkits call them.
pub trait Sink: Send + Sync {
    /// Queues a message, and says whether it was accepted.
    fn send(&self, message: Message) -> bool;

    fn is_congested(&self) -> bool;

    /// Sends a notification. Logs and progress are dropped while the client is falling behind.
    fn notify(&self, notification: Notification) {
        let expendable = matches!(&*notification.method, protocol::PROGRESS | protocol::LOG);
        if !(expendable && self.is_congested()) {
            self.send(Message::Notification(notification));
        }
    }
}

impl Sink for Outbox {
    fn send(&self, message: Message) -> bool {
        match (Outbox::send(self, &message), message) {
            (Err(refused @ Refused::Backlog(_)), Message::Response(id, _)) => {
                // The error is sent past the limit. The queue stays bounded all the same, since no
                // more requests are read until the backlog has shrunk.
                self.force_send(&Message::Response(id, Err(too_slow(refused))));
                false
            }
            (sent, _) => sent.is_ok(),
        }
    }

    fn is_congested(&self) -> bool {
        Outbox::is_congested(self)
    }
}

pub fn too_slow(refused: Refused) -> RpcError {
    RpcError::internal(format_args!("the call ran, but the client lost its answer: {refused}"))
}
