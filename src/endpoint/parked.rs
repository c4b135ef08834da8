//! Carries a legacy toolkit's questions to a modern client. The call is parked, the client gets the
//! question as its result, and the client's next request takes the call up again.

use std::sync::{Arc, LazyLock};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::sink::Sink;
use crate::gateway::{ClientState, Gateway, QUESTION_LIFE, Slot, admit_question, is_approval_form};
use crate::mcp::caller::{Caller, Channel, NullChannel};
use crate::mcp::{Json, Notification, Object, Reply, Request, RpcError, headers, protocol};
use crate::util::signer::random_key;
use crate::util::ttl_map::TtlMap;

/// A parked call's `requestState` begins with this, which tells it from a toolkit's.
const PARKED: &str = "parked.";

/// One client's parked calls, by the key in each one's signed state. The map is made at its first
/// use, since it starts a timer and most clients never have a call parked.
#[derive(Default)]
pub struct ParkedCalls(LazyLock<TtlMap<(ParkedCall, Slot)>>);

struct ParkedCall {
    arguments: Json,
    call: BoxFuture<'static, Reply>,
    channel: Arc<CallChannel>,
}

/// The channel of one call, which lasts over all the requests that the call takes.
pub struct CallChannel {
    /// This is true for the methods whose result may be `input_required`.
    may_ask: bool,
    state: Mutex<State>,
    asked: Notify,
}

#[derive(Default)]
struct State {
    /// The way to the client's current request, or `None` while the call is parked.
    sink: Option<Arc<dyn Sink>>,
    progress_token: Option<Json>,
    open: Vec<OpenQuestion>,
    /// The number of questions so far, from which their keys are made.
    count: usize,
}

struct OpenQuestion {
    /// The key under which the client gets the question, and gives its answer.
    key: String,
    request: Request,
    asker: oneshot::Sender<Reply>,
}

impl CallChannel {
    pub fn new(sink: &Arc<dyn Sink>, request: &Request) -> Self {
        let may_ask = matches!(
            &*request.method,
            protocol::CALL_TOOL | protocol::GET_PROMPT | protocol::READ_RESOURCE
        );
        let progress_token = request.params.meta(protocol::PROGRESS_TOKEN);
        let state = State { sink: Some(sink.clone()), progress_token, ..State::default() };
        Self { may_ask, state: Mutex::new(state), asked: Notify::new() }
    }

    /// Takes over the sink of `next`, the channel of the request that resumes the call, and passes
    /// on the answers that it brought.
    fn resume(&self, next: &Self, answers: &Object) {
        let mut state = self.state.lock();
        let mut next = next.state.lock();
        state.sink = next.sink.take();
        state.progress_token = next.progress_token.take();
        let is_answered = |question: &mut OpenQuestion| answers.object(&question.key).is_some();
        for OpenQuestion { key, asker, .. } in state.open.extract_if(.., is_answered) {
            let _ = asker.send(Ok(answers.object(&key).unwrap_or_default()));
        }
    }

    fn awaits_approval(&self) -> bool {
        self.state.lock().open.iter().any(|question| is_approval_form(&question.request))
    }

    /// Waits until questions are open, and returns them. From then on notifications are dropped
    /// until the call is resumed.
    async fn questions(&self) -> Object {
        loop {
            let mut questions = Object::default();
            {
                let mut state = self.state.lock();
                state.open.retain(|question| !question.asker.is_closed());
                for question in &state.open {
                    questions.push(&question.key, question.request.to_json());
                }
                if !questions.is_empty() {
                    state.sink = None;
                    return questions;
                }
            }
            self.asked.notified().await;
        }
    }
}

impl Channel for CallChannel {
    fn notify(&self, mut notification: Notification) {
        let state = self.state.lock();
        match (&*notification.method, &state.progress_token) {
            (protocol::PROGRESS, Some(token)) => {
                notification.params.set(protocol::PROGRESS_TOKEN, token.clone())
            }
            (protocol::PROGRESS | protocol::ELICITATION_COMPLETE, _) => return,
            _ => {}
        }
        if let Some(sink) = &state.sink {
            sink.notify(notification);
        }
    }

    fn ask(&self, question: Request) -> BoxFuture<'static, Reply> {
        if !self.may_ask
            || !matches!(
                &*question.method,
                protocol::ELICIT | protocol::SAMPLE | protocol::LIST_ROOTS
            )
        {
            return NullChannel.ask(question);
        }
        let (asker, answer) = oneshot::channel();
        let mut state = self.state.lock();
        state.count += 1;
        let key = format!("q{}", state.count);
        state.open.push(OpenQuestion { key, request: question, asker });
        self.asked.notify_one();
        Box::pin(answer.map(|answer| {
            answer.unwrap_or_else(|_| {
                Err(RpcError::internal("the client did not come back with an answer"))
            })
        }))
    }
}

impl ParkedCalls {
    /// Runs `request`, or the parked call that it resumes, until there is a result or a question.
    pub async fn answer(
        &self,
        gateway: &Arc<Gateway>,
        request: Request,
        caller: &Arc<Caller>,
        state: &Arc<ClientState>,
        channel: Arc<CallChannel>,
    ) -> Reply {
        let method = request.method.clone();
        let subject = headers::name_of(&request).unwrap_or_default().into_owned();
        let context = ["parked", &caller.client.principal.signing_context, &method, &subject];
        let arguments = request.params.get("arguments").unwrap_or(&Json::EMPTY).clone();
        let request_state = request.params.str("requestState");
        let mut parked = match request_state.as_deref().and_then(|it| it.strip_prefix(PARKED)) {
            Some(handle) => {
                let key: Option<String> = gateway.signer.verify(handle, &context);
                let (parked, _) = key.and_then(|key| self.0.remove(&key)).ok_or_else(|| {
                    RpcError::invalid_params(
                        "no call waits on this `requestState`: it is altered, used or expired, \
                         or the host that held its question has stopped; make the call anew",
                    )
                })?;
                if parked.channel.awaits_approval() && !parked.arguments.is_same_value(&arguments) {
                    return Err(RpcError::invalid_params(
                        "the approval is for other arguments than these; make the call anew",
                    ));
                }
                let answers = request.params.object("inputResponses").unwrap_or_default();
                parked.channel.resume(&channel, &answers);
                parked
            }
            None => {
                let gateway = gateway.clone();
                let caller = caller.clone();
                let state = state.clone();
                let call = Box::pin(async move { gateway.answer(request, &caller, &state).await });
                ParkedCall { arguments, call, channel }
            }
        };
        let questions = tokio::select! {
            biased;
            reply = &mut parked.call => return reply,
            questions = parked.channel.questions() => questions,
        };
        let slot = admit_question(&state.principal.questions, &gateway.options().limits)?;
        let key = random_key();
        // The call gets a task, since it must still be able to time out or end while no request
        // polls it.
        let running = AbortOnDropHandle::new(tokio::spawn(parked.call));
        parked.call = Box::pin(running.map(|reply| reply.map_err(RpcError::internal)?));
        let handle = PARKED.to_owned() + &gateway.signer.sign(&key, &context, QUESTION_LIFE);
        self.0.insert(key, (parked, slot), QUESTION_LIFE);
        Ok(input_required(questions).with("requestState", &*handle))
    }
}

pub fn input_required(questions: Object) -> Object {
    Object::default().with("resultType", "input_required").with("inputRequests", questions)
}
