//! Notes what a kitbag command has written as seen.
//!
//! A command may write the very lines that a fetched commit has, as when two people update one
//! package. The history alone would take that for the other person's change.

use std::path::Path;

use super::record::Trust;
use super::seen::{Seen, Sightings};
use super::version::{FileKind, PartName};
use crate::harness::git::is_in_repository;
use crate::harness::location::real_path;
use crate::harness::{Location, Lockfile};
use crate::platform::path_syntax::with_slashes;
use crate::util::dirs::Dirs;

/// Notes an edit of the project at `root`. A part that already differed from what was last seen
/// before the edit is left for git's history to judge, so that no command lets a pulled change
/// pass.
pub fn note_own_edit(dirs: &Dirs, root: &Path, file: &Path, before: &[u8], after: &[u8]) {
    if !is_in_repository(file).unwrap_or_default() {
        return;
    }
    let trust = Trust::new(dirs);
    if !trust.standing(root).is_ok_and(|it| it.allows_run(true) && !it.is_first_use) {
        return;
    }
    let project = Location::project(root);
    let files = [
        (project.settings.clone(), FileKind::Settings),
        (Lockfile::path(&project, dirs), FileKind::Lock),
    ];
    let Some((path, kind)) = files.into_iter().find(|(it, _)| real_path(it) == real_path(file))
    else {
        return;
    };
    let split = |bytes: &[u8]| match bytes {
        [] => Some(Default::default()),
        bytes => kind.split(bytes, &project),
    };
    let (Some(mut before), Some(after)) = (split(before), split(after)) else { return };

    let seen = Seen::load(&trust.file(root));
    let file = with_slashes(path.strip_prefix(&project.base).unwrap_or(&path));
    let mut sightings = Sightings::default();
    for (part, version) in after {
        let old = before.remove(&part).unwrap_or_default();
        let name = PartName { file: file.clone(), part };
        if old.digest != version.digest && seen.is_last(&name, &old) {
            sightings.parts.insert(name, version);
        }
    }
    if !sightings.is_empty() {
        // If this cannot be noted, the history decides, and it passes nearly all such edits.
        let _ = trust.note(root, &sightings);
    }
}
