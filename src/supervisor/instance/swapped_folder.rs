//! Notices that a toolkit's folder has been swapped for another of the same name, as a restore or a
//! deployment does. A process stays in the folder that it was started in, even once that has been
//! deleted, so what it writes there is lost.

use crate::harness::{Spec, source_digest};
use crate::platform::file_status::{FileId, FileStatus};
use crate::supervisor::machine::FolderSwap;
use crate::supervisor::toolkit::Toolkit;

/// Identifies the folder that is now at the toolkit's path. This blocks.
pub fn folder_id(spec: &Spec) -> Option<FileId> {
    Some(FileStatus::of(spec.folder.as_ref()?).ok()?.id())
}

/// Tells whether a ready instance of `toolkit` was started in another folder than the one that is
/// now at the path in `spec`. This blocks.
pub fn find_swap(toolkit: &Toolkit, spec: &Spec) -> Option<FolderSwap> {
    let snapshot = toolkit.snapshot.load();
    if snapshot.instances.is_empty() {
        return None;
    }
    let current = folder_id(spec)?;
    let left_behind = snapshot.instances.iter().find(|instance| {
        let has_same_path = instance.version.spec.folder == spec.folder;
        has_same_path && instance.folder.is_some_and(|folder| folder != current)
    })?;
    if source_digest(spec.folder.as_ref()?) == left_behind.version.source {
        Some(FolderSwap::SameSource)
    } else {
        Some(FolderSwap::OtherSource)
    }
}
