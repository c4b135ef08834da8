//! What `scripts/package` makes of the binary under test, used as someone without Rust would.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use crate::support::*;

#[test]
#[ignore = "compresses the binary three times"]
fn each_package_adds_a_server_and_connects_a_client_for_good() {
    let mut world = World::new();
    let (dist, bin) = (world.root.join("dist"), world.root.join("bin"));
    // Without its symbols it is half as much to compress.
    let binary = world.root.join("kitbag");
    Command::new("strip").arg(env!("CARGO_BIN_EXE_kitbag")).arg("-o").arg(&binary).run().ok();
    let mut package = Command::new(repository().join("scripts/package"));
    assert!(
        package.arg("--binary").arg(binary).arg("--out").arg(&dist).status().unwrap().success()
    );
    let file = |part: &str| {
        let mut all = files_under(&dist).into_iter().map(|it| it.to_str().unwrap().to_owned());
        all.find(|it| it.contains(part)).unwrap()
    };

    fs::create_dir(&bin).unwrap();
    let path = world.env[std::ffi::OsStr::new("PATH")].clone();
    for program in "node npm npx uv uvx python3 sh tar gzip dirname realpath".split(' ') {
        let mut found = env::split_paths(&path).map(|folder| folder.join(program));
        symlink(found.find(|it| it.exists()).unwrap(), bin.join(program)).unwrap();
    }
    world.set_env("PATH", &bin);
    world.program("tar").args(["-xzf", &file(".tar.gz"), "--strip-components=1"]).run().ok();
    assert_contains(world.read("man/kitbag.1"), "KITBAG CONNECT");
    assert_contains(world.read("completions/kitbag.bash"), "complete -o");

    let (cache, wheel) = (world.root.join("cache"), file(".whl"));
    let (cache_text, archived) = (cache.to_str().unwrap(), world.path("kitbag"));
    let platform = format!("kitbag-{}-", env::consts::OS.replace("macos", "darwin"));
    let npm = [file(&format!("kitbag-{}.tgz", env!("CARGO_PKG_VERSION"))), file(&platform)];
    for runner in [
        &[archived.to_str().unwrap()][..],
        &["uvx", "--cache-dir", cache_text, "--from", &wheel, "kitbag"],
        &["npx", "--cache", cache_text, "--offline", "-y", "-p", &npm[0], "-p", &npm[1], "kitbag"],
    ] {
        let kitbag =
            |args: &[&str]| world.program(runner[0]).args(&runner[1..]).args(args).run().ok();
        if runner.len() == 1 {
            kitbag(&["add", "m", "npm:@modelcontextprotocol/server-memory", "--global"]);
        }
        assert_contains(kitbag(&["call", "m__read_graph"]).stdout, "entities");
        let entry = kitbag(&["connect", "cursor", "--global", "--json"]).json();
        _ = fs::remove_dir_all(&cache);
        let registered = entry["command"].as_str().unwrap();
        assert_contains(world.program(registered).arg("tools").run().ok().stdout, "m__read_graph");
        fs::remove_file(registered).unwrap();
    }
}

#[test]
fn the_packages_for_windows_hold_the_exe_and_a_binary_of_another_system_is_refused() {
    let world = World::new();
    let version = env!("CARGO_PKG_VERSION");
    world.write("built", "MZ, as every program for Windows begins");
    let package = |target: &str| {
        let mut package = world.program(repository().join("scripts/package"));
        package.args(["--binary", "built", "--out", "dist", "--target", target]).run()
    };
    assert_contains(package("x86_64-unknown-linux-gnu").exits(1).stderr, "is not a program for");
    package("aarch64-pc-windows-msvc").ok();

    let archive = format!("kitbag-{version}-aarch64-pc-windows-msvc");
    let mut unzip = world.program(tools::python());
    unzip.args(["-m", "zipfile", "--extract", &format!("dist/{archive}.zip"), "."]).run().ok();
    let mut uv = world.program("uv");
    uv.args(["pip", "install", "--no-cache", "--target", "wheel"]);
    uv.args(["--python-platform", "aarch64-pc-windows-msvc"]);
    uv.arg(format!("dist/kitbag-{version}-py3-none-win_arm64.whl")).run().ok();
    let npm = format!("dist/kitbag-win32-arm64-{version}.tgz");
    world.program("tar").args(["-xzf", &npm]).run().ok();
    for folder in [archive.as_str(), "wheel/bin", "package"] {
        assert_eq!(world.read(format!("{folder}/kitbag.exe")), world.read("built"));
    }
    let manifest: Value = serde_json::from_str(&world.read("package/package.json")).unwrap();
    assert_eq!(manifest["os"], json!(["win32"]));
    assert_eq!(manifest["cpu"], json!(["arm64"]));
    assert_eq!(manifest["bin"], json!({"kitbag": "kitbag.exe"}));
}

#[test]
fn the_training_of_the_packaged_binary_runs_to_its_end() {
    let world = World::new();
    let mut train = world.program(tools::python());
    train.arg(repository().join("packaging/train.py"));
    assert_lacks(train.args([env!("CARGO_BIN_EXE_kitbag"), "8"]).run().ok().stderr, "not trained");
}

#[test]
#[ignore = "runs Cargo"]
fn the_crate_has_every_file_that_its_source_includes() {
    let mut list = Command::new(env!("CARGO"));
    list.args(["package", "--list", "--allow-dirty", "--offline"]).current_dir(repository());
    let listed = list.run().ok().stdout;
    let sources = files_under(&repository().join("src"));
    for file in sources.iter().filter(|file| file.extension().is_some_and(|it| it == "rs")) {
        let source = fs::read_to_string(file).unwrap();
        let macros = ["include_str!(\"", "include_bytes!(\""];
        for rest in macros.iter().flat_map(|start| source.split(start).skip(1)) {
            let included =
                file.with_file_name(rest.split('"').next().unwrap()).canonicalize().unwrap();
            let path = included.strip_prefix(repository().canonicalize().unwrap()).unwrap();
            assert!(listed.lines().any(|line| path.to_str() == Some(line)), "{path:?}");
        }
    }
}
