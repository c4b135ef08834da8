//! A host's answers to the control methods.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::{
    ACCEPT, CALL, CHANGES, FLUSH_HISTORY, HELLO, Hello, PROTOCOL, REREAD, RUN, SETTLE, STATUS,
    STOP, SYNC, TOOL, TOOLS, VECTORS, Vectors, WAITING, WaitingCalls,
};
use super::{COMPARE, UNTIL_DIFFERENT, UNTIL_STOPPED, compare};
use super::{DASHBOARD_LOG, DASHBOARD_STATE, DASHBOARD_TOOLS, dashboard};
use super::{EDITED, EditedToolkits, GET_PROMPT, READ_RESOURCE, asking};
use super::{TRACE_BEGIN, TRACE_END, TRACE_NEXT};
use crate::endpoint::peer::Peer;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Object, Reply, Request, RpcError, protocol};
use crate::supervisor::ReloadTrigger;

pub async fn answer(peer: &Peer, caller: Arc<Caller>, request: Request) -> Reply {
    let Peer { endpoint, state, .. } = peer;
    let gateway = &endpoint.gateway;
    let client = &caller.client;
    let params = &request.params;
    let name = params.str("name");
    Ok(match &*request.method {
        HELLO => {
            let roots = gateway.toolkits.directory().plan().roots.clone();
            Object::of(&Hello {
                protocol: PROTOCOL,
                roots,
                pid: std::process::id(),
                surroundings: endpoint.surroundings_digest.clone(),
                shared: endpoint.shared_as.clone(),
                is_transient: endpoint.is_transient.load(Relaxed),
            })
        }
        COMPARE => {
            let asked = Json::from(params).decode().map_err(RpcError::invalid_params)?;
            Object::of(&compare::compare(&gateway.supervisor, &asked).await)
        }
        UNTIL_DIFFERENT => {
            let asked = Json::from(params).decode().map_err(RpcError::invalid_params)?;
            Object::of(&compare::until_different(&gateway.supervisor, &asked).await)
        }
        STATUS => Object::of(&gateway.toolkits.overview(client)),
        SYNC => {
            let report = gateway.toolkits.sync(name.as_deref(), client).await;
            Object::of(&report).with("causes", Json::of(&report.causes))
        }
        TOOLS => {
            let mut tools =
                gateway.toolkits.tools(params.str("query").as_deref(), usize::MAX, client).await;
            if let Some(profile) = params.str("profile") {
                gateway.toolkits.retain_granted(&mut tools, &profile, client);
            }
            Object::default().with("tools", Json::array(tools))
        }
        TOOL => gateway.tool(&name.unwrap_or_default(), client).await.unwrap_or_default(),
        CALL => asking::answer(peer, protocol::CALL_TOOL, request.params, &caller).await?,
        GET_PROMPT => asking::answer(peer, protocol::GET_PROMPT, request.params, &caller).await?,
        READ_RESOURCE => {
            asking::answer(peer, protocol::READ_RESOURCE, request.params, &caller).await?
        }
        EDITED => {
            let toolkits = gateway.supervisor.edited(name.as_deref()).await;
            Object::of(&EditedToolkits { toolkits })
        }
        DASHBOARD_STATE => Object::of(&dashboard::state(endpoint, &state.principal, client).await),
        DASHBOARD_TOOLS => {
            let search = Json::from(params).decode().map_err(RpcError::invalid_params)?;
            Object::of(&dashboard::tools(gateway, search, client).await)
        }
        DASHBOARD_LOG => {
            Object::of(&dashboard::log(gateway, &name.unwrap_or_default(), client).await)
        }
        FLUSH_HISTORY => {
            endpoint.gateway.recorder.flush_history().await;
            Object::default()
        }
        REREAD => Object::of(&gateway.supervisor.reconcile(ReloadTrigger::FileEvent).await),
        UNTIL_STOPPED => {
            gateway.supervisor.until_stopped(&name.unwrap_or_default()).await;
            Object::default()
        }
        WAITING => Object::of(&WaitingCalls { waiting: gateway.approvals.waiting() }),
        SETTLE => {
            let id = params.str("id").unwrap_or_default();
            let settled = gateway.approvals.settle(&id, params.is_true("approve"));
            Object::default().with("settled", Json::of(&settled))
        }
        CHANGES => {
            Object::default().with("toolkits", Json::of(&gateway.supervisor.changes().await))
        }
        ACCEPT => {
            let name = name.unwrap_or_default();
            let digest = params.str("digest").unwrap_or_default();
            gateway.supervisor.accept(&name, &digest).await.map_err(RpcError::invalid_params)?;
            Object::default()
        }
        VECTORS => {
            gateway.toolkits.meaning.load().await;
            Object::of(&Vectors { progress: gateway.toolkits.meaning.progress() })
        }
        RUN => {
            let client = Arc::new(caller.client.with_scripts(true));
            let call =
                Request::new(protocol::CALL_TOOL, request.params.with("name", "kitbag__run"));
            gateway
                .answer(call, &Arc::new(Caller { client, ..Caller::clone(&caller) }), state)
                .await?
        }
        TRACE_BEGIN => {
            let filter = Json::from(params).decode().map_err(RpcError::invalid_params)?;
            peer.trace.begin(&gateway.supervisor, filter, client.id)?;
            Object::default()
        }
        TRACE_NEXT => peer.trace.next(&gateway.supervisor).await?,
        TRACE_END => {
            peer.trace.end()?;
            Object::default()
        }
        STOP => {
            if !params.is_true("upgrade") {
                endpoint.stopped_by_user.cancel();
            }
            endpoint.stop.cancel();
            Object::default()
        }
        method => return Err(RpcError::method_not_found(method)),
    })
}
