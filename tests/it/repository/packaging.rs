//! What `scripts/package` makes of the binary under test, used as someone without Rust would.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use crate::support::*;

#[test]
#[ignore = "fetches maturin, and compresses the binary three times"]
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
