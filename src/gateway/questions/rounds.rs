//! Rounds of questions. While a client has a toolkit's `input_required`, the process that asked is
//! held, since many servers sign their `requestState` with a key that dies with the process.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::gateway::call::Call;
use crate::harness::Limits;
use crate::mcp::caller::{Caller, ClientId};
use crate::mcp::{Json, Object, Request, RpcError};
use crate::supervisor::{CallError, Lease};
use crate::util::signer::{Signer, random_key};
use crate::util::ttl_map::TtlMap;

/// How long a process or a call is held for a question that nobody has answered.
pub const QUESTION_LIFE: Duration = Duration::from_secs(10 * 60);
/// A toolkit's `requestState` may come back long after its process has been let go.
const STATE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);
/// For a toolkit that keeps no state, when an approval must still find its way to the next round.
static NO_STATE: Json = Json::NULL;

pub struct InputRounds {
    signer: Arc<Signer>,
    held: TtlMap<Held>,
    /// Has one more reference for each [`QuestionSlot`].
    slots: Arc<()>,
}

struct Held {
    client: ClientId,
    lease: Lease,
    /// It stays here, not in the signed state, so that it serves one next round and no replay.
    approved: Option<Json>,
    _slot: QuestionSlot,
}

/// Counts towards `limits.questions` until it is dropped.
pub struct QuestionSlot {
    _counted: Arc<()>,
}

/// What the client is given, signed, in place of a toolkit's `requestState`.
#[derive(Serialize, Deserialize)]
struct Round {
    /// The key of the held process.
    hold: String,
    state: Json,
}

impl InputRounds {
    pub fn new(signer: Arc<Signer>) -> Self {
        Self { signer, held: TtlMap::default(), slots: Arc::default() }
    }

    /// Room for one more open question. At the limit it is refused, and the others stay open.
    pub fn admit(&self, limits: &Limits) -> Result<QuestionSlot, RpcError> {
        let limit = limits.questions;
        if Arc::strong_count(&self.slots) > limit {
            return Err(RpcError::internal(format_args!(
                "the call stopped at a question, and {limit} are open already, \
                 the limit `kitbag.limits.questions`"
            )));
        }
        Ok(QuestionSlot { _counted: self.slots.clone() })
    }

    /// Holds the process that gave `result`, and wraps the result's `requestState`.
    pub fn begin(
        &self,
        call: &Call,
        lease: &Lease,
        result: &mut Object,
        limits: &Limits,
    ) -> Result<(), RpcError> {
        let state = request_state(result).or(call.approved.as_ref().and(Some(&NO_STATE)));
        let Some(state) = state else { return Ok(()) };
        let (round, _slot) =
            (Round { hold: random_key(), state: state.clone() }, self.admit(limits)?);
        let signed = self.signer.sign(&round, &context(call, &lease.spec().name), STATE_LIFE);
        result.set("requestState", &*signed);
        let (client, lease, approved) =
            (call.caller.client.id, lease.clone(), call.approved.clone());
        self.held.insert(round.hold, Held { client, lease, approved, _slot }, QUESTION_LIFE);
        Ok(())
    }

    /// Unwraps the call's `requestState`, and gives the process that asked if it still runs.
    pub fn resume(&self, call: &mut Call, toolkit: &str) -> Result<Option<Lease>, RpcError> {
        let Some(signed) = request_state(&call.request.params) else { return Ok(None) };
        let round = signed.as_str().and_then(|it| self.signer.verify(&it, &context(call, toolkit)));
        let invalid = "`requestState` is altered, expired or from another call; make the call anew";
        let Round { hold, state } = round.ok_or_else(|| RpcError::invalid_params(invalid))?;
        match state.is_null() {
            true => drop(call.request.params.remove("requestState")),
            false => call.request.params.set("requestState", state),
        }
        call.is_later_round = true;
        let Some(Held { lease, approved, .. }) = self.held.remove(&hold) else { return Ok(None) };
        call.approved = approved;
        Ok(Some(lease).filter(|lease| !lease.has_ended()))
    }

    pub fn forget(&self, client: ClientId) {
        self.held.remove_if(|held| held.client == client);
    }
}

/// Fails an answer that would put a question to `caller` in a mode that it has not declared.
pub fn check_questions(
    answer: Result<Object, CallError>,
    caller: &Caller,
) -> Result<Object, CallError> {
    let refuse = |why: String| {
        CallError::Rpc(RpcError::internal(format_args!(
            "the toolkit's question was refused: {why}"
        )))
    };
    match answer {
        Err(CallError::Rpc(error))
            if error.code() == RpcError::URL_ELICITATION_REQUIRED
                && !caller.declares("elicitation", "url") =>
        {
            let said = error.message();
            Err(refuse(format!("the client has not declared `elicitation.url` ({said})")))
        }
        Ok(result) if result.has("inputRequests") => {
            let questions = result.object("inputRequests").unwrap_or_default();
            for question in questions.iter().filter_map(|(_, it)| Request::from_json(it)) {
                caller.check_mode(&question).map_err(|error| refuse(error.message()))?;
            }
            Ok(result)
        }
        answer => answer,
    }
}

fn request_state(message: &Object) -> Option<&Json> {
    message.get("requestState").filter(|state| !state.is_null())
}

/// What a signed state is tied to.
fn context<'a>(call: &'a Call, toolkit: &'a str) -> [&'a str; 5] {
    let principal = &call.caller.client.principal;
    ["round", &principal.signing_context, toolkit, &call.request.method, &call.name]
}
