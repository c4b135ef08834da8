//! The projects in which a client may start kitbag.

use std::path::PathBuf;

use super::interface::ClientApp;
use super::record::ConnectRecord;
use super::servers::config::ClientConfig;
use crate::harness::Location;
use crate::util::dirs::Dirs;

/// Gives the roots of the projects that kitbag has met or connected, and of those that the client
/// lists. Those that are gone come last, so that a moved one is found in its new place first.
pub fn known_projects(client: &'static ClientApp, dirs: &Dirs) -> Vec<PathBuf> {
    let met = Location::ever_met(dirs).into_iter().filter(Location::is_project);
    let mut roots: Vec<_> = met.map(|project| project.base).collect();
    let records = ConnectRecord::all(&ClientConfig::read(client, dirs, None));
    roots.extend(records.iter().filter_map(ConnectRecord::project_root));
    roots.extend((client.files.all_projects)(dirs).into_keys().map(PathBuf::from));
    roots.sort();
    roots.dedup();
    roots.sort_by_key(|root| !root.exists());
    roots
}
