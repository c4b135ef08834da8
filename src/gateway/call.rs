//! A request on its way through the pipeline, and the ways in which it can fail.

use std::sync::Arc;

use super::authorize::approval_wait::ApprovalWait;
use super::builtin::definitions::Builtin;
use super::toolkits::{Toolkits, failure_for};
use crate::Diagnostic;
use crate::mcp::apps::Audience;
use crate::mcp::caller::{Caller, Client, View};
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object, Reply, Request, RpcError, protocol};
use crate::supervisor::CallError;
use crate::util::signer::random_key;

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    CallTool,
    GetPrompt,
    ReadResource,
    /// `skills/get` or `resources/directory/read`.
    ReadSkill,
    Complete,
    /// A method that kitbag does not know. It is passed on only if a single toolkit is served
    /// without a prefix.
    Unknown,
}

pub struct Call<'a> {
    pub method: Method,
    /// The kind of item that `name` names, or `None` for an unknown method.
    pub kind: Option<Kind>,
    /// The exposed name of a tool or prompt, or a resource's URI.
    pub name: String,
    /// The built-in through which the tool is called, if it is not called directly.
    pub via: Option<Builtin>,
    /// The toolkit whose page makes the call, if the call came under that toolkit's own name for the
    /// tool. `name` has then been replaced by the exposed name.
    pub page_of: Option<String>,
    /// This is true if the call brings answers to questions that its toolkit asked in an earlier
    /// round.
    pub is_later_round: bool,
    /// The arguments with which a person has approved the call, in this round or an earlier one.
    pub approved: Option<Json>,
    pub approval_wait: ApprovalWait,
    pub request: Request,
    pub caller: &'a Arc<Caller>,
}

impl<'a> Call<'a> {
    pub fn new(request: Request, caller: &'a Arc<Caller>, toolkits: &Toolkits) -> Self {
        let refers_to_uri = || request.params.object("ref").is_some_and(|it| it.has("uri"));
        let (method, kind) = match &*request.method {
            protocol::CALL_TOOL => (Method::CallTool, Some(Kind::Tool)),
            protocol::GET_PROMPT => (Method::GetPrompt, Some(Kind::Prompt)),
            protocol::READ_RESOURCE => (Method::ReadResource, Some(Kind::Resource)),
            protocol::GET_SKILL | protocol::READ_DIRECTORY => {
                (Method::ReadSkill, Some(Kind::Resource))
            }
            protocol::COMPLETE if refers_to_uri() => (Method::Complete, Some(Kind::Resource)),
            protocol::COMPLETE => (Method::Complete, Some(Kind::Prompt)),
            _ => (Method::Unknown, None),
        };
        let mut call = Self {
            method,
            kind,
            name: String::new(),
            via: None,
            page_of: None,
            is_later_round: false,
            approved: None,
            approval_wait: ApprovalWait::default(),
            request,
            caller,
        };
        call.name = call.given_name().unwrap_or_default();
        if let Some(via @ (Builtin::Call | Builtin::CallReadOnly)) =
            kind.and_then(|kind| Builtin::named(kind, &call.name))
        {
            call.unwrap_indirect(via, toolkits.options().limits.nesting);
        }
        call
    }

    /// Turns `kitbag__call` into a call of the tool that it names. The request keeps its `_meta`,
    /// answers and state, so progress and questions work as usual.
    fn unwrap_indirect(&mut self, via: Builtin, nesting: usize) {
        let outer = self.request.params.object("arguments").unwrap_or_default();
        let Some(name) = outer.str("name") else { return };
        let given =
            outer.get("arguments").filter(|it| !it.is_null()).unwrap_or(&Json::EMPTY).clone();
        // Models often write an object as a string.
        let unquoted = given.as_str().and_then(|text| Json::parse(text.into_owned(), nesting).ok());
        self.request.params.set("arguments", unquoted.unwrap_or(given));
        self.name = name.into_owned();
        self.via = Some(via);
    }

    fn given_name(&self) -> Option<String> {
        let params = &self.request.params;
        let key = self.kind?.key();
        match self.method {
            Method::Complete => params.object("ref")?.str(key).map(String::from),
            _ => params.str(key).map(String::from),
        }
    }

