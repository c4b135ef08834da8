//! Resource subscriptions. The host keeps them, and renews them on each new instance, so they
//! outlast a restart of the toolkit.

use std::sync::Arc;

use super::directory::Notice;
use super::instance::lease::{CallError, Lease};
use super::machine::InstanceKey;
use super::owner::InstanceOwner;
use super::toolkit::Toolkit;
use crate::mcp::protocol;

/// One client's subscription to one resource. Dropping it unsubscribes.
pub struct Subscription {
    toolkit: Arc<Toolkit>,
    key: InstanceKey,
    uri: String,
    /// Keeps the owner known, so that its instance can be started again for this subscription.
    _owner: Option<Arc<InstanceOwner>>,
}

impl Subscription {
    pub(super) async fn open(
        toolkit: Arc<Toolkit>,
        lease: &Lease,
        uri: &str,
    ) -> Result<Self, CallError> {
        let key = lease.instance.key;
        let uri = uri.to_owned();
        *toolkit.subscribers.lock().entry((key, uri.clone())).or_default() += 1;
        let owner = lease.instance.own.as_ref().map(|own| own.owner.clone());
        let subscription = Self { toolkit, key, uri, _owner: owner };
        let uris = subscription.toolkit.subscribed_uris(key);
        // The toolkit may also refuse older subscriptions, whose resources have gone. Only this
        // one's refusal counts.
        match lease.instance.connection.set_subscriptions(uris).await.remove(&subscription.uri) {
            Some(failure) => Err(lease.error(failure)),
            None => Ok(subscription),
        }
    }

    /// Unsubscribes, as dropping does, but returns only once the toolkit has been told.
    pub async fn end(self) {
        let toolkit = self.toolkit.clone();
        let key = self.key;
        drop(self);
        resubscribe(toolkit, key).await;
    }

    /// Returns the rest of the updated URI, if `notice` is an update of this resource or of one
    /// under it. The rest is empty for the resource itself.
    pub fn concerns(&self, notice: &Notice) -> Option<String> {
        let from_here = notice.toolkit == self.toolkit.name && notice.key == self.key;
        if !from_here || notice.notification.method != protocol::RESOURCE_UPDATED {
            return None;
        }
        let updated = notice.notification.params.str("uri")?;
        let rest = updated.strip_prefix(&self.uri)?;
        let is_within =
            rest.is_empty() || self.uri.ends_with('/') || rest.starts_with(['/', '#', '?']);
        if is_within { Some(rest.to_owned()) } else { None }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut subscribers = self.toolkit.subscribers.lock();
        subscribers.entry((self.key, self.uri.clone())).and_modify(|count| *count -= 1);
        subscribers.retain(|_, count| *count > 0);
        drop(subscribers);

        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(resubscribe(self.toolkit.clone(), self.key));
        }
    }
}

async fn resubscribe(toolkit: Arc<Toolkit>, key: InstanceKey) {
    if let Some(instance) = toolkit.instance(key) {
        instance.connection.set_subscriptions(toolkit.subscribed_uris(key)).await;
    }
}
