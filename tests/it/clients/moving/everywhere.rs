//! Several clients and projects at once, entries that git may see, and uninstalling.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn git(world: &World, args: &str) -> String {
    world.program("git").args(args.split(' ')).run().ok().stdout
}

fn put_kitbag_on_path(world: &mut World) {
    let folder = world.root.join("bin");
    fs::create_dir(&folder).unwrap();
    symlink(env!("CARGO_BIN_EXE_kitbag"), folder.join("kitbag")).unwrap();
    let path = world.env[std::ffi::OsStr::new("PATH")].to_str().unwrap().to_owned();
    world.set_env("PATH", format!("{}:{path}", folder.display()));
}

#[test]
fn several_clients_are_connected_though_one_of_them_cannot_be() {
    let world = World::without_harness();
    world.write(world.home.join(".gemini/settings.json"), "{");
    let flags = ["--builder", "--watch", "--scripts"];
    let mut connect = world.bare(&["connect", "cursor", "gemini", "codex", "--json"]);
    let reports = connect.args(flags).run().exits(2).json()["clients"].take();
    assert_contains(&reports[1]["error"], "settings.json");
    let args = json!(["serve", "--builder", "--watch", "--scripts"]);
    let cursor = read_json(&world, world.home.join(".cursor/mcp.json"));
    assert_eq!(cursor["mcpServers"]["kitbag"]["args"], args);
    let codex = read_toml(&world, &world.home.join(".codex/config.toml"));
    assert_eq!(codex["mcp_servers"]["kitbag"]["args"], args);
}

#[test]
fn git_gets_a_portable_entry_and_not_one_with_this_machine_s_paths() {
    let mut world = World::new();
    put_kitbag_on_path(&mut world);
    world.scripted("a", json!({}));
    git(&world, "init -q");
    assert_contains(
        world.bare(&["connect", "cursor", "--portable"]).run().exits(2).stderr,
        "kitbag trust",
    );
    world.bare(&["trust", "--yes"]).run().ok();
    let rules = world.read(".git/info/exclude");

    assert_contains(world.bare(&["connect", "cursor"]).run().ok().stderr, "--portable");
    assert_lacks(git(&world, "status --porcelain"), ".cursor");
    world.bare(&["disconnect", "cursor"]).run().ok();
    assert_eq!(world.read(".git/info/exclude"), rules);

    world.bare(&["connect", "cursor"]).run().ok();
    world.bare(&["connect", "cursor", "claude-code", "--portable"]).run().ok();
    git(&world, "add --all");
    for file in [".cursor/mcp.json", ".mcp.json"] {
        let staged = git(&world, &format!("show :{file}"));
        assert_lacks(&staged, "/");
        let entry = serde_json::from_str::<Value>(&staged).unwrap()["mcpServers"]["kitbag"].take();
        assert_eq!((&entry["command"], &entry["args"]), (&json!("kitbag"), &json!(["serve"])));
    }
    Client::spawn(world.program("kitbag").arg("serve"), Era::Legacy).wait_for_tool("a__whoami");
    assert_eq!(world.bare(&["connect", "cursor", "--json"]).run().ok().json()["changed"], false);
    world.bare(&["connect", "windsurf", "--portable"]).run().exits(2);

    world.write(".zed/settings.json", "{}");
    git(&world, "add .zed");
    let report = world.bare(&["connect", "zed", "--json"]).run().ok().json();
    assert_contains(&report["warnings"], "git tracks");
}

