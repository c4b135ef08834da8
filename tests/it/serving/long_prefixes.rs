//! A toolkit whose name is too long to stand before the names of its tools.

use crate::support::*;

const TOOLKIT: &str = "io.github.example/page-devtools-mcp";
/// The name that `browser_eval` has if its prefix is not shortened.
const LONG: &str = "io_github_example_page-devtools-mcp__br_2f47a7df";
const LONGEST_TOOL: &str = "browser_take_a_full_page_screenshot";

fn configure(world: &World, keys: Value, options: Value) {
    let script = json!({"tools": ["browser_eval", "browser_close", LONGEST_TOOL]});
    let entry = world.scripted_entry("devtools", script, keys);
    world.settings(json!({"toolkits": {TOOLKIT: entry}, "kitbag": options}));
}

fn served(world: &World, flags: &[&str]) -> Vec<String> {
    let client = world.serve_with(flags, Era::Legacy);
    client.tools();
    world.settle();
    client.tool_names()
}

#[test]
fn the_prefix_is_shortened_and_each_tool_keeps_its_name() {
    let world = World::new();
    let entry = |label| world.scripted_entry(label, json!({"tools": ["browser_eval"]}), json!({}));
    let other = "io.github.other/page-devtools-mcp";
    world.settings(json!({"toolkits": {TOOLKIT: entry("first"), other: entry("second")}}));
    let client = world.serve_settled(Era::Legacy);

    let names = client.tool_names();
    assert_eq!(names.len(), 2);
    assert_eq!(names[0], "page-devtools-m_c21a__browser_eval");
    for (name, label) in names.iter().zip(["first", "second"]) {
        assert!(name.starts_with("page-devtools") && name.ends_with("__browser_eval"), "{name}");
        assert_eq!(client.call_text(name, json!({})), format!("{label}:browser_eval"));
    }
    drop(client);
    assert_eq!(world.kitbag(&["call", &names[1]]).ok().stdout, "second:browser_eval\n");
}

#[test]
fn a_name_that_fits_is_left_as_it_is() {
    let world = World::new();
    let toolkit = "the-developer-tools-of-a-web-browser";
    world.scripted(toolkit, json!({"tools": ["eval", "browser_eval"]}));
    let names = served(&world, &[]);
    assert_eq!(names[0], format!("{toolkit}__eval"));
    assert!(names[1].ends_with("__browser_eval") && names[1].len() <= 48, "{names:?}");

    world.kitbag(&["deny", &format!("{toolkit}__*")]).ok();
    assert_eq!(served(&world, &[]), [""; 0]);
}

#[test]
fn rules_filters_and_profiles_hold_under_the_long_name_and_the_short_one() {
    let world = World::new();
    configure(&world, json!({}), json!({}));
    let all = served(&world, &[]);
    assert!(all[2].ends_with(&format!("__{LONGEST_TOOL}")) && all[2].len() <= 48, "{all:?}");

    for name in [LONG, &all[0]] {
        configure(&world, json!({"tools": {name: {"policy": "deny"}}}), json!({}));
        let client = world.serve_settled(Era::Legacy);
        assert_eq!(client.tool_names(), all[1..]);
        assert_contains(client.call_failure(&all[0], json!({})), "says `deny`");
        drop(client);

        let profiles = json!({"only": [name], "others": ["*", format!("!{name}")]});
        configure(&world, json!({}), json!({"profiles": profiles}));
        assert_eq!(served(&world, &["--hide", name]), all[1..]);
        assert_eq!(served(&world, &["--profile", "only"]), all[..1]);
        assert_eq!(served(&world, &["--profile", "others"]), all[1..]);
    }
    for prefix in ["io_github_example_page-devtools-mcp", all[0].split_once("__").unwrap().0] {
        configure(&world, json!({"excludeTools": [format!("{prefix}__*")]}), json!({}));
        assert_eq!(served(&world, &[]), [""; 0]);
    }
}

#[test]
fn a_tool_keeps_the_long_name_while_a_permission_of_a_client_depends_on_it() {
    let world = World::new();
    configure(&world, json!({}), json!({}));
    let short = served(&world, &[]);
    let claude = world.home.join(".claude/settings.json");
    let deny = |rules: &[&str]| {
        let rules: Vec<_> = rules.iter().map(|rule| format!("mcp__kitbag__{rule}")).collect();
        world.write(&claude, json!({"permissions": {"deny": rules}}).to_string());
    };

    deny(&[LONG]);
    assert_eq!(served(&world, &[]), [LONG, &short[1], &short[2]]);
    let warnings = world.status(TOOLKIT)["warnings"].to_string();
    assert_contains(&warnings, ".claude/settings.json");
    assert_contains(&warnings, &short[0]);

    let prefix = "io_github_example_page-devtools-mcp__";
    deny(&[&format!("{prefix}*")]);
    assert!(served(&world, &[]).iter().all(|name| name.starts_with(prefix)));

    deny(&[&short[0], "*"]);
    assert_eq!(served(&world, &[]), short);

    let subagent = format!("---\nname: reader\ndisallowedTools: mcp__kitbag__{LONG}\n---\n");
    world.write(".claude/agents/reader.md", subagent);
    // The denial has the short name and the subagent the long one, so neither name is safe.
    assert_eq!(served(&world, &[]), short[1..]);
    assert_contains(&world.status(TOOLKIT)["warnings"], "`browser_eval` is not served");

    deny(&[]);
    assert_eq!(served(&world, &[])[0], LONG);
}
