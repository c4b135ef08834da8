//! Lists the packages in a Python environment.

use std::path::{Path, PathBuf};

use super::requirements::normalized_name;
use crate::install::paths::{children, file_name};

/// Returns the normalized name and the version of each package in a Python environment.
pub(in crate::install) fn installed_packages(environment: &Path) -> Vec<(String, String)> {
    let pythons = children(&environment.join("lib"));
    let package = |path: PathBuf| {
        let (name, version) = file_name(&path).strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((normalized_name(name), version.to_owned()))
    };
    pythons.flat_map(|it| children(&it.join("site-packages"))).filter_map(package).collect()
}
