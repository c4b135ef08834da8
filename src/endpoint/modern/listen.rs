//! Answers `subscriptions/listen`, the long request on which a modern client hears of changes.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::endpoint::peer::Peer;
use crate::endpoint::sink::Sink;
use crate::gateway::ClientSubscriptions;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Notification, Object, Reply, RpcError, protocol};

/// The acknowledgement waits this long for toolkits to accept subscriptions, and holds up all
/// notifications meanwhile. A subscription that takes longer is acknowledged anyway, and begins
/// when its toolkit accepts it.
const SUBSCRIBE_WAIT: Duration = Duration::from_secs(3);

/// Acknowledges what can be granted, and then sends notifications until the request is cancelled or
/// the host stops.
pub async fn listen(
    peer: &Peer,
    id: &Json,
    params: &Object,
    caller: &Arc<Caller>,
    sink: &Arc<dyn Sink>,
) -> Reply {
    let wanted = params.object("notifications");
    let wanted = wanted.ok_or_else(|| RpcError::invalid_params("`notifications` is required"))?;
    let texts = |key| -> Vec<_> {
        wanted.items(key).iter().filter_map(|it| it.as_str().map(String::from)).collect()
    };
    let tagged = |mut object: Object| {
        object.edit_meta(|meta| meta.set(protocol::SUBSCRIPTION_ID, id.clone()));
        object
    };

    let mut granted = Object::default();
    let mut methods = vec![protocol::RESOURCE_UPDATED];
    for (key, method) in protocol::LIST_NOTICES.into_iter().filter(|(key, _)| wanted.is_true(key)) {
        granted.set(key, Json::TRUE);
        methods.push(method);
    }
    let mut task_ids = Vec::new();
    let mut reporting = JoinSet::new();
    for id in texts("taskIds") {
        if let Some(reports) = peer.state.tasks.listen(&id, caller) {
            reporting.spawn(reports);
            task_ids.push(id);
        }
    }
    let subscriptions = &ClientSubscriptions::new(&peer.endpoint.gateway, &peer.state, caller);
    let notifying = subscriptions.clone().notify(|Notification { method, params }| {
        let is_wanted = match params.str("taskId") {
            Some(task) => task_ids.iter().any(|id| *id == task),
            None => methods.contains(&&*method),
        };
        if is_wanted {
            sink.notify(Notification { method, params: tagged(params) });
        }
    });

    let mut uris = texts("resourceSubscriptions");
    let subscribe = |uri: String| async move {
        match subscriptions.subscribe(&uri, caller).await {
            Ok(()) => None,
            Err(_) => Some(uri),
        }
    };
    let mut refusals: FuturesUnordered<_> = uris.iter().cloned().map(subscribe).collect();
    let leave_out_refused = async {
        while let Some(refused) = refusals.next().await {
            uris.retain(|uri| Some(uri) != refused.as_ref());
        }
    };
    let _ = timeout(SUBSCRIBE_WAIT, leave_out_refused).await;
    for (key, values) in [("resourceSubscriptions", &uris), ("taskIds", &task_ids)] {
        if !values.is_empty() {
            granted.set(key, Json::of(values));
        }
    }

    let granted = tagged(Object::default().with("notifications", granted));
    sink.notify(Notification::new(protocol::ACKNOWLEDGED, granted));
    let listening = async { tokio::join!(refusals.count(), notifying) };
    peer.endpoint.stop.run_until_cancelled(listening).await;
    Ok(tagged(Object::default()))
}
