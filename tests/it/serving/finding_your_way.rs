//! The help, shell completion, and the flags that narrow what a command prints.

use std::collections::BTreeSet;

use crate::support::*;

/// Presses Tab in bash at the end of `line`, and gives what is offered.
fn complete(world: &World, line: &str) -> Vec<String> {
    let script = world.write("complete.bash", world.kitbag(&["completions", "bash"]).ok().stdout);
    let press_tab = r#"
        PATH=$(dirname "$1"):$PATH; source "$0"; shift
        COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1))
        $(complete -p kitbag | sed 's/.*-F \([^ ]*\).*/\1/') kitbag "${COMP_WORDS[COMP_CWORD]}"
        printf '%s\n' "${COMPREPLY[@]}""#;
    let mut bash = world.program("bash");
    bash.args(["-c", press_tab]).arg(script).arg(env!("CARGO_BIN_EXE_kitbag"));
    let offered = bash.args(line.split(' ')).run().ok().stdout;
    offered.split_whitespace().filter(|it| !it.starts_with('-')).map(String::from).collect()
}

#[test]
fn a_plain_kitbag_shows_where_to_start_and_the_help_has_each_command_in_one_group() {
    let world = World::new();
    let start = world.bare(&[]).run().ok().stdout;
    assert_contains(&start, "kitbag setup");
    assert_contains(start, "kitbag add pypi:mcp-server-time");

    let help = world.bare(&["--help"]).run().ok().stdout;
    let groups = &help[help.find("Get started:").unwrap()..help.find("Options:").unwrap()];
    let rows = groups.lines().filter_map(|line| line.strip_prefix("  "));
    let mut grouped: Vec<_> = rows.filter_map(|row| row.split(' ').next()).collect();
    grouped.retain(|name| !name.is_empty());
    grouped.sort_unstable();
    let mut commands = BTreeSet::from_iter(complete(&world, "kitbag "));
    commands.remove("help");
    assert_eq!(grouped, Vec::from_iter(&commands));
    assert_contains(help, "--project <DIR>");
    assert_lacks(world.bare(&["logs", "--help"]).run().ok().stdout, "Get started:");
}

#[test]
fn bash_completes_commands_toolkits_tools_and_profiles_and_starts_nothing() {
    let world = World::with_a(json!({"tools": ["read", "write"]}), json!({}));
    let hostile = world.scripted_entry("hostile", json!({"tools": []}), json!({}));
    world.settings(
        json!({"toolkits": {"b;id": hostile}, "kitbag": {"profiles": {"review": ["a"]}}}),
    );
    world.kitbag(&["trust", "--yes"]).ok();
    world.kitbag(&["sync"]).ok();

    assert_eq!(complete(&world, "kitbag doc"), ["doctor"]);
    assert_eq!(complete(&world, "kitbag logs "), ["a"]);
    assert_eq!(complete(&world, "kitbag call a__"), ["a__read", "a__write"]);
    assert_eq!(complete(&world, "kitbag deny a__w"), ["a__write"]);
    assert_eq!(complete(&world, "kitbag serve --profile "), ["review"]);
    world.write(".ciri/.env.example", "JIRA_TOKEN=\n");
    world.write(".ciri/.env", "REGION=eu\n");
    assert_eq!(complete(&world, "kitbag secret set "), ["JIRA_TOKEN", "REGION"]);
    assert_eq!(complete(&world, "kitbag secret remove "), ["REGION"]);
    world.write("other.json", json!({"toolkits": {"other": {"command": "true"}}}).to_string());
    assert_eq!(complete(&world, "kitbag --config other.json status "), ["other"]);
    assert_eq!(world.starts("a").len(), 1);
}