#[test]
fn doctor_names_another_version_and_runs_no_stranger_s_program() {
    let world = World::without_harness();
    let ran = world.root.join("ran");
    let program = |path: &str, script: String| {
        let file = world.write(world.root.join(path), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        json!({"mcpServers": {"kitbag": {"command": file, "args": ["serve"]}}})
    };
    write_home(&world, ".cursor/mcp.json", program("old/kitbag", "echo kitbag 0.1.0".into()));
    world.write(
        ".mcp.json",
        program("project/kitbag", format!("touch {}", ran.display())).to_string(),
    );
    let printed = world.bare(&["doctor"]).run().stdout;
    assert_contains(&printed, "starts kitbag 0.1.0");
    assert_contains(&printed, "kitbag connect cursor");
    assert!(!ran.exists());
    world.bare(&["connect", "cursor"]).run().ok();
    assert_lacks(world.bare(&["doctor"]).run().stdout, "0.1.0");
}

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux enforces the sandbox")]
fn after_the_documented_steps_no_client_starts_kitbag_and_data_and_secrets_are_named() {
    let mut world = World::without_harness();
    put_kitbag_on_path(&mut world);
    let own = json!({"mcpServers": {"notes": notes(&world, json!({"env": {"NOTES_TOKEN": "a-secret-value"}}))}});
    let originals =
        [".claude.json", ".cursor/mcp.json"].map(|file| write_home(&world, file, own.clone()));
    let before = originals.each_ref().map(|file| world.read(file));
    world.bare(&["import"]).run().ok();
    let everyone = [
        "claude-code",
        "claude-desktop",
        "cline",
        "codex",
        "copilot",
        "cursor",
        "gemini",
        "opencode",
        "vscode",
        "windsurf",
        "zed",
    ];
    world.bare(&["connect", "--replace"]).args(everyone).run().ok();

    // A sandboxed server's home folder is its data.
    let saves = "import os; open(os.path.expanduser('~/saved'), 'w').write('mine')\n";
    for (name, flags) in [("first", &[][..]), ("second", &["--portable"]), ("gone", &[])] {
        world.project = world.root.join(name);
        world.scripted_with(name, json!({"journal": null}), json!({"sandbox": true}));
        let server = world.toolkit(name).join("server.py");
        world.write(
            &server,
            world.read(&server).replace("\nmain(json", &format!("\n{saves}main(json")),
        );
        world.bare(&["trust", "--yes"]).run().ok();
        let clients = ["claude-code", "codex", "copilot", "cursor", "opencode", "vscode"];
        world.bare(&["connect"]).args(clients).args(flags).run().ok();
    }
    fs::remove_dir_all(&world.project).unwrap();
    world.project = world.root.join("first");
    world.bare(&["sync"]).run().ok();
    world.project = world.root.join("project");

    let starting_kitbag = |world: &World| {
        let skipped =
            ["home/.local", "home/.cache", "home/.npm", "home/.config/pip", "home/.config/uv"];
        let mut grep = world.program("find");
        grep.current_dir(&world.root).args(["home", "first", "second"]);
        for folder in skipped {
            grep.args(["-path", folder, "-prune", "-o"]);
        }
        grep.args([
            "-name", ".ciri", "-prune", "-o", "-type", "f", "-exec", "grep", "-l", "kitbag", "{}",
            "+",
        ]);
        grep.run().stdout.lines().count()
    };
    let connected = starting_kitbag(&world);
    assert!(connected > 20, "{connected}");
    let report = world.bare(&["disconnect", "--all", "--dry-run", "--json"]).run().ok().json();
    assert_eq!(starting_kitbag(&world), connected);
    assert_eq!(report["secrets"], json!([world.core.join(".env")]));

    let manual = fs::read_to_string(repository().join("docs/guides/upgrading.md")).unwrap();
    let (_, section) = manual.split_once("\n## Uninstall\n").unwrap();
    let steps = section.split("```").nth(1).unwrap().strip_prefix("sh").unwrap();
    let output = world.program("sh").args(["-ec", steps]).run().ok();
    assert_eq!(starting_kitbag(&world), 0);
    assert_eq!(originals.each_ref().map(|file| world.read(file)), before);
    assert_contains(&output.stdout, "Cursor loses `first`,");
    assert_contains(&output.stdout, "Zed loses `notes`,");
    assert_contains(&output.stderr, "gone is no longer there");

    let data = PathBuf::from(report["data"][0]["path"].as_str().unwrap());
    assert_eq!(world.read(data.join("saved")), "mine");
    assert_contains(world.read(world.core.join(".env")), "a-secret-value");
    for place in [data, world.core.join(".env")] {
        assert_contains(&output.stdout, place.to_str().unwrap());
    }
}
