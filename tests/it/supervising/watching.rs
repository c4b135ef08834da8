//! Changes on disk that take effect with no command, and those that must not.

use std::fs;

use super::*;

#[test]
fn any_change_of_version_replaces_a_toolkit_and_only_that_one() {
    let (world, client) = serving_a();
    world.scripted("b", json!({}));
    client.wait_for_tool("b__echo");

    for version in ["1.0.1", "2.0.0rc1", "0.9"] {
        let old = pid_of(&client, "a");
        world.release("a", version, json!({}));
        wait_for_label(&client, "a", version);
        process::wait_for_end(old);
        assert_eq!(world.status("a")["version"], version);
    }
    assert_eq!(world.starts("b").len(), 1);
}

#[test]
fn a_change_of_env_file_or_settings_entry_replaces_a_toolkit() {
    let (world, client) = serving_a();
    let wait_for_mode = |mode| wait_until(mode, || client.whoami("a")["env"]["MODE"] == mode);

    world.write(".ciri/toolkits/a/.env", "MODE=own\n");
    wait_for_mode("own");
    world.write(".ciri/.env", "CHOICE=first\n");
    world.settings(json!({"toolkits": {"a": {"env": {"MODE": "${CHOICE}"}}}}));
    wait_for_mode("first");
    world.write(".ciri/.env", "CHOICE=second\n");
    wait_for_mode("second");
}

#[test]
fn a_toolkit_comes_and_goes_with_its_folder_or_entry() {
    let (world, client) = serving_a();
    let entry = world.scripted_entry("b", json!({}), json!({}));
    world.settings(json!({"toolkits": {"b": entry}}));
    client.wait_for_tool("b__echo");
    let pids = [pid_of(&client, "a"), pid_of(&client, "b")];

    fs::remove_dir_all(world.toolkit("a")).unwrap();
    world.settings(json!({}));
    wait_until("both to go", || client.tool_names().is_empty());
    pids.into_iter().for_each(process::wait_for_end);
}

#[test]
fn a_toolkits_folder_that_is_made_or_made_again_after_start_is_noticed() {
    let world = World::new();
    let client = world.serve_settled(Era::Legacy);
    for version in ["1", "2"] {
        world.release("a", version, json!({}));
        client.wait_for_tool("a__echo");
        world.release("a", &format!("{version}.1"), json!({}));
        wait_for_label(&client, "a", &format!("{version}.1"));

        fs::remove_dir_all(world.path(".ciri/toolkits")).unwrap();
        wait_until("it to go", || !client.has_tool("a__echo"));
    }
}

#[test]
fn a_folder_that_is_swapped_in_an_instant_is_still_watched() {
    let (world, client) = serving_a();
    world.scripted_at(&world.path("next/a"), json!({"label": "2"}), json!({"version": "2"}));
    fs::rename(world.path(".ciri/toolkits"), world.path("previous")).unwrap();
    fs::rename(world.path("next"), world.path(".ciri/toolkits")).unwrap();
    wait_for_label(&client, "a", "2");

    world.release("a", "3", json!({}));
    wait_for_label(&client, "a", "3");
}

#[test]
fn a_core_harness_that_appears_takes_over_a_name() {
    let (world, client) = serving_a();
    world.scripted_at(&world.core.join("toolkits/a"), json!({"label": "core"}), json!({}));
    wait_for_label(&client, "a", "core");
}

