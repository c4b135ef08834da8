//! Several entries at one address, each logged in as its own person.

use std::fs;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::Scene;
use crate::support::*;

impl Scene {
    fn set_entries(&self, names: &[&str]) {
        let entries = names.iter().map(|name| (*name, json!({"url": self.mock.url()})));
        self.world.settings(json!({"toolkits": entries.collect::<Value>()}));
    }

    fn log_in_as(&self, toolkit: &str, person: &'static str) {
        self.mock.books().person = Some(person);
        self.log_in_to(toolkit);
    }

    /// Who the toolkit answers as, or `-` if it asks for a login.
    fn person(&self, toolkit: &str) -> String {
        let output = self.world.kitbag(&["call", &format!("{toolkit}__read")]);
        let asks = output.all().contains(&format!("kitbag login {toolkit}"));
        if asks { "-".into() } else { output.ok().stdout.trim().into() }
    }

    fn people(&self) -> [String; 2] {
        ["work", "home"].map(|toolkit| self.person(toolkit))
    }

    fn enter_project(&mut self, name: &str) {
        self.world.project = self.world.root.join(name);
        fs::create_dir_all(self.world.path(".ciri")).unwrap();
    }

    /// Moves the only login to where release 0.1.0 kept it: under the digest of the address and
    /// the client id, and of the toolkit's name if the address had other entries.
    fn store_as_release_0_1(&self, toolkit: Option<&str>) -> PathBuf {
        let url = self.mock.url();
        let parts: Vec<_> = [&*url, ""].into_iter().chain(toolkit).collect();
        let digest = hex::encode(Sha256::digest(parts.join("\0")));
        let file = self.login_file().unwrap();
        let old = file.with_file_name(format!("{digest:.32}.json"));
        fs::rename(file, &old).unwrap();
        old
    }

    fn log_out(&self, toolkit: &str) -> Value {
        self.world.kitbag(&["logout", toolkit, "--json"]).ok().json()["removed"].take()
    }
}

#[test]
fn two_entries_at_one_address_answer_as_their_own_people_and_log_out_alone() {
    let scene = Scene::new();
    scene.set_entries(&["work", "home"]);
    scene.log_in_as("work", "Ada");
    assert_eq!(scene.people(), ["Ada", "-"]);
    scene.log_in_as("home", "Bob");
    assert_eq!(scene.people(), ["Ada", "Bob"]);
    scene.mock.books().access_tokens.clear();
    assert_eq!(scene.people(), ["Ada", "Bob"]);

    assert_eq!(scene.log_out("work"), true);
    assert_eq!(scene.people(), ["-", "Bob"]);
    assert_eq!(scene.log_out("home"), true);
    assert_eq!(scene.login_file(), None);
}

#[test]
fn a_running_host_picks_up_an_entrys_own_login() {
    let scene = Scene::new();
    scene.set_entries(&["work", "home"]);
    let client = scene.world.serve_settled(Era::Legacy);
    scene.log_in_as("home", "Bob");
    client.wait_for_tool("home__read");
    assert_eq!(client.call_text("home__read", json!({})), "Bob");
}

#[test]
fn a_toolkit_that_is_added_at_the_same_address_asks_for_its_own_login() {
    let scene = Scene::new();
    scene.set_entries(&["work"]);
    scene.log_in_as("work", "Ada");
    let client = scene.world.serve_settled(Era::Legacy);
    let added = scene.world.kitbag(&["add", "home", &scene.mock.url(), "--json"]).ok();
    assert_eq!(added.json()["needsLogin"], true);
    assert_eq!(scene.people(), ["Ada", "-"]);
    scene.log_in_as("home", "Bob");
    client.wait_for_tool("home__read");
    assert_eq!(scene.people(), ["Ada", "Bob"]);
}

#[test]
fn namesakes_in_two_projects_and_in_core_have_their_own_logins() {
    let mut scene = Scene::new();
    scene.set_entries(&["work"]);
    scene.log_in_as("work", "Ada");
    let first = scene.world.project.clone();

    scene.enter_project("second");
    scene.set_entries(&["work"]);
    assert_eq!(scene.person("work"), "-");
    scene.log_in_as("work", "Bob");
    let core = scene
        .world
        .write(scene.world.core.join("settings.json"), scene.world.read(".ciri/settings.json"));
    assert_eq!(scene.person("work"), "-");
    fs::remove_file(core).unwrap();
    assert_eq!(scene.person("work"), "Bob");
    scene.world.project = first;
    assert_eq!(scene.person("work"), "Ada");
}

