//! Programs and files that behave as they do only on Windows.

use std::ffi::OsStr;
use std::{env, fs};

use crate::support::*;

#[test]
fn arguments_pass_through_batch_files_and_no_sandbox_is_pretended() {
    let world = World::new();
    let server = saying("JSON.stringify(process.argv.slice(2))");
    world.write("tools/server.cjs", format!("#!/usr/bin/env node\n{server}"));
    world.write("tools/by-hand.cmd", "@node \"%~dp0server.cjs\" %*\r\n");
    let make_launcher = "require(process.execPath + '/../node_modules/npm/node_modules/cmd-shim')\
                         ('tools/server.cjs', 'bin/by-npm')";
    Output::of(world.program("node").args(["-e", make_launcher])).ok();
    // Wine's `cmd.exe` lacks the expansion with which a `%` is escaped for that of Windows.
    let is_wine = env::var_os("WINEPREFIX").is_some();
    let for_cmd: Vec<_> = AWKWARD.into_iter().filter(|it| !(is_wine && it.contains('%'))).collect();
    world.settings(json!({"toolkits": {
        "npm": {"command": r".\bin\by-npm", "args": AWKWARD},
        "hand": {"command": "./tools/by-hand", "args": for_cmd},
        "line": {"command": r#"node tools\server.cjs C:\a\b "C:\a b""#},
        "break": {"command": "./tools/by-hand", "args": ["two\nlines"]},
        "boxed": {"command": r"node tools\server.cjs", "sandbox": true},
    }}));

    let client = world.serve();
    let said = |tool| serde_json::from_str::<Value>(&client.call(tool, json!({}))).unwrap();
    assert_eq!(said("npm__say"), json!(AWKWARD));
    assert_eq!(said("hand__say"), json!(for_cmd));
    assert_eq!(said("line__say"), json!([r"C:\a\b", r"C:\a b"]));
    let refusal = |tool| world.kitbag(&["call", tool]).all();
    assert_contains(refusal("break__say"), "no line break");
    assert_contains(refusal("boxed__say"), "its sandbox cannot be enforced");
    assert_contains(world.kitbag(&["status"]).all(), "isolation is not enforced");
}

#[test]
fn python3_is_the_real_python_and_not_the_stores_stub() {
    let mut world = World::new();
    let stubs = world.home.join(r"AppData\Local\Microsoft\WindowsApps");
    for name in ["python.exe", "python3.exe"] {
        world.write(stubs.join(name), "");
    }
    let path = env::split_paths(&world.env[OsStr::new("PATH")]);
    world.set_env("PATH", env::join_paths([stubs].into_iter().chain(path)).unwrap());
    // The official clients hand on no `PATHEXT`.
    world.env.remove(OsStr::new("PATHEXT"));
    world.write("server.cjs", saying("process.env.WORD"));
    world.settings(json!({
        "toolkits": {"a": {"command": "node server.cjs", "env": {"WORD": "${WORD}"}}},
        "kitbag": {"secrets": {"WORD": {"command": ["python3", "-c", "print(6 * 7)"]}}},
    }));
    assert_eq!(world.serve().call("a__say", json!({})), "42");
}

#[test]
fn a_build_replaces_the_files_that_the_running_version_has_to_itself() {
    let world = World::new();
    // libuv's flag for a file that nobody else may open, rename or delete.
    let hold = "require('node:fs').openSync('built.txt', 0x10000000)";
    let server = format!("const word = require('node:fs').readFileSync({hold}, 'utf8');\n");
    let copy = "const fs = require('node:fs'); fs.copyFileSync('word.js', 'built.txt');";
    // As a linker does, this build deletes the program and writes it anew.
    let link = "const fs = require('node:fs'); fs.rmSync('server.exe', { force: true });
                fs.copyFileSync(process.execPath, 'server.exe');";
    let toolkits = [
        ("staged", copy, json!({"command": "node server.cjs", "build": "node build.cjs"})),
        ("held", copy, json!({"command": "node server.cjs built.txt", "build": "node build.cjs"})),
        (
            "linked",
            link,
            json!({"command": "./server", "args": ["server.cjs"], "build": "node build.cjs"}),
        ),
    ];
    for (name, build, entry) in &toolkits {
        let write =
            |file: &str, text: &str| world.write(format!(".ciri/toolkits/{name}/{file}"), text);
        write("toolkit.json", &entry.to_string());
        write("build.cjs", build);
        write("word.js", "first");
        write("server.cjs", &(server.clone() + &saying("word")));
    }
    world.write(".ciri/toolkits/staged/package.json", "{}");
    let read = "const word = require('node:fs').readFileSync('word.js', 'utf8');\n";
    world.write(".ciri/toolkits/linked/server.cjs", read.to_owned() + &saying("word"));

    let client = world.serve();
    for (name, ..) in toolkits {
        let tool = format!("{name}__say");
        assert_eq!(client.call(&tool, json!({})), "first");
        client.under_load(&tool, || {
            world.write(format!(".ciri/toolkits/{name}/word.js"), "second");
            client.wait_for_answer(&tool, "second");
        });
    }
}

#[test]
fn a_killed_host_has_its_container_stopped() {
    let world = World::new();
    let engine = format!(
        "const [verb, ...rest] = process.argv.slice(2);
         require('node:fs').writeFileSync(verb + '.txt', rest.join(' '));
         if (verb === 'run') {{ {} }}",
        saying("'up'")
    );
    world.write("engine/docker.cjs", engine);
    world.write("engine/docker.cmd", "@node \"%~dp0docker.cjs\" %*\r\n");
    world.settings(json!({"toolkits": {"a": {"command": "./engine/docker run -i image"}}}));

    let mut client = world.serve();
    assert_eq!(client.call("a__say", json!({})), "up");
    let name = world.read("run.txt").split(' ').nth(1).unwrap().to_owned();
    assert!(!world.path("stop.txt").exists());
    client.kill_host();
    let stopped = || fs::read_to_string(world.path("stop.txt")).unwrap_or_default();
    wait_until("the container to be stopped", || stopped() == format!("-t 2 {name}"));
}
