//! Chooses between a toolkit's main instance and a second one in the other era. The eras ask
//! questions and take subscriptions differently, and a toolkit may do either in only one of them.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::instance::lease::{CallError, CallTurn, Lease};
use super::machine::{InstanceKey, StartPolicy};
use super::toolkit::Toolkit;
use crate::Diagnostic;
use crate::mcp::caller::Caller;
use crate::mcp::{Era, Object, Request, protocol};

/// Tells whether `caller`'s request about `subject` is better served in the era that the leased
/// instance does not speak.
pub fn suits_call(toolkit: &Toolkit, lease: &Lease, subject: &str, caller: &Caller) -> bool {
    // If this client were connected directly, a remote server could ask it questions in ways that
    // the modern era lacks.
    let needs_legacy_session = lease.spec().launch.is_none()
        && (era_of(lease), caller.era) == (Era::Modern, Era::Legacy)
        && caller.takes_questions();
    needs_legacy_session || toolkit.other_era_tools.lock().contains(subject)
}

/// Tells whether a remote server that takes no subscriptions in this era should be tried in the
/// caller's.
pub fn suits_subscription(lease: &Lease, caller: &Caller) -> bool {
    !lease.instance.connection.capabilities.declares("resources", "subscribe")
        && lease.spec().launch.is_none()
        && era_of(lease) != caller.era
}

/// Returns a lease in the era that `main` does not speak, or `main` itself if the toolkit cannot
/// have such an instance. A failure is remembered only if the toolkit has refused that era; after
/// any other, the next call tries again.
pub async fn lease(toolkit: &Toolkit, main: Lease, subject: &str) -> Result<Lease, Diagnostic> {
    let lacks_other_era = |main: &Lease| main.instance.lacks_other_era.load(Relaxed);
    if !is_allowed(&main) || lacks_other_era(&main) {
        return Ok(main);
    }
    match toolkit.lease(InstanceKey::Era(era_of(&main).other())).await {
        Ok(other) => Ok(other),
        // This tool is known to fail on `main`, and perhaps only after it has acted, so it is not
        // sent there.
        Err(why) if !lacks_other_era(&main) && toolkit.other_era_tools.lock().contains(subject) => {
            Err(why.also_hint("it will be tried again at the next call"))
        }
        Err(_) => Ok(main),
    }
}

impl Toolkit {
    /// Remembers, for as long as the main instance runs, that a second connection is of no use.
    pub(super) fn note_lack_of_other_era(&self) {
        if let Some(main) = self.instance(InstanceKey::Main) {
            main.lacks_other_era.store(true, Relaxed);
        }
    }

    /// Makes a call, and learns from the answer whether `subject` needs the other era.
    pub async fn call(
        &self,
        turn: CallTurn<'_>,
        subject: &str,
        request: Request,
        caller: &Arc<Caller>,
    ) -> Result<Object, CallError> {
        let lease = turn.lease;
        let outcome = turn.call(request, caller).await;
        if !is_wrong_era_error(&outcome, era_of(lease), caller) || !is_allowed(lease) {
            return outcome;
        }
        self.other_era_tools.lock().insert(subject.to_owned());
        let why = "it stopped at a question that it can ask only in the legacy era, which it will \
                   now be called in";
        let why = match era_of(lease) {
            Era::Modern => Diagnostic::new(why).hint(
                "call it again if that is safe; \"protocol\": \"legacy\" in its entry avoids this",
            ),
            Era::Legacy if lease.instance.lacks_other_era.load(Relaxed) => return outcome,
            // A call that stops to ask for input is meant to be made again, so it counts as not
            // sent.
            Era::Legacy => {
                let why = Diagnostic::new("it can ask its question only in the modern era");
                return Err(CallError::NotSent(lease.explain("failed", why)));
            }
        };
        Err(CallError::Failed(lease.explain("failed", why)))
    }
}

fn era_of(lease: &Lease) -> Era {
    lease.instance.connection.era()
}

/// Tells whether the leased instance may have a second one beside it, in the other era.
fn is_allowed(lease: &Lease) -> bool {
    lease.instance.key == InstanceKey::Main
        && lease.spec().protocol.is_none()
        && !StartPolicy::of(lease.spec()).exclusive
}

/// Tells whether a toolkit has answered that this call can ask its questions only in the other era.
/// No error code means that, so this goes by the words of the official SDKs.
fn is_wrong_era_error(outcome: &Result<Object, CallError>, era: Era, caller: &Caller) -> bool {
    let complaint = match outcome {
        Err(CallError::Rpc(error)) => error.message(),
        Ok(result) if era == Era::Modern && result.is_true("isError") => {
            protocol::result_text(result)
        }
        _ => return false,
    };
    match era {
        Era::Legacy => complaint.contains("InputRequired") && complaint.contains(protocol::MODERN),
        Era::Modern => {
            caller.era == Era::Legacy
                && complaint.contains("server-initiated request")
                && (complaint.contains(protocol::MODERN) || complaint.contains("back-channel"))
        }
    }
}
