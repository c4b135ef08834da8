//! Replaces a sandboxed toolkit's process once a file that it was granted has been replaced, since
//! only a new process can be granted the new file.

use super::lease::Lease;
use crate::Diagnostic;
use crate::supervisor::machine::ReloadTrigger;
use crate::supervisor::reconcile::Reconciler;
use crate::supervisor::toolkit::Toolkit;

/// Returns `lease`, or one on a new process if the leased one has lost a granted file.
pub async fn renew_if_replaced(
    reconciler: &Reconciler,
    toolkit: &Toolkit,
    lease: Lease,
) -> Result<Lease, Diagnostic> {
    let version = &lease.instance.version;
    let confinement = version.prepared.as_ref().and_then(|it| it.command.confinement.as_ref());
    let Some(files) = confinement.map(|confinement| confinement.files.clone()) else {
        return Ok(lease);
    };
    if files.replaced().await.is_none() {
        return Ok(lease);
    }

    // The lease is dropped first, because an exclusive toolkit's new process waits for every lease
    // on the old one.
    let log = version.log.clone();
    let key = lease.instance.key;
    // The owner must stay known until its new instance holds it.
    let _owner = lease.instance.own.as_ref().map(|own| own.owner.clone());
    drop(lease);
    let renewing = files.renewing.lock().await;
    if let Some(path) = files.replaced().await {
        let note = format!("kitbag: starting it again, since {} was replaced", path.display());
        log.line(note.as_bytes());
        reconciler.reconcile(ReloadTrigger::Force(toolkit.name.clone())).await;
        // If the new process has failed, the old one serves on. The replacement is forgotten either
        // way, so that not every call tries again.
        files.forget_replacements();
    }
    drop(renewing);
    toolkit.lease(key).await
}
