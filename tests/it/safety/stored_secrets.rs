//! A secret that kitbag stores goes only to a file that git ignores and only its owner can read.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::clients::importing::write_servers;
use crate::support::*;

const SECRET: &str = "s3cr3t-of-mine";
const GIVEN: &str = "TOKEN=s3cr3t-of-mine";

/// Has git track all that it does not ignore in the folder, and gives the content of those files.
pub fn stage_all(world: &World, folder: &Path) -> String {
    let git = |args: &[&str]| world.program("git").current_dir(folder).args(args).run().ok().stdout;
    git(&["init", "--quiet"]);
    git(&["add", "--all"]);
    git(&["diff", "--cached", "--text"])
}

pub fn mode(world: &World, file: impl AsRef<Path>) -> u32 {
    fs::metadata(world.path(file)).unwrap().permissions().mode() & 0o777
}

#[track_caller]
fn assert_private(world: &World, file: impl AsRef<Path>, repository: &Path) {
    assert_contains(world.read(&file), SECRET);
    assert_eq!(mode(world, &file), 0o600);
    assert_lacks(stage_all(world, repository), SECRET);
}

fn add(world: &World, flags: &[&str]) -> Output {
    world.kitbag(&[&["add", "a", "-e", GIVEN, "--no-check"], flags, &["--", "x"]].concat())
}

/// A toolkit that writes its `TOKEN` to the file `seen` and to its log as it starts.
fn telling_entry(world: &World, keys: Value) -> Value {
    let mut entry = world.scripted_entry("a", json!({}), keys);
    let script = r#"echo "$TOKEN" > "$0"; echo "token $TOKEN" >&2; exec "$@""#;
    let mut args =
        vec![json!("-c"), json!(script), json!(world.root.join("seen")), entry["command"].take()];
    args.extend(entry["args"].as_array().unwrap().clone());
    entry["command"] = json!("sh");
    entry["args"] = json!(args);
    entry
}

fn wait_to_see(world: &World, value: &str) {
    let seen = || fs::read_to_string(world.root.join("seen")).unwrap_or_default();
    wait_until(value, || seen().trim() == value);
}

