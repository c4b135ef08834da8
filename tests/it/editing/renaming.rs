//! `kitbag rename`, and the rules that must follow it. Data and logins are tested with their kinds.

use std::path::PathBuf;

use crate::clients::importing::read_json;
use crate::support::*;

const LONG: &str = "a_tool_whose_name_is_too_long_to_be_kept_whole_by_kitbag";

fn tools() -> Value {
    json!({"tools": ["whoami", "read", "drop", "env", "purge", LONG]})
}

fn write_home(world: &World, path: &str, value: Value) -> PathBuf {
    world.write(world.home.join(path), format!("{value:#}\n"))
}

fn served(client: &Client) -> Vec<String> {
    let mut names = client.tool_names();
    names.retain(|name| !name.starts_with("kitbag__"));
    names
}

fn with_core_toolkit(keys: Value) -> World {
    let world = World::without_harness();
    let settings = json!({"toolkits": {"old": world.scripted_entry("server", tools(), keys)}});
    world.write(world.core.join("settings.json"), settings.to_string());
    world.bare(&["sync"]).run().ok();
    world
}

fn hashed_name(world: &World) -> String {
    let tools = world.bare(&["tools", "--json"]).run().ok().json()["tools"].take();
    names(tools.as_array().unwrap()).into_iter().find(|name| name.contains("a_tool")).unwrap()
}

#[test]
fn a_folder_keeps_its_rules_profiles_secrets_and_comments_under_running_hosts() {
    let mut world = World::new();
    world.set_env("TOKEN", "the-shell's");
    let keys = json!({"excludeTools": ["old__env", "old__a_*"], "env": {"TOKEN": "${TOKEN}"}});
    world.scripted_with("old", tools(), keys);
    world.write(".ciri/.env", "# kitbag: TOKEN was given to old\nTOKEN=its-own\n");
    let settings = r#"{
  "toolkits": {
    // Why.
    "old": {"tools": {"old__drop": {"policy": "deny"}, "*": {"policy": "allow"}}}
  },
  "kitbag": {"profiles": {"some": ["old", "!old__read"], "none": ["*", "!ol*"]}}
}
"#;
    world.write(".ciri/settings.json", settings);
    let local = json!({"toolkits": {"old": {"tools": {"purge": {"policy": "deny"}}}}});
    world.write(".ciri/settings.local.json", local.to_string());
    let all = world.serve_settled(Era::Legacy);
    let hiding = world.serve_with(&["--hide", "old__read"], Era::Legacy);
    let some = world.serve_with(&["--profile", "some"], Era::Legacy);
    let first = all.whoami("old")["pid"].clone();

    world.kitbag(&["rename", "old", "new"]).ok();
    for client in [&all, &hiding, &some] {
        client.wait_for_tool("new__whoami");
    }
    assert_eq!(served(&all), ["new__whoami", "new__read"]);
    assert_eq!(served(&hiding), ["new__whoami"]);
    assert_eq!(served(&some), ["new__whoami"]);
    assert_ne!(all.whoami("new")["pid"], first);
    assert_eq!(all.whoami("new")["env"]["TOKEN"], "its-own");
    assert!(!world.toolkit("old").exists());
    let expected = settings.replace("old", "new").replace(r#""!ol*""#, r#""!ol*", "!new""#);
    assert_eq!(world.read(".ciri/settings.json"), expected);
}

#[test]
fn a_running_call_ends_before_the_folder_moves() {
    let world = World::new();
    world.scripted("old", json!({"tools": ["wait", "whoami"]}));
    let client = world.serve_settled(Era::Legacy);
    let call = client.begin_call("old__wait", world.gate("call"));
    world.wait_for_received("old", "tools/call", 1);
    let rename = Process::spawn(&mut world.command(&["rename", "old", "new"]));
    wait_until("the toolkit to be withdrawn", || !client.has_tool("old__wait"));
    assert!(world.toolkit("old").exists());

    // The command is killed as it waits, and the next one undoes it.
    rename.signal(nix::sys::signal::Signal::SIGKILL);
    rename.wait();
    world.status("old");
    client.wait_for_tool("old__wait");

    let rename = Process::spawn(&mut world.command(&["rename", "old", "new"]));
    wait_until("the toolkit to be withdrawn", || !client.has_tool("old__wait"));
    world.open_gate("call");
    assert_ne!(client.response(&call)["result"], Value::Null);
    assert!(rename.wait().success());
    client.wait_for_tool("new__wait");
}

#[test]
fn accepted_definitions_follow() {
    let world = World::new();
    world.scripted("old", json!({}));
    world.kitbag(&["sync"]).ok();
    let records = || files_under(&world.home.join(".local/state/kitbag/definitions"));
    let accepted = world.read(&records()[0]);
    world.kitbag(&["rename", "old", "new"]).ok();
    let [record] = &records()[..] else { panic!("{:?}", records()) };
    assert_contains(record.display(), "/new-");
    assert_eq!(world.read(record), accepted);
}

