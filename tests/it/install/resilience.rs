//! Installs and processes on a machine that is really used: kills, large data, odd permissions.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::Signal;

use super::{files_in, tiny_server};
use crate::support::*;

const PARTS: usize = 300;
const SECRET: &str = "hunter2-in-a-copy";

/// Makes `dist/` afresh: the server, a data file for it, and many parts that hold the version.
const BUILD: &str = r#"
const fs = require("fs");
const { version } = require("./package.json");
fs.rmSync("dist", { recursive: true, force: true });
fs.mkdirSync("dist");
fs.copyFileSync("server.txt", "dist/index.js");
fs.writeFileSync("dist/db.json", process.env.SEED ?? "[]");
for (let part = 100; part < 400; part++) fs.writeFileSync(`dist/${part}.js`, version);
"#;

impl World {
    fn with_many_outputs() -> Self {
        let world = Self::new();
        let parts = "[...Array(300).keys()].map((n) => require('fs').readFileSync(`dist/${n + 100}.js`, 'utf8'))";
        world.add("server.txt", &tiny_server(&format!("[...new Set({parts})].join()")));
        world.add("build.js", BUILD);
        world.version("1.0.0", "1.0.0");
        world
    }

    fn version(&self, version: &str, dep: &str) {
        let package = json!({
            "version": version,
            "scripts": {"build": "node build.js"},
            "dependencies": {"dep": self.tarball(dep)},
        });
        self.add("package.json", &package.to_string());
    }

    fn own(&self, file: &str) -> PathBuf {
        self.toolkit("a").join(file)
    }
}

#[test]
fn a_kill_anywhere_in_a_node_update_loses_no_data_and_shows_git_no_secret() {
    let world = World::with_many_outputs();
    world.program("git").args(["init", "-q"]).run().ok();
    world.write(".gitignore", "/.ciri/toolkits/a/.env\n");
    world.add(".env", &format!("TOKEN={SECRET}\n"));
    assert_eq!(world.answer_of("a__say"), "1.0.0");
    let data = ["dist/db.json", "dist/notes.txt", "node_modules/dep/memory.jsonl"];
    data.iter().for_each(|file| world.add(file, "[\"kept\"]"));

    let mut seed = 7_usize;
    for round in 1..=6 {
        let version = format!("1.0.{round}");
        world.version(&version, if round % 3 == 0 { &version } else { "1.0.0" });
        seed = (seed * 1103 + 12_345) % PARTS;
        let part = if round == 3 { PARTS - 1 } else { seed };
        let has_come = || match round {
            1 => {
                files_in(&world.path(".ciri/toolkits"))
                    .iter()
                    .filter(|it| it.join(".env").exists())
                    .count()
                    > 1
            }
            _ => world.read(world.own(&format!("dist/{}.js", part + 100))) == version,
        };
        let host = Process::spawn(&mut world.command(&["sync"]));
        while !has_come() && host.exited().is_none() {
            std::thread::sleep(std::time::Duration::from_micros(200));
        }
        let tree = if round == 1 { process::descendants(host.pid()) } else { vec![] };
        host.signal(Signal::SIGKILL);
        host.wait();
        tree.into_iter().for_each(process::wait_for_end);

        world.program("git").args(["grep", "--untracked", SECRET]).run().exits(1);
        assert_eq!(world.answer_of("a__say"), version);
        for file in data {
            assert_eq!(world.read(world.own(file)), "[\"kept\"]", "{file} in round {round}");
        }
    }
    world.kitbag(&["sync"]).ok();
    assert_eq!(files_in(&world.path(".ciri/toolkits")), [world.toolkit("a")]);
    assert_eq!(world.stores(), [] as [PathBuf; 0]);

    world.add(".env", "SEED=[1]\n");
    world.settings(json!({"toolkits": {"a": {"installEnv": ["SEED"]}}}));
    world.version("2.0.0", "1.0.6");
    let replaced = world.kitbag(&["sync"]).ok();
    assert_eq!(world.read(world.own("dist/db.json")), "[1]");
    let kept = files_under(&world.stores()[0].join("set-aside"));
    assert_eq!(world.read(&kept[0]), "[\"kept\"]");
    assert_contains(replaced.stderr, kept[0].to_str().unwrap());
}

