//! Handles what an instance sends outside its calls.

use std::sync::Arc;

use super::InstanceUid;
use super::staleness::Staleness;
use crate::harness::Spec;
use crate::mcp::{Notification, protocol};
use crate::process::Log;
use crate::supervisor::context::SupervisorContext;
use crate::supervisor::directory::Notice;
use crate::supervisor::machine::InstanceKey;
use crate::supervisor::toolkit::Toolkit;
use crate::upstream::{LinkListener, Tap};
use crate::util::secrets::Secrets;

pub struct NotificationListener {
    pub context: Arc<SupervisorContext>,
    pub toolkit: Arc<Toolkit>,
    /// The spec of the version that this instance runs, which may be older than its toolkit's.
    pub spec: Arc<Spec>,
    pub key: InstanceKey,
    pub instance: InstanceUid,
    pub log: Log,
    pub staleness: Arc<Staleness>,
}

impl LinkListener for NotificationListener {
    fn notify(&self, notification: Notification) {
        if protocol::LIST_NOTICES.iter().any(|(_, method)| *method == notification.method) {
            return self.staleness.mark();
        }
        self.context.directory.announce(Notice {
            toolkit: self.toolkit.name.clone(),
            key: self.key,
            instance: self.instance,
            notification,
        });
    }

    fn log(&self, line: &[u8]) {
        self.log.line(line);
    }

    fn warn(&self, warning: String) {
        self.log.line(format!("kitbag: {warning}").as_bytes());
        self.toolkit.warn(warning);
    }

    /// Masking that is turned on applies at once, also to a version that has yet to be replaced.
    fn secrets_to_mask(&self) -> Option<&Secrets> {
        let is_shown = self.spec.exposure.shows_credentials
            && self.toolkit.spec().is_some_and(|latest| latest.exposure.shows_credentials);
        (!is_shown).then_some(&self.spec.secrets)
    }

    fn watched_tap(&self) -> Option<(&Tap, &Arc<Spec>)> {
        let tap = &self.context.tap;
        tap.is_watched().then_some((tap, &self.spec))
    }
}
