//! Routes each message that a toolkit sends: to the call that it answers, to a client, or to the
//! log. Nothing here waits for a client.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::Instant;

use super::link::{NotificationRate, call_id};
use super::quirks::stdio;
use super::{Link, RequestFailure, Stray};
use crate::Diagnostic;
use crate::mcp::{
    Json, Malformed, Message, MessageKind, Notification, RpcError, Salvage, protocol,
};
use crate::util::large::aside;
use crate::util::timeout::sleep_until_expired;

impl Link {
    /// Takes one line or event from the toolkit. `origin` is the call on whose stream it came, if
    /// the transport has a stream for each call.
    ///
    /// An error with no id on such a stream is returned to the transport, since it may be about the
    /// session and not about the call.
    pub(super) fn receive(
        self: &Arc<Self>,
        bytes: &Bytes,
        origin: Option<u64>,
    ) -> Option<RpcError> {
        aside(bytes.len(), || self.route(bytes, origin))
    }

    fn route(self: &Arc<Self>, bytes: &Bytes, origin: Option<u64>) -> Option<RpcError> {
        let batch = Message::split_batch(bytes, self.limits.nesting);
        let batch = batch.filter(|parts| parts.iter().all(|part| part.starts_with(b"{")));
        for bytes in batch.as_deref().unwrap_or(std::slice::from_ref(bytes)) {
            let message = match Message::parse(bytes, self.limits.nesting) {
                Ok(message) => message,
                Err(malformed) => {
                    self.on_unreadable(bytes, malformed, origin);
                    continue;
                }
            };
            let stray = self.judge_id(&message);
            self.tap_received(bytes, Some(&message), origin, stray.clone());
            if let (Some(Stray::WrongId), Message::Response(id, _)) = (&stray, &message) {
                self.on_wrong_id(id);
            }
            match self.masked(message, bytes, origin) {
                Ok(Message::Response(id, Err(error))) if id.is_null() && origin.is_some() => {
                    return Some(error);
                }
                Ok(Message::Response(id, _)) if call_id(&id).or(origin).is_none() => {
                    self.listener.log(bytes)
                }
                Ok(message) => self.on_message(message, origin),
                Err(malformed) => self.on_malformed(bytes, &malformed, origin),
            }
        }
        None
    }

    /// Takes the body of an HTTP error, which the transport makes a failure of.
    pub(super) fn receive_error_body(&self, body: &[u8]) {
        if !body.is_empty() {
            self.tap_received(body, None, None, None);
        }
    }

    /// Takes what was kept of a line or event that is larger than a message may be.
    pub(super) fn receive_oversized(self: &Arc<Self>, bytes: &[u8], origin: Option<u64>) {
        let malformed = Malformed::TooLarge(self.limits.message_bytes);
        self.tap_received(&[], None, origin, Some(Stray::Unreadable(malformed.clone())));
        self.on_malformed(bytes, &malformed, origin);
    }

    /// Tells what is wrong with the id of `message`, if it is an answer.
    fn judge_id(&self, message: &Message) -> Option<Stray> {
        let Message::Response(id, reply) = message else { return None };
        if id.is_null() && reply.is_err() {
            Some(Stray::ErrorWithoutId)
        } else if !call_id(id).is_some_and(|id| self.calls.lock().expects(id)) {
            Some(Stray::WrongId)
        } else if id.is_string() {
            Some(Stray::IdAsText)
        } else {
            None
        }
    }

    /// Logs an answer that belongs to no request. Its call goes on waiting, since nothing tells
    /// which call that is.
    fn on_wrong_id(&self, id: &Json) {
        self.calls.lock().last_wrong_id = Some(Instant::now());
        let id = id.text();
        let note = format!("kitbag: it answered with a wrong id: no open request has the id {id}");
        self.listener.log(note.as_bytes());
    }

    /// Takes a line that is no message as a whole, though one may stand at its end.
    fn on_unreadable(self: &Arc<Self>, line: &Bytes, malformed: Malformed, origin: Option<u64>) {
        match stdio::message_after_noise(line, self.limits.nesting) {
            Some(found) if origin.is_none() => {
                self.tap_received(line, Some(&found.message), None, Some(Stray::TextBeforeMessage));
                self.on_message_after_noise(line, found);
            }
            _ => {
                self.tap_received(line, None, origin, Some(Stray::Unreadable(malformed.clone())));
                self.listener.log(line);
                self.on_malformed(line, &malformed, origin);
            }
        }
    }

    fn on_message(self: &Arc<Self>, message: Message, origin: Option<u64>) {
        match message {
            Message::Response(id, reply) => {
                if let Some(id) = call_id(&id).or(origin) {
                    self.complete(id, reply.map_err(RequestFailure::Rpc));
                }
            }
            Message::Notification(notice) => self.on_notification(notice, origin),
            Message::Request(id, request) => self.on_request(id, request, origin),
            Message::Batch(_) => {}
        }
    }

