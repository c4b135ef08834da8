//! What processes use, from `/proc`. Where there is none, every figure is zero.

use std::fs;

use super::common::Result;
use super::echo;

pub fn keep_to_one_core() -> Result<()> {
    #[cfg(target_os = "linux")]
    {
        use nix::sched::{CpuSet, sched_getcpu, sched_setaffinity};
        let mut one = CpuSet::new();
        one.set(sched_getcpu()?)?;
        sched_setaffinity(nix::unistd::Pid::from_raw(0), &one)?;
    }
    Ok(())
}

pub fn command_line(pid: u32) -> String {
    fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default()
}

fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok());
    let list = lists.collect::<Vec<_>>().join(" ");
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

fn tree(pid: u32) -> Vec<u32> {
    std::iter::once(pid).chain(children(pid).into_iter().flat_map(tree)).collect()
}

fn is_echo(pid: &u32) -> bool {
    command_line(*pid)
        .split('\0')
        .nth(1)
        .is_some_and(|role| [echo::STDIO, echo::HTTP].contains(&role))
}

pub fn echo_servers(pid: u32) -> Vec<u32> {
    tree(pid).into_iter().filter(is_echo).collect()
}

/// A process and its helpers, without the echo servers.
pub fn gateway_processes(pid: u32) -> Vec<u32> {
    tree(pid).into_iter().filter(|pid| !is_echo(pid)).collect()
}

/// By each process's clock, which also counts threads that have ended.
#[cfg(target_os = "linux")]
pub fn cpu_micros(pid: u32) -> f64 {
    use nix::time::ClockId;
    use nix::unistd::Pid;
    let spent = |pid: u32| ClockId::pid_cpu_clock_id(Pid::from_raw(pid as i32)).ok()?.now().ok();
    let spent = gateway_processes(pid).into_iter().filter_map(spent);
    spent.map(|time| std::time::Duration::from(time).as_secs_f64() * 1e6).sum()
}

#[cfg(not(target_os = "linux"))]
pub fn cpu_micros(_: u32) -> f64 {
    0.0
}

/// The sum of the resident sets of a process and its helpers, in which a shared page counts once
/// for each of them.
pub fn resident_megabytes(pid: u32) -> f64 {
    gateway_processes(pid).into_iter().map(own_resident_megabytes).sum()
}

/// The resident set of one process.
pub fn own_resident_megabytes(pid: u32) -> f64 {
    megabytes(pid, "\nRss:")
}

/// The memory of a process and its helpers that holds data, and that no file backs.
pub fn data_megabytes(pid: u32) -> f64 {
    gateway_processes(pid).into_iter().map(|pid| megabytes(pid, "\nAnonymous:")).sum()
}

fn megabytes(pid: u32, label: &str) -> f64 {
    let totals = fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap_or_default();
    let kibibytes = totals.split_once(label).and_then(|(_, rest)| rest.split_whitespace().next());
    kibibytes.and_then(|it| it.parse().ok()).unwrap_or(0.0) * 1024.0 / 1e6
}
