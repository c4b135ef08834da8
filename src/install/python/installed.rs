//! Lists the packages in a Python environment.

use std::path::{Path, PathBuf};

use super::requirements::normalized_name;
use crate::install::paths::{children, file_name};
use crate::platform::programs::runtimes::site_packages;

/// Returns the normalized name and the version of each package in a Python environment.
pub(in crate::install) fn installed_packages(environment: &Path) -> Vec<(String, String)> {
    let package = |path: PathBuf| {
        let (name, version) = file_name(&path).strip_suffix(".dist-info")?.rsplit_once('-')?;
        Some((normalized_name(name), version.to_owned()))
    };
    site_packages(environment).iter().flat_map(|it| children(it)).filter_map(package).collect()
}
