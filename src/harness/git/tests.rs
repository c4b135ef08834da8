use std::fs;
use std::path::Path;
use std::process::Command;

use super::*;
use crate::platform::System;
use crate::platform::testing::{give_away_if_allowed, make_executable, skip_on};

fn git(folder: &Path, args: &[&str]) {
    let mut command = Command::new("git");
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).current_dir(folder);
    command.args(["-c", "user.name=Ada", "-c", "user.email=ada@example.com"]);
    let output = command.args(args).output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn write(folder: &Path, name: &str, text: &str) {
    let file = folder.join(name);
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, text).unwrap();
}

#[test]
fn tracked_and_ignored_files_follow_the_index() {
    skip_on!(Wine, "no git is installed in it");
    // A name cannot have a `*` on Windows.
    let glob = if System::CURRENT == System::Windows { "a [b].json" } else { "a [b]*.json" };
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let harness = root.join(".ciri");
    write(root, ".ciri/.env", "A=1");
    write(&harness, glob, "{}");
    write(root, ".gitignore", ".env*");
    assert!(tracked_files(&harness).unwrap().is_empty());
    assert!(!is_in_repository(&harness).unwrap());

    git(root, &["init"]);
    git(root, &["add", "."]);
    assert_eq!(tracked_files(&harness).unwrap(), [harness.join(glob)]);
    assert!(is_ignored(&harness.join(".env")).unwrap());
    assert!(is_ignored(&harness.join("absent/.env.local")).unwrap());
    assert!(!is_ignored(&harness.join("absent")).unwrap());
    assert!(!is_tracked(&harness.join(".env")).unwrap());

    git(root, &["add", "--force", ".ciri/.env"]);
    assert!(is_tracked(&harness.join(".env")).unwrap());
    assert!(!is_ignored(&harness.join(".env")).unwrap());

    let submodule = harness.join("toolkits/sub");
    write(&submodule, "main.py", "");
    git(&submodule, &["init"]);
    git(&submodule, &["add", "."]);
    git(&submodule, &["commit", "-m", "Start"]);
    git(root, &["add", "."]);
    assert!(tracked_files(&harness).unwrap().contains(&submodule.join("main.py")));
    assert_eq!(tracked_files(root).unwrap().len(), 4);

    write(root, ".git/index", "damaged");
    assert!(tracked_files(&harness).unwrap_err().to_string().contains("cannot be read"));
}

#[test]
fn a_repository_of_another_user_is_read_and_its_programs_do_not_run() {
    skip_on!(Wine, "no git is installed in it");
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path();
    let monitor = root.join("monitor");
    write(root, "monitor", "#!/bin/sh\ntouch ran\n");
    make_executable(&monitor);
    git(root, &["init"]);
    git(root, &["add", "."]);
    git(root, &["config", "core.fsmonitor", monitor.to_str().unwrap()]);
    give_away_if_allowed(root);
    give_away_if_allowed(&root.join(".git"));

    assert!(is_tracked(&monitor).unwrap());
    assert!(!is_ignored(&monitor).unwrap());
    assert!(!root.join("ran").exists());
}

#[test]
fn a_file_that_git_tracks_under_another_name_has_no_history_to_go_by() {
    let scratch = tempfile::tempdir().unwrap();
    let top = crate::harness::real_path(scratch.path());
    std::fs::write(top.join("server.py"), "").unwrap();
    let paths = ["server.py".into()].into();
    let check = |name: &str| super::history::check_tracked_names(&top, &[top.join(name)], &paths);
    assert_eq!(check("server.py"), Ok(()));
    assert_eq!(check("other~1.py"), Ok(()));
    assert_eq!(check("SERVER.py").is_err(), top.join("SERVER.py").exists());
}