#[test]
fn a_burst_of_writes_causes_one_reload_from_the_final_content() {
    let (world, client) = serving_a();
    let manifest = world.toolkit("a").join("toolkit.json");
    let content = world.read(&manifest);

    for number in 2..=100 {
        fs::write(world.toolkit("a").join(format!("module{number}.py")), "").unwrap();
        fs::write(&manifest, "").unwrap();
        fs::write(&manifest, content.replace(r#""1""#, &format!(r#""{number}""#))).unwrap();
    }
    wait_until("the last version", || world.status("a")["version"] == "100");
    wait_until("its process", || world.starts("a").len() > 1);
    holds_for(QUIET, "there was one reload", || world.starts("a").len() == 2);
    client.whoami("a");
}

#[test]
fn what_changes_nothing_or_only_source_reloads_nothing() {
    let (world, client) = serving_a();
    world.release("a", "1", json!({"label": "edited"}));
    world.write(".ciri/settings.json", "// a comment\n{\"toolkits\": {}, \"other\": 1}");
    world.write(".ciri/.env", "UNUSED=1\n");
    holds_for(QUIET, "the first process serves", || client.whoami("a")["label"] == "1");
}

#[test]
fn watch_reloads_on_a_source_edit_but_not_on_what_the_toolkit_writes() {
    let world = World::with_a(json!({}), json!({}));
    world.write(".ciri/toolkits/a/lib/helper.py", "");
    let client = world.serve_with(&["--watch"], Era::Legacy);
    client.wait_for_tool("a__echo");

    world.scripted("a", json!({"label": "edited"}));
    wait_for_label(&client, "a", "edited");
    let edited = pid_of(&client, "a");
    world.write(".ciri/toolkits/a/lib/helper.py", "X = 1\n");
    wait_until("a reload", || pid_of(&client, "a") != edited);

    for data in ["state.db", "server.log", "__pycache__/server.pyc"] {
        world.write(world.toolkit("a").join(data), "data");
    }
    holds_for(QUIET, "data reloads nothing", || world.starts("a").len() == 3);
}

#[test]
fn half_typed_settings_leave_everything_running_and_status_has_the_error() {
    let world = World::new();
    let entry = world.scripted_entry("a", json!({}), json!({}));
    world.settings(json!({"toolkits": {"a": entry}}));
    let client = world.serve_settled(Era::Legacy);
    let (whole, pid) = (world.read(".ciri/settings.json"), pid_of(&client, "a"));
    let complains = || world.kitbag(&["status"]).all().contains("settings.json:");

    world.write(".ciri/settings.json", &whole[..whole.len() / 2]);
    wait_until("the error", complains);
    holds_for(QUIET, "it keeps running", || pid_of(&client, "a") == pid);

    world.write(".ciri/settings.json", &whole);
    wait_until("the error to go", || !complains());
    assert_eq!(pid_of(&client, "a"), pid);
}

#[test]
fn a_half_typed_manifest_leaves_its_toolkit_running() {
    let (world, client) = serving_a();
    world.write(".ciri/toolkits/a/toolkit.json", r#"{"version": "2"#);
    world.wait_for_error("a", "toolkit.json");
    assert_eq!(client.whoami("a")["label"], "1");
}

#[cfg(target_os = "linux")]
mod inotify {
    use super::*;

    /// The most that one watcher has. The plan has one watcher, and isolation another.
    fn watches(pid: u32) -> usize {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo")).unwrap();
        let infos = descriptors.filter_map(|entry| fs::read_to_string(entry.ok()?.path()).ok());
        infos.map(|info| info.matches("inotify wd:").count()).max().unwrap_or(0)
    }

    #[test]
    fn a_huge_node_modules_costs_a_handful_of_watches() {
        let world = World::with_a(json!({}), json!({}));
        for package in 0..2_000 {
            fs::create_dir_all(world.toolkit("a").join(format!("node_modules/p{package}/lib")))
                .unwrap();
        }
        for flags in [&[][..], &["--watch"]] {
            let client = world.serve_with(flags, Era::Legacy);
            client.whoami("a");
            let pid = client.process().pid();
            wait_until("the watches to be set", || watches(pid) > 0);
            assert!(watches(pid) < 20, "{} watches", watches(pid));
        }
    }

    #[test]
    #[ignore = "needs user namespaces"]
    fn with_no_watches_to_be_had_it_polls_and_warns_once() {
        let world = World::with_a(json!({}), json!({}));
        // The limit belongs to the new namespace, and binds nothing outside it.
        let script = "echo 0 > /proc/sys/user/max_inotify_watches && exec \"$@\"";
        let serve = world.command(&["serve"]);
        let mut confined = world.program("unshare");
        confined.args(["--user", "--map-root-user", "sh", "-c", script, "sh"]);
        let client =
            Client::spawn(confined.arg(serve.get_program()).args(serve.get_args()), Era::Legacy);
        client.wait_for_tool("a__echo");

        for version in ["2", "3"] {
            world.release("a", version, json!({}));
            wait_for_label(&client, "a", version);
        }
        let printed = client.process().printed();
        assert_eq!(printed.lines().filter(|line| line.contains("poll")).count(), 1, "{printed}");
    }
}
