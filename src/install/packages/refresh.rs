//! The daily install of a package that has no fixed version, made ready for its next start.

use std::time::Duration;

use super::environment::{Environment, PackageSet, make_and_publish};
use crate::install::data::Install;
use crate::install::installer::Installer;
use crate::install::job::Job;
use crate::install::lock::try_lock;

const DAY: Duration = Duration::from_secs(24 * 3600);

/// Installs `packages` afresh in the background, unless that was done within a day.
pub fn refresh_when_old(job: &Job<'_>, environment: &Environment, packages: Box<dyn PackageSet>) {
    let store = environment.store.clone();
    let running = environment.install();
    let prefix = Install::prefix_for(&packages.fingerprint());
    let mut installs = Install::all_in(&store.installs());
    installs.retain(|install| install.prefix() == prefix);
    if installs.is_empty() || installs.iter().any(|install| install.age() < DAY) {
        return;
    }
    let installer = Installer::new(job.dirs, job.watchdog).with_minimum_age(job.minimum_age);
    let spec = job.spec.clone();
    let log = job.log.clone();
    tokio::spawn(async move {
        let Ok(job) = installer.job(&spec).map(|job| Job { log, ..job }) else { return };
        let Ok(Some(_lock)) = try_lock(&store.installs()) else { return };
        if make_and_publish(&job, &store, &*packages).await.is_err() {
            job.note("could not look for a newer version; keeping the installed one");
            running.reset_age();
        }
    });
}
