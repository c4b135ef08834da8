//! Answers a request for a caller that takes questions but not `input_required`, such as a legacy
//! client or a script. kitbag plays the modern client's part for it.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{BoxFuture, try_join_all};
use tokio::time::{sleep, timeout};

use crate::engine::Engines;
use crate::gateway::host_state::Gateway;
use crate::gateway::principal_state::ClientState;
use crate::gateway::script::ScriptHost;
use crate::gateway::toolkits::Toolkits;
use crate::mcp::caller::Caller;
use crate::mcp::{Object, Reply, Request, RpcError, protocol};

const MOST_ROUNDS: usize = 1000;
/// If a toolkit's `input_required` holds no question, it is called again after this pause.
const ROUND_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_ANSWER: Duration = Duration::from_secs(24 * 60 * 60);

impl Gateway {
    /// Works like [`Self::answer`], but puts the questions of each round to the caller, and calls
    /// again with the answers.
    pub async fn answer_asking(
        &self,
        mut request: Request,
        caller: &Arc<Caller>,
        state: &ClientState,
    ) -> Reply {
        for _ in 0..MOST_ROUNDS {
            let result = self.answer(request.clone(), caller, state).await?;
            if !protocol::needs_input(&result) {
                return Ok(result);
            }
            let answers = Box::pin(ask_all(&result, caller)).await.map_err(|why| {
                RpcError::internal(format_args!("the toolkit's question was not answered: {why}"))
            })?;
            if answers.is_empty() {
                request.params.remove("inputResponses");
            } else {
                request.params.set("inputResponses", answers);
            }
            if let Some(request_state) = result.get("requestState") {
                request.params.set("requestState", request_state.clone());
            } else {
                request.params.remove("requestState");
            }
        }
        Err(RpcError::internal(format_args!(
            "the toolkit still asked for input after {MOST_ROUNDS} rounds"
        )))
    }
}

/// The gateway as one client's script reaches it.
pub struct ScriptGateway<'a> {
    pub gateway: &'a Gateway,
    pub state: &'a ClientState,
}

impl ScriptHost for ScriptGateway<'_> {
    fn toolkits(&self) -> &Toolkits {
        &self.gateway.toolkits
    }

    fn engines(&self) -> &Engines {
        &self.gateway.engines
    }

    fn call_tool<'a>(&'a self, request: Request, caller: &'a Arc<Caller>) -> BoxFuture<'a, Reply> {
        Box::pin(self.gateway.answer_asking(request, caller, self.state))
    }
}

/// Asks all the questions in `result` at once, and returns the client's answers or the reason why
/// there are none.
async fn ask_all(result: &Object, caller: &Caller) -> Result<Object, String> {
    let questions = result.object("inputRequests").unwrap_or_default();
    if questions.is_empty() {
        sleep(ROUND_PAUSE).await;
    }
    let (keys, asked): (Vec<_>, Vec<_>) =
        questions.iter().map(|(key, question)| (key, Request::from_json(question))).unzip();
    let asked: Vec<_> = asked.into_iter().collect::<Option<_>>().ok_or("it names no method")?;
    let asking = try_join_all(asked.into_iter().map(|question| caller.ask(question)));
    let replies = timeout(LONGEST_ANSWER, asking).await.map_err(|_| "it was open for a day")?;
    let mut answers = Object::default();
    for (key, answer) in keys.iter().zip(replies.map_err(|error| error.message())?) {
        answers.push(key, answer.into());
    }
    Ok(answers)
}
