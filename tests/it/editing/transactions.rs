//! The commands that edit, when they are killed, suspended, run together, or given large files.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};
use std::path::{Path, PathBuf};

use nix::sys::signal::Signal;

use crate::clients::importing::read_json;
use crate::support::*;

const SETTINGS: &str = ".ciri/settings.json";

/// Cursor's own servers, each with a secret.
fn write_servers(world: &World, count: usize) {
    let server = |n| {
        let env = json!({"API_TOKEN": format!("s3cr3t-{n}")});
        (format!("s{n}"), json!({"command": "serve", "args": [format!("--id={n}")], "env": env}))
    };
    let servers: Value = (0..count).map(server).collect();
    world.write(world.home.join(".cursor/mcp.json"), json!({"mcpServers": servers}).to_string());
}

/// Every file, link and folder under `folder`, with what it holds.
fn tree(folder: &Path) -> BTreeMap<PathBuf, String> {
    let mut found = BTreeMap::new();
    for path in fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()) {
        if path.ends_with(".git") {
            continue;
        } else if !path.is_symlink() {
            found.extend(tree(&path));
        }
        found.insert(path.clone(), fs::read_to_string(path).unwrap_or_default());
    }
    found
}

#[cfg(target_os = "linux")]
mod killed {
    use std::process::Command;

    use super::*;
    use crate::support::tracer::Tracer;

    const SEED: usize = 11;
    const KILLS: usize = 12;

    /// A repository in which only ignored files hold secrets.
    fn repository() -> World {
        let world = World::without_harness();
        world.program("git").args(["init", "--quiet"]).run().ok();
        world.write(".gitignore", "/.mcp.json\n/.ciri/toolkits/own/.env\n");
        world
    }

    fn git_sees(world: &World) -> String {
        let listed =
            world.program("git").args(["ls-files", "--others", "--exclude-standard"]).run();
        let read = |name| fs::read_to_string(world.path(name)).unwrap_or_default();
        listed.ok().stdout.lines().map(|name| format!("{name}: {}\n", read(name))).collect()
    }

    /// The user's files, and whether the project is trusted.
    fn state(world: &World) -> (BTreeMap<PathBuf, String>, String) {
        // Any command first undoes what a killed one left.
        let trusted = world.bare(&["trust", "--list"]).run().ok().stdout;
        let mut files = tree(&world.project);
        for file in [".claude.json", ".cursor/mcp.json"].map(|it| world.home.join(it)) {
            files.extend(fs::read_to_string(&file).map(|text| (file, text)));
        }
        (files, trusted)
    }

    /// Kills `command` just before some of its changes to the file system, a different one each
    /// time. `KITBAG_KILL_EVERYWHERE=1` tries them all.
    fn kill_at_many_points(world: &World, command: impl Fn() -> Command) {
        let folders = [&world.project, &world.home];
        let saved = world.root.join("saved");
        fs::create_dir(&saved).unwrap();
        world.program("cp").arg("-a").args(folders).arg(&saved).run().ok();
        let reset = || {
            folders.iter().for_each(|folder| fs::remove_dir_all(folder).unwrap());
            let mut copy = world.program("cp");
            copy.current_dir(&saved).args(["-a", "project", "home", ".."]).run().ok();
        };
        let before = state(world);
        let points = Tracer::spawn(&mut command()).count_changes();
        let after = state(world);
        assert!(before != after && points > KILLS, "{points} changes");

        let everywhere = std::env::var_os("KITBAG_KILL_EVERYWHERE").is_some();
        let stride = if everywhere { 1 } else { points / KILLS };
        let mut undone = 0;
        for (round, point) in (SEED % stride..points).step_by(stride).enumerate() {
            println!("killed before change {point} of {points}");
            reset();
            let mut tracer = Tracer::spawn(&mut command());
            tracer.stop_before_change(point);
            drop(tracer);
            assert_lacks(git_sees(world), "s3cr3t");

            if round % 2 == 0 {
                let (mut files, trusted) = state(world);
                files.retain(|path, _| !path.to_string_lossy().contains("/.kitbag-"));
                let seen = (files, trusted);
                assert!(seen == before || seen == after, "neither all nor nothing: {seen:#?}");
                undone += usize::from(seen == before);
            }
            // A command that was killed after its last step has nothing left to do.
            let again = command().run();
            let is_done =
                ["already", "there is no toolkit"].iter().any(|it| again.stderr.contains(it));
            assert!(again.code == Some(0) || is_done && point + 12 >= points, "{again:#?}");
            assert_eq!(state(world), after);
            assert_eq!(tree(&world.home.join(".local/state/kitbag/transactions")), [].into());
        }
        assert!(undone > KILLS / 4);
    }

