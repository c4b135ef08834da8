//! Trust covers what the user has seen. These tests use real git repositories.

mod checking;
mod granting;
mod named_scripts;
mod origins;
mod other_systems;
mod own_work;
mod running_hosts;
mod settings;
mod while_waiting;

use std::path::{Path, PathBuf};

use crate::support::*;

const SOURCE: &str = ".ciri/toolkits/a/server.py";
const SETTINGS: &str = ".ciri/settings.json";

/// The user's trusted project with the toolkits `a` and `b`, and a teammate's clone of it. Both
/// people commit under one name, so no test can pass by a commit's author.
struct Team {
    world: World,
    mate: PathBuf,
}

impl Team {
    fn new() -> Self {
        Self::with(|_| {})
    }

    fn with(prepare: impl FnOnce(&World)) -> Self {
        let team = Self::untrusted(prepare);
        team.trust();
        team
    }

    /// The project is a fresh clone of what `prepare` has written.
    fn untrusted(prepare: impl FnOnce(&World)) -> Self {
        let world = World::new();
        let config = "[user]\nname = Ada\nemail = ada@example.com\n[init]\ndefaultBranch = main\n\
                      [protocol \"file\"]\nallow = always\n[core]\neditor = true\n";
        world.write(world.home.join(".gitconfig"), config);
        world.scripted("a", json!({"label": "first"}));
        world.scripted("b", json!({}));
        world.settings(json!({}));
        prepare(&world);
        let team = Self { mate: world.root.join("mate"), world };
        team.git("init");
        team.commit();
        team.git("clone --bare . ../origin");
        team.git("clone ../origin ../mate");
        team.clone_afresh("");
        team
    }

    fn clone_afresh(&self, flags: &str) {
        std::fs::remove_dir_all(&self.world.project).unwrap();
        let origin = self.world.root.join("origin");
        self.git_in(
            &self.world.root,
            &format!("clone {flags} file://{} project", origin.display()),
        );
    }

    #[track_caller]
    fn git_in(&self, folder: &Path, args: &str) -> Output {
        self.world.program("git").current_dir(folder).args(args.split_whitespace()).run().ok()
    }

    #[track_caller]
    fn git(&self, args: &str) -> Output {
        self.git_in(&self.world.project, args)
    }

    fn commit(&self) {
        self.git("add --all");
        self.git("commit --message Work");
    }

    /// Has the teammate push what `edit` does to their clone.
    fn push(&self, edit: impl FnOnce(&Path)) {
        self.git_in(&self.mate, "pull");
        edit(&self.mate);
        for args in ["add --all --force", "commit --message Work", "push"] {
            self.git_in(&self.mate, args);
        }
    }

    fn push_file(&self, file: &str, text: impl AsRef<[u8]>) {
        self.push(|mate| drop(self.world.write(mate.join(file), text)));
    }

    /// Has the teammate change the label in the source of `a` to `pulled`.
    fn push_source(&self) {
        self.push(|mate| self.world.replace(mate.join(SOURCE), r#"\"first\""#, r#"\"pulled\""#));
    }

    fn pull_source(&self) {
        self.push_source();
        self.git("pull");
    }

    fn pull_settings(&self, settings: &Value) {
        self.push_file(SETTINGS, format!("{settings:#}\n"));
        self.git("pull");
    }

    /// The user's own edit, at the top of the source of `a`.
    fn edit(&self, comment: &str) {
        self.world.write(SOURCE, format!("# {comment}\n{}", self.world.read(SOURCE)));
    }

    fn kitbag(&self, args: &[&str]) -> Output {
        self.world.bare(args).run()
    }

    fn trust(&self) -> Output {
        self.kitbag(&["trust", "--yes"]).ok()
    }

    fn serve(&self, flags: &[&str]) -> Client {
        let client = Client::spawn(self.world.bare(&["serve"]).args(flags), Era::Legacy);
        client.wait_for_tool("a__whoami");
        client
    }

    /// The label of the version of `a` that a call reaches.
    #[track_caller]
    fn label(&self) -> String {
        let answer = self.kitbag(&["call", "a__whoami"]).ok().json();
        answer["label"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn assert_waits(&self, toolkit: &str) {
        let starts = self.world.starts(toolkit).len();
        let refused = self.kitbag(&["call", &format!("{toolkit}__whoami")]);
        assert_contains(refused.all(), "kitbag trust");
        assert_eq!(self.world.status(toolkit)["state"], "untrusted");
        assert_eq!(self.world.starts(toolkit).len(), starts);
    }
}
