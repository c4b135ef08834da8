//! Rounds of questions. While a client has a toolkit's `input_required`, the process that asked is
//! held, since many servers sign their `requestState` with a key that dies with the process.

use std::sync::LazyLock;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::gateway::call::Call;
use crate::gateway::quota::{Quota, Slot};
use crate::harness::Limits;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object, Request, RpcError};
use crate::supervisor::{CallError, Lease};
use crate::util::signer::{Signer, random_key};
use crate::util::ttl_map::TtlMap;

/// A process or a call is held this long for a question that nobody answers.
pub const QUESTION_LIFE: Duration = Duration::from_secs(10 * 60);
/// A signed state is valid for much longer, since a toolkit may accept its own state after the
/// process that made it has ended.
const STATE_LIFE: Duration = Duration::from_secs(24 * 60 * 60);

/// The rounds that one client has yet to answer, by the key in each one's signed state. The map is
/// made at its first use, since it starts a timer and most clients are never asked anything.
#[derive(Default)]
pub struct InputRounds(LazyLock<TtlMap<OpenRound>>);

struct OpenRound {
    lease: Lease,
    /// An approval is kept here and not in the signed state, so that it serves the next round once
    /// and cannot be replayed.
    approved: Option<Json>,
    _slot: Slot,
}

/// What the client is given, signed, in place of a toolkit's `requestState`.
#[derive(Serialize, Deserialize)]
struct Round {
    /// The key of the [`OpenRound`] that holds the process.
    hold: String,
    state: Json,
}

/// Takes room for one more open question of a principal. At the limit the new question is refused,
/// and the others stay open.
pub fn admit_question(questions: &Quota, limits: &Limits) -> Result<Slot, RpcError> {
    let limit = limits.questions;
    questions.try_take(limit).ok_or_else(|| {
        RpcError::internal(format_args!(
            "the call stopped at a question, and {limit} are open already, \
             the limit `kitbag.limits.questions`"
        ))
    })
}

impl InputRounds {
    /// Holds the process that gave `result`, and wraps the result's `requestState`. `admit` is
    /// called only if there is something to hold.
    pub fn begin(
        &self,
        call: &Call,
        lease: &Lease,
        result: &mut Object,
        signer: &Signer,
        admit: impl FnOnce() -> Result<Slot, RpcError>,
    ) -> Result<(), RpcError> {
        let state = match request_state(result) {
            Some(state) => state.clone(),
            // The toolkit keeps no state, but the approval must still reach the next round.
            None if call.approved.is_some() => Json::NULL,
            None => return Ok(()),
        };
        let open =
            OpenRound { lease: lease.clone(), approved: call.approved.clone(), _slot: admit()? };
        let round = Round { hold: random_key(), state };
        let signed = signer.sign(&round, &context(call, &lease.spec().name), STATE_LIFE);
        result.set("requestState", &*signed);
        self.0.insert(round.hold, open, QUESTION_LIFE);
        Ok(())
    }

    /// Unwraps the call's `requestState`, and returns the process that asked if it still runs.
    pub fn resume(
        &self,
        call: &mut Call,
        toolkit: &str,
        signer: &Signer,
    ) -> Result<Option<Lease>, RpcError> {
        let Some(signed) = request_state(&call.request.params) else { return Ok(None) };
        let round = signed.as_str().and_then(|it| signer.verify(&it, &context(call, toolkit)));
        let invalid = "`requestState` is altered, expired or from another call; make the call anew";
        let Round { hold, state } = round.ok_or_else(|| RpcError::invalid_params(invalid))?;
        if state.is_null() {
            call.request.params.remove("requestState");
        } else {
            call.request.params.set("requestState", state);
        }
        call.is_later_round = true;
        let Some(OpenRound { lease, approved, .. }) = self.0.remove(&hold) else { return Ok(None) };
        call.approved = approved;
        Ok(Some(lease).filter(|lease| !lease.has_ended()))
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

/// Returns what a signed state is tied to, so that it is of no use to another principal or in
/// another call.
fn context<'a>(call: &'a Call, toolkit: &'a str) -> [&'a str; 5] {
    let principal = &call.caller.client.principal;
    ["round", &principal.signing_context, toolkit, &call.request.method, &call.name]
}
