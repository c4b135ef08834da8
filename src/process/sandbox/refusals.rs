//! The connections and lookups that a sandbox's list of hosts has refused. Each is logged once. The
//! hosts are stored beside the log for `status` to show, and kept in memory for a call's error.

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::harness::{Destination, Network, Spec};
use crate::process::Log;
use crate::process::stderr::StderrTail;
use crate::util::dirs::Dirs;
use crate::util::files::{load, store};

const VERSION: u32 = 1;
/// A process can cause any number of refusals, so only so many are logged and shown.
const MOST_LOGGED: usize = 200;
const MOST_SHOWN: usize = 12;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// The list of hosts that was in force. The refusals are forgotten when it changes.
    listed: Vec<String>,
    /// The refused hosts, oldest first.
    refused: Vec<String>,
}

impl Stored {
    fn read(log: &Path, listed: &[Destination]) -> Self {
        let listed: Vec<_> = listed.iter().map(ToString::to_string).collect();
        let stored = load(&Self::path(log));
        let is_current = |stored: &Self| stored.version == VERSION && stored.listed == listed;
        stored.filter(is_current).unwrap_or(Self { version: VERSION, listed, refused: Vec::new() })
    }

    fn path(log: &Path) -> PathBuf {
        log.with_extension("refused.json")
    }
}

/// The hosts that the toolkit's current list has refused, oldest first.
pub fn refused_hosts(dirs: &Dirs, spec: &Spec) -> Vec<String> {
    let listed = match spec.sandbox.as_ref().map(|sandbox| &sandbox.network) {
        Some(Network::Hosts(listed)) => &listed[..],
        Some(Network::None) => &[],
        _ => return Vec::new(),
    };
    let refused = Stored::read(&Log::path(dirs, &spec.key), listed).refused;
    refused.iter().map(|host| spec.secrets.mask(host).into_owned()).collect()
}

/// A warning that names the [`refused_hosts`], and the command that would allow them.
pub fn refusal_warning(dirs: &Dirs, spec: &Spec) -> Option<String> {
    describe_refusals(&spec.name, &refused_hosts(dirs, spec))
}

/// Names the refused `hosts`, if there are any, and the command that would allow them.
pub fn describe_refusals(toolkit: &str, hosts: &[String]) -> Option<String> {
    if hosts.is_empty() {
        return None;
    }
    let them = if hosts.len() == 1 { "it" } else { "them" };
    let command = allowing_command(toolkit, hosts);
    Some(format!(
        "its sandbox refused {}; the user can allow {them} with `{command}`",
        hosts.join(", ")
    ))
}

pub fn allowing_command(toolkit: &str, hosts: &[String]) -> String {
    format!("kitbag sandbox {} --allow {}", shell_words::quote(toolkit), shell_words::join(hosts))
}

/// The last hosts that a toolkit's processes were refused, each with the time of its latest refusal.
#[derive(Debug, Default)]
pub struct RecentRefusals(Mutex<Vec<(String, Instant)>>);

impl RecentRefusals {
    pub fn since(&self, start: Instant) -> Vec<String> {
        let refusals = self.0.lock();
        refusals.iter().filter(|(_, at)| *at >= start).map(|(host, _)| host.clone()).collect()
    }

    fn add(&self, host: &str) {
        let mut refusals = self.0.lock();
        refusals.retain(|(known, _)| known != host);
        if refusals.len() == MOST_SHOWN {
            refusals.remove(0);
        }
        refusals.push((host.to_owned(), Instant::now()));
    }
}

/// The refusals of one process tree.
#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a sandbox"))]
pub(super) struct Refusals {
    listed: Vec<Destination>,
    tail: StderrTail,
    logged: RefCell<HashSet<String>>,
    recent: Arc<RecentRefusals>,
}

#[cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux has a sandbox"))]
impl Refusals {
    pub(super) fn new(
        listed: Vec<Destination>,
        tail: StderrTail,
        recent: Arc<RecentRefusals>,
    ) -> Self {
        Self { listed, tail, logged: RefCell::default(), recent }
    }

    /// Records the refusal of a host that could be added to the list. `how` completes the words
    /// "the sandbox refused", as "a lookup of" does.
    pub(super) fn refuse(&self, destination: &Destination, how: &str) {
        let host = destination.to_string();
        let what = format!("{how} {host}; to allow it, add \"{host}\" to `sandbox.network`");
        let holds_secret = self.tail.log().clean(host.as_bytes()) != host;
        let is_new = self.log_once(&host, &what);
        // A host goes into a command that the user is shown, where it must not pass for an option.
        if holds_secret || host.starts_with('-') || Destination::parse(&host).is_err() {
            return;
        }
        self.recent.add(&host);
        if is_new {
            self.store(host);
        }
    }

    /// Records the refusal of something that no list of hosts would allow.
    pub(super) fn refuse_unlistable(&self, what: &str) {
        self.log_once(what, what);
    }

    pub(super) fn has(&self, destination: &Destination) -> bool {
        self.logged.borrow().contains(&destination.to_string())
    }

    /// Logs a line, which also shows in the error if the toolkit fails to start.
    pub(super) fn log(&self, line: &str) {
        self.tail.note(line);
    }

    /// Logs a refusal unless one with this `key` has been logged before. Returns whether it did.
    fn log_once(&self, key: &str, what: &str) -> bool {
        let mut logged = self.logged.borrow_mut();
        let is_new = logged.len() < MOST_LOGGED && logged.insert(key.into());
        if is_new {
            self.log(&format!("kitbag: the sandbox refused {what}"));
        }
        if is_new && logged.len() == MOST_LOGGED {
            self.log(&format!("kitbag: the sandbox logs no more than {MOST_LOGGED} refusals"));
        }
        is_new
    }

    /// Adds `host` to the stored refusals. Errors are ignored, as they are for the log.
    fn store(&self, host: String) {
        let log = self.tail.log().file();
        let mut stored = Stored::read(log, &self.listed);
        if !stored.refused.contains(&host) {
            stored.refused.push(host);
            stored.refused.drain(..stored.refused.len().saturating_sub(MOST_SHOWN));
            let _ = store(&Stored::path(log), &stored);
        }
    }
}
