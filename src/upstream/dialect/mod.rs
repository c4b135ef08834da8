//! A dialect holds everything that differs between the eras in what is sent to a toolkit.

pub mod legacy;
pub mod modern;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;

use super::{Link, RequestFailure};
use crate::mcp::caller::Caller;
use crate::mcp::{Era, Json, Notification, Request};

#[async_trait]
pub trait Dialect: Send + Sync {
    fn era(&self) -> Era;

    /// Adapts a client's request to the era, and returns any request that must be sent before it.
    fn for_caller(&self, request: &mut Request, caller: &Caller) -> Option<Request>;

    /// Adapts a request of kitbag's own to the era.
    fn for_host(&self, _request: &mut Request) {}

    /// The method of the cheapest request that shows whether a toolkit still answers.
    fn ping_method(&self) -> &'static str;

    /// Tells whether a `nextCursor` means that there is another page.
    fn is_cursor(&self, cursor: &Json) -> bool {
        !cursor.is_null()
    }

    /// Subscribes to exactly the resources in `uris`, and returns those that the toolkit refused.
    async fn set_subscriptions(
        &self,
        link: &Arc<Link>,
        uris: BTreeSet<String>,
    ) -> RefusedSubscriptions;

    /// Passes on a client's notification. Only the legacy era has such notifications.
    fn notify(&self, _link: &Arc<Link>, _notification: &Notification) {}
}

/// The failure of each subscription that a toolkit refused, by its URI.
pub type RefusedSubscriptions = BTreeMap<String, RequestFailure>;
