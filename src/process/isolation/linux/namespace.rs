//! Entering isolation, between fork and exec.

use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;

use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr,
    RulesetCreatedAttr,
};
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use nix::unistd::{chdir, getegid, geteuid};

use super::guard;
use super::mounts::{Mounts, c_path};
use crate::process::isolation::rules::Rules;
use crate::process::kernel::{capabilities, landlock::restrict_self};

/// The mechanisms that a process is put under.
#[derive(Clone, Copy, Debug, Default)]
pub struct Mechanisms {
    pub namespaces: Option<Namespaces>,
    /// Whether to enter a Landlock domain, which keeps the process from inspecting any process
    /// outside it. A user namespace has the same effect.
    pub has_landlock: bool,
    pub has_guard: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Namespaces {
    /// A mount namespace alone. Root needs no user namespace, and would lose its access to other
    /// users' files in one.
    Mount,
    UserAndMount,
}

impl Namespaces {
    fn flags(self) -> libc::c_int {
        match self {
            Self::Mount => libc::CLONE_NEWNS,
            Self::UserAndMount => libc::CLONE_NEWNS | libc::CLONE_NEWUSER,
        }
    }

    /// Joins the namespaces of a running process. The caller must have only one thread.
    pub fn join(self, process: &OwnedFd) -> io::Result<()> {
        // SAFETY: it takes a descriptor and flags, and reads no memory.
        Errno::result(unsafe { libc::setns(process.as_raw_fd(), self.flags()) })?;
        Ok(())
    }
}

/// All that a new process needs in order to isolate itself without allocating.
pub struct IsolationSetup {
    namespaces: Option<Namespaces>,
    /// The lines that map the user's own ids to themselves.
    user_map: String,
    group_map: String,
    mounts: Mounts,
    working_dir: CString,
    landlock: Option<OwnedFd>,
    guarded: Option<guard::GuardSetup>,
}

impl IsolationSetup {
    pub fn new(
        mechanisms: Mechanisms,
        rules: &Rules,
        working_dir: &Path,
        guarded: Option<guard::GuardSetup>,
    ) -> io::Result<Self> {
        let user = geteuid();
        let group = getegid();
        Ok(Self {
            namespaces: mechanisms.namespaces,
            user_map: format!("{user} {user} 1"),
            group_map: format!("{group} {group} 1"),
            mounts: Mounts::for_start(
                rules,
                mechanisms.namespaces == Some(Namespaces::UserAndMount),
            )?,
            working_dir: c_path(&std::path::absolute(working_dir)?)?,
            landlock: if mechanisms.has_landlock { Some(permissive_ruleset()?) } else { None },
            guarded,
        })
    }

    /// Isolates the calling process. It only makes system calls, so it can run between fork and
    /// exec.
    pub fn enter(&self) -> io::Result<()> {
        if let Some(namespaces) = self.namespaces {
            // SAFETY: it takes flags, and reads no memory.
            Errno::result(unsafe { libc::unshare(namespaces.flags()) })?;
            if namespaces == Namespaces::UserAndMount {
                write(c"/proc/self/setgroups", "deny")?;
                write(c"/proc/self/gid_map", &self.group_map)?;
                write(c"/proc/self/uid_map", &self.user_map)?;
            }
            self.mounts.apply()?;
            // The working directory is entered again, since the old one lies beneath any mount that
            // has just been put over it.
            chdir(self.working_dir.as_c_str())?;
        }
        if self.namespaces.is_none() && self.landlock.is_none() {
            return Ok(());
        }
        nix::sys::prctl::set_no_new_privs()?;
        if geteuid().is_root() {
            // With these capabilities, root could undo the mounts and read any process's
            // environment.
            capabilities::keep_only(!(capabilities::SYS_ADMIN | capabilities::PERFMON))?;
        }
        if let Some(domain) = &self.landlock {
            restrict_self(domain)?;
        }
        match &self.guarded {
            Some(guarded) => guarded.enter(),
            None => Ok(()),
        }
    }
}

/// Makes a Landlock ruleset that refuses no file, and serves only to put a process in a domain of
/// its own. A ruleset must handle some right, so this one handles the moving of files between
/// folders, and grants it everywhere.
fn permissive_ruleset() -> io::Result<OwnedFd> {
    let everywhere = PathBeneath::new(PathFd::new("/").map_err(io::Error::other)?, AccessFs::Refer);
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::Refer)
        .and_then(Ruleset::create)
        .and_then(|ruleset| ruleset.add_rule(everywhere));
    let descriptor: Option<OwnedFd> = ruleset.map_err(io::Error::other)?.into();
    descriptor.ok_or_else(|| io::Error::other("Landlock is not available"))
}

fn write(file: &CStr, text: &str) -> io::Result<()> {
    let file = open(file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())?;
    nix::unistd::write(file, text.as_bytes())?;
    Ok(())
}

/// Runs `work` in a child process, and waits for it. That is needed because only a process with one
/// thread can change its user namespace. `work` must only make system calls, and only the number of
/// its error comes back.
pub fn in_child(work: impl Fn() -> io::Result<()> + Send + Sync + 'static) -> io::Result<()> {
    let work_and_exit = move || {
        work()?;
        // SAFETY: it ends the child at once, so the program below is never run.
        unsafe { libc::_exit(0) }
    };
    let mut command = std::process::Command::new("/");
    // SAFETY: the caller vouches for `work`.
    unsafe { command.pre_exec(work_and_exit) };
    let status = command.status()?;
    if status.success() { Ok(()) } else { Err(io::Error::other(format!("it ended with {status}"))) }
}
