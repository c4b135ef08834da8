//! Answers the command line's calls, prompts and reads, with the toolkit's own result.

use std::sync::Arc;

use crate::endpoint::peer::Peer;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object, Reply, Request, RpcError, protocol};

/// Answers a request. If a person is at the command's terminal, they get the toolkit's questions.
pub async fn answer(
    peer: &Peer,
    method: &'static str,
    params: Object,
    caller: &Arc<Caller>,
) -> Reply {
    let request = Request::new(method, params);
    let gateway = &peer.endpoint.gateway;
    if !caller.takes_questions() {
        return gateway.answer(request, caller, &peer.state).await;
    }
    loop {
        match gateway.answer_asking(request.clone(), caller, &peer.state).await {
            Err(error) if has_visited_pages(&error, caller).await => {}
            reply => return reply,
        }
    }
}

/// A legacy toolkit may fail a request with addresses to visit before it is made again. This puts
/// those to the caller, and says whether there were any and all were visited.
async fn has_visited_pages(error: &RpcError, caller: &Caller) -> bool {
    if error.code() != RpcError::URL_ELICITATION_REQUIRED {
        return false;
    }
    let pages = error.data().and_then(|data| data.get("elicitations")?.items()).unwrap_or_default();
    let pages: Vec<_> = pages.iter().filter_map(Json::object).collect();
    for page in &pages {
        let answer = caller.ask(Request::new(protocol::ELICIT, page.clone())).await;
        if !answer.is_ok_and(|answer| answer.get("action").is_some_and(|it| it.is("accept"))) {
            return false;
        }
    }
    !pages.is_empty()
}
