//! Tries each part of isolation in a child process, on files that every system has. The trial
//! writes nothing, so a full disk cannot make isolation seem unavailable.

use std::ffi::CStr;
use std::path::Path;
use std::{env, fs, io};

use landlock::ABI;
use nix::errno::Errno;
use nix::fcntl::{OFlag, open};
use nix::libc;
use nix::sys::stat::Mode;
use nix::sys::statvfs::{FsFlags, statvfs};
use parking_lot::Mutex;

use super::guard::{self, Reports};
use super::mounts::c_path;
use super::namespace::{IsolationSetup, Mechanisms, Namespaces, in_child};
use crate::Diagnostic;
use crate::process::isolation::rules::{Access, Rules};
use crate::process::isolation::support::Support;
use crate::process::kernel::landlock::abi;

const HIDDEN_FILE: &CStr = c"/dev/zero";
const HIDDEN_FOLDER: &CStr = c"/sys";
const IN_HIDDEN_FOLDER: &CStr = c"/sys/kernel";
const READ_ONLY_FILE: &CStr = c"/dev/null";
/// The guard must refuse to create this file, with `EROFS`. Without a guard, the kernel would give
/// another error, since `/proc` takes no new files.
const ABSENT_FILE: &CStr = c"/proc/kitbag-proof";
/// The child reports this error if it could do something that isolation should have prevented.
const NOT_PREVENTED: Errno = Errno::ENOTRECOVERABLE;
const APPARMOR_SWITCH: &str = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";

/// The mechanisms that have been seen to work here, and what is missing without the others.
#[derive(Clone)]
pub struct Proof {
    pub(super) mechanisms: Mechanisms,
    support: Support,
}

pub fn support() -> io::Result<Support> {
    Ok(prove()?.support)
}

/// Runs the proof once for the life of this process. A failure with a temporary cause is not
/// remembered, since toolkits would then run without isolation for as long as the host does.
pub fn prove() -> io::Result<Proof> {
    static PROVED: Mutex<Option<Proof>> = Mutex::new(None);
    let mut proved = PROVED.lock();
    match &*proved {
        Some(proof) => Ok(proof.clone()),
        None => Ok(proved.insert(find_mechanisms()?).clone()),
    }
}

/// Tries the mechanisms from the most complete set to the least, and returns the first that works.
fn find_mechanisms() -> io::Result<Proof> {
    let has_landlock = abi() >= ABI::V2;
    let is_root = nix::unistd::geteuid().is_root();
    let for_root =
        Mechanisms { namespaces: Some(Namespaces::Mount), has_landlock, has_guard: true };
    let for_anyone =
        Mechanisms { namespaces: Some(Namespaces::UserAndMount), has_landlock: false, ..for_root };
    let candidates =
        if is_root && has_landlock { vec![for_root, for_anyone] } else { vec![for_anyone] };

    let mut why_no_files = NOT_PREVENTED.into();
    for mechanisms in candidates {
        let Err(why_no_guard) = attempt(mechanisms)? else {
            return Ok(Proof { mechanisms, support: Support::default() });
        };
        let mechanisms = Mechanisms { has_guard: false, ..mechanisms };
        match attempt(mechanisms)? {
            Ok(()) => {
                let support =
                    Support { new_files: Some(no_guard(&why_no_guard)), ..Support::default() };
                return Ok(Proof { mechanisms, support });
            }
            Err(why) => why_no_files = why,
        }
    }

    let mut support = Support { files: Some(no_namespaces(&why_no_files)), ..Support::default() };
    let mut mechanisms = Mechanisms { namespaces: None, has_landlock, has_guard: false };
    if !has_landlock || attempt(mechanisms)?.is_err() {
        mechanisms.has_landlock = false;
        let why = Diagnostic::new("that needs user namespaces, or Linux 5.19 with Landlock");
        support.environments = Some(why);
    }
    Ok(Proof { mechanisms, support })
}

