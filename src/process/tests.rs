use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader};

use super::*;
use crate::harness::Limits;
use crate::platform::tcp_owner::{Holders, Owner};
use crate::platform::testing::{PYTHON, is_running, skip_on};
use crate::platform::{System, pipe, toolkit_mark};
use crate::util::secrets::Secrets;

/// The start of a script. `STOP` is the signal by which kitbag asks a process to end.
const PRELUDE: &str = "import os, signal, subprocess, sys, time
STOP = getattr(signal, 'SIGBREAK', signal.SIGTERM)
def start(script):
    return subprocess.Popen([sys.executable, '-S', '-c', script], stdout=subprocess.PIPE)
";
/// A script that prints its own id and its child's. Both ignore the request to end, and the end of
/// their input.
const STUBBORN: &str = "signal.signal(STOP, signal.SIG_IGN)
child = start(f'import signal, time; signal.signal({int(STOP)}, signal.SIG_IGN); print(flush=True); time.sleep(60)')
child.stdout.readline()
print(os.getpid(), child.pid, flush=True)
child.wait()";

fn python(script: &str) -> Command {
    Command {
        program: which::which(PYTHON).unwrap(),
        args: vec!["-S".into(), "-c".into(), format!("{PRELUDE}{script}")],
        cwd: std::env::temp_dir(),
        env: std::env::vars().collect(),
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
    let script = r"lines = b''.join(b'%d\n' % number for number in range(1, 101))
sys.stderr.buffer.write(lines + b'\033[31mhunter2\033[0m \377')
sys.exit(3)";
    let (child, ..) = spawn(&python(script), &Watchdog::new(), &log).unwrap();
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
    let script = r"sys.stdout.buffer.write(b'x' * 5000000 + b'\nafter\n')";
    let exit = run(&python(script), &Watchdog::new(), &log).await.unwrap();
    assert!(exit.stderr.len() < 1000 && exit.stderr.ends_with("x…\nafter"));
    log.flush().await.unwrap();
    assert!(logged(&dir)[0].len() < 9000);
}

#[tokio::test]
async fn stopping_ends_a_tree_that_ignores_the_request_to_end() {
    let (_dir, log) = log_with(Limits::default());
    let (child, _, stdout) = spawn(&python(STUBBORN), &Watchdog::new(), &log).unwrap();
    let ids = printed_ids(stdout).await;
    let exited = child.exited();
    child.stop().await;
    assert!(!ids.iter().copied().any(is_running));
    let killer = if System::CURRENT == System::Windows { "kitbag" } else { "SIGKILL" };
    assert_eq!(exited.await.to_string(), format!("was killed by {killer}"));
}

#[tokio::test]
async fn what_an_exited_process_leaves_behind_is_ended() {
    let (_dir, log) = log_with(Limits::default());
    let (child, _, stdout) =
        spawn(&python("print(start('import time; time.sleep(60)').pid)"), &Watchdog::new(), &log)
            .unwrap();
    let ids = printed_ids(stdout).await;
    assert!(child.exited().await.status.success());
    tokio::task::spawn_blocking(move || wait_until_gone(&ids)).await.unwrap();
}

#[test]
fn the_watchdog_ends_what_a_vanished_host_left() {
    let (_dir, log) = log_with(Limits::default());
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let ids = runtime.block_on(async {
        let (_, _, stdout) = spawn(&python(STUBBORN), &Watchdog::new(), &log).unwrap();
        printed_ids(stdout).await
    });
    drop(runtime);
    // Windows kills them at once. Elsewhere they get some seconds to end by themselves.
    assert!(System::CURRENT == System::Windows || ids.iter().copied().all(is_running));
    wait_until_gone(&ids);
}

#[tokio::test]
async fn a_toolkit_and_its_child_have_the_mark_and_this_process_does_not() {
    skip_on!(MacOs, "it cannot mark processes");
    let (_dir, log) = log_with(Limits::default());
    let script = "print(os.getpid(), start('input()').pid, flush=True); input()";
    let (child, stdin, stdout) = spawn(&python(script), &Watchdog::new(), &log).unwrap();
    for id in printed_ids(stdout).await {
        let descent = toolkit_mark::descent_of(id).unwrap();
        assert!(descent.is_toolkit && descent.is_own && !descent.is_isolated);
    }
    assert!(!toolkit_mark::descent_of(std::process::id()).unwrap().is_toolkit);
    drop(stdin);
    child.stop().await;
}

#[tokio::test]
async fn a_toolkit_s_connection_is_told_from_the_user_s() {
    skip_on!(MacOs, "it cannot tell who connects");
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let local = listener.local_addr().unwrap();
    let port = local.port();
    let command =
        python(&format!("import socket; socket.create_connection(('127.0.0.1', {port})).recv(1)"));
    let next_owner = async || {
        let (_connection, remote) = listener.accept().await.unwrap();
        Holders::new().owner_of_connection(local, remote)
    };

    let (_dir, log) = log_with(Limits::default());
    let (toolkit, ..) = spawn(&command, &Watchdog::new(), &log).unwrap();
    assert_eq!(next_owner().await, Owner::OwnToolkit);
    toolkit.exited().await;

    let mut program = tokio::process::Command::new(&command.program);
    let (output, owner) =
        tokio::join!(program.args(&command.args).stdin(Stdio::null()).output(), next_owner());
    assert_eq!(owner, Owner::User, "{output:?}");
}

#[tokio::test]
async fn a_missing_working_directory_is_named() {
    let (dir, log) = log_with(Limits::default());
    let command = Command { cwd: dir.path().join("absent"), ..python("") };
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
