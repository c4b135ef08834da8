//! Leaves out of a lock the packages that only other systems need, where the index lacks them. A
//! company's mirror often has only what its own machines have asked for.

use super::requirements::normalized_name;
use crate::install::hints::contains_any;

/// The phrases with which uv says that an index has no fitting release.
const LACKING: &[&str] = &[
    "no versions of",
    "no version of",
    "not found in the package registry",
    " is available",
    " are available",
];

/// Returns the packages that uv's `failure` names with a condition on the system, as in
/// `pywin32{sys_platform == 'win32'}`, if it failed for lack of a release.
pub(super) fn lacking_packages(failure: &str) -> Vec<String> {
    if !contains_any(failure, LACKING) {
        return Vec::new();
    }
    let mut names = Vec::new();
    for (start, _) in failure.match_indices('{') {
        let marker = failure[start..].split('}').next().unwrap_or_default();
        let name = normalized_name(failure[..start].rsplit(' ').next().unwrap_or_default());
        let is_about_system = contains_any(marker, &["sys_platform", "platform_", "os_name"]);
        if is_about_system && !name.is_empty() && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

/// Writes the overrides under which nothing needs these packages. Their condition is never true.
pub(super) fn as_overrides(names: &[String]) -> String {
    names.iter().map(|name| format!("{name} ; python_version < '0'\n")).collect()
}
