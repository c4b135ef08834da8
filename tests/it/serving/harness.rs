//! Discovery, settings, `.env` files and a toolkit's environment.

use std::os::unix::fs::symlink;

use crate::support::*;

fn whoami(world: &World, toolkit: &str) -> Value {
    world.kitbag(&["call", &format!("{toolkit}__whoami")]).ok().json()
}

/// Each row of `status` as `harness/name`, with its state unless it is one that runs.
fn rows(world: &World) -> Vec<String> {
    let status = world.kitbag(&["status", "--json"]).json();
    let row = |row: &Value| {
        let [harness, name, state] = ["harness", "name", "state"].map(|k| row[k].as_str().unwrap());
        let runs = ["ready", "idle", "starting"].contains(&state);
        if runs { format!("{harness}/{name}") } else { format!("{harness}/{name} {state}") }
    };
    status["toolkits"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn a_name_in_both_harnesses_runs_from_core() {
    let world = World::new();
    world.scripted_at(&world.core.join("toolkits/db"), json!({"label": "core"}), json!({}));
    world.scripted("db", json!({"label": "project"}));
    world.settings(json!({"toolkits": {"db": {"env": {"FROM_PROJECT": "1"}}}}));

    let me = whoami(&world, "db");
    assert_eq!((&me["label"], me["env"].get("FROM_PROJECT")), (&json!("core"), None));
    assert_eq!(rows(&world), ["core/db", "project/db shadowed"]);
}

#[test]
fn odd_folders_work_and_clutter_is_skipped() {
    let world = World::new();
    world.scripted("my café", json!({"tools": ["hello"]}));
    world.scripted(".hidden", json!({}));
    world.scripted("node_modules", json!({}));
    world.write(world.toolkit("notes.txt"), "");
    world.scripted_at(&world.root.join("else where/real"), json!({"tools": ["hello"]}), json!({}));
    symlink(world.root.join("else where/real"), world.toolkit("linked")).unwrap();

    assert_lacks(world.kitbag(&["sync"]).ok().all(), "warning");
    assert_eq!(rows(&world), ["project/linked", "project/my café"]);
    let client = world.serve(Era::Modern);
    let mut tools = client.tool_names();
    tools.retain(|tool| tool.contains("hello"));
    let answers: Vec<_> = tools.iter().map(|tool| client.call_text(tool, json!({}))).collect();
    assert_eq!(answers, ["real:hello", "my café:hello"]);
}

#[test]
fn a_bad_entry_fails_alone() {
    let world = World::new();
    let good = world.scripted_entry("good", json!({}), json!({"idleTimout": 5}));
    let settings = format!(
        "\u{feff}{{\"mcpServers\": {{ // pasted\r\n\
         \"unset\": {{\"command\": \"a\", \"args\": [\"${{NO_SUCH_TOKEN}}\"]}},\r\n\
         \"../x\": {good},\r\n\
         \"good\": {good},\r\n\
         }}, \"theme\": \"dark\"}}"
    );
    world.write(".ciri/settings.json", settings);

    let failed = world.kitbag(&["sync", "--json"]).exits(1).json()["failed"].take();
    assert_eq!(names(failed.as_array().unwrap()), ["unset", "../x"]);
    for part in ["settings.json:2:", "`NO_SUCH_TOKEN` is not set", "hint: set it in"] {
        assert_contains(&failed[0]["error"], part);
    }
    assert_eq!(whoami(&world, "good")["cwd"], json!(world.project));
    assert_contains(world.kitbag(&["status"]).all(), "did you mean `idleTimeout`?");
}

#[test]
fn unreadable_settings_are_named_by_line() {
    let world = World::new();
    world.write(".ciri/settings.json", "{\n\"toolkits\": {\n\"a\" {}}}");
    assert_contains(world.kitbag(&["sync"]).exits(2).stderr, "settings.json:3:");
    assert_contains(world.bare(&["status", "--config", "gone"]).run().exits(2).stderr, "gone");
}

#[test]
fn a_command_line_in_one_string_is_split() {
    let world = World::new();
    world.write("my server.py", scripted_source(&json!({})));
    world.settings(json!({"toolkits": {
        "one": {"command": "python3 -S 'my server.py' -y pkg", "env": {"PORT": 8080}},
        "two": {"command": "python3", "args": "-S 'my server.py' -y pkg"},
    }}));
    let [one, two] = ["one", "two"].map(|toolkit| whoami(&world, toolkit));
    assert_eq!([&one["args"], &two["args"]], [&json!(["-y", "pkg"]); 2]);
    assert_eq!(one["env"]["PORT"], "8080");
}

#[test]
fn a_dotenv_gives_the_values_that_were_meant() {
    let world = World::new();
    world.scripted("a", json!({}));
    let saved = "\u{feff}export A=b\r\nQUOTED='x y' # note\r\nKEY=\"one\r\ntwo\"\r\nPASS=a$b#c\r\n";
    world.write(world.toolkit("a").join(".env"), saved);
    let env = whoami(&world, "a")["env"].take();
    let values = ["A", "QUOTED", "KEY", "PASS"].map(|name| &env[name]);
    assert_eq!(values, ["b", "x y", "one\ntwo", "a$b#c"]);

    world.write(world.toolkit("a").join(".env"), "A=b\nTOKEN hunter2\n");
    let said = world.kitbag(&["sync"]).exits(1).all();
    assert_contains(&said, ".env:2:");
    assert_lacks(&said, "hunter2");
}

#[test]
fn a_toolkit_gets_only_what_it_needs_or_asks_for() {
    let mut world = World::new();
    let passed = ["HTTPS_PROXY", "https_proxy", "NODE_EXTRA_CA_CERTS", "AWS_REGION"];
    let withheld = ["VIRTUAL_ENV", "PYTHONPATH", "GITHUB_TOKEN", "UV_PUBLISH_TOKEN"];
    passed.iter().chain(&withheld).for_each(|name| world.set_env(name, "/given"));
    world.write(".ciri/.env", "ASKED=yes\nUNASKED=no\n");
    world.scripted_with("a", json!({}), json!({"inheritEnv": ["AWS_*"], "env": {"B": "${ASKED}"}}));

    let env = whoami(&world, "a")["env"].take();
    assert_eq!(passed.map(|name| &env[name]), ["/given"; 4]);
    assert_eq!(env["B"], "yes");
    for name in withheld.iter().chain(&["ASKED", "UNASKED"]) {
        assert_eq!(env.get(name), None, "{name}");
    }
}

#[test]
fn a_secret_that_a_toolkit_prints_is_masked() {
    let world = World::new();
    world.write(".ciri/.env", "STORED=stored-Secret-1\n");
    let before = "sys.exit(f'got {sys.argv[1:]} {os.environ[\"API_KEY\"]}')";
    let args =
        ["-S", "server.py", "--token", "arg-Secret-2", "db://me:url-Secret-3@db", "${STORED}"];
    let keys = json!({"args": args, "env": {"API_KEY": "env-Secret-4"}});
    world.scripted_with("a", json!({"before": before}), keys);

    for command in [&["sync"][..], &["logs", "a"]] {
        let said = world.kitbag(command).all();
        assert_contains(&said, "got ['--token', '***', 'db://me:***@db', '***'] ***");
        assert_lacks(&said, "Secret");
    }
}

#[test]
fn a_lone_settings_file_replaces_both_harnesses() {
    let world = World::new();
    world.scripted("in-project", json!({}));
    world.scripted_at(&world.core.join("toolkits/in-core"), json!({}), json!({}));
    let entry = world.scripted_entry("lone", json!({}), json!({}));
    world.write("conf/mcp.json", json!({"servers": {"lone": entry}}).to_string());

    let kitbag = |args: &[&str]| world.bare(args).args(["--config", "conf/mcp.json"]).run().ok();
    assert_eq!(
        names(kitbag(&["status", "--json"]).json()["toolkits"].as_array().unwrap()),
        ["lone"]
    );
    assert_eq!(kitbag(&["call", "lone__whoami"]).json()["cwd"], json!(world.path("conf")));
}

#[test]
fn settings_kept_elsewhere_by_a_link_are_followed() {
    let world = World::new();
    let real = world.write(world.root.join("dotfiles/settings.json"), "{}");
    symlink(&real, world.path(".ciri/settings.json")).unwrap();
    let client = world.serve(Era::Modern);
    client.tools();

    let entry = world.scripted_entry("late", json!({}), json!({}));
    world.write(real, json!({"toolkits": {"late": entry}}).to_string());
    client.wait_for_tool("late__echo");
}

#[test]
fn an_unreadable_token_never_opens_the_endpoint() {
    let world = World::new();
    world.settings(json!({"kitbag": {"http": {"tokenFile": "gone"}}}));
    let refused = world.kitbag(&["serve", "--http", "127.0.0.1:0"]).exits(2);
    assert_contains(refused.stderr, "`tokenFile` cannot be used");
}
