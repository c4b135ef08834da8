//! Copies of files from before a change.

use std::io;
use std::path::{Path, PathBuf};

use crate::platform::permissions::Visibility;
use crate::util::files::create_dir_inheriting_owner;

/// Chooses a new path in the state folder for a backup of `original`, lets `make` create the backup
/// there, and gives that path.
pub(super) fn back_up(
    state: &Path,
    original: &Path,
    make: impl FnMut(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let folder = state.join("backups");
    create_dir_inheriting_owner(&folder, Visibility::Private)?;
    let now = jiff::Timestamp::now().strftime("%Y-%m-%dT%H%M%SZ");
    let name = original.file_name().unwrap_or_default().to_string_lossy();
    let prefix = format!("{now}-");
    let suffix = format!("-{name}.bak");
    let mut builder = tempfile::Builder::new();
    let backup =
        builder.prefix(&prefix).suffix(&suffix).disable_cleanup(true).make_in(folder, make);
    Ok(backup?.path().into())
}
