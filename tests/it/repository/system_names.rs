//! `scripts/system_names.py` keeps the operating system out of all but `src/platform` and the
//! sandboxes.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::support::*;

const NAMING_A_SYSTEM: &[&str] = &[
    "#[cfg(unix)] fn f() {}",
    "#![cfg(windows)]",
    "#[cfg(not(windows))] fn f() {}",
    "#[cfg(all(test, unix))] mod tests {}",
    "#[cfg(any(\n    feature = \"model\",\n    windows,\n))] fn f() {}",
    "#[cfg_attr(unix, allow(dead_code))] fn f() {}",
    "if cfg!(unix) {}",
    "cfg_select! { unix => {} }",
    r#"#[cfg(target_os = "linux")] fn f() {}"#,
    r#"let is_unix = cfg!(target_family = "unix");"#,
    r#"#[cfg(target_vendor = "apple")] fn f() {}"#,
    "use std::os::fd;",
    "use std::os;",
    "use std::{os::fd, io};",
    "use std::{\n    io::{self, Read},\n    os::fd,\n};",
    "nix::unistd::geteuid();",
    "use nix as system;",
    "use libc;",
    "rustix::process::getpid();",
    "use tokio::net::{TcpStream, UnixStream};",
    "let listener = tokio::net::UnixListener::bind(path);",
    "use tokio::net::unix::pipe;",
    "use tokio::signal::{ctrl_c, unix::signal};",
    "use tokio::signal::unix;",
    "fn f(file: OwnedFd) {}",
    "fn f(file: impl AsRawFd) {}",
    "stream.as_raw_fd();",
    "unsafe { command.pre_exec(f) };",
    "command.process_group(0);",
    "create(path, 0o700);",
    "path.canonicalize();",
    r#"read(format!("/proc/{id}/stat"));"#,
    r##"Path::new(r#"/proc"#);"##,
    r#"run("cat /proc/self/environ");"#,
    r#"File::open("/dev/null");"#,
    r#"let address = "http://a"; let quote = '"'; nix::f("");"#,
];

const HARMLESS: &[&str] = &[
    "// This uses neither cfg(unix) nor nix::fcntl, and does not read /proc.",
    "#[cfg(test)] fn f() { bytes.windows(2); }",
    r#"#[cfg(feature = "unix")] fn f() {}"#,
    r#"let folders = [".nix-profile/bin", "/process", "a/proc", "use nix::"];"#,
    "use std::{ffi::OsStr, io}; let os = entry.os; path.as_os_str();",
    "SystemTime::UNIX_EPOCH; fn f<'a>(text: &'a str) {}",
];

/// Runs the lint in `root`, and returns its complaints if it fails.
fn lint(root: &Path) -> Option<String> {
    let script = repository().join("scripts/system_names.py");
    let output = Command::new("python3").arg(script).current_dir(root).output().unwrap();
    if output.status.success() { None } else { Some(String::from_utf8(output.stderr).unwrap()) }
}

/// Runs the lint on a project that has each of `sources` as a numbered file in `src/FOLDER`.
fn lint_sources(folder: &str, sources: &[&str]) -> Option<String> {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join("src").join(folder);
    fs::create_dir_all(&folder).unwrap();
    for (number, source) in sources.iter().enumerate() {
        fs::write(folder.join(format!("{number}.rs")), source).unwrap();
    }
    lint(root.path())
}

#[test]
fn no_file_outside_platform_and_the_sandboxes_names_a_system() {
    assert_eq!(lint(repository()), None);
}

#[test]
fn each_way_of_naming_a_system_is_caught() {
    for folder in ["util", "process", "platform_like"] {
        let complaints = lint_sources(folder, NAMING_A_SYSTEM).unwrap();
        for (number, source) in NAMING_A_SYSTEM.iter().enumerate() {
            assert!(complaints.contains(&format!("src/{folder}/{number}.rs:")), "{source}");
        }
    }
}

#[test]
fn comments_look_alikes_and_the_exempt_folders_pass() {
    assert_eq!(lint_sources("util", HARMLESS), None);
    for folder in ["platform/unix", "process/isolation", "install/sandbox"] {
        assert_eq!(lint_sources(folder, NAMING_A_SYSTEM), None);
    }
}