#[test]
fn the_build_copy_of_a_removed_toolkit_is_swept() {
    let world = World::with_a(json!({}), json!({}));
    world.write(".ciri/toolkits/.kitbag-0123abcd-XXXXXX/.env", SECRET);
    let mark = "# kitbag builds here, and deletes this folder.\n*\n";
    world.write(".ciri/toolkits/.kitbag-0123abcd-XXXXXX/.gitignore", mark);
    let others = [".kitbag-my-notes/a.txt", ".kitbag-20260101-backup/.gitignore"]
        .map(|file| world.write(format!(".ciri/toolkits/{file}"), "*\n"));
    world.kitbag(&["sync"]).ok();
    assert_eq!(files_in(&world.path(".ciri/toolkits")).len(), 3);
    assert!(others.iter().all(|other| other.exists()));
}

#[test]
fn a_folder_s_data_is_neither_copied_for_a_build_nor_read_as_source() {
    let world = World::with_many_outputs();
    let checks =
        r#"if (!fs.lstatSync("pages").isSymbolicLink()) throw new Error("it was copied");"#;
    world.add("build.js", &format!("{BUILD}{checks}"));
    world.add(".gitignore", "pages\n");
    (0..600).for_each(|page| world.add(&format!("pages/{page}.html"), ""));
    fs::File::create(world.own("dump.sql")).unwrap().set_len(600 << 20).unwrap();
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(client.call_text("a__say", json!({})), "1.0.0");

    fs::File::create(world.own("dump.sql")).unwrap().set_len(601 << 20).unwrap();
    world.kitbag(&["sync"]).ok();
    assert_eq!(world.times("a", "building"), 1);
    assert!(process::resident_kib(client.process().pid()) < 200 << 10);
    assert_eq!(files_in(&world.own("pages")).len(), 600);
}

