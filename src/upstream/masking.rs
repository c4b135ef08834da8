//! Keeps a toolkit's credentials from agents. Every message that it sends passes through here
//! before it is routed, so no kind of message, era or transport is left out.

use super::Link;
use super::link::call_id;
use crate::mcp::{Json, Malformed, Message, Reply, RpcError, protocol};
use crate::util::credential::{self, Credential};

impl Link {
    /// Returns `message` with markers in place of the toolkit's credentials, unless it is for the
    /// command line. It was read from `bytes`, and `origin` is the call on whose stream it came.
    pub(super) fn masked(
        &self,
        message: Message,
        bytes: &[u8],
        origin: Option<u64>,
    ) -> Result<Message, Malformed> {
        let Some(secrets) = self.listener.secrets_to_mask() else { return Ok(message) };
        let credentials = secrets.credentials_that_may_be_in(bytes);
        if credentials.is_empty() {
            return Ok(message);
        }
        let id = match &message {
            Message::Response(id, _) => call_id(id).or(origin),
            Message::Notification(notice) if notice.method == protocol::PROGRESS => {
                notice.params.get(protocol::PROGRESS_TOKEN).and_then(call_id)
            }
            _ => None,
        };
        let caller = id.and_then(|id| Some(self.calls.lock().open.get(&id)?.caller.clone()));
        match caller {
            Some(Some(caller)) if caller.client.sees_credentials => Ok(message),
            // This answers a request of kitbag's own, such as a list.
            Some(None) => message.masked(&credentials, true),
            _ => message.masked(&credentials, false),
        }
    }

    /// Masks text that is no message, such as an HTTP error page. Call this before the text is cut
    /// short, since a cut could split a credential, which would then not be recognised.
    pub(super) fn masked_text(&self, text: &[u8]) -> Vec<u8> {
        let masked = self.listener.secrets_to_mask().and_then(|secrets| {
            credential::replace(text, &secrets.credentials_that_may_be_in(text), Credential::marker)
        });
        masked.unwrap_or_else(|| text.to_vec())
    }

    /// Refuses a client's answer that contains the marker of a masked credential. The toolkit might
    /// otherwise store the marker in place of the real value.
    pub(super) fn without_marker(&self, answer: Reply) -> Reply {
        let answer = answer?;
        let is_masked = self.listener.secrets_to_mask().is_some();
        if is_masked && answer.values().map(Json::bytes).any(credential::has_marker) {
            return Err(RpcError::invalid_params(
                "kitbag refused the client's answer, which holds the marker of a masked credential",
            ));
        }
        Ok(answer)
    }
}
