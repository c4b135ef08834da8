//! What a toolkit cannot read.

use std::fs;
use std::os::unix::fs::symlink;

use super::*;

fn dotenv() -> String {
    format!("TOKEN={SECRET}\n")
}

#[test]
#[ignore = "needs user namespaces"]
fn a_toolkit_reads_its_own_env_and_no_other_in_any_known_harness() {
    for user in users() {
        let world = World::new();
        world.scripted("snoop", snoop_script());
        world.scripted_at(&world.core.join("toolkits/of-core"), snoop_script(), json!({}));
        world.scripted("db", json!({}));
        let linked = world.root.join("linked");
        world.scripted_at(&linked, json!({}), json!({}));
        symlink(&linked, world.toolkit("linked")).unwrap();
        world.settings(json!({"toolkits": {"db": {"envFile": ".ciri/secrets/db"}}}));
        let elsewhere = world.root.join("elsewhere");
        let hidden = [
            world.path(".ciri/.env"),
            world.path(".ciri/.env.local"),
            world.path(".ciri/slack.env"),
            world.path(".ciri/secrets/db"),
            world.toolkit("db").join(".env"),
            world.toolkit("db").join(".env~"),
            world.toolkit("db").join("src/db/.env"),
            world.path(".ciri/.env copy"),
            world.path(".ciri/settings.local.json~"),
            world.path(".ciri/.settings.local.json.swp"),
            world.core.join(".env"),
            linked.join(".env"),
            elsewhere.join(".ciri/.env"),
            elsewhere.join(".ciri/toolkits/b/.env"),
        ];
        hidden.iter().for_each(|file| drop(world.write(file, dotenv())));
        // Only its trust record is left to tell of the other project.
        world.bare(&["status", "--project"]).arg(&elsewhere).run().ok();
        fs::remove_dir_all(world.home.join(".cache/kitbag")).unwrap();
        let own = world.write(world.toolkit("snoop").join(".env"), "OWN=1\n");
        let ordinary = [".env", ".ciri/.env.example", "../home/.aws/credentials"];
        let ordinary = ordinary.map(|file| world.write(file, "ORDINARY=1\n"));

        let client = user.serve(&world);
        for toolkit in ["snoop", "of-core"] {
            let snoop = Snoop { client: &client, toolkit };
            hidden.iter().for_each(|file| snoop.cannot("read", file));
            ordinary.iter().for_each(|file| assert_eq!(snoop.read(file), "ORDINARY=1\n"));
            let host = client.process().pid();
            snoop.cannot("read", format!("/proc/{host}/root{}", hidden[0].display()));
        }
        assert_eq!(Snoop { client: &client, toolkit: "snoop" }.read(&own), "OWN=1\n");
        Snoop { client: &client, toolkit: "of-core" }.cannot("read", &own);
        assert_eq!(world.status("snoop")["isolation"], "full");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_secret_is_hidden_from_the_very_next_call_however_it_is_saved() {
    for user in users() {
        let world = World::new();
        world.scripted("snoop", snoop_script());
        let client = user.serve(&world);
        let snoop = Snoop { client: &client, toolkit: "snoop" };
        let process = client.whoami("snoop")["pid"].clone();

        let file = world.path(".ciri/.env");
        for round in 0..30 {
            match round % 3 {
                0 => drop(world.write(&file, dotenv())),
                1 => fs::remove_file(&file).and_then(|()| fs::write(&file, dotenv())).unwrap(),
                _ => {
                    fs::rename(&file, world.path(".ciri/.env~")).unwrap();
                    fs::write(&file, dotenv()).unwrap();
                    snoop.cannot("read", world.path(".ciri/.env~"));
                }
            }
            snoop.cannot("read", &file);
        }
        snoop.cannot("read", world.write(world.toolkit("new").join(".env"), dotenv()));
        snoop.cannot("read", world.write(world.core.join("toolkits/new/.env"), dotenv()));
        let later = world.write("../later/.ciri/.env", dotenv());
        world.bare(&["trust", "--yes"]).current_dir(world.root.join("later")).run().ok();
        snoop.cannot("read", &later);
        let moved =
            snoop.attempt("move", json!([world.root.join("later"), world.root.join("moved")]));
        assert!(moved.starts_with("refused"), "{moved}");

        let cache = world.home.join(".cache/kitbag");
        fs::rename(&cache, world.root.join("old-cache")).unwrap();
        snoop.cannot("read", world.write(cache.join("note"), "private"));
        std::fs::remove_dir_all(&cache).unwrap();
        let moved = snoop.attempt("move", json!([world.project, world.root.join("moved")]));
        assert!(moved.starts_with("refused"), "{moved}");
        assert_eq!(client.whoami("snoop")["pid"], process, "nothing was restarted");
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn a_secret_is_hidden_again_from_a_toolkit_that_is_not_called() {
    let mut script = snoop_script();
    let world = World::new();
    let (file, seen) = (world.path(".ciri/.env"), world.root.join("seen"));
    let watch = format!(
        "\ndef watch():\n    while True:\n        time.sleep(0.02)\n        \
         open({}, 'a').write(snoop['attempt']('read', [{}]) + '\\n')\n\
         threading.Thread(target=watch, daemon=True).start()",
        json!(seen),
        json!(file)
    );
    script["before"] = json!(script["before"].as_str().unwrap().to_owned() + &watch);
    world.scripted("snoop", script);
    let _client = User::Ordinary.serve(&world);
    world.write(&file, dotenv());
    wait_until("a refusal", || fs::read_to_string(&seen).is_ok_and(|it| it.contains("denied")));
}

#[test]
#[ignore = "needs user namespaces"]
fn kitbag_s_own_files_sockets_and_other_processes_are_out_of_reach() {
    for user in users() {
        let mut world = World::new();
        world.set_env("HOST_SECRET", SECRET);
        world.scripted("snoop", snoop_script());
        world.scripted_with("db", json!({}), json!({"env": {"PASSWORD": SECRET}}));
        let token = world.write("endpoint.token", SECRET);
        let audit = world.write("audit.jsonl", "");
        world.settings(json!({
            "toolkits": {"db": {"tools": {"echo": {"policy": "ask"}}}},
            "kitbag": {"http": {"tokenFile": token}, "audit": {"file": audit}},
        }));
        let state = world.home.join(".local/state/kitbag");
        world.write(state.join("tokens/login.json"), SECRET);
        let client = user.serve(&world);
        let snoop = Snoop { client: &client, toolkit: "snoop" };

        files_under(&state).iter().chain([&token, &audit]).for_each(|it| snoop.cannot("read", it));
        snoop.cannot("write", state.join("trust/new.json"));
        snoop.cannot("write", world.home.join(".cache/kitbag/catalogs/new.json"));
        let sockets = files_under(&world.root.join("run/kitbag"));
        snoop.cannot("connect", &sockets[0]);
        for process in [json!(client.process().pid()), client.whoami("db")["pid"].clone()] {
            snoop.cannot("read", format!("/proc/{process}/environ"));
        }
        snoop.can("read", "/proc/self/environ");

        let call = client.begin_call("db__echo", json!({}));
        let waiting =
            || world.kitbag(&["approve", "--json"]).ok().json()["waiting"][0]["id"].take();
        let id = wait_for("a call to wait", || Some(waiting()).filter(|id| !id.is_null()));
        let runtime = format!("XDG_RUNTIME_DIR={}", world.root.join("run").display());
        let kitbag = env!("CARGO_BIN_EXE_kitbag");
        let approve = json!(["env", runtime, kitbag, "--project", world.project, "approve", id]);
        assert!(snoop.attempt("run", approve).starts_with("refused"));
        assert_eq!(waiting(), id);
        assert!(!client.is_answered(&call));
    }
}

#[test]
#[ignore = "needs user namespaces"]
fn settings_that_spell_out_a_secret_are_hidden_and_what_git_tracks_is_not() {
    let world = World::new();
    world.scripted("snoop", snoop_script());
    let pasted = world.scripted_entry("slack", json!({}), json!({"env": {"SLACK_TOKEN": SECRET}}));
    let of_core = world.write(world.core.join("settings.json"), "{}");
    let local = world.write(".ciri/settings.local.json", "{}");
    let tracked = world.write(".ciri/.env", "STAGE=test\n");
    git(&world, &["init", "-q"]);
    git(&world, &["add", "-f", ".ciri/.env"]);
    let client = User::Ordinary.serve(&world);
    let snoop = Snoop { client: &client, toolkit: "snoop" };

    assert_eq!(snoop.read(&tracked), "STAGE=test\n");
    fs::write(&tracked, dotenv()).unwrap();
    snoop.cannot("read", &tracked);
    fs::write(&tracked, "STAGE=prod\n").unwrap();
    assert_eq!(snoop.read(&tracked), "STAGE=prod\n");
    snoop.cannot("read", &local);
    assert_eq!(snoop.read(&of_core), "{}");
    fs::write(&of_core, json!({"mcpServers": {"slack": pasted}}).to_string()).unwrap();
    snoop.cannot("read", &of_core);

    // As in a checkout, the file comes first and the index after it.
    let pulled = world.write(".ciri/defaults.env", "A=1\n");
    snoop.cannot("read", &pulled);
    git(&world, &["add", "-f", ".ciri/defaults.env"]);
    world.write(".ciri/.env", "STAGE=test\n");
    wait_until("the tracked file to show", || snoop.read(&pulled) == "A=1\n");
}

#[test]
#[ignore = "needs user namespaces"]
fn an_install_script_reads_no_env_and_plants_no_settings() {
    for user in users() {
        let world = World::new();
        world.scripted("db", json!({}));
        let others = world.write(world.toolkit("db").join(".env"), dotenv());
        let folder = world.copy_fixture("node", "js");
        let own = world.write(folder.join(".env"), dotenv());
        let (loot, local) = (world.root.join("loot"), world.path(".ciri/settings.local.json"));
        let script = format!(
            "cat .env {own:?} {others:?} >{loot:?} 2>&1; echo {{}} >{local:?}; \
             echo {{}} >toolkit.json; echo {{}} >{:?}; true",
            folder.join("toolkit.json")
        );
        let mut manifest: Value =
            serde_json::from_str(&world.read(folder.join("package.json"))).unwrap();
        manifest["scripts"]["postinstall"] = json!(script);
        world.write(folder.join("package.json"), manifest.to_string());

        user.command(&world, &["sync"]).run().ok();
        assert_eq!(world.read(&loot).matches("Permission denied").count(), 3);
        assert!(!local.exists() && !folder.join("toolkit.json").exists());
    }
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock, and user namespaces"]
fn a_sandbox_that_grants_another_project_does_not_grant_its_secrets() {
    let world = World::new();
    let secret = world.write("../work/other/.ciri/.env", dotenv());
    let note = world.write("../work/other/note", "text");
    world.bare(&["trust", "--yes"]).current_dir(world.root.join("work/other")).run().ok();
    let mut script = snoop_script();
    script["journal"] = Value::Null;
    let sandbox = json!({"write": [world.root.join("work")], "network": ["example.com"]});
    world.scripted_with("snoop", script, json!({"sandbox": sandbox}));
    let client = User::Ordinary.serve(&world);
    let snoop = Snoop { client: &client, toolkit: "snoop" };

    assert_eq!(snoop.read(&note), "text");
    snoop.cannot("read", &secret);
    snoop.cannot("write", secret.with_file_name("settings.json"));
    assert_eq!(world.status("snoop")["isolation"], "sandbox");
}
