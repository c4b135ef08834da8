//! Lists the packages in an install, whichever manager has made it.

use std::path::Path;

use super::package::Package;
use crate::install::copy::MODULES;
use crate::install::paths::{children, file_name};
use crate::platform::path_syntax::canonical;

/// The folders in which pnpm, Bun and npm's linked strategy keep the packages that they link to.
const STORES: [&str; 3] = [".pnpm", ".bun", ".store"];

/// Returns the dependencies that are installed for the package at `root` and for its `members`.
pub(super) fn installed_dependencies(root: &Path, members: &[Package]) -> Vec<Package> {
    let own = || members.iter().map(|member| member.folder.as_path()).chain([root]);
    let own_real: Vec<_> = own().filter_map(|folder| canonical(folder).ok()).collect();
    let mut pending: Vec<_> = own().map(|folder| folder.join(MODULES)).collect();
    let mut found = Vec::new();
    while let Some(folder) = pending.pop() {
        for path in children(&folder) {
            let name = file_name(&path);
            if path.is_symlink() {
                // Only a link to a local dependency leads to a package that is not listed otherwise.
                let is_local = canonical(&path).is_ok_and(|real| {
                    !own_real.contains(&real) && real.iter().all(|part| part != MODULES)
                });
                if is_local {
                    found.extend(Package::read(&path));
                }
            } else if STORES.contains(&name) {
                let stored = children(&path).filter(|it| !it.is_symlink());
                pending.extend(stored.map(|it| it.join(MODULES)).filter(|it| !it.is_symlink()));
            } else if name.starts_with('@') {
                pending.push(path);
            } else if let Ok(package) = Package::read(&path) {
                pending.extend(Some(path.join(MODULES)).filter(|it| !it.is_symlink()));
                found.push(package);
            }
        }
    }
    found.sort_by(|one, other| one.folder.cmp(&other.folder));
    found
}