    #[test]
    fn an_import_into_a_harness_with_secrets() {
        let world = repository();
        write_servers(&world, 3);
        world.write(SETTINGS, "{\n  // Mine.\n  \"toolkits\": {}\n}\n");
        world.write(".ciri/.env", "OLD=s3cr3t-old\n");
        world.write(".ciri/.gitignore", ".env\n");
        kill_at_many_points(&world, || world.command(&["import"]));
    }

    #[test]
    fn the_first_import() {
        let world = repository();
        write_servers(&world, 3);
        kill_at_many_points(&world, || world.command(&["import"]));
    }

    #[test]
    fn the_first_add_of_a_repository() {
        let world = repository();
        let origin = world.root.join("weather");
        world.scripted_at(&origin, json!({}), json!({}));
        for step in ["init", "add .", "-c user.name=T -c user.email=t@example.com commit -m one"] {
            world.program("git").current_dir(&origin).args(step.split(' ')).run().ok();
        }
        let url = format!("file://{}", origin.display());
        let flags = ["-e", "TOKEN=s3cr3t-new", "--no-check"];
        kill_at_many_points(&world, || world.command(&[&["add", &url], &flags[..]].concat()));
    }

    #[test]
    fn a_connect_that_changes_two_files() {
        let world = repository();
        let entry =
            |name| world.scripted_entry(name, json!({}), json!({"env": {"TOKEN": "s3cr3t-1"}}));
        world.write(".mcp.json", json!({"mcpServers": {"a": entry("a")}}).to_string());
        let user = json!({"numStartups": 1, "mcpServers": {"b": entry("b")}});
        world.write(world.home.join(".claude.json"), user.to_string());
        for args in [&["import"][..], &["trust", "--yes"], &["sync"]] {
            world.kitbag(args).ok();
        }
        kill_at_many_points(&world, || world.bare(&["connect", "claude-code", "--replace"]));
    }

    #[test]
    fn a_remove_of_a_folder_and_its_entry() {
        let world = repository();
        world.scripted("own", json!({}));
        world.write(world.toolkit("own").join(".env"), "TOKEN=s3cr3t-own\n");
        world.settings(json!({"toolkits": {"own": {"idleTimeout": 1}, "other": {"command": "x"}}}));
        kill_at_many_points(&world, || world.command(&["remove", "own", "--yes"]));
    }

    #[test]
    fn whoever_waits_for_a_suspended_command_is_told_and_finds_it_undone() {
        let world = World::new();
        write_servers(&world, 2);
        let mut tracer = Tracer::spawn(&mut world.command(&["import"]));
        while !world.path(".ciri/.env").exists() {
            tracer.stop_before_change(0);
        }
        world.kitbag(&["add", "elsewhere", "--global", "--no-check", "--", "x"]).ok();
        world.kitbag(&["import", "--dry-run"]).ok();

        let waiting = Process::spawn(&mut world.command(&["add", "a", "--no-check", "--", "x"]));
        let holder = format!("waiting for `kitbag import` (process {})", tracer.pid());
        wait_until("a word", || waiting.printed().contains(&holder));
        drop(tracer);
        assert!(waiting.wait().success());
        assert_eq!(
            tree(&world.path(".ciri")).into_keys().collect::<Vec<_>>(),
            [world.path(".ciri/.gitignore"), world.path(SETTINGS)]
        );
    }
}

#[test]
fn an_add_that_is_killed_while_its_toolkit_starts_can_be_run_again() {
    let world = World::without_harness();
    let script = json!({"before": "os.path.exists('go') or sys.stdin.read()"});
    let entry = world.scripted_entry("a", script, json!({}));
    let server = [entry["command"].as_str().unwrap(), entry["args"][1].as_str().unwrap()];
    let add =
        || world.command(&[&["add", "a", "-e", "TOKEN=s3cr3t-1", "--"], &server[..]].concat());
    let first = Process::spawn(&mut add());
    wait_until("its entry", || world.path(SETTINGS).exists());
    first.signal(Signal::SIGKILL);
    first.wait();

    // What the user writes before the next command stays.
    world.replace(
        SETTINGS,
        "\"toolkits\": {",
        "\"toolkits\": {\"mine\": {\"command\": \"x\", \"enabled\": false},",
    );
    world.write("go", "");
    assert_contains(add().run().ok().stderr, "`kitbag add a` was killed, and has been undone");
    assert_eq!(world.read(".ciri/.env"), "# kitbag: A_TOKEN was given to a\nA_TOKEN=s3cr3t-1\n");
    assert_contains(world.read(SETTINGS), "mine");
    world.bare(&["call", "a__whoami"]).run().ok();
}

#[test]
fn imports_at_once_come_to_one_import() {
    let world = World::without_harness();
    write_servers(&world, 20);
    let reports = std::thread::scope(|scope| {
        let import = || world.bare(&["import", "--json"]).run().ok().stdout;
        [(); 6].map(|()| scope.spawn(import)).map(|it| it.join().unwrap())
    });
    assert_eq!(reports.concat().matches("\"imported\"").count(), 20);
    assert_eq!(
        read_json(&world, world.core.join("settings.json"))["toolkits"].as_object().unwrap().len(),
        20
    );
    assert_eq!(world.read(world.core.join(".env")).matches("=s3cr3t-").count(), 20);
}

