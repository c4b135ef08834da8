//! The ways in which a request to a toolkit can fail.

use std::time::Duration;

use crate::Diagnostic;
use crate::mcp::RpcError;

#[derive(Clone, Debug)]
pub enum RequestFailure {
    /// The toolkit answered with an error.
    Rpc(RpcError),
    /// The connection had ended, so the request is known not to have run.
    NotSent(Diagnostic),
    /// The request may have run, and must never be sent again.
    Lost(Diagnostic),
    /// The server answered with an HTTP status and no MCP message.
    Status(u16, Diagnostic),
    /// The remote toolkit of this name wants a login.
    LoginNeeded(String),
    TimedOut(Diagnostic),
}

impl RequestFailure {
    pub fn timed_out(limit: Duration) -> Self {
        let limit = humantime::format_duration(limit);
        let why = Diagnostic::new(format!("it timed out: no answer or progress for {limit}"));
        Self::TimedOut(why.hint("if it is just slow, raise its `callTimeout`"))
    }
}

impl From<RequestFailure> for Diagnostic {
    fn from(failure: RequestFailure) -> Self {
        match failure {
            RequestFailure::Rpc(error) => Self::new(format!("it answered: {error}")),
            RequestFailure::NotSent(why)
            | RequestFailure::Lost(why)
            | RequestFailure::Status(_, why)
            | RequestFailure::TimedOut(why) => why,
            RequestFailure::LoginNeeded(toolkit) => {
                let name = shell_words::quote(&toolkit);
                Self::new("it needs a login").hint(format!("run `kitbag login {name}`"))
            }
        }
    }
}
