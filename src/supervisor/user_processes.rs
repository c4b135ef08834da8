//! Holds each user to `limits.userProcesses`, the number of `perClient` processes that they may have.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::machine::{Event, InstanceId, InstanceKey};
use super::owner::InstanceOwner;
use super::toolkit::Toolkit;
use crate::Diagnostic;

#[derive(Default)]
pub struct UserProcesses(Mutex<Vec<Weak<ProcessPermit>>>);

/// The right of one owner to a process of one toolkit, which counts until it is dropped. An instance
/// shares it with the one that replaces it, so that a reload needs no room.
pub struct ProcessPermit {
    owner: Arc<InstanceOwner>,
    toolkit: Arc<Toolkit>,
}

impl UserProcesses {
    /// Gives `owner` a permit for a process of `toolkit`. At the `limit`, it makes room by stopping
    /// the process whose client has been absent for longest. The process of a connected client is
    /// never stopped for another, so it fails if there are only such.
    pub fn admit(
        &self,
        owner: &Arc<InstanceOwner>,
        toolkit: &Arc<Toolkit>,
        limit: usize,
    ) -> Result<Arc<ProcessPermit>, Diagnostic> {
        let mut permits = self.0.lock();
        permits.retain(|permit| permit.strong_count() > 0);
        let mut of_user: Vec<_> = permits.iter().filter_map(Weak::upgrade).collect();
        of_user
            .retain(|it| it.owner.principal == owner.principal && !it.owner.ended.is_cancelled());
        for permit in &of_user {
            if permit.owner.id == owner.id && Arc::ptr_eq(&permit.toolkit, toolkit) {
                return Ok(permit.clone());
            }
        }

        if of_user.len() >= limit {
            // The owner that asks is evidently there, even if it keeps no stream open.
            let others = of_user.iter().filter(|permit| permit.owner.id != owner.id);
            let unused = others.filter_map(|permit| Some((permit.if_unused()?, permit)));
            let Some(((_, instance), permit)) = unused.min_by_key(|((since, _), _)| *since) else {
                return Err(too_many(of_user.len()));
            };
            permit.toolkit.report(Event::OwnerLeft(instance));
            permits.retain(|other| other.as_ptr() != Arc::as_ptr(permit));
        }
        let permit = Arc::new(ProcessPermit { owner: owner.clone(), toolkit: toolkit.clone() });
        permits.push(Arc::downgrade(&permit));
        Ok(permit)
    }
}

impl ProcessPermit {
    /// Returns since when the owner has been absent, and the id of its instance. Returns `None` if
    /// the owner is connected or the instance is in use.
    fn if_unused(&self) -> Option<(Instant, InstanceId)> {
        let since = self.owner.absent_since()?;
        let instance = self.toolkit.instance(InstanceKey::Own(self.owner.id))?;
        if instance.is_leased() { None } else { Some((since, instance.id)) }
    }
}

fn too_many(count: usize) -> Diagnostic {
    Diagnostic::new(format!(
        "this user has {count} `perClient` processes in use, the limit `kitbag.limits.userProcesses`"
    ))
    .hint("close another client, or raise the limit")
}
