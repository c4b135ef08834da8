//! JSON-RPC batches, which revision 2025-03-26 lets a client send.

use std::sync::Arc;

use parking_lot::Mutex;

use super::sink::Sink;
use crate::mcp::Message;

/// Gathers the answers to a batch. Each request holds this as its sink, so it is dropped, and sends
/// the answers as one message, when the last request is done.
pub struct Batch {
    sink: Arc<dyn Sink>,
    answers: Mutex<Vec<Message>>,
}

impl Batch {
    pub fn new(sink: Arc<dyn Sink>) -> Self {
        Self { sink, answers: Mutex::default() }
    }
}

impl Sink for Batch {
    fn send(&self, message: Message) -> bool {
        if !matches!(message, Message::Response(..)) {
            return self.sink.send(message);
        }
        self.answers.lock().push(message);
        true
    }

    fn is_congested(&self) -> bool {
        self.sink.is_congested()
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        let answers = std::mem::take(self.answers.get_mut());
        if !answers.is_empty() {
            self.sink.send(Message::Batch(answers));
        }
    }
}