#[test]
fn connected_clients_keep_their_limits() {
    let world = with_core_toolkit(json!({}));
    let hashed = hashed_name(&world);
    world.bare(&["connect", "claude-code", "codex", "opencode"]).run().ok();
    let state = world.home.join(".claude.json");
    world.replace(&state, r#""serve""#, r#""serve", "--hide=old__env""#);
    let rules = json!({
        "allow": ["mcp__kitbag__old__read"],
        "deny": ["mcp__kitbag__old__dr*", format!("mcp__kitbag__{hashed}"), "mcp__*old__purge"],
    });
    let claude = write_home(&world, ".claude/settings.json", json!({"permissions": rules}));
    let agent = "---\nname: a\ndisallowedTools: mcp__kitbag__old__read\n---\n";
    let agent = world.write(world.home.join(".claude/agents/a.md"), agent);
    let codex = world.home.join(".codex/config.toml");
    world.replace(&codex, "args =", "disabled_tools = [\"old__drop\"]\nargs =");
    let opencode = world.home.join(".config/opencode/opencode.json");
    let mut settings = read_json(&world, &opencode);
    settings["permission"] =
        json!({"kitbag_old__*": "deny", "kitbag_old__read": "allow", "*_env": "ask"});
    world.write(&opencode, settings.to_string());

    let report = world.bare(&["rename", "old", "new", "--json"]).run().ok().json();
    assert_eq!(report["clientFiles"].as_array().unwrap().len(), 5);
    let rules = read_json(&world, &claude)["permissions"].take();
    assert_eq!(rules["allow"], json!(["mcp__kitbag__new__read"]));
    let hashed = format!("mcp__kitbag__{}", hashed_name(&world));
    assert_eq!(
        rules["deny"].as_array().unwrap()[3..],
        ["mcp__kitbag__new__dr*", &hashed, "mcp__kitbag__new__purge"]
    );
    assert_contains(world.read(&state), "--hide=new__env");
    assert_contains(world.read(agent), "mcp__kitbag__new__read, mcp__kitbag__old__read");
    assert_contains(world.read(&codex), r#""old__drop", "new__drop""#);
    assert_contains(
        &read_json(&world, &opencode)["permission"],
        r#""kitbag_new__*":"deny","kitbag_new__read":"allow","kitbag_new__env":"ask"}"#,
    );
}

#[test]
fn disconnect_follows_a_renamed_toolkit() {
    let world = World::without_harness();
    let servers =
        json!({"mcpServers": {"old": world.scripted_entry("server", tools(), json!({}))}});
    let state = write_home(&world, ".claude.json", servers);
    let rules = write_home(
        &world,
        ".claude/settings.json",
        json!({"permissions": {"allow": ["mcp__old"]}}),
    );
    let before = world.read(&state);
    world.bare(&["import"]).run().ok();
    world.bare(&["connect", "claude-code", "--replace"]).run().ok();
    world.bare(&["rename", "old", "new"]).run().ok();
    assert_eq!(read_json(&world, &rules)["permissions"]["allow"], json!(["mcp__kitbag__new__*"]));
    world.bare(&["deny", "new__drop"]).run().ok();
    let report = world.bare(&["disconnect", "claude-code", "--json"]).run().ok().json();
    assert_eq!(report["lost"], json!([]));
    assert_eq!(world.read(&state), before);
    let expected = json!({"allow": ["mcp__old"], "deny": ["mcp__old__drop"]});
    assert_eq!(read_json(&world, &rules)["permissions"], expected);
}

#[test]
fn a_project_s_limits_on_a_core_toolkit_follow_it() {
    let world = with_core_toolkit(json!({}));
    world.settings(json!({"toolkits": {"old": {"includeTools": ["old__read"]}}}));
    let shared = world.read(".ciri/settings.json");
    world.bare(&["trust", "--yes"]).run().ok();
    assert_contains(world.bare(&["rename", "old", "new"]).run().exits(2).stderr, "--global");
    let renamed = world.bare(&["rename", "old", "new"]).current_dir(&world.home).run().ok();
    assert_contains(renamed.stderr, "settings.local.json");
    assert_eq!(world.read(".ciri/settings.json"), shared);
    assert_eq!(served(&world.serve_settled(Era::Legacy)), ["new__read"]);
}

#[test]
fn a_rename_that_is_refused_or_fails_changes_nothing() {
    let world = with_core_toolkit(json!({}));
    world.scripted_at(&world.core.join("toolkits/my_notes"), json!({}), json!({}));
    world.bare(&["connect", "claude-code"]).run().ok();
    let hook = json!({"matcher": "mcp__kitbag__(old|x)__.*", "hooks": []});
    let claude =
        write_home(&world, ".claude/settings.json", json!({"hooks": {"PreToolUse": [hook]}}));
    let settings = world.core.join("settings.json");
    let before = world.read(&settings);
    for (old, new, why) in [
        ("old", "kitbag", "reserved"),
        ("old", "old", "already"),
        ("old", "my-notes", "already"),
        ("olt", "new", "did you mean"),
        ("my_notes", "a/b", "no `/`"),
        ("old", "new", "hook"),
    ] {
        assert_contains(world.bare(&["rename", old, new]).run().exits(2).stderr, why);
    }

    // This fails late, when the client's rules and the stored files have been changed.
    let denial = json!({"permissions": {"deny": ["mcp__kitbag__old__drop"]}}).to_string();
    world.write(&claude, &denial);
    let stored = || {
        std::collections::BTreeSet::from_iter(files_under(
            &world.home.join(".local/state/kitbag/definitions"),
        ))
    };
    let files = stored();
    let mut permissions = settings.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    std::fs::set_permissions(&settings, permissions).unwrap();
    assert_contains(world.bare(&["rename", "old", "new"]).run().exits(2).stderr, "read-only");
    assert_eq!((world.read(&settings), world.read(&claude), stored()), (before, denial, files));
    world.bare(&["call", "old__whoami"]).run().ok();
}

#[test]
fn an_entry_of_a_lone_file_takes_its_own_secrets_along() {
    let world = World::without_harness();
    let keys = json!({"envFile": [".env.old"]});
    let entry = world.scripted_entry("server", json!({}), keys);
    world.write("mcp.json", json!({"mcpServers": {"old": entry}}).to_string());
    world.write(".env.old", "REGION=north\n");
    world.bare(&["--config", "mcp.json", "rename", "old", "new"]).run().ok();
    assert!(!world.path(".env.old").exists());
    let answer = world.bare(&["--config", "mcp.json", "call", "new__whoami"]).run().ok().json();
    assert_eq!(answer["env"]["REGION"], "north");
}

#[test]
fn every_old_name_of_a_long_toolkit_s_tool_leads_to_the_served_one() {
    const OLD: &str = "io.github.example/page-devtools-mcp";
    const HASHED: &str = "io_github_example_page-devtools-mcp__br_2f47a7df";
    let world = World::without_harness();
    let entry =
        world.scripted_entry("server", json!({"tools": ["browser_eval", "read"]}), json!({}));
    let profiles = json!({"exact": ["*", format!("!{HASHED}")], "wild": ["*", format!("!{}*", &HASHED[..44])]});
    let settings = json!({"toolkits": {OLD: entry}, "kitbag": {"profiles": profiles}});
    world.write(world.core.join("settings.json"), settings.to_string());
    world.bare(&["sync"]).run().ok();
    world.bare(&["connect", "claude-code"]).run().ok();
    let rules = json!({"permissions": {"deny": [format!("mcp__kitbag__{HASHED}")]}});
    let claude = write_home(&world, ".claude/settings.json", rules);

    world.bare(&["rename", OLD, "pd"]).run().ok();
    assert_eq!(
        read_json(&world, claude)["permissions"]["deny"][1],
        "mcp__kitbag__pd__browser_eval"
    );
    let listed = |flags: &[&str]| {
        let tools = world.bare(&["tools", "--json"]).args(flags).run().ok().json()["tools"].take();
        names(tools.as_array().unwrap())
    };
    assert!(listed(&[]).contains(&"pd__browser_eval".into()));
    for profile in ["exact", "wild"] {
        let tools = listed(&["--profile", profile]).join(" ");
        assert_contains(&tools, "pd__read");
        assert_lacks(&tools, "browser_eval");
    }
}

#[test]
fn a_core_toolkit_stays_switched_off_and_its_examples_follow() {
    let world = with_core_toolkit(json!({"examples": [{"tool": "old__whoami"}]}));
    let example = world.core.join(".env.example");
    world.write(&example, "# The toolkit `old` needs this.\n# OLD_KEY=\n");
    world.settings(json!({}));
    world.bare(&["trust", "--yes"]).run().ok();
    world.bare(&["disable", "--local", "old"]).run().ok();
    world.bare(&["rename", "old", "new"]).current_dir(&world.home).run().ok();
    assert_lacks(world.bare(&["tools"]).run().ok().stdout, "new__");
    assert_eq!(world.read(example), "# The toolkit `new` needs this.\n# OLD_KEY=\n");
    let settings = read_json(&world, world.core.join("settings.json"));
    assert_eq!(settings["toolkits"]["new"]["examples"], json!([{"tool": "new__whoami"}]));
}
