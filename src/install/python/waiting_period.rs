//! The waiting period for Python's packages.
//!
//! uv builds a source package to learn its dependencies, which runs its code. So the first try is
//! with `--exclude-newer`, under which uv touches no young release. That option knows no exceptions,
//! and refuses every file that has no date; where it will not do, releases are excluded one by one.

use std::collections::HashSet;
use std::time::SystemTime;

use super::compile::{Compile, Compiler};
use super::pylock::Pylock;
use super::requirements::{is_option, name_in, normalized_name};
use crate::Diagnostic;
use crate::harness::{Ecosystem, Tree};
use crate::install::job::Job;
use crate::install::packages::known_releases::KnownReleases;
use crate::install::packages::lockable::{ResolveRules, Resolved, is_newer};

const PYTHON: Ecosystem = Ecosystem::Python;

pub(super) struct WaitingPeriod<'a> {
    packages: &'a dyn Compiler,
    job: &'a Job<'a>,
    cutoff: SystemTime,
    known: KnownReleases,
}

impl<'a> WaitingPeriod<'a> {
    pub async fn new(
        packages: &'a dyn Compiler,
        job: &'a Job<'a>,
        rules: ResolveRules<'_>,
        cutoff: SystemTime,
    ) -> Self {
        Self {
            packages,
            job,
            cutoff,
            known: KnownReleases::with(job.dirs, PYTHON, rules.current).await,
        }
    }

    /// Resolves with no file that is younger than the cutoff, but for those that are exempt.
    pub async fn resolve(&self, mut run: Compile<'_>) -> Result<Resolved, Diagnostic> {
        if let Some(resolved) = self.with_no_exception(run.clone()).await {
            return Ok(resolved);
        }
        let newest = self.packages.compile_first(self.job, &mut run).await?;
        let lacks_dates = newest.dates.iter().any(|(.., date)| date.is_none());
        run.options.clear();
        let lock = self.excluding_young(run, newest.clone()).await?;
        let tree = lock.without_files_after(self.cutoff);
        Ok(Resolved { tree, newest: Some(newest.tree), lacks_dates })
    }

    /// Resolves under `--exclude-newer`. Returns `None` if some package needs an exception.
    async fn with_no_exception(&self, run: Compile<'_>) -> Option<Resolved> {
        let mut limited = run.clone();
        limited.options.push(exclude_newer(self.cutoff));
        let lock = self.packages.compile_first(self.job, &mut limited).await.ok()?;
        // If uv could resolve only by leaving requirements out, a young release may be the cause.
        if limited.lines != run.lines {
            return None;
        }

        // The newest releases are looked up without their dependencies, so that uv builds nothing.
        let is_chosen = |line: &str| lock.dates.iter().any(|it| it.0 == normalized_name(line));
        let mut alone = Compile { options: vec!["--no-deps".into()], ..limited };
        alone.lines.retain(|line| is_option(line) || is_chosen(line));
        alone.lines.extend(lock.dates.iter().map(|(name, ..)| name.clone()));
        let latest = self.packages.compile(self.job, &alone).await.ok()?;

        let mut passed_over = Tree::default();
        for (name, chosen, _) in &lock.dates {
            let (version, date) = latest.newest_of(name)?;
            // The user's own `exclude-newer`, which the option has replaced, may be the stricter.
            if is_newer(PYTHON, chosen, version) {
                return None;
            }
            if date.is_some_and(|date| date <= self.cutoff) || chosen == version {
                continue;
            }
            let floor = self.known.newest_up_to(PYTHON, name, version);
            let is_below_floor = floor.is_some_and(|floor| is_newer(PYTHON, floor, chosen));
            if date.is_none() || is_below_floor {
                return None;
            }
            passed_over.packages.insert(format!("{name}=={version}"), Default::default());
        }
        let lacks_dates = lock.dates.iter().any(|(.., date)| date.is_none());
        let tree = lock.without_files_after(self.cutoff);
        Some(Resolved { tree, newest: Some(passed_over), lacks_dates })
    }

    /// Excludes the young releases, round by round. A package is exempt once no other release of it
    /// fits.
    async fn excluding_young(
        &self,
        mut run: Compile<'_>,
        mut lock: Pylock,
    ) -> Result<Pylock, Diagnostic> {
        let mut exempt = HashSet::new();
        loop {
            let mut young = Vec::new();
            for (name, version, date) in &lock.dates {
                let floor = self.known.newest_up_to(PYTHON, name, version);
                let is_young = date.is_some_and(|date| date > self.cutoff);
                if is_young && floor != Some(version) && !exempt.contains(name) {
                    let floor = floor.map(|floor| format!(",>={floor}")).unwrap_or_default();
                    young.push(format!("{name}!={version}{floor}"));
                }
            }
            let Some(first) = young.first() else { return Ok(lock) };
            let mut found = None;
            // All the young releases are excluded at once, and if that fails, only the first.
            for excluded in [&young[..], &young[..1]].into_iter().take(young.len()) {
                let next =
                    Compile { excluded: [&run.excluded[..], excluded].concat(), ..run.clone() };
                if let Ok(lock) = self.packages.compile(self.job, &next).await {
                    found = Some((next, lock));
                    break;
                }
            }
            if let Some(found) = found {
                (run, lock) = found;
            } else {
                let name = name_in(first).to_owned();
                run.excluded.retain(|line| name_in(line) != name);
                exempt.insert(name);
                // This also tells a failure of the network from a lack of older releases.
                lock = self.packages.compile(self.job, &run).await?;
            }
        }
    }
}

pub(super) fn exclude_newer(time: SystemTime) -> String {
    format!("--exclude-newer={}", humantime::format_rfc3339_seconds(time))
}
