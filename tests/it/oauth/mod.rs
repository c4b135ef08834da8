//! Logins to remote toolkits, against an authorization server of our own.

mod accounts;
mod login;
mod masking;
mod mock;
mod providers;
mod tokens;

use std::fs;
use std::path::PathBuf;

use crate::support::*;
use mock::Mock;

/// A project whose toolkit `notes` is the mock.
struct Scene {
    world: World,
    mock: Mock,
}

impl Scene {
    fn new() -> Self {
        let mut scene = Self { world: World::new(), mock: Mock::start() };
        scene.world.set_env("BROWSER", "/no/such/browser");
        scene.configure(json!({}));
        scene
    }

    fn configure(&self, oauth: Value) {
        self.world
            .settings(json!({"toolkits": {"notes": {"url": self.mock.url(), "oauth": oauth}}}));
    }

    /// Starts `login` with no browser to be found, and gives the address that it prints.
    fn begin_login(&self, flags: &[&str]) -> (Process, Option<String>) {
        self.begin_login_to("notes", flags)
    }

    fn begin_login_to(&self, toolkit: &str, flags: &[&str]) -> (Process, Option<String>) {
        let login = Process::spawn(self.world.command(&["login", toolkit]).args(flags));
        let address = wait_for("an address, or an error", || {
            let printed = login.printed();
            let address = printed.split_whitespace().find(|word| word.contains("code_challenge="));
            (address.is_some() || printed.contains("error:")).then(|| address.map(str::to_owned))
        });
        (login, address)
    }

    #[track_caller]
    fn log_in(&self) {
        self.log_in_to("notes");
    }

    /// Gives what `login` had printed when it began to wait.
    #[track_caller]
    fn log_in_to(&self, toolkit: &str) -> String {
        let (login, address) = self.begin_login_to(toolkit, &[]);
        let page = http().get(address.unwrap()).send().unwrap();
        assert_contains(page.text().unwrap(), "You are logged in");
        assert!(login.wait().success());
        login.printed()
    }

    /// Waits for a login to fail with these words, and gives all that it printed.
    #[track_caller]
    fn fail_to_log_in(&self, words: &str) -> String {
        let (login, address) = self.begin_login(&[]);
        if let Some(address) = address {
            assert_eq!(http().get(address).send().unwrap().status(), 400);
        }
        assert_eq!(login.wait().code(), Some(1));
        wait_within(PATIENCE / 10, words, || {
            Some(login.printed()).filter(|text| text.contains(words))
        })
    }

    fn call(&self, tool: &str) -> Output {
        self.world.kitbag(&["call", &format!("notes__{tool}")])
    }

    fn stored_files(&self) -> Vec<PathBuf> {
        let files = fs::read_dir(self.world.home.join(".local/state/kitbag/tokens"));
        files.into_iter().flatten().map(|file| file.unwrap().path()).collect()
    }

    fn login_file(&self) -> Option<PathBuf> {
        self.stored_files().into_iter().find(|file| self.world.read(file).contains("\"issuer\""))
    }

    fn edit_login(&self, edit: impl FnOnce(&mut Value)) {
        let file = self.login_file().unwrap();
        let mut login = serde_json::from_str(&self.world.read(&file)).unwrap();
        edit(&mut login);
        self.world.write(file, login.to_string());
    }

    /// Stands for an hour going by.
    fn expire_token(&self) {
        self.edit_login(|login| login["tokens"]["expiresAt"] = json!(1));
        self.mock.books().access_tokens.clear();
    }
}
