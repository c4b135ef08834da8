//! The notifications that a client gets outside its calls: changed lists, resources and tasks.

use std::collections::{BTreeSet, HashMap};
use std::convert::Infallible;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::builtin::definitions::Builtin;
use super::call::CallFailure;
use super::host_state::Gateway;
use super::principal_state::ClientState;
use super::quota::Slot;
use super::tasks::adopt_links_of_task;
use crate::mcp::caller::Caller;
use crate::mcp::listing::Kind;
use crate::mcp::{Notification, Object, RpcError, protocol};
use crate::supervisor::{Notice, Subscription};

/// Changes that come this close together make one notification.
const DEBOUNCE: Duration = Duration::from_millis(20);

/// What a client has subscribed to, and the lists as it last knew them.
pub struct ClientSubscriptions {
    gateway: Arc<Gateway>,
    state: Arc<ClientState>,
    shows_apps: bool,
    /// A fingerprint of each list, by its [`Kind`].
    known: Mutex<[u64; 4]>,
    /// The subscribed resources, by the URI that the client gave.
    resources: Mutex<HashMap<String, (Subscription, Slot)>>,
}

impl ClientSubscriptions {
    pub fn new(gateway: &Arc<Gateway>, state: &Arc<ClientState>, caller: &Caller) -> Arc<Self> {
        let new = Self {
            gateway: gateway.clone(),
            state: state.clone(),
            shows_apps: caller.shows_apps(),
            known: Mutex::default(),
            resources: Mutex::default(),
        };
        new.changed_lists();
        Arc::new(new)
    }

    pub async fn subscribe(&self, uri: &str, caller: &Arc<Caller>) -> Result<(), RpcError> {
        let slot = self.admit(uri)?;
        let route = self.state.principal.resources.route(uri, caller).await?;
        let own_uri = route.own_name.as_str().unwrap_or_default();
        let opened = self.gateway.supervisor.subscribe(route.toolkit, &own_uri, caller).await;
        let subscription =
            opened.map_err(|error| CallFailure::from(error).into_error(&caller.client))?;
        let _replaced = self.resources.lock().insert(uri.to_owned(), (subscription, slot));
        Ok(())
    }

    /// Takes room for a subscription to `uri`. One that replaces an earlier one needs no more room.
    fn admit(&self, uri: &str) -> Result<Slot, RpcError> {
        let quota = &self.state.principal.subscriptions;
        if self.resources.lock().contains_key(uri) {
            return Ok(quota.take());
        }
        let limit = self.gateway.options().limits.subscriptions;
        quota.try_take(limit).ok_or_else(|| {
            RpcError::internal(format_args!(
                "{limit} resources are subscribed to, the limit `kitbag.limits.subscriptions`"
            ))
        })
    }

    pub async fn unsubscribe(&self, uri: &str) {
        let Some((subscription, _)) = self.resources.lock().remove(uri) else { return };
        subscription.end().await;
    }

    /// Notes that the client knows this list as it is now, and says whether it had changed.
    pub fn mark_seen(&self, kind: Kind) -> bool {
        let client = &self.state.client;
        let mut hasher = DefaultHasher::new();
        self.gateway.toolkits.visible(client, |visible| {
            visible.showing_apps(self.shows_apps).fingerprint(kind).hash(&mut hasher);
            for builtin in Builtin::listed(kind, visible, &client.view) {
                builtin.hash(&mut hasher);
            }
        });
        let current = hasher.finish();
        let known = std::mem::replace(&mut self.known.lock()[kind as usize], current);
        known != current
    }

    /// Returns a future that passes each of the client's notifications to `send`. It misses none
    /// that arises after this call, even if it is first polled later.
    pub fn notify<F: Fn(Notification)>(
        self: Arc<Self>,
        send: F,
    ) -> impl Future<Output = Infallible> {
        let mut notices = self.gateway.toolkits.directory().notices();
        let mut flush_requests = self.state.list_notifiers.register();
        async move {
            let directory = self.gateway.toolkits.directory();
            let lists = directory.lists_for(&self.state.client);
            let mut changes = directory.changes();
            let mut compared = None;
            changes.mark_changed();
            loop {
                let due = tokio::select! {
                    notice = notices.recv() => match notice {
                        Ok(notice) => self.translate(&notice),
                        // A burst has pushed out notices, which may have been about any resource.
                        Err(_lagged) => self.resources.lock().keys().map(|uri| updated(uri)).collect(),
                    },
                    Some(request) = flush_requests.recv() => {
                        lists.merged().await;
                        compared = None;
                        self.changed_lists().into_iter().for_each(&send);
                        let _ = request.send(());
                        continue;
                    }
                    _ = changes.changed() => {
                        tokio::time::sleep(DEBOUNCE).await;
                        lists.merged().await;
                        // Most changes concern only a toolkit's state. They leave the catalogue and
                        // the options as they are, so the lists need not be compared.
                        let catalog = Arc::downgrade(&lists.catalog());
                        let options = directory.options();
                        match compared.replace((catalog.clone(), options.clone())) {
                            Some(old) if old.0.ptr_eq(&catalog) && old.1 == options => continue,
                            _ => self.changed_lists(),
                        }
                    }
                };
                for notification in due {
                    send(notification);
                }
            }
        }
    }

    /// Notes that the client knows all lists as they are now, and returns a notification for each
    /// that had changed.
    fn changed_lists(&self) -> Vec<Notification> {
        let [tools, prompts, resources, templates] = Kind::ALL.map(|kind| self.mark_seen(kind));
        let lists = protocol::LIST_NOTICES.iter().zip([tools, prompts, resources || templates]);
        let changed = lists.filter(|(_, has_changed)| *has_changed);
        changed.map(|((_, method), _)| Notification::bare(method)).collect()
    }

    /// Rewrites a toolkit's notice with this client's URIs or task id. The result is empty if the
    /// notice does not concern this client.
    fn translate(&self, notice: &Notice) -> Vec<Notification> {
        let with = |key, value: String| {
            let mut notification = notice.notification.clone();
            notification.params.set(key, &*value);
            notification.params.edit_meta(|meta| meta.remove(protocol::SUBSCRIPTION_ID));
            notification
        };
        let uris: BTreeSet<_> = (self.resources.lock().iter())
            .filter_map(|(uri, (subscription, _))| {
                Some(uri.clone() + &subscription.concerns(notice)?)
            })
            .collect();
        let task = self.state.tasks.reported_in(notice);
        let updates = uris.into_iter().map(|uri| with("uri", uri));
        let report = task.map(|id| {
            let mut report = with("taskId", id);
            let ClientState { client, principal, .. } = &*self.state;
            adopt_links_of_task(&principal.resources, client, &notice.toolkit, &mut report.params);
            report
        });
        updates.chain(report).collect()
    }
}

fn updated(uri: &str) -> Notification {
    Notification::new(protocol::RESOURCE_UPDATED, Object::default().with("uri", uri))
}
