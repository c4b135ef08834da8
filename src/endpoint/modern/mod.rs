//! The adapter for modern clients, whose every request says who they are.

mod listen;

use std::sync::Arc;

use super::parked::{CallChannel, input_required};
use super::peer::Peer;
use super::sink::Sink;
use crate::mcp::caller::{Caller, Channel, Logging, NullChannel};
use crate::mcp::listing::Kind;
use crate::mcp::{Era, Json, Object, Reply, Request, RpcError, protocol};

const LEGACY_ONLY: [&str; 7] = [
    protocol::INITIALIZE,
    protocol::PING,
    protocol::SET_LEVEL,
    protocol::SUBSCRIBE,
    protocol::UNSUBSCRIBE,
    protocol::TASK_RESULT,
    protocol::LIST_TASKS,
];

pub async fn answer(peer: &Peer, id: &Json, mut request: Request, sink: &Arc<dyn Sink>) -> Reply {
    let channel = Arc::new(CallChannel::new(sink, &request));
    let caller = Arc::new(take_caller(peer, &mut request.params, channel.clone())?);
    if !peer.is_introduced() {
        // A modern client can be sent nothing outside a request of its own.
        let outside_calls = Caller {
            channel: Arc::new(NullChannel),
            logging: Logging::Off,
            ..Caller::clone(&caller)
        };
        peer.introduce(Arc::new(outside_calls), protocol::LEGACY[0]);
    }

    let method = request.method.clone();
    let reply = match &*method {
        method if LEGACY_ONLY.contains(&method) => Err(RpcError::method_not_found(method)),
        protocol::DISCOVER => {
            let description = Box::pin(peer.endpoint.gateway.lists.describe_server(&caller, false));
            Ok(description.await.with("supportedVersions", Json::of(&[protocol::MODERN])))
        }
        protocol::LISTEN => {
            Box::pin(listen::listen(peer, id, &request.params, &caller, sink)).await
        }
        _ => {
            peer.parked.answer(&peer.endpoint.gateway, request, &caller, &peer.state, channel).await
        }
    };
    reply.or_else(upgrade_error).map(|result| upgrade(&method, result))
}

/// Makes the request's caller from the protocol's own members of `_meta`, and removes those from
/// the request.
fn take_caller(
    peer: &Peer,
    params: &mut Object,
    channel: Arc<dyn Channel>,
) -> Result<Caller, RpcError> {
    let keys = [
        protocol::VERSION,
        protocol::CLIENT_CAPABILITIES,
        protocol::CLIENT_INFO,
        protocol::LOG_LEVEL,
    ];
    let [version, capabilities, info, level] =
        params.edit_meta(|meta| keys.map(|key| meta.remove(key)));
    let missing = |key| RpcError::invalid_params(format_args!("`_meta` lacks `{key}`"));
    let version =
        version.as_ref().and_then(Json::as_str).ok_or_else(|| missing(protocol::VERSION))?;
    if version != protocol::MODERN {
        return Err(RpcError::unsupported_version(&version));
    }
    Ok(Caller {
        client: peer.client().clone(),
        era: Era::Modern,
        capabilities: capabilities
            .filter(Json::is_object)
            .ok_or_else(|| missing(protocol::CLIENT_CAPABILITIES))?,
        info: info.filter(Json::is_object),
        logging: level.map_or(Ok(Logging::Off), |level| Logging::from_level(Some(&level)))?,
        channel,
    })
}

/// Adds what the modern era requires and a legacy toolkit, or kitbag itself, has left out.
fn upgrade(method: &str, mut result: Object) -> Object {
    result.set_if_absent("resultType", Json::literal(r#""complete""#));
    if protocol::is_cacheable(method) && !protocol::needs_input(&result) {
        // Any reload may change the result, and it may differ from one token to the next.
        result.set_if_absent("ttlMs", Json::literal("0"));
        result.set_if_absent("cacheScope", Json::literal(r#""private""#));
    }
    if method == protocol::DISCOVER || Kind::listed_by(method).is_some() {
        result.edit_meta(|meta| meta.set(protocol::SERVER_INFO, protocol::KITBAG));
    }
    result
}

/// Replaces the two legacy error codes that the modern era has retired.
fn upgrade_error(error: RpcError) -> Reply {
    match error.code() {
        RpcError::RESOURCE_NOT_FOUND => Err(error.with_code(RpcError::INVALID_PARAMS)),
        RpcError::URL_ELICITATION_REQUIRED => {
            let wanted =
                error.data().and_then(|data| data.get("elicitations")?.items()).unwrap_or_default();
            let mut questions = Object::default();
            for (index, params) in wanted.iter().filter_map(Json::object).enumerate() {
                questions
                    .push(&index.to_string(), Request::new(protocol::ELICIT, params).to_json());
            }
            if questions.is_empty() {
                return Err(error.with_code(RpcError::INTERNAL));
            }
            Ok(input_required(questions))
        }
        _ => Err(error),
    }
}
