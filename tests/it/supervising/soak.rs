//! Many things at once, for a long time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, thread};

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::*;

/// Runs `work` while eight callers call without a pause. Every call must succeed.
fn under_load(client: &Client, work: impl FnOnce() + Send) {
    let done = AtomicBool::new(false);
    thread::scope(|scope| {
        for caller in 0..8 {
            let (done, mark) = (&done, caller.to_string());
            scope.spawn(move || {
                while !done.load(Ordering::Relaxed) {
                    assert_eq!(client.call_text("a__echo", json!({"text": mark})), mark);
                }
            });
        }
        let outcome = scope.spawn(work).join();
        done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

#[test]
fn two_hundred_reloads_under_eight_callers_fail_no_call_and_leak_nothing() {
    let world = World::with_a(json!({"journal": null}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let host = client.process().pid();
    let reload = |times| {
        under_load(&client, || {
            for _ in 0..times {
                let old = pid_of(&client, "a");
                client.call_text("kitbag__sync", json!({"name": "a"}));
                assert_ne!(pid_of(&client, "a"), old);
            }
        });
    };
    let processes = process::descendants(host).len();
    let at_rest =
        || wait_until("old processes to end", || process::descendants(host).len() <= processes);

    reload(20);
    at_rest();
    let (descriptors, memory) = (process::open_descriptors(host), process::resident_kib(host));

    reload(180);
    at_rest();
    wait_until("descriptors to be closed", || process::open_descriptors(host) <= descriptors);
    let grown = process::resident_kib(host).saturating_sub(memory);
    assert!(grown < 2048, "memory grew by {grown} KiB");
}

#[derive(Clone, Debug)]
enum Step {
    Call,
    SlowCall,
    Cancel,
    Crash,
    Sync,
    Edit,
    Release,
    Break,
    Remove,
}

fn steps() -> impl Strategy<Value = Vec<(Step, &'static str, u64)>> {
    let step = prop_oneof![
        8 => Just(Step::Call), 4 => Just(Step::SlowCall), 3 => Just(Step::Cancel),
        1 => Just(Step::Crash), 3 => Just(Step::Sync), 2 => Just(Step::Edit),
        2 => Just(Step::Release), 1 => Just(Step::Break), 1 => Just(Step::Remove),
    ];
    prop::collection::vec((step, prop::sample::select(&["a", "b", "c"][..]), 0..30u64), 300)
}

#[test]
fn after_any_mix_of_events_each_request_has_one_answer_and_what_runs_is_what_the_files_say() {
    let mut seeded = TestRunner::deterministic();
    for era in Era::BOTH {
        play(era, steps().new_tree(&mut seeded).unwrap().current());
    }
}

fn play(era: Era, steps: Vec<(Step, &str, u64)>) {
    let world = World::new();
    let mut labels = HashMap::from(["a", "b", "c"].map(|name| (name, Some(name.to_owned()))));
    labels.keys().for_each(|name| world.scripted(name, json!({})));
    let client = world.serve_settled(era);
    let (mut asked, mut cancelled) = (Vec::new(), Vec::new());

    for (number, (step, name, pause)) in steps.into_iter().enumerate() {
        let label = number.to_string();
        let call = |tool, arguments| client.begin_call(&format!("{name}__{tool}"), arguments);
        match step {
            Step::Call => asked.push(call("echo", json!({"mark": number}))),
            Step::SlowCall => asked.push(call("wait", json!({"seconds": 0.3}))),
            Step::Crash => asked.push(call("crash", json!({"stderr": label}))),
            Step::Sync => asked.push(client.begin_call("kitbag__sync", json!({}))),
            Step::Cancel => cancelled.extend(asked.pop().inspect(|id| client.cancel(id))),
            Step::Edit => world.scripted(name, json!({"label": label})),
            Step::Release => world.release(name, &label, json!({})),
            Step::Break => world.release(name, &label, json!({"before": "sys.exit('no luck')"})),
            Step::Remove => _ = fs::remove_dir_all(world.toolkit(name)),
        }
        match step {
            Step::Edit | Step::Release => _ = labels.insert(name, Some(label)),
            Step::Break | Step::Remove => _ = labels.insert(name, None),
            _ => {}
        }
        thread::sleep(Duration::from_millis(pause));
    }

    for (name, _) in labels.iter().filter(|(_, label)| label.is_none()) {
        _ = fs::remove_dir_all(world.toolkit(name));
    }
    asked.iter().for_each(|id| drop(client.response(id)));
    world.kitbag(&["sync"]).ok();

    for (name, label) in labels {
        let current = label.map(|label| {
            assert_eq!(client.whoami(name)["label"], label, "the label of `{name}`");
            pid_of(&client, name)
        });
        assert_eq!(client.has_tool(&format!("{name}__echo")), current.is_some());
        wait_until("only the current process to run", || {
            let running = process::descendants(client.process().pid());
            world.starts(name).into_iter().filter(|pid| running.contains(pid)).eq(current)
        });
        let calls = world.received(name, "tools/call");
        let marks: Vec<_> =
            calls.iter().filter_map(|call| call["params"]["arguments"].get("mark")).collect();
        assert_eq!(
            marks.iter().collect::<std::collections::HashSet<_>>().len(),
            marks.len(),
            "a replay"
        );
    }
    let messages = client.messages();
    let answers = |id| messages.iter().filter(|message| message.get("id") == Some(id)).count();
    assert!(asked.iter().all(|id| answers(id) == 1) && cancelled.iter().all(|id| answers(id) <= 1));
}