#[test]
fn a_node_folder_with_an_unreadable_subfolder_updates() {
    let world = World::with_many_outputs();
    world.add("private/key", "");
    let sync = || {
        if !nix::unistd::geteuid().is_root() {
            return world.kitbag(&["sync"]).ok();
        }
        // Without these capabilities, root is bound by file modes as anyone is.
        let mut command = world.program("setpriv");
        command.args(["--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]);
        command.args([env!("CARGO_BIN_EXE_kitbag"), "--project", ".", "sync"]).run().ok()
    };
    sync();
    let set_mode =
        |mode| fs::set_permissions(world.own("private"), PermissionsExt::from_mode(mode));
    set_mode(0o000).unwrap();
    world.version("1.0.1", "1.0.0");
    sync();
    set_mode(0o700).unwrap();
    assert_eq!(world.read(world.own("dist/100.js")), "1.0.1");
    assert!(world.own("private/key").exists());
}

#[test]
fn a_server_s_own_writes_do_not_restart_it() {
    let world = World::with_a(json!({}), json!({}));
    let writes = "import os, pathlib\nos.makedirs('cache', exist_ok=True)\n\
        for name in ['state.toml', 'cache/page.html']: pathlib.Path(name).write_text(str(os.getpid()))\n";
    world.replace(
        world.own("server.py"),
        "\nmain(json.loads(",
        &format!("\n{writes}main(json.loads("),
    );
    let client = world.serve_with(&["--watch"], Era::Legacy);
    client.wait_for_tool("a__echo");
    world.kitbag(&["sync"]).ok();
    assert!(world.own("cache/page.html").exists());
    assert_eq!(world.starts("a").len(), 1);
}

#[test]
fn kitbag_raises_its_open_file_limit_and_toolkits_keep_the_original() {
    let world = World::new();
    let server = world.scripted_entry("s", json!({"tools": ["echo"]}), json!({}));
    let seen = world.root.join("limits");
    let script = format!("ulimit -n >> {}; exec \"$@\"", seen.display());
    let args = json!(["-c", script, "sh", server["command"], "-S", server["args"][1]]);
    let toolkits = (0..15).map(|n| (format!("t{n}"), json!({"command": "sh", "args": args})));
    world.settings(json!({"toolkits": toolkits.collect::<Value>()}));
    let mut sync = world.program("sh");
    sync.args(["-c", "ulimit -Sn 40; exec \"$0\" --project . sync", env!("CARGO_BIN_EXE_kitbag")]);
    sync.run().ok();
    assert_eq!(world.read(seen), "40\n".repeat(15));
}

#[test]
fn at_the_hard_limit_of_open_files_toolkits_say_so_and_start_once_there_is_room() {
    let world = World::new();
    let names: Vec<_> = (0..12).map(|number| format!("t{number}")).collect();
    let entry = world.scripted_entry("s", json!({"tools": ["echo"]}), json!({}));
    let use_only = |names: &[String]| {
        let toolkits: Value = names.iter().map(|name| (name, entry.clone())).collect();
        world.settings(json!({"toolkits": toolkits}));
    };
    use_only(&names);
    let mut host = world.program("sh");
    host.args(["-c", "ulimit -n 48; exec \"$0\" --project . serve", env!("CARGO_BIN_EXE_kitbag")]);
    let client = Client::spawn(&mut host, Era::Legacy);
    wait_until("a refusal", || client.process().printed().contains("too many open files"));
    // Longer than a toolkit that fails by itself is tried for.
    holds_for(std::time::Duration::from_secs(5), "some wait", || client.tool_names().len() < 12);

    let listed = client.tool_names();
    let waiting = names.iter().find(|name| !listed.contains(&format!("{name}__echo"))).unwrap();
    use_only(std::slice::from_ref(waiting));
    client.wait_for_tool(&format!("{waiting}__echo"));
}

#[test]
fn a_child_that_leaves_its_group_costs_no_descriptor() {
    let world = World::with_a(json!({"tools": ["echo"]}), json!({}));
    let alive = world.write("../alive", "");
    let daemon = format!(
        "import os, time\nif not os.fork():\n    os.setsid()\n    \
         while os.path.exists({alive:?}): time.sleep(0.2)\n    os._exit(0)\n"
    );
    world.replace(
        world.own("server.py"),
        "\nmain(json.loads(",
        &format!("\n{daemon}main(json.loads("),
    );
    let client = world.serve_settled(Era::Legacy);
    let open = || process::open_descriptors(client.process().pid());
    let before = open();
    (0..5).for_each(|_| drop(world.kitbag(&["sync", "a"]).ok()));
    assert_eq!(world.starts("a").len(), 6);
    wait_until("the old pipes to close", || open() <= before);
}

#[test]
fn an_install_succeeds_although_npm_s_cache_has_lost_its_files() {
    let mut world = World::new();
    let cache = world.root.join("npm");
    world.set_env("npm_config_cache", &cache);
    world.program("npm").args(["cache", "add", "is-number@7.0.0"]).run().ok();
    fs::remove_dir_all(cache.join("_cacache/content-v2")).unwrap();
    let manifest = json!({"name": "a", "main": "index.js", "dependencies": {"is-number": "7.0.0"}});
    world.write(world.toolkit("a").join("package.json"), manifest.to_string());
    world.write(world.toolkit("a").join("index.js"), tiny_server("`${require('is-number')(7)}`"));

    assert_contains(world.answer_of("a__say"), "true");
    assert_contains(world.kitbag(&["logs", "a"]).ok().stdout, "this is tried again");
}

#[test]
fn a_build_is_not_repeated_for_a_failure_that_reads_like_one_of_npm_s_cache() {
    let world = World::new();
    let build = "echo run >> ~/builds; echo ENOENT in _cacache >&2; exit 1";
    world.add("package.json", &json!({"scripts": {"build": build}}).to_string());
    assert_contains(world.sync_failure(), "ENOENT in _cacache");
    assert_eq!(world.read(world.home.join("builds")), "run\n");
}

#[test]
fn a_cancelled_install_s_npm_has_ended_before_its_folder_is_deleted() {
    let mut world = World::new();
    // Like npm, this one does not end at once when it is asked to.
    let script = "trap '' TERM\necho $$ $PWD > ~/draft && mv ~/draft ~/began\n\
        while [ -e \"$PWD/package.json\" ]; do sleep 0.02; done\ntouch ~/outlived";
    world.wrap("npm", script);
    world.add("package.json", r#"{"dependencies": {"dep": "*"}}"#);
    let _host = world.serve(Era::Legacy);
    wait_until("npm to begin", || world.home.join("began").exists());
    let began = world.read(world.home.join("began"));
    let (pid, folder) = began.trim().split_once(' ').unwrap();

    world.settings(json!({"toolkits": {"a": {"enabled": false}}}));
    wait_until("the folder to go", || !std::path::Path::new(folder).exists());
    wait_until("npm to end", || !process::is_alive(pid.parse().unwrap()));
    assert!(!world.home.join("outlived").exists());
}

#[test]
fn a_folder_s_own_install_hook_does_not_run_if_the_user_ignores_scripts() {
    let mut world = World::new();
    world.set_env("npm_config_ignore_scripts", "true");
    let scripts = json!({
        "postinstall": "touch ~/ran", "prepare": "npm run build", "build": "cp server.txt index.js",
    });
    world.add("package.json", &json!({"scripts": scripts}).to_string());
    world.add("server.txt", &tiny_server("1"));
    assert_eq!(world.answer_of("a__say"), "1");
    assert!(!world.home.join("ran").exists());
}