    /// Takes a message that stood behind other output on its line. If the line may only be quoting
    /// a response, the real response is given a moment to come first.
    fn on_message_after_noise(self: &Arc<Self>, line: &[u8], found: stdio::AfterNoise) {
        let message = match self.masked(found.message, line, None) {
            Ok(message) => message,
            Err(malformed) => return self.on_malformed(line, &malformed, None),
        };
        if !found.may_be_quoted {
            self.listener.log(&found.noise);
            if let (Some(Stray::WrongId), Message::Response(id, _)) =
                (self.judge_id(&message), &message)
            {
                self.on_wrong_id(id);
            }
            return self.on_message(message, None);
        }
        self.listener.log(line);
        if let Message::Response(id, _) = &message
            && call_id(id).is_some_and(|id| self.is_pending(id))
        {
            let link = self.clone();
            self.spawn(async move {
                sleep_until_expired(Instant::now() + stdio::QUOTE_WAIT).await;
                link.on_message(message, None);
            });
        }
    }

    /// Deals with a message that cannot be read. If it answers a call, that call fails, and if it
    /// is a request, the toolkit gets an error. Output that does not look like JSON-RPC is ignored.
    fn on_malformed(self: &Arc<Self>, bytes: &[u8], malformed: &Malformed, origin: Option<u64>) {
        if matches!(malformed, Malformed::TooDeep(_) | Malformed::TooLarge(_)) {
            self.listener.warn(format!("a message was refused: {malformed}"));
        } else if memchr::memmem::find(bytes, br#""jsonrpc""#).is_none() {
            return;
        }
        let call = match malformed.salvage(bytes) {
            Salvage { kind: Some(MessageKind::Request), id: None } => None,
            Salvage { kind: Some(MessageKind::Request), id: Some(id) } => {
                return self.post(Message::Response(id, Err(malformed.error())));
            }
            // A line that runs past the limit may never end, and would swallow the answer, so the
            // call is failed now.
            Salvage { kind: None, id: None } if matches!(malformed, Malformed::TooLarge(_)) => {
                origin.or_else(|| self.only_call())
            }
            Salvage { id, .. } => id.as_ref().and_then(call_id).or(origin),
        };
        if let Some(call) = call {
            let why = Diagnostic::new("its answer was refused").cause(malformed);
            self.give_up(call, Err(RequestFailure::Lost(why)));
        }
    }

    /// Returns the id of the call in flight, if clients have exactly one.
    fn only_call(&self) -> Option<u64> {
        let calls = self.calls.lock();
        let mut ids = calls.open.iter().filter(|(_, call)| call.caller.is_some());
        match (ids.next(), ids.next()) {
            (Some((id, _)), None) => Some(*id),
            _ => None,
        }
    }

    fn on_notification(&self, notice: Notification, origin: Option<u64>) {
        match &*notice.method {
            protocol::PROGRESS => self.on_progress(notice),
            protocol::CANCELLED => self.on_cancelled(notice.params.get("requestId")),
            protocol::ACKNOWLEDGED => self.acknowledged.notify_waiters(),
            // These only mark a list as stale, so a flood of them costs nothing. None may be lost,
            // so the rate limit does not apply.
            protocol::TOOLS_CHANGED | protocol::PROMPTS_CHANGED | protocol::RESOURCES_CHANGED => {
                self.listener.notify(notice);
            }
            _ if !self.within_rate() => {}
            protocol::RESOURCE_UPDATED | protocol::TASK_STATUS | protocol::LEGACY_TASK_STATUS => {
                self.listener.notify(notice)
            }
            protocol::LOG => match self.recipient(origin) {
                Some(recipient) if recipient.caller.logging.wants(&notice) => {
                    recipient.caller.channel.notify(notice);
                }
                _ => self.listener.log(Json::from(notice.params).bytes()),
            },
            _ => match self.recipient(origin) {
                Some(recipient) => recipient.caller.channel.notify(notice),
                None if self.has_several_users() => self.listener.log(notice.to_json().bytes()),
                None => {}
            },
        }
    }

    /// Handles a cancellation. A legacy toolkit sends one to withdraw a request of its own, and a
    /// modern toolkit to end a `subscriptions/listen`.
    fn on_cancelled(&self, id: Option<&Json>) {
        let is_listen = |id: &u64| {
            self.calls.lock().open.get(id).is_some_and(|call| call.method == protocol::LISTEN)
        };
        match id.and_then(call_id).filter(is_listen) {
            Some(listen) => self.give_up(listen, Ok(Default::default())),
            None => self.close_server_request(id),
        }
    }

    fn on_progress(&self, mut notice: Notification) {
        let id = notice.params.get(protocol::PROGRESS_TOKEN).and_then(call_id);
        let addressee = id.and_then(|id| {
            let mut calls = self.calls.lock();
            let call = calls.open.get_mut(&id)?;
            call.last_activity = Instant::now();
            call.caller.clone().zip(call.progress_token.clone())
        });
        if let Some((caller, token)) = addressee
            && self.within_rate()
        {
            notice.params.set(protocol::PROGRESS_TOKEN, token);
            caller.channel.notify(notice);
        }
    }

    fn within_rate(&self) -> bool {
        let now = Instant::now();
        let limit = self.limits.notifications_per_second;
        let mut rate = self.rate.lock();
        if rate.since.is_none_or(|since| now - since >= Duration::from_secs(1)) {
            *rate = NotificationRate { since: Some(now), count: 0 };
        }
        if rate.count == limit {
            self.listener.warn(format!(
                "notifications were dropped: it sent more than {limit} in a second, \
                 the limit `kitbag.limits.notificationsPerSecond`"
            ));
        }
        rate.count = rate.count.saturating_add(1);
        rate.count <= limit
    }
}
