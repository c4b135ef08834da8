//! Asking a person about one call: in the client's form, or else by waiting for `kitbag approve`.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{oneshot, watch};

use crate::audit::Mask;
use crate::gateway::call::Call;
use crate::harness::ToolRule;
use crate::mcp::{Json, Notification, Object, Request, protocol};
use crate::util::signer::random_key;
use crate::util::text::is_invisible;

/// The key in `_meta` that marks a form as kitbag's own request for approval.
const FORM_MARK: &str = "kitbag/approval";
const DECLINED: &str = "the user did not approve it";

/// The calls that wait because their clients cannot show a form.
#[derive(Default)]
pub struct Approvals {
    /// The waiting calls by their ids, oldest first, each with the sender for its verdict.
    waiting: watch::Sender<IndexMap<String, (WaitingCall, oneshot::Sender<bool>)>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct WaitingCall {
    pub id: String,
    pub name: String,
    pub arguments: Json,
    /// The name of the caller's token, or `local`.
    pub principal: String,
    /// The name that the client has chosen for itself, or else its principal's.
    pub client: String,
    /// The time at which the call began to wait, in RFC 3339.
    pub since: String,
}

impl Approvals {
    pub fn waiting(&self) -> Vec<WaitingCall> {
        self.waiting.borrow().values().map(|(call, _)| call.clone()).collect()
    }

    /// Approves or refuses the call `id`. Returns false if no such call is waiting.
    pub fn settle(&self, id: &str, approve: bool) -> bool {
        self.remove(id).is_some_and(|verdict| verdict.send(approve).is_ok())
    }

    /// Waits until some call is waiting if `is_so` is true, or until none is if it is false.
    pub async fn until_any_waits(&self, is_so: bool) {
        let _ = self.waiting.subscribe().wait_for(|waiting| waiting.is_empty() != is_so).await;
    }

    /// Lists the call and waits up to `limit` for a verdict. Fails with the reason unless the call
    /// is approved.
    pub(super) async fn wait(
        &self,
        call: &Call<'_>,
        shown: Json,
        limit: Duration,
    ) -> Result<(), String> {
        let id = random_key()[..8].to_owned();
        let (sender, verdict) = oneshot::channel();
        let info = call.caller.info.as_ref().and_then(|info| info.get("name"));
        let client = info.as_ref().and_then(Json::as_str);
        let waiting = WaitingCall {
            id: id.clone(),
            name: call.name.clone(),
            arguments: shown,
            principal: call.client().principal.name.clone(),
            client: client.map_or_else(|| call.caller.client.principal.name.clone(), String::from),
            since: humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        };
        self.waiting.send_modify(|all| {
            all.insert(id.clone(), (waiting, sender));
        });
        let _listed = Listed { approvals: self, id: &id };
        announce(call, &format!("{} waits for `kitbag approve {id}`", call.name));
        match tokio::time::timeout(limit, verdict).await {
            Ok(Ok(true)) => Ok(()),
            Ok(_) => Err(DECLINED.into()),
            Err(_) => Err(format!(
                "nobody approved it within {} (`kitbag.approvalTimeout`); the user can do so with \
                 `kitbag approve` or `kitbag dashboard` while a call waits",
                humantime::format_duration(limit)
            )),
        }
    }

    fn remove(&self, id: &str) -> Option<oneshot::Sender<bool>> {
        let mut removed = None;
        self.waiting.send_modify(|all| removed = all.shift_remove(id));
        removed.map(|(_, verdict)| verdict)
    }
}

/// Takes a call off the list however its wait ends.
struct Listed<'a> {
    approvals: &'a Approvals,
    id: &'a str,
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.approvals.remove(self.id);
    }
}

/// Explains why the call is waiting, on stderr and as progress if the client has asked for that.
fn announce(call: &Call<'_>, message: &str) {
    tracing::warn!("{message}");
    if let Some(token) = call.request.params.meta(protocol::PROGRESS_TOKEN) {
        let params = Object::of(&json!({"progress": 0, "message": message}));
        let params = params.with(protocol::PROGRESS_TOKEN, token);
        call.caller.channel.notify(Notification::new(protocol::PROGRESS, params));
    }
}

/// Asks the client's user in a form. Fails with the reason unless they approve the call.
pub(super) async fn ask_in_form(call: &Call<'_>, shown: &Json) -> Result<(), String> {
    let arguments = shown.object().unwrap_or_default();
    let line =
        |(name, value): (String, &Json)| format!("\n{}: {}", name.escape_debug(), value.text());
    let lines: String = arguments.iter().map(line).collect();
    let with = if lines.is_empty() { "no arguments" } else { "these arguments" };
    // The field has no default, since some clients accept an empty form without asking.
    let form = Object::of(&json!({
        "message": format!("kitbag: run {} with {with}?{lines}", call.name.escape_debug()),
        "requestedSchema": {
            "type": "object",
            "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
            "required": ["approve"],
        },
        "_meta": {FORM_MARK: true},
    }));
    let answer = call.caller.ask(Request::new(protocol::ELICIT, form)).await;
    let answer = answer.map_err(|why| format!("the user was not asked: {}", why.message()))?;
    let is_approved = answer.get("action").is_some_and(|action| action.is("accept"))
        && answer.object("content").is_some_and(|content| content.is_true("approve"));
    if is_approved { Ok(()) } else { Err(DECLINED.into()) }
}

pub fn is_approval_form(question: &Request) -> bool {
    question.params.meta(FORM_MARK).is_some()
}

/// Returns the arguments as a person is shown them. In what the agent wrote, only known secrets are
/// masked, so that it cannot hide anything by making it look like one. Returns `None` if a key is
/// repeated, since the arguments then have two meanings.
pub(super) fn shown(arguments: &Object, rule: &ToolRule, mask: &Mask) -> Option<Json> {
    let mut members = readable(&arguments.into(), mask)?.object()?;
    let mut fixed = Object::default();
    for (name, value) in rule.fixed() {
        members.remove(name);
        fixed.push(name, value.clone());
    }
    let fixed = mask.arguments(&fixed.into()).object()?;
    for (name, value) in fixed.iter() {
        members.push(&name, value.clone());
    }
    Some(members.into())
}

/// Rewrites each string with no needless escape, and with an escape for each invisible character.
/// Returns `None` if a key is repeated.
pub(super) fn readable(value: &Json, mask: &Mask) -> Option<Json> {
    if let Some(members) = value.object() {
        let mut shown = Object::default();
        let mut seen = HashSet::new();
        for (key, value) in members.iter() {
            shown.push(&key, readable(value, mask)?);
            if !seen.insert(key) {
                return None;
            }
        }
        Some(shown.into())
    } else if let Some(items) = value.items() {
        items.iter().map(|item| readable(item, mask)).collect::<Option<Vec<_>>>().map(Json::array)
    } else if let Some(text) = value.as_str() {
        let mut spelled = String::new();
        for c in Json::from(&*mask.prose(&text)).text().chars() {
            if is_invisible(c) {
                for unit in c.encode_utf16(&mut [0; 2]) {
                    spelled.push_str(&format!("\\u{unit:04x}"));
                }
            } else {
                spelled.push(c);
            }
        }
        Json::parse(spelled, 1).ok()
    } else {
        Some(value.clone())
    }
}
