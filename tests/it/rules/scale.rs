//! Many tools, rules and toolkits. The benchmark has the times; here the work is counted.

use super::*;

/// `a` has 5,000 tools and 1,000 prefixed rules, each of which denies one tool or a few.
fn world_with_many_rules() -> World {
    let tools: Vec<_> = (0..5000).map(|number| format!("tool_{number}_x")).collect();
    let mut rules = serde_json::Map::new();
    for number in 0..1000 {
        let pattern = match number % 3 {
            0 => format!("a__tool_{number}_x"),
            1 => format!("a__tool_{number}_*"),
            _ => format!("a__*_{number}_?"),
        };
        rules.insert(pattern, json!({"policy": "deny"}));
    }
    let world = with_rules(json!({"tools": tools, "plain": true}), rules.into());
    world.scripted("b", json!({"tools": ["echo"]}));
    world
}

#[test]
fn thousands_of_tools_under_a_thousand_rules_are_served_while_a_toolkit_is_added() {
    let world = world_with_many_rules();
    let client = world.serve_settled(Era::Legacy);
    assert_eq!(world.status("a")["tools"], 4000);

    world.scripted("c", json!({"tools": ["echo"]}));
    wait_until("the new toolkit", || {
        assert_eq!(client.call_text("a__tool_4999_x", json!({})), "a:tool_4999_x");
        assert_eq!(client.call_text("b__echo", json!({"text": "served"})), "served");
        !world.received("c", "tools/list").is_empty()
    });
    assert_eq!(client.call_text("c__echo", json!({"text": "served"})), "served");
    for denied in ["a__tool_997_x", "a__tool_998_x", "a__tool_999_x"] {
        assert_refused(&client.call(denied, json!({})), "says `deny`");
    }
}

/// How often the project's settings are opened while `work` runs.
#[cfg(target_os = "linux")]
fn readings_of_the_settings(world: &World, work: impl FnOnce()) -> usize {
    use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};

    let watcher = Inotify::init(InitFlags::IN_CLOEXEC | InitFlags::IN_NONBLOCK).unwrap();
    // Closings are watched too, since the kernel merges events in a row that are the same.
    watcher
        .add_watch(&world.path(".ciri"), AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE)
        .unwrap();
    work();
    let mut readings = 0;
    for event in std::iter::from_fn(|| watcher.read_events().ok()).flatten() {
        if event.mask.contains(AddWatchFlags::IN_OPEN) && event.name == Some("settings.json".into())
        {
            readings += 1;
        }
    }
    readings
}

#[test]
#[cfg(target_os = "linux")]
fn a_policy_for_every_tool_reads_the_settings_as_often_for_many_toolkits_as_for_few() {
    let readings = [2, 20].map(|count| {
        let world = World::new();
        world.settings(json!({"toolkits": {}}));
        for number in 0..count {
            // Isolation reads the settings once more on a timer, so only if the command is slow.
            let script = json!({"tools": ["echo", "whoami"]});
            world.scripted_with(&format!("t{number}"), script, json!({"isolate": false}));
        }
        // The first command has to start the toolkits, and the second finds their lists cached.
        ["deny", "ask"].map(|policy| {
            readings_of_the_settings(&world, || {
                let result = world.kitbag(&[policy, "*", "--json"]).ok().json();
                assert_eq!(result["tools"].as_array().unwrap().len(), 2 * count);
                assert_eq!(result["rules"].as_array().unwrap().len(), count);
            })
        })
    });
    assert!(readings[0][0] > 0);
    assert_eq!(readings[0], readings[1]);
}
