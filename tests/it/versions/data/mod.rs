//! A server's data: one live copy, which follows its toolkit and which no trial touches.
//!
//! Here `tool` is the server in `fixtures/ledger.py`, with whatever changes a test makes to it.

mod hosts;
pub mod memory;
mod mixed;
mod moves;
mod ownership;
mod renaming;
mod restoring;
mod trials;
mod upgrade;

use nix::sys::signal::Signal;

use super::*;

/// Keeps its rows in a text file, which it opens only when it is called.
const TEXT_FILE: &str = r#"
FILE = HERE / "rows.txt"
def start(): pass
def say(row=None):
    if row is not None:
        with FILE.open("a") as file: print(row, file=file)
    return FILE.read_text().split() if FILE.exists() else []
"#;

/// Renames the table's column as it starts, which version 1.0.0 does not survive.
const RENAMES_COLUMN: &str = r#"
COLUMN, open_database = "body", start
def start():
    open_database()
    if state["database"].execute("pragma table_info(rows)").fetchone()[1] == "text":
        state["database"].execute("alter table rows rename text to body")
"#;

impl Scene {
    /// Toolkit `a` is the ledger, pinned to version 1.0.0 and not locked.
    fn with_ledger(changes: &str) -> Self {
        let scene = Self::new(Language::Python);
        scene.publish_ledger("1.0.0", changes);
        scene.use_package("tool==1.0.0");
        scene
    }

    fn publish_ledger(&self, version: &str, changes: &str) {
        self.publish("tool", version, 10 * DAY, &ledger(version, changes));
    }

    /// Has the last release that was published ship these files too.
    fn ship(&self, files: Value) {
        self.change_index(|state| {
            state["releases"].as_array_mut().unwrap().last_mut().unwrap()["files"] = files;
        });
    }
}

impl World {
    /// Calls toolkit `a` with a command of its own.
    #[track_caller]
    fn add_row(&self, row: &str) -> Said {
        said(&self.kitbag(&["call", "a__say", &json!({"row": row}).to_string()]).ok().stdout)
    }

    #[track_caller]
    fn rows_of(&self, toolkit: &str) -> Said {
        said(&self.kitbag(&["call", &format!("{toolkit}__say")]).ok().stdout)
    }

    fn move_project(&mut self, to: &str) {
        let moved = self.root.join(to);
        fs::rename(&self.project, &moved).unwrap();
        self.project = moved;
    }

    /// Runs `check` in a copy of the project, hidden files and all.
    fn in_a_copy(&mut self, check: impl FnOnce(&World)) {
        let copy = self.root.join("copy");
        self.program("cp").arg("-Rp").arg(&self.project).arg(&copy).run().ok();
        let original = std::mem::replace(&mut self.project, copy.clone());
        check(self);
        self.project = original;
        fs::remove_dir_all(copy).unwrap();
    }

    fn cache(&self) -> PathBuf {
        let named = self.env.get(OsStr::new("XDG_CACHE_HOME")).map(PathBuf::from);
        named.unwrap_or(self.home.join(".cache")).join("kitbag")
    }

    /// A running host may be writing there meanwhile.
    fn delete_cache(&self) {
        wait_until("the cache to go", || {
            fs::remove_dir_all(self.cache()).is_ok() || !self.cache().exists()
        });
    }

    /// The cache stays for as long as the folder that this returns.
    #[cfg(target_os = "linux")]
    fn put_cache_on_another_file_system(&mut self) -> tempfile::TempDir {
        use std::os::unix::fs::MetadataExt;
        let cache = tempfile::tempdir_in("/dev/shm").unwrap();
        let device = |path: &Path| path.metadata().unwrap().dev();
        assert_ne!(device(cache.path()), device(&self.home));
        self.set_env("XDG_CACHE_HOME", cache.path());
        cache
    }

    /// The files of this name that have been set aside.
    fn set_aside(&self, name: &str) -> Vec<PathBuf> {
        let mut files = files_under(&self.home.join(".local/state/kitbag/toolkits"));
        files.retain(|file| file.ends_with(name) && file.iter().any(|part| part == "set-aside"));
        files
    }

    fn warnings(&self, toolkit: &str) -> String {
        self.status(toolkit)["warnings"].to_string()
    }
}

/// The ledger's version and rows.
type Said = (String, Vec<String>);

fn ledger(version: &str, changes: &str) -> String {
    let source = include_str!("../../../fixtures/ledger.py");
    source.replace("OWN_VERSION", version).replace("# CHANGES", changes)
}

#[track_caller]
fn said(answer: &str) -> Said {
    let answer: Value = serde_json::from_str(answer).unwrap();
    let rows = serde_json::from_value(answer["rows"].clone()).unwrap();
    (answer["version"].as_str().unwrap().into(), rows)
}

fn at(version: &str, rows: &[&str]) -> Said {
    (version.into(), rows.iter().map(ToString::to_string).collect())
}

#[track_caller]
fn add_row(client: &Client, row: &str) -> Said {
    said(&client.call_text("a__say", json!({"row": row})))
}

#[track_caller]
fn rows(client: &Client) -> Said {
    said(&client.call_text("a__say", json!({})))
}

fn kill(host: &Client) {
    host.process().signal(Signal::SIGKILL);
    host.process().wait();
}

/// Runs `steps` while each writer is called over and over, and returns the rows that they wrote.
fn under_writes(writers: &[&(dyn Fn(&str) + Sync)], steps: impl FnOnce()) -> Vec<String> {
    static NUMBER: Mutex<usize> = Mutex::new(0);
    let is_done = AtomicBool::new(false);
    std::thread::scope(|threads| {
        let stop = Stop(&is_done);
        let write = |writer: &(dyn Fn(&str) + Sync)| {
            let mut written = Vec::new();
            while written.is_empty() || !is_done.load(Relaxed) {
                let mut number = NUMBER.lock().unwrap();
                *number += 1;
                let row = format!("row-{number}");
                drop(number);
                writer(&row);
                written.push(row);
                // The pause leaves the processors to the commands.
                std::thread::sleep(Duration::from_millis(25));
            }
            written
        };
        let writing: Vec<_> = writers.iter().map(|it| threads.spawn(move || write(*it))).collect();
        steps();
        drop(stop);
        writing.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    })
}

fn sorted(mut rows: Vec<String>) -> Vec<String> {
    rows.sort();
    rows
}
