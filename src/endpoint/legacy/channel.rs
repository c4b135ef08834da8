//! The channel to a legacy client, on which a question is a request and its answer a response.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use crate::endpoint::sink::Sink;
use crate::mcp::caller::{Channel, Logging};
use crate::mcp::{Json, Message, Notification, Object, Reply, Request, RpcError, protocol};
use crate::util::signer::random_key;

/// Questions and notifications wait only this long for `notifications/initialized`, since some
/// clients never send it.
const INITIALIZED_WAIT: Duration = Duration::from_secs(1);

/// What the channels of all of one client's requests share.
#[derive(Default)]
pub struct ChannelState {
    pub logging: Mutex<Logging>,
    /// This is cancelled once the client is ready for questions and notifications.
    pub ready: CancellationToken,
    /// This is cancelled once no answer of the client's can reach this host any more.
    pub unreachable: CancellationToken,
    pub open_questions: Mutex<HashMap<Json, oneshot::Sender<Reply>>>,
}

impl ChannelState {
    pub async fn until_ready(&self) {
        let _ = tokio::time::timeout(INITIALIZED_WAIT, self.ready.cancelled()).await;
        self.ready.cancel();
    }
}

#[derive(Clone)]
pub struct ClientChannel {
    pub sink: Arc<dyn Sink>,
    pub state: Arc<ChannelState>,
}

impl Channel for ClientChannel {
    fn notify(&self, notification: Notification) {
        let is_log = notification.method == protocol::LOG;
        if !is_log
            || self.state.ready.is_cancelled() && self.state.logging.lock().wants(&notification)
        {
            self.sink.notify(notification);
        }
    }

    fn ask(&self, mut question: Request) -> BoxFuture<'static, Reply> {
        // The id is random, so it is never one that an earlier host gave the same client.
        let open = OpenQuestion { channel: self.clone(), id: random_key().as_str().into() };
        if question.params.get("mode").is_some_and(|mode| mode.is("url")) {
            question.params.set_if_absent("elicitationId", open.id.clone());
        }
        Box::pin(async move {
            let ClientChannel { sink, state } = &open.channel;
            state.until_ready().await;
            let (asker, answer) = oneshot::channel();
            state.open_questions.lock().insert(open.id.clone(), asker);
            let gone = || RpcError::internal("the client is no longer there to answer");
            let asking = async {
                if !sink.send(Message::Request(open.id.clone(), question)) {
                    return Err(gone());
                }
                answer.await.unwrap_or_else(|_| Err(gone()))
            };
            state.unreachable.run_until_cancelled(asking).await.unwrap_or_else(|| {
                Err(RpcError::internal(
                    "the host that held the question is stopping; make the call anew",
                ))
            })
        })
    }
}

/// Withdraws the question if it is dropped unanswered.
struct OpenQuestion {
    channel: ClientChannel,
    id: Json,
}

impl Drop for OpenQuestion {
    fn drop(&mut self) {
        if self.channel.state.open_questions.lock().remove(&self.id).is_some() {
            let params = Object::default().with("requestId", self.id.clone());
            self.channel.sink.notify(Notification::new(protocol::CANCELLED, params));
        }
    }
}
