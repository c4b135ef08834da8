//! Guards against a shared process that gives one task id to two principals in turn.
//!
//! A server may use an id again once it has forgotten the earlier task. kitbag may remember that
//! task for longer, and its holder would then be following somebody else's.

use std::collections::HashMap;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use crate::mcp::Json;
use crate::mcp::caller::PrincipalId;
use crate::supervisor::InstanceUid;

/// A process, and the id by which it knows a task.
type TaskKey = (InstanceUid, Json);

/// The latest claim to each task id of each process. An entry is removed with its claim.
#[derive(Default)]
pub struct TaskHolders(Mutex<HashMap<TaskKey, Weak<TaskClaim>>>);

/// One principal's right to a task id of a process.
pub(super) struct TaskClaim {
    pub instance: InstanceUid,
    pub own_id: Json,
    principal: PrincipalId,
    is_superseded: AtomicBool,
    holders: Arc<TaskHolders>,
}

impl TaskHolders {
    /// Gives the id to `principal`, and takes it from any other principal that had it.
    pub(super) fn claim(
        self: &Arc<Self>,
        instance: InstanceUid,
        own_id: Json,
        principal: PrincipalId,
    ) -> Arc<TaskClaim> {
        let key = (instance, own_id.clone());
        let earlier = self.0.lock().get(&key).and_then(Weak::upgrade);
        if let Some(earlier) = earlier {
            if earlier.principal == principal {
                return earlier;
            }
            earlier.is_superseded.store(true, Relaxed);
        }
        let claim = Arc::new(TaskClaim {
            instance,
            own_id,
            principal,
            is_superseded: AtomicBool::new(false),
            holders: self.clone(),
        });
        self.0.lock().insert(key, Arc::downgrade(&claim));
        claim
    }
}

impl TaskClaim {
    /// Says whether the id still stands for this principal's task.
    pub fn is_current(&self) -> bool {
        !self.is_superseded.load(Relaxed)
    }
}

impl Drop for TaskClaim {
    fn drop(&mut self) {
        if self.is_current() {
            self.holders.0.lock().remove(&(self.instance, self.own_id.clone()));
        }
    }
}
