//! Passes a legacy toolkit's requests, such as `elicitation/create`, on to a client. On stdio and
//! SSE they do not say which call they belong to, so the client has to be inferred. Log messages
//! are routed in the same way.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::Link;
use super::link::{OpenRequest, Users};
use crate::mcp::caller::{Caller, ClientId};
use crate::mcp::{Era, Json, Message, Object, Request, RpcError, protocol};

/// For this long after its cancellation, a call may still be the source of a request.
const CANCELLED_CALL_WINDOW: Duration = Duration::from_secs(5);

/// The one client that a message can be meant for.
pub(super) struct Recipient {
    pub caller: Arc<Caller>,
    calls: Vec<u64>,
}

impl Link {
    pub(super) fn on_request(self: &Arc<Self>, id: Json, question: Request, origin: Option<u64>) {
        let refuse = |error| self.post(Message::Response(id.clone(), Err(error)));
        if question.method == protocol::PING {
            return self.post(Message::Response(id, Ok(Object::default())));
        }
        let limit = self.limits.calls_in_flight;
        if self.server_requests.lock().open.len() >= limit {
            return refuse(RpcError::internal(format_args!(
                "{limit} questions are open, the limit `kitbag.limits.callsInFlight`"
            )));
        }
        // Roots are those of the stdio client, whoever's call is in flight, since the toolkit keeps
        // them for all its calls.
        let recipient = match &self.stdio_client {
            Some(client)
                if question.method == protocol::LIST_ROOTS && client.era == Era::Legacy =>
            {
                Some(Recipient { caller: client.clone(), calls: Vec::new() })
            }
            _ => self.recipient(origin),
        };
        let Some(Recipient { caller, calls }) = recipient else {
            return refuse(self.no_recipient(&question));
        };

        self.count_server_requests(&calls, 1);
        let link = self.clone();
        let key = id.clone();
        let answer = caller.ask(question);
        let mut questions = self.server_requests.lock();
        let asking = tokio::spawn(async move {
            let answer = link.without_marker(answer.await);
            link.post(Message::Response(id.clone(), answer));
            link.close_server_request(Some(&id));
        });
        questions.open.insert(key, OpenRequest { calls, _task: AbortOnDropHandle::new(asking) });
    }

    /// Returns the error for a question whose recipient is not certain. It names the remedy.
    fn no_recipient(&self, question: &Request) -> RpcError {
        let unknown = format!("kitbag cannot tell which client `{}` is for", question.method);
        if !self.has_several_users() {
            return RpcError::internal(format_args!(
                "{unknown}; ask during a call, and set \"concurrency\": 1 on this toolkit"
            ));
        }
        let why = format!(
            "{unknown}, since several users share this toolkit; set \"perClient\": true on it"
        );
        self.listener.log(format!("kitbag: a question was refused: {why}").as_bytes());
        RpcError::internal(why)
    }

    pub(super) fn close_server_request(&self, id: Option<&Json>) {
        let open = id.and_then(|id| self.server_requests.lock().open.remove(id));
        if let Some(open) = open {
            self.count_server_requests(&open.calls, -1);
        }
    }

    /// Notes that `call` has been cancelled, and refuses the open questions that can only have been
    /// its own.
    pub(super) fn refuse_requests_of(self: &Arc<Self>, call: u64, client: ClientId) {
        let mut questions = self.server_requests.lock();
        questions.cancelled_calls.retain(|(.., since)| since.elapsed() < CANCELLED_CALL_WINDOW);
        questions.cancelled_calls.push_back((call, client, Instant::now()));
        for (id, _) in questions.open.extract_if(|_, open| open.calls == [call]) {
            self.post(Message::Response(id, Err(RpcError::internal("the call was cancelled"))));
        }
    }

    /// Finds the client that a message is for, or returns `None` if there is any doubt. `origin` is
    /// the call on whose stream the message came, which settles the matter.
    pub(super) fn recipient(&self, origin: Option<u64>) -> Option<Recipient> {
        let asking: Vec<_> = self
            .server_requests
            .lock()
            .open
            .values()
            .filter_map(|it| it.calls.first().copied())
            .collect();
        let calls = self.calls.lock();
        let callers = calls.open.iter().filter_map(|(id, call)| Some((*id, call.caller.as_ref()?)));
        if let Some((id, caller)) = callers.clone().find(|(id, _)| Some(*id) == origin) {
            return Some(Recipient { caller: caller.clone(), calls: vec![id] });
        }
        // A toolkit may speak of a call long after it has answered, so no timing tells whose a message
        // is. Guessing wrong among one user's clients is a nuisance, but among users it is a leak.
        if calls.users == Users::Several {
            return None;
        }
        // A call that already carries a question may be parked, with no way to its client, so the
        // other calls come first.
        let mut callers: Vec<_> = callers.collect();
        callers.sort_by_key(|(id, _)| (asking.contains(id), *id));
        let caller =
            callers.first().map(|(_, caller)| *caller).or(self.stdio_client.as_ref())?.clone();
        let has_one_caller = callers.iter().all(|(_, other)| Arc::ptr_eq(other, &caller));
        let (ids, mut clients): (Vec<_>, Vec<_>) =
            callers.into_iter().map(|(id, caller)| (id, caller.client.id)).unzip();
        drop(calls);

        let questions = self.server_requests.lock();
        let recent = questions
            .cancelled_calls
            .iter()
            .filter(|(.., since)| since.elapsed() < CANCELLED_CALL_WINDOW);
        clients.extend(recent.map(|(_, client, _)| *client));
        // Several programs may stand behind a shared client, so its calls count as one program's
        // only if they have one caller, as the calls of a script do.
        let is_one_program = !caller.client.is_shared
            || clients.len() <= 1
            || has_one_caller && clients.len() == ids.len();
        let certain = is_one_program && clients.iter().all(|client| *client == caller.client.id);
        if certain { Some(Recipient { caller, calls: ids }) } else { None }
    }

    fn count_server_requests(&self, ids: &[u64], change: isize) {
        let mut calls = self.calls.lock();
        for id in ids {
            if let Some(call) = calls.open.get_mut(id) {
                call.open_server_requests = call.open_server_requests.saturating_add_signed(change);
                call.last_activity = Instant::now();
            }
        }
    }
}
