//! Sends one request to a toolkit and waits for its answer. The request gets an id, a progress
//! token and a deadline here. Dropping its future cancels it.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use super::link::{PendingCall, PendingCalls};
use super::{Link, RequestFailure};
use crate::Diagnostic;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Message, Object, Request, protocol};
use crate::util::timeout::{FOREVER, sleep_until_expired};

/// A call times out after this long even if it reports progress or has a question open, unless its
/// own time limit is longer.
const LONGEST_CALL: Duration = Duration::from_secs(24 * 60 * 60);

/// Cancels its request when it is dropped, unless that has been answered.
struct Exchange<'a> {
    link: &'a Arc<Link>,
    id: u64,
    /// Whether the toolkit is told of the cancellation. The specification forbids cancelling
    /// `initialize`, and `server/discover` may go to a server that knows neither.
    cancellable: bool,
}

impl Link {
    /// Sends `request` and waits for its answer. It times out once `time_limit` has passed with no
    /// answer and no progress.
    pub async fn exchange(
        self: &Arc<Self>,
        mut request: Request,
        caller: Option<&Arc<Caller>>,
        time_limit: Duration,
    ) -> Result<Object, RequestFailure> {
        let (answer, mut answered) = oneshot::channel();
        let progress_token = request.params.meta(protocol::PROGRESS_TOKEN);
        let progress_token = progress_token.filter(|token| !token.is_null());
        let wants_progress = progress_token.is_some();
        let began = Instant::now();
        let id = self.open(PendingCall {
            answer: Some(answer),
            caller: caller.cloned(),
            progress_token,
            time_limit: time_limit.min(FOREVER),
            began,
            last_activity: began,
            open_server_requests: 0,
            method: request.method.clone(),
        })?;

        let cancellable = !matches!(&*request.method, protocol::INITIALIZE | protocol::DISCOVER);
        let _exchange = Exchange { link: self, id, cancellable };
        if wants_progress {
            request.params.edit_meta(|meta| meta.set(protocol::PROGRESS_TOKEN, id));
        }
        let lost = |_| Err(RequestFailure::Lost(Diagnostic::new("the connection ended")));
        let message = Message::Request(id.into(), request);
        self.tap_sent(&message);
        let sent = match self.transport.outbox() {
            Some(outbox) => self.enqueue(outbox, message),
            None => tokio::select! {
                biased;
                sent = self.transport.send(self, message) => sent,
                outcome = &mut answered => return outcome.unwrap_or_else(lost),
            },
        };
        if let Err(failure) = sent {
            self.give_up(id, Err(failure));
        }
        answered.await.unwrap_or_else(lost)
    }

    fn open(self: &Arc<Self>, call: PendingCall) -> Result<u64, RequestFailure> {
        let mut calls = self.calls.lock();
        if let Some(why) = &calls.end_reason {
            return Err(RequestFailure::NotSent(why.clone()));
        }
        self.check_deadlines_by(call.began + call.time_limit, &mut calls);
        if let Some(caller) = &call.caller {
            calls.users.add(caller);
        }
        calls.last_id += 1;
        let id = calls.last_id;
        calls.open.insert(id, call);
        Ok(id)
    }

    /// Sees that the deadlines are checked no later than `time`. A link has one timer for all its
    /// calls, and most calls find it set early enough already.
    fn check_deadlines_by(self: &Arc<Self>, time: Instant, calls: &mut PendingCalls) {
        if calls.timer.as_ref().is_none_or(|(set_for, _)| time < *set_for) {
            let link = Arc::downgrade(self);
            let timer = tokio::spawn(async move {
                sleep_until_expired(time).await;
                if let Some(link) = link.upgrade() {
                    link.check_deadlines();
                }
            });
            calls.timer = Some((time, AbortOnDropHandle::new(timer)));
        }
    }

    /// Fails the calls whose deadlines have passed, and sets the timer for the next. Such a call
    /// stays open, so that its [`Exchange`] tells the toolkit to cancel it.
    fn check_deadlines(self: &Arc<Self>) {
        let mut calls = self.calls.lock();
        let now = Instant::now();
        let last_wrong_id = calls.last_wrong_id;
        for call in calls.open.values_mut().filter(|call| call.deadline(now) <= now) {
            let mut failure = RequestFailure::timed_out(call.time_limit);
            if last_wrong_id.is_some_and(|time| time >= call.began) {
                let hint = "meanwhile it answered with a wrong id, which is a fault of the server";
                failure = RequestFailure::TimedOut(Diagnostic::from(failure).hint(hint));
            }
            call.end(Err(failure));
        }
        calls.timer = None;
        let deadlines = calls.open.values().map(|call| call.deadline(now));
        if let Some(next) = deadlines.filter(|deadline| *deadline > now).min() {
            self.check_deadlines_by(next, &mut calls);
        }
    }
}

impl PendingCall {
    /// Returns when the call times out. The wait for a client's answer to a question does not count
    /// against the toolkit.
    fn deadline(&self, now: Instant) -> Instant {
        let since = if self.open_server_requests == 0 { self.last_activity } else { now };
        (since + self.time_limit).min(self.began + LONGEST_CALL.max(self.time_limit))
    }
}

impl Drop for Exchange<'_> {
    fn drop(&mut self) {
        let Some(call) = self.link.calls.lock().abandon(self.id) else { return };
        if let Some(caller) = call.caller {
            self.link.refuse_requests_of(self.id, caller.client.id);
        }
        if self.cancellable && !self.link.transport.cancels_by_closing_stream() {
            let params = Object::default().with("requestId", Json::from(self.id));
            self.link.post(Message::Notification(Request::new(protocol::CANCELLED, params)));
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;
    use crate::harness::Limits;
    use crate::mcp::{Notification, Outbox};
    use crate::upstream::link::LinkListener;

    struct Unheard;

    impl LinkListener for Unheard {
        fn notify(&self, _: Notification) {}
        fn log(&self, _: &[u8]) {}
        fn warn(&self, _: String) {}
    }

    #[tokio::test(start_paused = true)]
    async fn each_call_times_out_at_its_own_deadline_and_is_cancelled() {
        let outbox = Arc::new(Outbox::new(1 << 20));
        let link = Link::new(outbox.clone(), Limits::default(), Box::new(Unheard), None);
        let began = Instant::now();
        let seconds = Duration::from_secs;
        let call = async |limit| {
            let outcome = link.exchange(Request::bare(protocol::PING), None, seconds(limit)).await;
            assert!(matches!(outcome, Err(RequestFailure::TimedOut(_))));
            began.elapsed().as_secs()
        };
        let progress = async {
            sleep(seconds(4)).await;
            let notice = r#"{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":2}}"#;
            link.receive(&notice.into(), None);
        };
        let ended = tokio::join!(biased; call(60), call(5), call(2), call(7), progress);
        assert_eq!(ended, (60, 9, 2, 7, ()));
        // The timer has nothing left to wait for by now.
        assert_eq!(call(1).await, 61);

        let sent = String::from_utf8(outbox.next().await.unwrap()).unwrap();
        assert_eq!(sent.matches(protocol::CANCELLED).count(), 5);
    }
}
