//! Small functions on paths, which every step of an install needs.

use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fs, io};

use crate::Diagnostic;
use crate::platform::file_status::FileStatus;
use crate::platform::path_syntax;
use crate::platform::permissions;
use crate::util::blocking::unblock;
pub(super) use crate::util::files::children;
use crate::util::files::write_atomically;

pub(super) fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

pub(super) fn text(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

/// Tells whether a relative path stays inside whatever folder it is joined to.
pub(super) fn is_inside(path: &Path) -> bool {
    path_syntax::stays_inside(path)
}

pub(super) fn modified(path: &Path) -> Option<SystemTime> {
    fs::metadata(path).and_then(|metadata| metadata.modified()).ok()
}

/// Returns text that stays the same when a folder is renamed, and differs for a copy of it.
pub(super) fn folder_identity(folder: &Path) -> Option<String> {
    let status = FileStatus::of(folder).ok()?;
    let made = status.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Some(format!("{}-{}", status.number(), made.unwrap_or_default().as_nanos()))
}

pub(super) fn is_read_only(path: &Path) -> bool {
    !permissions::is_writable(path)
}

pub(super) fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> Diagnostic + use<> {
    let summary = format!("could not {verb} {}", path.display());
    move |error| Diagnostic::new(summary).caused_by(&error)
}

pub(super) fn cannot_keep_data(path: &Path) -> impl FnOnce(io::Error) -> Diagnostic + use<> {
    cannot("keep the server's data in", path)
}

/// Writes the file, unless it has this content already.
pub(super) async fn write_if_changed(file: &Path, content: &str) -> Result<(), Diagnostic> {
    let file = file.to_owned();
    let content = content.as_bytes().to_vec();
    unblock(move || match fs::read(&file) {
        Ok(old) if old == content => Ok(()),
        _ => write_atomically(&file, &content).map_err(cannot("write", &file)),
    })
    .await
}