#[test]
fn a_login_does_not_follow_a_changed_address_or_client() {
    let scene = Scene::new();
    scene.log_in_as("notes", "Ada");
    let url = scene.mock.url();
    for entry in
        [json!({"url": format!("{url}?team=2")}), json!({"url": url, "oauth": {"clientId": "x"}})]
    {
        scene.world.settings(json!({"toolkits": {"notes": entry}}));
        assert_eq!(scene.person("notes"), "-");
    }
    scene.set_entries(&["notes"]);
    assert_eq!(scene.person("notes"), "Ada");
}

#[test]
fn an_old_login_goes_to_the_toolkit_that_used_it_and_to_no_other() {
    let mut scene = Scene::new();
    scene.set_entries(&["work"]);
    scene.log_in_as("work", "Ada");
    assert_eq!(scene.person("work"), "Ada");
    let old = scene.store_as_release_0_1(None);
    let first = scene.world.project.clone();

    scene.enter_project("second");
    scene.set_entries(&["home"]);
    assert_eq!(scene.person("home"), "-");
    scene.world.project = first;
    scene.set_entries(&["home", "work"]);
    assert_eq!([scene.person("home"), scene.person("work")], ["-", "Ada"]);
    scene.mock.books().access_tokens.clear();
    assert_eq!(scene.person("work"), "Ada");
    assert_eq!(scene.mock.books().refreshes(), 1);

    scene.set_entries(&["home"]);
    assert_eq!(scene.person("home"), "-");
    scene.set_entries(&["home", "work"]);
    assert_eq!(scene.log_out("work"), true);
    assert!(!old.exists());
    assert_eq!(scene.people(), ["-", "-"]);
}

#[test]
fn an_old_login_that_was_never_used_stays_with_the_toolkit_that_was_there() {
    let scene = Scene::new();
    scene.set_entries(&["work"]);
    scene.log_in_as("work", "Ada");
    scene.store_as_release_0_1(None);
    scene.world.kitbag(&["add", "home", &scene.mock.url()]).ok();
    assert_eq!(scene.people(), ["Ada", "-"]);
}

#[test]
fn an_old_login_for_one_name_stays_with_that_name() {
    let scene = Scene::new();
    scene.set_entries(&["work", "home"]);
    scene.log_in_as("home", "Bob");
    scene.store_as_release_0_1(Some("home"));
    assert_eq!(scene.people(), ["-", "Bob"]);
}

#[test]
fn projects_that_shared_an_old_login_keep_it_until_one_logs_in_again() {
    let mut scene = Scene::new();
    for project in ["first", "second"] {
        scene.enter_project(project);
        scene.set_entries(&["work"]);
        scene.log_in_as("work", "Ada");
        assert_eq!(scene.person("work"), "Ada");
        // The first one's tokens are dropped, as if it had always used the second one's.
        if project == "first" {
            fs::remove_file(scene.login_file().unwrap()).unwrap();
        }
    }
    let old = scene.store_as_release_0_1(None);
    for project in ["first", "second"] {
        scene.enter_project(project);
        // Each renewal spends the refresh token, so the two must have one copy of it.
        let mut login: Value = serde_json::from_str(&scene.world.read(&old)).unwrap();
        login["tokens"]["expiresAt"] = json!(1);
        scene.world.write(&old, login.to_string());
        assert_eq!(scene.person("work"), "Ada");
    }
    assert_eq!(scene.mock.books().refreshes(), 2);
    scene.log_in_as("work", "Bob");
    assert_eq!(scene.person("work"), "Bob");
    scene.enter_project("first");
    assert_eq!(scene.person("work"), "Ada");
}

#[test]
fn a_renamed_toolkit_keeps_its_login_and_gets_no_other() {
    let scene = Scene::new();
    scene.set_entries(&["work", "home"]);
    scene.log_in_as("work", "Ada");
    scene.log_in_as("home", "Bob");
    scene.set_entries(&["work"]);
    scene.world.kitbag(&["rename", "work", "home"]).ok();
    scene.set_entries(&["work", "home"]);
    assert_eq!(scene.people(), ["-", "Ada"]);
}