/// Tries one set of mechanisms. The inner error says why they do not work here. The outer error is
/// a temporary failure that kept the trial from running.
fn attempt(mechanisms: Mechanisms) -> io::Result<io::Result<()>> {
    let temporary = [libc::EAGAIN, libc::ENOMEM, libc::EMFILE, libc::ENFILE];
    match enter_and_check(mechanisms) {
        Err(error) if error.raw_os_error().is_some_and(|it| temporary.contains(&it)) => Err(error),
        outcome => Ok(outcome),
    }
}

fn enter_and_check(mechanisms: Mechanisms) -> io::Result<()> {
    let path = |path: &CStr| path.to_string_lossy().into_owned().into();
    let mut rules = Rules::default();
    rules.paths.insert(path(HIDDEN_FILE), Access::HiddenFile);
    rules.paths.insert(path(HIDDEN_FOLDER), Access::HiddenFolder);
    rules.paths.insert(path(READ_ONLY_FILE), Access::ReadOnly);
    rules.paths.insert(path(ABSENT_FILE), Access::ReadOnly);
    let mut guarded = None;
    if mechanisms.has_guard {
        guarded = Some(guard::GuardSetup::new(&rules, &Reports::default())?);
    }
    let setup = IsolationSetup::new(mechanisms, &rules, Path::new("/"), guarded)?;
    let own_environment = c_path(Path::new(&format!("/proc/{}/environ", std::process::id())))?;

    in_child(move || {
        setup.enter()?;
        let try_to = |flags, path: &CStr| open(path, flags, Mode::empty()).map(drop);
        let mut holds = try_to(OFlag::O_RDONLY, &own_environment) == Err(Errno::EACCES);
        if mechanisms.namespaces.is_some() {
            holds &= try_to(OFlag::O_RDONLY, HIDDEN_FILE) == Err(Errno::EACCES);
            holds &= try_to(OFlag::O_RDONLY, IN_HIDDEN_FOLDER) == Err(Errno::ENOENT);
            holds &= statvfs(READ_ONLY_FILE)?.flags().contains(FsFlags::ST_RDONLY);
        }
        if mechanisms.has_guard {
            holds &= try_to(OFlag::O_CREAT, ABSENT_FILE) == Err(Errno::EROFS);
        }
        if holds { Ok(()) } else { Err(NOT_PREVENTED.into()) }
    })
}

fn no_namespaces(error: &io::Error) -> Diagnostic {
    if is_denied_by_apparmor() {
        return Diagnostic::new("AppArmor denies user namespaces to programs that have no profile")
            .hint("install the profile that `kitbag doctor` prints");
    }
    let hint = match error.raw_os_error() {
        Some(libc::ENOSPC) => {
            "set the sysctls user.max_user_namespaces and user.max_mnt_namespaces above 0"
        }
        Some(libc::ENOSYS) => "use Linux 5.12 or later",
        _ => {
            "allow user namespaces; in a container, its seccomp and AppArmor profiles must allow them"
        }
    };
    Diagnostic::new(format!("this system gives kitbag no user namespace that works: {error}"))
        .hint(hint)
        .also_hint("or give each toolkit a `sandbox`, which needs none")
}

fn no_guard(error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("kitbag may not answer its toolkits' system calls here: {error}")).hint(
        "run it under no other seccomp listener, such as that of WSL's mirrored networking, and with \
         kernel.yama.ptrace_scope at most 2",
    )
}

fn is_denied_by_apparmor() -> bool {
    fs::read_to_string(APPARMOR_SWITCH).is_ok_and(|switch| switch.trim() == "1")
}

/// The AppArmor profile that lets this program have user namespaces, if AppArmor is what denies
/// them.
pub fn remedy() -> Option<String> {
    if !is_denied_by_apparmor() {
        return None;
    }
    let program = env::current_exe().ok()?;
    let program = program.display();
    Some(format!(
        "save this as /etc/apparmor.d/kitbag, and run `sudo apparmor_parser -r /etc/apparmor.d/kitbag`:\n\
         abi <abi/4.0>,\n\
         profile kitbag \"{program}\" flags=(unconfined) {{\n  userns,\n}}"
    ))
}
