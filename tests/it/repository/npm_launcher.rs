//! The npm package `kitbag`, which runs its platform's binary or explains why it cannot.
//!
//! The faults are those of Linux's programs and their loader.
#![cfg(target_os = "linux")]

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::*;

/// This stands in for kitbag. It prints its argument, and ends with a status of its own.
const PROGRAM: &str = r#"
#include <stdio.h>
#include <string.h>
int main(int count, char **args) { puts(args[1]); return strcmp(args[1], "--version") ? 7 : 0; }
"#;
/// Node on Alpine reports no glibc.
const AS_ON_MUSL: &str = "process.report.getReport = () => ({header: {}});";

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const OWN: &str = if IS_ARM { "kitbag-linux-arm64" } else { "kitbag-linux-x64" };
const OTHER: &str = if IS_ARM { "kitbag-linux-x64" } else { "kitbag-linux-arm64" };

/// Unpacks into `node_modules` the launcher that `scripts/package` writes for these platforms.
fn install_launcher(world: &World, platforms: &[&str]) {
    let version = env!("CARGO_PKG_VERSION");
    _ = fs::remove_dir_all(world.path("dist"));
    for platform in platforms {
        world.write(format!("dist/{platform}-{version}.tgz"), "");
    }
    let mut package = world.program(repository().join("scripts/package"));
    package.args(["--launcher", "--out", "dist"]).run().ok();
    fs::create_dir_all(world.path("node_modules/kitbag")).unwrap();
    let mut unpack = world.program("tar");
    unpack.args(["-xzf", &format!("dist/kitbag-{version}.tgz"), "--strip-components=1"]);
    unpack.args(["-C", "node_modules/kitbag"]).run().ok();
}

fn compile(world: &World, flags: &[&str]) -> Vec<u8> {
    world.write("program.c", PROGRAM);
    world.program("cc").args(["program.c", "-o", "program"]).args(flags).run().ok();
    fs::read(world.path("program")).unwrap()
}

/// Another process writes the binary, since a child of this one could inherit it and keep it busy.
fn install_binary(world: &World, content: &[u8], mode: u32) {
    let draft = world.write("draft", content);
    let binary = world.write(format!("node_modules/{OWN}/kitbag"), "");
    fs::remove_file(&binary).unwrap();
    world.program("cp").arg(draft).arg(&binary).run().ok();
    fs::set_permissions(binary, Permissions::from_mode(mode)).unwrap();
}

fn explains_each_fault(world: &World) {
    let launch = |flags: &[&str]| -> Command {
        let mut command = world.program("node");
        command.args(flags).args(["node_modules/kitbag/kitbag.mjs", "two words"]);
        command
    };
    let refuses = |flags: &[&str], cause: &str, fix: &str| {
        let output = launch(flags).run().exits(1);
        let (error, hint) = output.stderr.split_once("\n  hint: ").unwrap();
        assert_contains(error, cause);
        assert_contains(hint, fix);
        assert_eq!(output.stdout, "");
    };
    world.write("musl.cjs", AS_ON_MUSL);
    let on_musl = ["--require", "./musl.cjs"];

    install_launcher(world, &[OTHER]);
    refuses(&[], "kitbag has no package for linux on", "cargo install");
    install_launcher(world, &[OWN, OTHER]);
    refuses(&[], &format!("{OWN}, which holds kitbag's program, is not"), "--omit=optional");
    refuses(&on_musl, "musl", "a system with glibc");
    world.write(format!("node_modules/{OTHER}/package.json"), "{}");
    refuses(&[], &format!("{OTHER} is installed, but this Node is for"), "again on this machine");

    let sound = compile(world, &[]);
    install_binary(world, &sound, 0o755);
    assert_eq!(launch(&[]).run().exits(7).stdout, "two words\n");

    install_binary(world, &sound, 0o644);
    refuses(&[], "no permission to run", "chmod");

    install_binary(world, b"", 0o755);
    refuses(&[], "is not a Linux program", "install it again");

    let mut foreign = sound.clone();
    foreign[18] = if IS_ARM { 62 } else { 183 };
    install_binary(world, &foreign, 0o755);
    refuses(&[], if IS_ARM { "is built for x64" } else { "is built for arm64" }, "again");

    let mut too_new = sound.clone();
    let version = too_new.windows(8).position(|bytes| bytes == b"GLIBC_2.").unwrap() + 8;
    too_new[version..version + 3].copy_from_slice(b"99\0");
    install_binary(world, &too_new, 0o755);
    refuses(&[], "needs glibc 2.99, and this system has 2.", "a newer system");

    install_binary(world, &compile(world, &["-Wl,--dynamic-linker=/no/such/loader"]), 0o755);
    refuses(&[], "lacks the loader", "cargo install");
    refuses(&on_musl, "musl", "a system with glibc");
}

#[test]
fn it_explains_a_binary_that_cannot_run() {
    explains_each_fault(&World::new());
}

#[test]
#[ignore = "needs Node 22, or micromamba to fetch it"]
fn it_does_so_before_a_node_that_has_execve_would_abort() {
    let mut world = World::new();
    world.use_tool("recent-node");
    let has_execve = world.program("node").args(["-p", "typeof process.execve"]).run().ok();
    assert_eq!(has_execve.stdout, "function\n");
    explains_each_fault(&world);
}