    /// Fails if the request lacks the name or URI that its method requires.
    pub fn check_name(&self) -> Result<(), RpcError> {
        match self.kind {
            Some(kind) if self.name.is_empty() && self.given_name().is_none() => {
                Err(missing(kind.key()))
            }
            _ => Ok(()),
        }
    }

    /// Puts the toolkit's own name or URI into the request.
    pub fn rename(&mut self, own: &Json) {
        let params = &mut self.request.params;
        match (self.method, self.kind) {
            (_, None) => {}
            (_, Some(Kind::Resource)) if own.is(&self.name) => {}
            (Method::Complete, Some(kind)) => {
                let reference = params.object("ref").unwrap_or_default();
                params.set("ref", reference.with(kind.key(), own.clone()));
            }
            (_, Some(kind)) => params.set(kind.key(), own.clone()),
        }
    }

    /// Returns who makes the call, if that is known.
    pub fn audience(&self) -> Option<Audience> {
        if self.method != Method::CallTool {
            None
        } else if self.page_of.is_some() {
            Some(Audience::App)
        } else if self.via.is_some() || self.client().is_script {
            Some(Audience::Model)
        } else {
            None
        }
    }

    /// Says whether an app's page may have made the request, and it has not been found to yet. Not
    /// every client that shows apps declares so, but the command line shows none.
    pub fn may_be_from_page(&self) -> bool {
        self.audience().is_none() && !self.client().takes_whole_results
    }

    pub fn client(&self) -> &'a Client {
        &self.caller.client
    }

    pub fn view(&self) -> &'a View {
        &self.caller.client.view
    }

    /// Makes an id for a task or a kept result. The id begins with the tool that the client asked
    /// for, so that a load balancer can send a request that bears it to the replica that took the
    /// call.
    pub fn new_handle(&self) -> String {
        let tool = self.via.map_or(&*self.name, |via| via.name());
        format!("{tool}~{}", random_key())
    }

    /// Makes kitbag's own refusal of this call, in the form that suits its method.
    pub fn refusal(&self, why: String) -> CallFailure {
        match self.method {
            Method::CallTool => CallFailure::Refused(why),
            _ => RpcError::invalid_params(why).into(),
        }
    }
}

/// Makes the error for a request that lacks the parameter `key`.
pub fn missing(key: &str) -> RpcError {
    RpcError::invalid_params(format_args!("`{key}` is required, and must be a string"))
}

pub type CallResult = Result<Object, CallFailure>;

pub enum CallFailure {
    /// A JSON-RPC error, the toolkit's or kitbag's, which the client gets as it is.
    Rpc(RpcError),
    /// The toolkit could not start, crashed or timed out.
    Toolkit(Diagnostic),
    /// kitbag does not run the tool, for a reason that the model can act on.
    Refused(String),
}

impl CallFailure {
    /// Turns the failure into a reply for `client`. A tool's failure becomes a result, since many
    /// clients do not show protocol errors to the model.
    pub fn into_reply(self, method: Method, client: &Client) -> Reply {
        match (self, method) {
            (Self::Toolkit(why), Method::CallTool) => {
                Ok(protocol::error_result(&failure_for(client, why.to_string())))
            }
            (Self::Refused(why), Method::CallTool) => Ok(protocol::error_result(&why)),
            (failure, _) => Err(failure.into_error(client)),
        }
    }

    pub fn into_error(self, client: &Client) -> RpcError {
        match self {
            Self::Rpc(error) => error,
            Self::Toolkit(why) => RpcError::internal(failure_for(client, why.to_string())),
            Self::Refused(why) => RpcError::invalid_params(why),
        }
    }
}

impl From<RpcError> for CallFailure {
    fn from(error: RpcError) -> Self {
        Self::Rpc(error)
    }
}

impl From<Diagnostic> for CallFailure {
    fn from(why: Diagnostic) -> Self {
        Self::Toolkit(why)
    }
}

impl From<CallError> for CallFailure {
    fn from(error: CallError) -> Self {
        match error {
            CallError::Rpc(error) => Self::Rpc(error),
            CallError::NotSent(why) | CallError::Failed(why) => Self::Toolkit(why),
        }
    }
}