#[test]
fn status_with_a_name_shows_and_judges_only_that_toolkit() {
    let world = World::with_a(json!({}), json!({}));
    world.settings(json!({"toolkits": {"broken": {"command": "no-such-program"}}}));

    let status = world.kitbag(&["status", "a", "--json"]).ok().json();
    assert_eq!(names(status["toolkits"].as_array().unwrap()), ["a"]);
    let shown = world.kitbag(&["status", "a"]).ok().all();
    assert_contains(&shown, status["toolkits"][0]["log"].as_str().unwrap());
    assert_lacks(shown, "broken");
    assert_contains(world.kitbag(&["status", "broken"]).exits(1).stderr, "no-such-program");
    assert_contains(world.kitbag(&["status", "c"]).exits(2).stderr, "there is no toolkit `c`");
}

#[test]
fn logs_prints_only_the_last_lines() {
    let before = "print('one\\ntwo\\nthree', file=sys.stderr, flush=True)";
    let world = World::with_a(json!({"before": before}), json!({}));
    world.kitbag(&["sync"]).ok();

    let all = world.kitbag(&["logs", "a"]).ok().stdout;
    let all: Vec<_> = all.lines().collect();
    assert!(all.len() >= 3, "{all:?}");
    let last = world.kitbag(&["logs", "a", "-n", "2"]).ok().stdout;
    assert_eq!(Vec::from_iter(last.lines()), all[all.len() - 2..]);
    assert_eq!(world.kitbag(&["logs", "a", "-n", "0"]).ok().stdout, "");
}

#[test]
fn tools_shows_what_a_profile_comes_to_with_or_without_a_host() {
    let world = World::with_a(json!({"tools": ["read_note", "delete_note"]}), json!({}));
    world.settings(json!({"kitbag": {"profiles": {"careful": ["*", "!*__delete_*"]}}}));
    let tools = |words: &[&str]| {
        let printed = world.kitbag(&[&["tools", "--json", "--profile", "careful"], words].concat());
        names(printed.ok().json()["tools"].as_array().unwrap())
    };

    assert_eq!(tools(&[]), ["a__read_note"]);
    let _host = world.serve_settled(Era::Legacy);
    assert_eq!(tools(&["note"]), ["a__read_note"]);
    let unknown = world.kitbag(&["tools", "--profile", "carefull"]).exits(2);
    assert_contains(unknown.stderr, "which has careful");
}

#[test]
#[cfg(feature = "scripts")]
fn a_script_gets_the_arguments_of_run() {
    let world = World::new();
    world.write("show.js", "return JSON.stringify(args)");
    world.write("note.txt", "two\nlines");
    let run = |words: &[&str]| world.kitbag(&[&["run", "show.js"], words].concat()).ok().json();

    assert_eq!(run(&[]), json!({}));
    assert_eq!(run(&[r#"{"days": "7"}"#]), json!({"days": "7"}));
    assert_eq!(
        run(&["id=9007199254740993", "team=\"});exit(", "--arg-file", "note=note.txt"]),
        json!({"id": 9007199254740993u64, "team": "\"});exit(", "note": "two\nlines"})
    );
    assert_contains(world.kitbag(&["run", "show.js", "7"]).exits(2).stderr, "is not KEY=VALUE");
}

#[test]
fn the_command_line_names_the_filter_that_leaves_a_tool_out() {
    let tools = json!({"tools": ["read", "write", "drop"]});
    let world = World::with_a(tools, json!({"includeTools": ["read", "write"]}));
    world.settings(json!({"toolkits": {"a": {"excludeTools": ["write"]}}}));
    world.kitbag(&["sync"]).ok();
    for (tool, key, file) in [
        ("a__write", "excludeTools", ".ciri/settings.json"),
        ("a__drop", "includeTools", ".ciri/toolkits/a/toolkit.json"),
    ] {
        let cause = format!("`{key}` of `a` in {} leaves it out", world.path(file).display());
        for command in ["call", "allow"] {
            assert_contains(world.kitbag(&[command, tool]).exits(2).stderr, &cause);
        }
    }
    assert_lacks(world.kitbag(&["call", "a__absent"]).exits(2).stderr, "leaves it out");
}
