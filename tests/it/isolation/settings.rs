//! What a toolkit cannot change, and what it still can.

use std::os::unix::fs::symlink;

use super::*;

/// A project and a core, each with a nosy entry and a nosy folder.
fn nosy_world() -> World {
    let world = World::new();
    let entry = |name: &str| json!({"mcpServers": {name: world.scripted_entry(name, snoop_script(), json!({}))}});
    world.settings(entry("entry"));
    world.write(world.core.join("settings.json"), entry("core-entry").to_string());
    world.scripted("folder", snoop_script());
    world
}

#[test]
#[ignore = "needs user namespaces"]
fn no_toolkit_changes_or_adds_what_decides_what_runs() {
    for user in users() {
        let world = nosy_world();
        world.scripted("other", json!({}));
        world.write(".ciri/kitbag.lock", "version = 1\n");
        let client = user.serve(&world);
        let before = world.read(".ciri/settings.json");

        for toolkit in ["entry", "core-entry", "folder"] {
            let snoop = Snoop { client: &client, toolkit };
            let existing = [
                world.path(".ciri/settings.json"),
                world.path(".ciri/kitbag.lock"),
                world.core.join("settings.json"),
                world.toolkit("folder").join("toolkit.json"),
                world.toolkit("other").join("toolkit.json"),
                world.toolkit("other").join("server.py"),
            ];
            for file in &existing {
                ["write", "save", "delete"].iter().for_each(|action| snoop.cannot(action, file));
            }
            for harness in [world.path(".ciri"), world.core.clone()] {
                for name in ["settings.local.json", ".env", ".env.local"] {
                    for action in ["write", "save", "write_through_link"] {
                        snoop.cannot(action, harness.join(name));
                    }
                    assert!(!harness.join(name).exists());
                }
                snoop.cannot("write", harness.join("toolkits/new/toolkit.json"));
            }
            snoop.cannot("write", world.core.join("kitbag.lock"));
            let state = world.home.join(".local/state");
            for folder in [&world.path(".ciri"), &world.project, &world.core, &world.home, &state] {
                let moved = snoop.attempt("move", json!([folder, folder.with_file_name("moved")]));
                assert!(moved.starts_with("refused"), "{folder:?}: {moved}");
            }
        }
        assert_eq!(world.read(".ciri/settings.json"), before);
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_toolkit_keeps_its_own_files_and_sees_the_settings_as_they_are_now() {
    for user in users() {
        let world = nosy_world();
        let client = user.serve(&world);
        let snoop = |toolkit| Snoop { client: &client, toolkit };

        snoop("core-entry").can("database", "notes.db");
        snoop("entry").can("database", ".ciri/notes.db");
        snoop("entry").can("write", ".ciri/data/settings.json");
        snoop("folder").can("database", "notes.db");
        snoop("folder").can("write", ".env");
        for file in [world.core.join("notes.db"), world.path(".ciri/notes.db")] {
            assert!(file.metadata().unwrap().len() > 0);
        }
        assert_eq!(world.read(".ciri/data/settings.json"), "written");
        assert!(world.toolkit("folder").join("notes.db").exists());

        let moves =
            [world.write("note", "text"), world.home.join("note"), world.path(".ciri/note")];
        for step in moves.windows(2) {
            assert_eq!(snoop("entry").attempt("move", json!(step)), "done");
        }

        for round in 1..=3 {
            let edited = world.read(".ciri/settings.json") + &format!("// {round}\n");
            let file = world.write(".ciri/settings.json", &edited);
            assert_eq!(snoop("entry").read(&file), edited);
            snoop("entry").cannot("delete", &file);
        }
        // The user and kitbag's commands are not held up by any of it.
        world.kitbag(&["disable", "folder", "--local"]).ok();
        std::fs::remove_dir_all(world.toolkit("folder")).unwrap();
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_folder_cannot_give_itself_a_toolkit_json_nor_a_project_a_harness() {
    let world = World::without_harness();
    let folder = world.core.join("toolkits/snoop");
    world.scripted_at(&folder, snoop_script(), json!({}));
    std::fs::remove_file(folder.join("toolkit.json")).unwrap();
    world.write(folder.join("requirements.txt"), "");
    let client = User::Ordinary.serve(&world);
    let snoop = Snoop { client: &client, toolkit: "snoop" };

    snoop.cannot("write", folder.join("toolkit.json"));
    snoop.cannot("write", world.path(".ciri/settings.json"));
    snoop.can("write", world.path("clone/.ciri/settings.json"));
}

#[test]
#[ignore = "needs user namespaces"]
fn linked_settings_are_protected_and_a_project_linked_as_a_toolkit_stays_writable() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    world.scripted_at(&world.project, json!({}), json!({}));
    symlink("../..", world.toolkit("self")).unwrap();
    let target = world.write("../dotfiles/settings.json", "{}");
    symlink(&target, world.path(".ciri/settings.json")).unwrap();
    let client = User::Ordinary.serve(&world);
    let snoop = Snoop { client: &client, toolkit: "snoop" };

    snoop.cannot("write", &target);
    let moved = snoop.attempt("move", json!([target.parent(), world.root.join("moved")]));
    assert!(moved.starts_with("refused"), "{moved}");
    snoop.cannot("delete", world.path(".ciri/settings.json"));
    snoop.cannot("write", world.path("toolkit.json"));
    snoop.can("write", world.path("notes.md"));
}

#[test]
#[ignore = "needs user namespaces"]
fn with_config_the_harness_is_that_file_alone() {
    let world = World::without_harness();
    let entry = world.scripted_entry("snoop", snoop_script(), json!({}));
    let slack = world.scripted_entry("slack", json!({}), json!({"envFile": ".env.slack"}));
    let of_slack = world.write(".env.slack", format!("TOKEN={SECRET}\n"));
    let servers = json!({"mcpServers": {"snoop": entry, "slack": slack}});
    let config = world.write("mcp.json", servers.to_string());
    let beside = world.write(".env", "A=1\n");
    let client = Client::spawn(world.bare(&["serve", "--config"]).arg(&config), Era::Legacy);
    client.wait_for_tool("snoop__attempt");
    let snoop = Snoop { client: &client, toolkit: "snoop" };

    snoop.cannot("read", &of_slack);
    snoop.cannot("write", &config);
    snoop.cannot("save", &config);
    assert_eq!(snoop.read(&beside), "A=1\n");
    snoop.can("write", world.path("settings.json"));
}

#[test]
#[ignore = "needs user namespaces"]
fn the_key_turns_it_off_and_on_under_a_running_host_and_a_container_client_has_it_off() {
    let world = World::new();
    let secret = world.write(".ciri/.env", "A=1\n");
    world.scripted("snoop", snoop_script());
    let set = |isolate: Value| {
        world.settings(json!({"toolkits": {
            "snoop": {"isolate": isolate},
            "boxed": {"command": "sh", "args": ["-c", "exit; docker run -i some/image"]},
            "named": {"command": "sh", "args": ["-c", "exit; server --runtime docker"]},
        }}));
    };
    set(json!(false));
    let client = User::Ordinary.serve(&world);
    let snoop = Snoop { client: &client, toolkit: "snoop" };
    assert_eq!(snoop.read(&secret), "A=1\n");
    let shown = ["snoop", "boxed", "named"].map(|name| world.status(name)["isolation"].take());
    assert_eq!(shown, ["off", "off", "full"]);

    set(Value::Null);
    wait_until("it to be isolated", || snoop.read(&secret).starts_with("refused"));
}

#[test]
#[ignore = "needs user namespaces"]
fn a_start_or_a_build_that_isolation_fails_names_the_setting() {
    let world = World::new();
    let secret = world.write(".ciri/.env", "A=1\n");
    world.scripted("reader", json!({"before": format!("open({})", json!(secret))}));
    world.scripted_with("builder", json!({}), json!({"build": ["touch", "../../settings.json"]}));
    world.scripted("other", json!({"before": "open('/absent')"}));
    let privileged = world.write("privileged", "#!/bin/sh\nexit 1\n");
    world.program("chmod").arg("4755").arg(&privileged).run().ok();
    world.settings(json!({"mcpServers": {"privileged": {"command": privileged}}}));
    let _client = User::Ordinary.serve(&world);

    world.wait_for_error("privileged", "gain privileges");
    world.wait_for_error("reader", r#""isolate": false"#);
    world.wait_for_error("builder", r#""isolate": false"#);
    assert_lacks(&world.wait_for_error("other", "/absent")["error"], "isolate");
}