#[test]
fn the_user_s_hidden_files_stay_whatever_they_are_called() {
    let world = World::with_a(json!({}), json!({}));
    let own = [
        ".ciri/toolkits/.new-backup/notes",
        ".ciri/toolkits/.add-github/notes",
        ".ciri/toolkits/.kitbag-backup/notes",
        ".ciri/toolkits/.kitbag-0123456789abcdef01234567/notes",
        ".ciri/.kitbag/id",
        ".ciri/.kitbag-backup",
        ".kitbag-config",
    ];
    for name in own {
        world.write(name, "mine");
    }
    world.write(".ciri/toolkits/.kitbag-backup/.gitignore", "*\n");
    world.kitbag(&["disable", "a"]).ok();
    world.kitbag(&["remove", "a", "--yes"]).ok();
    assert_eq!(own.map(|name| world.read(name)), ["mine"; 7]);
}

#[test]
fn a_remove_that_was_killed_under_the_first_release_is_undone() {
    let world = World::new();
    let hidden = world.toolkit(".kitbag-aB3dE6/discarded");
    world.scripted_at(&hidden, json!({}), json!({}));
    let step = json!({
        "path": world.toolkit("a").as_os_str(), "action": {"Discard": hidden.as_os_str()},
    });
    let record = json!({
        "version": 1, "process": 1, "command": "remove a", "base": world.project.as_os_str(),
        "is_committed": false, "steps": [step],
    });
    let journal = world.home.join(".local/state/kitbag/transactions/.kitbag-fG7hJ8");
    world.write(journal.join("journal.json"), record.to_string());

    assert_contains(world.kitbag(&["call", "a__whoami"]).ok().stderr, "has been undone");
    assert!(!journal.exists() && !world.toolkit(".kitbag-aB3dE6").exists());
}

#[test]
fn owners_permissions_and_links_stay() {
    let world = World::new();
    let real = world.write("shared/settings.json", "{}");
    symlink(&real, world.path(SETTINGS)).unwrap();
    symlink("../shared/values", world.path(".ciri/.env")).unwrap();
    fs::set_permissions(&real, fs::Permissions::from_mode(0o600)).unwrap();
    // Only root can edit another user's file.
    if nix::unistd::geteuid().is_root() {
        for path in [&real, &world.path("shared"), &world.path(".ciri")] {
            chown(path, Some(4321), Some(4322)).unwrap();
        }
    }
    let owner = |path: &Path| fs::metadata(path).map(|it| (it.uid(), it.gid())).unwrap();
    let user = owner(&real);
    world.kitbag(&["add", "a", "-e", "TOKEN=s3cr3t-1", "--no-check", "--", "x"]).ok();
    world.kitbag(&["new", "b", "--typescript"]).ok();

    assert!(world.path(SETTINGS).is_symlink() && world.path(".ciri/.env").is_symlink());
    assert_eq!(world.read("shared/.gitignore"), "values\n");
    assert_eq!(fs::metadata(&real).unwrap().mode() & 0o777, 0o600);
    for path in tree(&world.project).keys() {
        assert_eq!(owner(path), user, "{}", path.display());
    }
    fs::set_permissions(&real, fs::Permissions::from_mode(0o400)).unwrap();
    assert_contains(world.kitbag(&["disable", "a"]).exits(2).stderr, "read-only");
}

#[test]
fn many_servers_and_a_large_file_change_only_where_they_should() {
    let world = World::without_harness();
    write_servers(&world, 250);
    world.bare(&["import"]).run().ok();
    assert_eq!(world.read(world.core.join(".env")).matches("=s3cr3t-").count(), 250);

    let history = json!({"history": vec![json!({"display": "é\n\"hi\"", "pasted": {}}); 20]});
    let mut projects: Value = (0..1000).map(|n| (format!("/p/{n}"), history.clone())).collect();
    projects["/p/7"]["mcpServers"] = json!({"far": {"command": "far"}});
    let mut state =
        json!({"a": 1, "mcpServers": {"b": {"command": "b"}}, "projects": projects, "z": []});
    let file = world.write(world.home.join(".claude.json"), format!("{state:#}"));
    assert_contains(world.bare(&["import", "claude-code"]).run().ok().stderr, "--project /p/7");
    world.bare(&["connect", "claude-code"]).run().ok();

    let registered = read_json(&world, &file)["mcpServers"]["kitbag"].take();
    assert_eq!(registered["args"], json!(["serve"]));
    state["mcpServers"]["kitbag"] = registered;
    let expected = format!("{state:#}").replace("[\n        \"serve\"\n      ]", "[\"serve\"]");
    assert!(world.read(&file) == expected);
}
