//! `kitbag doctor` and `schema`.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// The findings of one check at one level, each as its JSON.
fn findings(report: &Value, check: &str, level: &str) -> Vec<String> {
    let check = report["checks"].as_array().unwrap().iter().find(|it| it["name"] == check).unwrap();
    let all = check["findings"].as_array().unwrap().iter();
    all.filter(|finding| finding["level"] == level).map(Value::to_string).collect()
}

fn git(world: &World, args: &[&str]) {
    world.program("git").args(args).run().ok();
}

#[test]
fn a_sound_set_up_passes_and_nothing_is_started() {
    let world = World::new();
    world.scripted("a", json!({}));
    let entry = json!({"command": env!("CARGO_BIN_EXE_kitbag"), "args": ["serve"]});
    let cursor = json!({"mcpServers": {"kitbag": entry}});
    world.write(world.home.join(".cursor/mcp.json"), cursor.to_string());

    let said = world.kitbag(&["doctor"]).ok().stdout;
    for part in ["ok       node ", "1 in the project", "sandbox\n", "starts kitbag"] {
        assert_contains(&said, part);
    }
    assert_lacks(&said, "warning");
    assert!(world.starts("a").is_empty());
}

#[test]
fn each_problem_comes_with_its_fix() {
    let world = World::new();
    world.settings(json!({"toolkits": {
        "absent": {"command": "no-such-program", "evn": {}},
        "unset": {"url": "${NO_SUCH_URL}"},
    }}));
    let cursor = json!({"mcpServers": {"kitbag": {"command": "/gone/kitbag", "args": ["serve"]}}});
    world.write(world.home.join(".cursor/mcp.json"), cursor.to_string());

    let report = world.kitbag(&["doctor", "--json"]).exits(1).json();
    for (check, level, part) in [
        ("runtimes", "error", "`no-such-program` was not found"),
        ("settings", "error", "set it in"),
        ("settings", "warning", "did you mean `env`?"),
        ("clients", "error", "kitbag connect cursor"),
    ] {
        assert_contains(findings(&report, check, level).concat(), part);
    }
    world.write(".ciri/settings.json", "{");
    assert_contains(world.kitbag(&["doctor"]).exits(2).stdout, "settings.json:1:");
}

#[test]
fn a_profile_that_matches_nothing_is_found() {
    let world = World::new();
    world.scripted("a", json!({}));
    world.settings(json!({"kitbag": {"profiles": {"work": ["a__whoami", "a__whoamy", "absent"]}}}));
    let warnings =
        || findings(&world.kitbag(&["doctor", "--json"]).ok().json(), "settings", "warning");
    // The toolkit's tools are not known before its first start.
    assert_eq!(warnings().len(), 1);
    world.kitbag(&["sync"]).ok();
    let warnings = warnings();
    assert_eq!(warnings.len(), 2);
    assert_contains(warnings.concat(), "`a__whoamy` in profile `work` matches no tool");
    assert_contains(warnings.concat(), "`absent` in profile `work` matches no tool");
}

#[test]
fn a_shadowed_package_gets_the_usual_fix_and_no_version() {
    let world = World::new();
    world.scripted_at(&world.core.join("toolkits/a"), json!({}), json!({}));
    world.settings(json!({"toolkits": {"a": {"command": "npx", "args": ["-y", "some-server"]}}}));
    let project_row = || {
        let status = world.kitbag(&["status", "--json"]).json();
        let mut rows = status["toolkits"].as_array().unwrap().iter();
        let row = rows.find(|row| row["harness"] == "project").unwrap();
        json!([row["state"], row["version"]])
    };
    let warnings = || findings(&world.kitbag(&["doctor", "--json"]).json(), "settings", "warning");
    assert_eq!(project_row(), json!(["shadowed", ""]));
    assert_contains(warnings().concat(), "`kitbag disable a --local`");

    world.kitbag(&["disable", "a", "--local"]).ok();
    assert_lacks(warnings().concat(), "shadowed");
}

#[test]
fn secrets_that_git_would_take_are_found_and_not_shown() {
    let world = World::new();
    git(&world, &["init"]);
    let env = world.write(".ciri/.env", "TOKEN=stored-Secret\n");
    let settings = |key| json!({"toolkits": {"a": {"command": "sh", "env": {"API_KEY": key}}}});
    world.settings(settings("inline-Secret"));
    fs::set_permissions(&env, Permissions::from_mode(0o644)).unwrap();

    let report = world.kitbag(&["doctor", "--json"]).exits(1).json();
    let errors = findings(&report, "secrets", "error");
    assert_contains(&errors[0], ".gitignore");
    assert_contains(&errors[1], "settings.json");
    assert_contains(&findings(&report, "secrets", "warning")[0], "chmod 600");
    assert_lacks(&report, "-Secret");

    world.write(".gitignore", ".env\n");
    world.settings(settings("${TOKEN}"));
    fs::set_permissions(&env, Permissions::from_mode(0o600)).unwrap();
    let report = world.kitbag(&["doctor", "--json"]).ok().json();
    assert_eq!(findings(&report, "secrets", "ok").len(), 1);

    git(&world, &["add", "--force", ".ciri/.env"]);
    assert_contains(world.kitbag(&["doctor"]).exits(1).stdout, "git rm --cached");
}

#[test]
fn a_folder_that_was_given_as_a_variable_is_no_secret() {
    let world = World::new();
    git(&world, &["init"]);
    let random = world.root.join("a1b2c3d4-e5f6-7a8b-9c0d-112233445566");
    fs::create_dir(&random).unwrap();
    for (name, variable, folder) in
        [("a", "STORE", random.to_str().unwrap()), ("b", "AUTH_STORE", "./auth-data")]
    {
        let given = format!("{variable}={folder}");
        let command = ["add", name, "--json", "--no-check", "-e", &given, "--", "ls", folder];
        assert_eq!(world.kitbag(&command).ok().json()["secrets"], json!([]));
    }
    let report = world.kitbag(&["doctor", "--json"]).ok().json();
    assert_eq!(findings(&report, "secrets", "ok").len(), 1);
}

#[test]
fn the_printed_schema_accepts_the_example_settings() {
    let schema = World::new().kitbag(&["schema"]).ok().json();
    let example = fs::read_to_string(repository().join("settings.example.json")).unwrap();
    let example: Value = jsonc_parser::parse_to_serde_value(&example, &Default::default()).unwrap();
    jsonschema::validate(&schema, &example).unwrap();
    assert!(!jsonschema::is_valid(&schema, &json!({"toolkits": {"a": {"comand": "a"}}})));
}
