//! A trial gets a throw-away copy of the data, and nothing comes back from it.

use super::*;

/// Writes its log anew as it starts, and then appends to the file that it has open.
const COMPACTS: &str = r#"
FILE = HERE / "rows.log"
def start():
    draft = HERE / "rows.new"
    draft.write_text(FILE.read_text() if FILE.exists() else "")
    draft.replace(FILE)
    state["log"] = FILE.open("a")
def say(row=None):
    if row is not None: print(row, file=state["log"], flush=True)
    return FILE.read_text().split()
"#;

#[test]
fn a_server_that_compacts_its_log_loses_no_note_to_a_dry_run_or_a_lock() {
    let scene = Scene::with_ledger(COMPACTS);
    let client = scene.serve(Era::Legacy);
    add_row(&client, "a");
    scene.publish_ledger("1.1.0", COMPACTS);
    scene.kitbag(&["update", "--dry-run"]).ok();
    assert_eq!(add_row(&client, "b"), at("1.0.0", &["a", "b"]));
    scene.kitbag(&["lock"]).ok();
    add_row(&client, "c");
    client.close();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a", "b", "c"]));
}

#[test]
fn a_new_version_s_migration_reaches_the_data_only_if_that_version_stays() {
    let scene = Scene::with_ledger("");
    scene.add_row("a");
    scene.publish_ledger("2.0.0", RENAMES_COLUMN);
    scene.kitbag(&["update", "--dry-run"]).ok();
    assert_eq!(scene.add_row("b"), at("1.0.0", &["a", "b"]));

    let exits = format!("{RENAMES_COLUMN}\nstart()\nsys.exit('no good')");
    scene.publish_ledger("2.1.0", &exits);
    assert_contains(scene.kitbag(&["update"]).exits(1).stderr, "no good");
    assert_eq!(scene.add_row("c"), at("1.0.0", &["a", "b", "c"]));

    // An edit by hand has no trial, so the host's own start is what fails.
    let client = scene.serve(Era::Legacy);
    add_row(&client, "d");
    scene.use_package("tool==2.1.0");
    scene.wait_for_error("a", "no good");
    assert_eq!(add_row(&client, "e"), at("1.0.0", &["a", "b", "c", "d", "e"]));
}

#[test]
fn a_trial_has_the_data_that_its_server_needs_to_start() {
    let scene = Scene::with_ledger(TEXT_FILE);
    scene.add_row("a");
    scene.publish_ledger("1.1.0", &format!("{TEXT_FILE}\nassert say() == ['a']\nsay('trial')"));
    scene.kitbag(&["update", "--dry-run"]).ok();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a"]));
}

#[test]
fn an_absolute_link_in_the_data_leads_to_the_copy_that_it_is_in() {
    let links = format!(
        "{TEXT_FILE}\nREAL, FILE = FILE, HERE / 'links' / 'current'\n\
         if not FILE.is_symlink(): FILE.parent.mkdir(); FILE.symlink_to(REAL)"
    );
    let scene = Scene::with_ledger(&links);
    scene.add_row("a");
    scene.publish_ledger("1.1.0", &format!("{links}\nif 'new' not in say(): say('new')"));
    scene.kitbag(&["update", "--dry-run"]).ok();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a"]));
    scene.kitbag(&["update"]).ok();
    assert_eq!(scene.rows_of("a"), at("1.1.0", &["a", "new"]));
    scene.kitbag(&["rollback", "a", "--data"]).ok();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a"]));
}

#[test]
fn a_server_that_locks_its_data_is_updated_under_a_host() {
    let locks = "import fcntl\nheld = (HERE / 'rows.lock').open('a')\n\
        fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)";
    let scene = Scene::with_ledger(locks);
    let client = scene.serve(Era::Legacy);
    add_row(&client, "a");
    scene.publish_ledger("1.1.0", locks);
    scene.kitbag(&["update"]).ok();
    assert_eq!(add_row(&client, "b"), at("1.1.0", &["a", "b"]));
}

for_each_language!(a_folder_s_trial_runs_in_a_copy_of_the_folder);