#[test]
fn beside_a_tracked_env_a_secret_goes_to_env_local_and_stays_the_toolkit_s() {
    let mut world = World::new();
    world.write(".ciri/.env", "REGION=eu\n");
    stage_all(&world, &world.project);
    let entry = telling_entry(&world, json!({}));
    let mut add = world.command(&["add", "a", "-e", GIVEN, "--", "sh"]);
    add.args(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    assert_contains(add.run().ok().stderr, ".ciri/.env.local");
    assert_eq!(world.read(".ciri/.env"), "REGION=eu\n");
    assert_private(&world, ".ciri/.env.local", &world.project);

    // Neither the shell nor a teammate's line displaces it, and neither stands in for it.
    world.set_env("A_TOKEN", "the-shell-s");
    world.write(".ciri/.env", "A_TOKEN=a-teammate-s\n");
    fs::remove_file(world.root.join("seen")).unwrap();
    world.kitbag(&["sync", "a"]).ok();
    wait_to_see(&world, SECRET);
    let log = world.kitbag(&["logs", "a"]).ok().stdout;
    assert_contains(&log, "token ***");
    assert_lacks(&log, SECRET);
    world.replace(".ciri/.env.local", &format!("A_{GIVEN}"), "");
    world.wait_for_error("a", ".env.local");
}

#[test]
fn env_local_wins_and_is_watched_in_a_harness_and_in_a_folder() {
    let world = World::new();
    let keys = json!({"env": {"TOKEN": "${SHARED}"}, "start": "eager"});
    world.settings(json!({"toolkits": {"a": telling_entry(&world, keys)}}));
    world.write(world.core.join(".env.local"), "SHARED=core-local\n");
    let _client = world.serve_settled(Era::Legacy);
    wait_to_see(&world, "core-local");
    for (file, value) in [(".env", "usual"), (".env.local", "local"), (".env.local", "edited")] {
        world.write(Path::new(".ciri").join(file), format!("SHARED={value}\n"));
        wait_to_see(&world, value);
    }
    world.write(".ciri/.env.local", "SHARED=\"open\n");
    world.wait_for_error("a", ".env.local:1");

    let entry = telling_entry(&world, json!({"start": "eager"}));
    world.write(world.toolkit("b").join(".env"), "TOKEN=folder\n");
    world.write(world.toolkit("b").join("toolkit.json"), entry.to_string());
    wait_to_see(&world, "folder");
    world.write(world.toolkit("b").join(".env.local"), "TOKEN=folder-local\n");
    wait_to_see(&world, "folder-local");
}

#[test]
fn whatever_gitignore_says_and_however_wide_the_mode_the_file_becomes_private() {
    for rules in ["", "# .env", ".env\n!.env*\n", "*\n!.e?v\n", ".env/\n", ".{env,x}\n"] {
        let world = World::new();
        stage_all(&world, &world.project);
        world.write(".gitignore", "!.env\n");
        world.write(".ciri/.gitignore", rules);
        let file = world.write(".ciri/.env", "MINE=1\n");
        fs::set_permissions(&file, fs::Permissions::from_mode(0o664)).unwrap();
        add(&world, &[]).ok();
        assert_private(&world, file, &world.project);
    }
}

#[test]
fn nothing_is_written_through_a_link_to_a_tracked_file() {
    let world = World::new();
    world.write("defaults.env", "REGION=eu\n");
    stage_all(&world, &world.project);
    symlink("../defaults.env", world.path(".ciri/.env")).unwrap();
    add(&world, &[]).ok();
    assert_private(&world, ".ciri/.env.local", &world.project);
}

#[test]
fn with_no_private_place_nothing_is_added() {
    let world = World::new();
    world.write(".ciri/.env", "");
    world.write(".ciri/.env.local", "");
    stage_all(&world, &world.project);
    assert_contains(add(&world, &[]).exits(2).stderr, "git rm --cached");
    assert_lacks(stage_all(&world, &world.project), SECRET);
    assert!(!world.path(".ciri/settings.json").exists());

    // git reads no `.gitignore` that is a link.
    let world = World::new();
    symlink(world.write("rules", ".env\n"), world.path(".ciri/.gitignore")).unwrap();
    stage_all(&world, &world.project);
    assert_contains(add(&world, &[]).exits(2).stderr, "git would commit");
    assert!(!world.path(".ciri/.env").exists());
}

#[test]
fn a_home_folder_in_git_gets_no_secret_of_core_s_nor_of_a_backup_or_record() {
    let world = World::without_harness();
    world.write(world.home.join(".gitignore"), "/.cursor\n/.cache\n");
    world.write(world.home.join(".local/state/kitbag/.gitignore"), "*\n!*/\n!*.bak\n!*.json");
    world.write(world.core.join(".env"), "REGION=eu\n");
    stage_all(&world, &world.home);
    let server = world.scripted_entry("a", json!({}), json!({"env": {"TOKEN": SECRET}}));
    write_servers(&world, world.home.join(".cursor/mcp.json"), json!({"a": server}));
    world.bare(&["import"]).run().ok();
    world.bare(&["connect", "cursor", "--replace"]).run().ok();
    assert_lacks(world.read(world.home.join(".cursor/mcp.json")), SECRET);
    assert_private(&world, world.core.join(".env.local"), &world.home);
}

#[test]
fn whatever_comes_first_to_the_state_folder_is_hidden_from_git() {
    let assert_hidden = |world: &World, first: &str| {
        wait_until(first, || world.home.join(".local/state/kitbag").join(first).exists());
        assert_lacks(stage_all(world, &world.home), "a/.local/state");
    };
    let mut world = World::new();
    world.set_env("KITBAG_PEER_LOOKUP", "0");
    let host = world.serve_http(&[]);
    // The refusal of a stranger names the owner's token, and so makes it.
    let mut stranger = TcpStream::connect(("127.0.0.1", host.port)).unwrap();
    write!(stranger, "GET /metrics HTTP/1.1\r\nhost: 127.0.0.1:{}\r\n\r\n", host.port).unwrap();
    assert_hidden(&world, "http/v1/token");

    for (first, command) in [
        ("logs", &["sync"][..]),
        ("history", &["call", "a__whoami"]),
        ("trust", &["trust", "--yes"]),
        ("transactions", &["disable", "a"]),
    ] {
        let script = json!({"before": "print('hello', file=sys.stderr)"});
        let world = World::with_a(script, json!({"isolate": false}));
        world.kitbag(command).ok();
        assert_hidden(&world, first);
    }
}

#[test]
fn a_lone_settings_file_keeps_a_secret_out_of_a_tracked_file_too() {
    let world = World::without_harness();
    world.write("mcp.json", "{}");
    world.write(".env.example", "TOKEN=\n");
    stage_all(&world, &world.project);
    let add = ["--config", "mcp.json", "add", "example", "-e", GIVEN, "--no-check", "--", "x"];
    world.bare(&add).run().ok();
    assert_private(&world, ".env.example.local", &world.project);
    assert_contains(world.read("mcp.json"), ".env.example.local");
}

#[test]
fn a_new_folder_keeps_a_secret_out_of_an_env_that_git_still_tracks() {
    let world = World::new();
    world.write(world.toolkit("pets").join(".env"), "");
    stage_all(&world, &world.project);
    fs::remove_dir_all(world.toolkit("pets")).unwrap();
    let paths = json!({"/pets": {"get": {"operationId": "list", "responses": {}}}});
    let api =
        json!({"openapi": "3.0.0", "info": {"title": "Pets", "version": "1"}, "paths": paths});
    world.write("api.json", api.to_string());
    world.kitbag(&["new", "pets", "--openapi", "api.json", "--env", &format!("PETS_{GIVEN}")]).ok();
    assert_private(&world, world.toolkit("pets").join(".env.local"), &world.project);
}

#[test]
fn doctor_checks_env_local_and_remove_takes_out_what_was_given() {
    let world = World::new();
    world.write(".ciri/.env", "");
    stage_all(&world, &world.project);
    world.write(".ciri/.env.local", "MINE=1\n");
    add(&world, &[]).ok();
    world.write(".ciri/.gitignore", "");
    assert_contains(world.kitbag(&["doctor"]).all(), ".env.local holds secrets, and git does not");

    let report = world.kitbag(&["remove", "a", "--json"]).ok().json();
    assert_eq!(report["unusedVariables"], json!(["A_TOKEN"]));
    assert_eq!(world.read(".ciri/.env.local"), "MINE=1\n");
    let backups = files_under(&world.home.join(".local/state/kitbag/backups"));
    assert!(backups.iter().any(|it| world.read(it).contains(SECRET) && mode(&world, it) == 0o600));

    // A value stays for as long as another entry refers to it.
    add(&world, &[]).ok();
    let other = json!({"toolkits": {"b": {"command": "x", "env": {"T": "${A_TOKEN}"}}}});
    world.write(".ciri/settings.local.json", other.to_string());
    world.kitbag(&["remove", "a"]).ok();
    assert_private(&world, ".ciri/.env.local", &world.project);
}

#[test]
fn a_value_that_a_bundle_marks_as_sensitive_is_a_secret_under_any_name() {
    let world = World::new();
    let config = json!({"command": "x", "env": {"LOGIN": "${user_config.who}"}});
    let server = json!({"type": "binary", "entry_point": "x", "mcp_config": config});
    let manifest =
        json!({"name": "a", "server": server, "user_config": {"who": {"sensitive": true}}});
    world.write(world.root.join("manifest.json"), manifest.to_string());
    let mut pack = world.program(tools::python());
    pack.args(["-m", "zipfile", "-c", "../a.mcpb", "../manifest.json"]).run().ok();
    world.kitbag(&["add", "../a.mcpb", "-e", &format!("LOGIN={SECRET}"), "--no-check"]).ok();
    assert_private(&world, ".ciri/.env", &world.project);
}

#[test]
fn the_text_around_a_reference_in_a_secret_is_stored_too() {
    let world = World::new();
    let given = format!("API_TOKEN={SECRET}${{y}}tail");
    let flag = format!("--password=${{y}}{SECRET}");
    let kept = ["AUTH=Bearer ${T}", "KEY=${T}", "SECRET=${U}:${P}", "CREDENTIALS=${HOME}/k.json"];
    let mut add = world.command(&["add", "a", "--no-check", "-e", &given]);
    for variable in kept {
        add.args(["-e", variable]);
    }
    add.args(["--", "x", &flag]).run().ok();
    assert_private(&world, ".ciri/.env", &world.project);
    let settings = world.read(".ciri/settings.json");
    assert_contains(&settings, "\"${A_API_TOKEN}${y}${A_API_TOKEN_2}\"");
    for (name, value) in kept.map(|variable| variable.split_once('=').unwrap()) {
        assert_contains(&settings, &format!("\"{name}\": \"{value}\""));
    }
}

#[test]
fn an_env_with_other_hard_links_is_left_alone() {
    let world = World::new();
    let tracked = world.write("app.env", "REGION=eu\n");
    fs::set_permissions(&tracked, fs::Permissions::from_mode(0o644)).unwrap();
    stage_all(&world, &world.project);
    for name in [".ciri/.env", ".ciri/.env.local"] {
        fs::hard_link(&tracked, world.path(name)).unwrap();
    }
    assert_contains(add(&world, &[]).stderr, "has other hard links");

    fs::remove_file(world.path(".ciri/.env.local")).unwrap();
    add(&world, &[]).ok();
    assert_private(&world, ".ciri/.env.local", &world.project);
    assert_eq!(mode(&world, "app.env"), 0o644);
    fs::write(&tracked, "REGION=us\n").unwrap();
    assert_eq!(world.read(".ciri/.env"), "REGION=us\n");
}
