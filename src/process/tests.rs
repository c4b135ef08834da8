use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::harness::Limits;
use crate::platform::pipe;
use crate::platform::testing::is_running;
use crate::util::secrets::Secrets;

/// A script that prints its own id and its child's. Both ignore SIGTERM and the end of their input.
const STUBBORN: &str = "trap '' TERM; sleep 60 & echo $$ $!; wait";

fn shell(script: &str) -> Command {
    Command {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), script.into()],
        cwd: "/".into(),
        env: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        ..Command::default()
    }
}

fn log_with(limits: Limits) -> (TempDir, Log) {
    let dir = TempDir::new().unwrap();
    let log = Log::at(dir.path().join("logs/x.log"), Secrets::new(["hunter2".into()]), &limits);
    (dir, log)
}

fn logged(dir: &TempDir) -> Vec<String> {
    let lines = Log::tail(&dir.path().join("logs/x.log"), usize::MAX);
    lines.iter().map(|line| line.split_once(' ').unwrap().1.to_owned()).collect()
}

async fn printed_ids(stdout: pipe::Reader) -> Vec<u32> {
    let line = BufReader::new(stdout).lines().next_line().await.unwrap().unwrap();
    line.split(' ').map(|id| id.parse().unwrap()).collect()
}

fn wait_until_gone(ids: &[u32]) {
    let deadline = std::time::Instant::now() + Duration::from_secs(30);
    while ids.iter().copied().any(is_running) {
        assert!(std::time::Instant::now() < deadline, "{ids:?} are still running");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[tokio::test]
async fn an_exit_has_the_last_lines_masked_and_plain() {
    let (dir, log) = log_with(Limits::default());
    let script = r"seq 100 >&2; printf '\033[31mhunter2\033[0m \377' >&2; exit 3";
    let (child, ..) = spawn(&shell(script), &Watchdog::new(), &log).unwrap();
    let exit = child.exited().await;
    assert_eq!(exit.to_string(), "exited with status 3");
    assert!(exit.stderr.starts_with("62\n63\n"), "{}", exit.stderr);
    assert!(exit.stderr.ends_with("100\n*** \u{fffd}"), "{}", exit.stderr);
    log.flush().await.unwrap();
    assert_eq!(logged(&dir).len(), 101);
}

#[tokio::test]
async fn an_endless_line_is_cut() {
    let (dir, log) = log_with(Limits::default());
    let script = r"head -c 5000000 /dev/zero | tr '\0' x; echo; echo after";
    let exit = run(&shell(script), &Watchdog::new(), &log).await.unwrap();
    assert!(exit.stderr.len() < 1000 && exit.stderr.ends_with("x…\nafter"));
    log.flush().await.unwrap();
    assert!(logged(&dir)[0].len() < 9000);
}

#[tokio::test]
async fn stopping_ends_a_tree_that_ignores_sigterm() {
    let (_dir, log) = log_with(Limits::default());
    let (child, _, stdout) = spawn(&shell(STUBBORN), &Watchdog::new(), &log).unwrap();
    let ids = printed_ids(stdout).await;
    let exited = child.exited();
    child.stop().await;
    assert!(!ids.iter().copied().any(is_running));
    assert_eq!(exited.await.to_string(), "was killed by SIGKILL");
}

#[tokio::test]
async fn what_an_exited_process_leaves_behind_is_ended() {
    let (_dir, log) = log_with(Limits::default());
    let (child, _, stdout) = spawn(&shell("sleep 60 & echo $!"), &Watchdog::new(), &log).unwrap();
    let ids = printed_ids(stdout).await;
    assert!(child.exited().await.status.success());
    tokio::task::spawn_blocking(move || wait_until_gone(&ids)).await.unwrap();
}

#[test]
fn the_watchdog_ends_what_a_vanished_host_left() {
    let (_dir, log) = log_with(Limits::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let ids = runtime.block_on(async {
        let (_, _, stdout) = spawn(&shell(STUBBORN), &Watchdog::new(), &log).unwrap();
        printed_ids(stdout).await
    });
    drop(runtime);
    assert!(ids.iter().copied().all(is_running));
    wait_until_gone(&ids);
}

#[tokio::test]
async fn a_missing_working_directory_is_named() {
    let (dir, log) = log_with(Limits::default());
    let command = Command { cwd: dir.path().join("absent"), ..shell("true") };
    let error = run(&command, &Watchdog::new(), &log).await.unwrap_err().to_string();
    assert!(error.contains("absent does not exist"), "{error}");
}

#[test]
fn a_full_log_is_rotated_and_its_tail_spans_both_files() {
    let (dir, log) = log_with(Limits { log_bytes: 240, ..Limits::default() });
    for number in 10..45 {
        log.line(number.to_string().as_bytes());
    }
    assert_eq!(logged(&dir), (30..45).map(|number| number.to_string()).collect::<Vec<_>>());
    assert!(Log::tail(Path::new("/nonexistent/x.log"), 5).is_empty());
}

#[test]
fn a_flood_is_dropped_with_a_line_that_names_the_limit() {
    let (dir, log) = log_with(Limits { log_lines_per_second: 3, ..Limits::default() });
    for _ in 0..1000 {
        log.line(b"again");
    }
    let lines = logged(&dir);
    assert!(lines.len() < 100 && lines.iter().any(|line| line.contains("logLinesPerSecond")));
}