fn a_folder_s_trial_runs_in_a_copy_of_the_folder(language: Language) {
    let scene = Scene::new(language);
    scene.use_folder(&[("dep", "*")]);
    let server = scene.toolkit("a").join(scene.either("index.js", "server.py"));
    let counts_starts = scene.either(
        "for (const folder of [__dirname, '.', 'node_modules/dep']) \
            require('node:fs').appendFileSync(`${folder}/starts.log`, 'x');\n",
        "import os\nfor folder in [os.path.dirname(__file__), '.']:\n    \
            open(folder + '/starts.log', 'a').write('x')\n",
    );
    scene.write(&server, format!("{counts_starts}{}", scene.read(&server)));
    let client = scene.serve_settled(Era::Legacy);
    let starts = || {
        let logs =
            files_under(&scene.toolkit("a")).into_iter().filter(|it| it.ends_with("starts.log"));
        logs.map(|log| (scene.read(&log), log)).collect::<Vec<_>>()
    };
    let before = starts();
    assert_eq!(before.len(), scene.either(2, 1));

    scene.publish_dep("1.1.0", 20 * DAY);
    assert_contains(scene.kitbag(&["update", "--dry-run"]).ok().stdout, "dep: 1.0.0 -> 1.1.0");
    assert_eq!(starts(), before);
    assert_eq!(fs::read_dir(scene.path(".ciri/toolkits")).unwrap().count(), 1);

    scene.kitbag(&["update"]).ok();
    assert_eq!(client.call_text("a__say", json!({})), "own with 1.1.0");
    assert_eq!(starts().len(), before.len());
    for ((now, _), (then, log)) in starts().iter().zip(&before) {
        assert!(now.len() > then.len(), "{}", log.display());
    }
}

#[test]
#[ignore = "needs Linux 6.7 with Landlock"]
#[cfg(target_os = "linux")]
fn a_sandboxed_server_s_home_is_its_data() {
    let in_home = "FILE = Path.home() / 'rows.db'";
    let mut scene = Scene::with_ledger(in_home);
    let entry =
        |version| json!({"command": "uvx", "args": [format!("tool=={version}")], "sandbox": true});
    scene.settings(json!({"toolkits": {"a": entry("1.0.0")}}));
    scene.add_row("a");
    scene.delete_cache();
    scene.world.move_project("moved");

    scene.publish_ledger("1.1.0", &format!("{in_home}{RENAMES_COLUMN}\nstart()\nsys.exit(1)"));
    scene.publish_ledger("2.0.0", &format!("{in_home}{RENAMES_COLUMN}"));
    scene.kitbag(&["update", "--dry-run"]).ok();
    scene.settings(json!({"toolkits": {"a": entry("1.1.0")}}));
    scene.kitbag(&["sync"]).exits(1);
    scene.settings(json!({"toolkits": {"a": entry("1.0.0")}}));
    assert_eq!(scene.add_row("b"), at("1.0.0", &["a", "b"]));

    scene.kitbag(&["update"]).ok();
    assert_eq!(scene.add_row("c"), at("2.0.0", &["a", "b", "c"]));
    scene.kitbag(&["rollback", "a", "--data"]).ok();
    assert_eq!(scene.rows_of("a"), at("1.0.0", &["a", "b"]));
    assert!(scene.status("a")["data"].as_str().unwrap().ends_with("/home"));
}

#[test]
fn the_examples_of_a_check_read_a_copy_of_the_data_and_write_none_of_it() {
    let scene = Scene::with_ledger("");
    let mut settings: Value = serde_json::from_str(&scene.read(".ciri/settings.json")).unwrap();
    let example = json!({"tool": "say", "arguments": {"row": "checked"}, "contains": "first"});
    settings["toolkits"]["a"]["examples"] = json!([example]);
    scene.settings(settings);
    let client = scene.serve(Era::Legacy);
    add_row(&client, "first");
    assert_contains(scene.kitbag(&["check"]).ok().stdout, "1 example passed");
    assert_eq!(add_row(&client, "last"), at("1.0.0", &["first", "last"]));
}
