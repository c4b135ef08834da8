//! Copies a link's messages to the host's tap. Each function returns at once while nobody watches.

use std::time::SystemTime;

use bytes::Bytes;

use super::link::call_id;
use super::{Direction, Link, Passage, Stray};
use crate::mcp::caller::ClientId;
use crate::mcp::{Message, protocol};

impl Link {
    pub(super) fn tap_sent(&self, message: &Message) {
        let Some((tap, spec)) = self.listener.watched_tap() else { return };
        let clients = match message {
            Message::Request(id, _) => self.clients_of(call_id(id)),
            Message::Response(..) => self.clients_of(None),
            _ => Vec::new(),
        };
        tap.pass(Passage {
            time: SystemTime::now(),
            spec: spec.clone(),
            direction: Direction::Sent,
            bytes: message.to_bytes(),
            answers: None,
            clients,
            stray: None,
        });
    }

    /// Shows the watchers the `bytes` that a toolkit has sent, from which `message` was read. Call
    /// this before the message is routed, while its request is still open.
    pub(super) fn tap_received(
        &self,
        bytes: &[u8],
        message: Option<&Message>,
        origin: Option<u64>,
        stray: Option<Stray>,
    ) {
        let Some((tap, spec)) = self.listener.watched_tap() else { return };
        let mut call = origin;
        let mut answers = None;
        match message {
            Some(Message::Response(id, _)) if stray != Some(Stray::WrongId) => {
                call = call_id(id).or(origin);
                let calls = self.calls.lock();
                let request = call.and_then(|id| calls.open.get(&id));
                answers = request.map(|it| (it.method.clone(), it.began.elapsed()));
            }
            Some(Message::Notification(notice)) if notice.method == protocol::PROGRESS => {
                call = notice.params.get(protocol::PROGRESS_TOKEN).and_then(call_id).or(origin);
            }
            _ => {}
        }
        tap.pass(Passage {
            time: SystemTime::now(),
            spec: spec.clone(),
            direction: Direction::Received,
            bytes: Bytes::copy_from_slice(bytes),
            answers,
            clients: self.clients_of(call),
            stray,
        });
    }

    /// Returns the client of `call`, or with no call, the clients of all those that are open.
    fn clients_of(&self, call: Option<u64>) -> Vec<ClientId> {
        let calls = self.calls.lock();
        let open: Vec<_> = match call {
            Some(id) => calls.open.get(&id).into_iter().collect(),
            None => calls.open.values().collect(),
        };
        open.iter().filter_map(|call| Some(call.caller.as_ref()?.client.id)).collect()
    }
}
