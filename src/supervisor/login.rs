//! Tells when someone last logged in to a remote toolkit. A new login is a reason to try a failed
//! toolkit again.

use std::time::SystemTime;

use crate::harness::Spec;
use crate::upstream::oauth::Credentials;
use crate::util::dirs::Dirs;

pub fn last_written(dirs: &Dirs, spec: &Spec) -> Option<SystemTime> {
    Credentials::files(dirs, spec).filter_map(|file| file.metadata().ok()?.modified().ok()).max()
}
