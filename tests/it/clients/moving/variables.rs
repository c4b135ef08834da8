//! A toolkit gets the values and the account that were meant for it, and no other's.

use super::write_home;
use crate::clients::importing::{outcomes, write_servers};
use crate::editing::adding::add_scripted;
use crate::support::*;

fn variable(world: &World, toolkit: &str, name: &str) -> Value {
    world.kitbag(&["call", &format!("{toolkit}__whoami")]).ok().json()["env"][name].take()
}

fn add(world: &World, name: &str, flags: &[&str]) {
    add_scripted(world, name, json!({}), flags).run().ok();
}

#[test]
fn a_given_value_is_not_displaced_by_the_shell_and_others_keep_their_order() {
    let mut world = World::new();
    world.write(".ciri/.env", "MINE_TOKEN=by-hand\n");
    add(&world, "github", &["-e", "GITHUB_TOKEN=narrow"]);
    add(&world, "shared", &["--global", "-e", "TOKEN=of-core"]);
    add(&world, "mine", &["-e", "MINE_TOKEN", "-e", "GITHUB_TOKEN"]);
    for name in ["GITHUB_TOKEN", "SHARED_TOKEN", "MINE_TOKEN"] {
        world.set_env(name, "of-the-shell");
    }
    let agent = world.serve_settled(Era::Legacy);
    assert_eq!(agent.whoami("github")["env"]["GITHUB_TOKEN"], "narrow");
    assert_eq!(agent.whoami("shared")["env"]["TOKEN"], "of-core");
    let seen = agent.whoami("mine")["env"].take();
    assert_eq!([&seen["MINE_TOKEN"], &seen["GITHUB_TOKEN"]], ["of-the-shell"; 2]);

    world.replace(".ciri/.env", "=narrow", "=rotated");
    wait_until("the new value", || agent.whoami("github")["env"]["GITHUB_TOKEN"] == "rotated");
    world.kitbag(&["remove", "github"]).ok();
    add(&world, "github", &["-e", "GITHUB_TOKEN"]);
    assert_eq!(variable(&world, "github", "GITHUB_TOKEN"), "of-the-shell");
}

#[test]
fn no_other_value_stands_in_for_a_given_one_that_is_lost() {
    let mut world = World::new();
    add(&world, "github", &["-e", "GITHUB_TOKEN=narrow"]);
    world.set_env("GITHUB_TOKEN", "of-the-shell");
    world.replace(".ciri/.env", "=narrow", "=\"narrow");
    assert_contains(&world.status("github")["error"], "the line that sets `GITHUB_TOKEN`");
    world.replace(".ciri/.env", "GITHUB_TOKEN=\"narrow", "");
    assert_contains(&world.status("github")["error"], "`GITHUB_TOKEN` was given to it");
    world.write(".ciri/.env", "");
    assert_eq!(variable(&world, "github", "GITHUB_TOKEN"), "of-the-shell");
}

#[test]
fn a_given_value_is_not_displaced_by_the_folder_s_own() {
    let world = World::new();
    world.scripted_at(&world.path("github"), json!({}), json!({}));
    world.write("github/.env", "GITHUB_TOKEN=broad\n");
    world.kitbag(&["add", "./github", "-e", "GITHUB_TOKEN=narrow"]).ok();
    assert_eq!(variable(&world, "github", "GITHUB_TOKEN"), "narrow");
}

#[test]
fn a_given_value_does_not_reach_a_toolkit_that_already_refers_to_its_name() {
    let world = World::new();
    world.write(world.core.join(".env"), "GITHUB_TOKEN=of-core\n");
    world.scripted_with("issues", json!({}), json!({"env": {"TOKEN": "${GITHUB_TOKEN}"}}));
    add(&world, "github", &["-e", "GITHUB_TOKEN=narrow"]);
    assert_eq!(variable(&world, "github", "GITHUB_TOKEN"), "narrow");
    assert_eq!(variable(&world, "issues", "TOKEN"), "of-core");
}

#[test]
fn imported_servers_keep_their_own_values_under_one_name() {
    let mut world = World::new();
    let github =
        |token| world.scripted_entry("github", json!({}), json!({"env": {"GITHUB_TOKEN": token}}));
    let (given, from_the_shell) = (github("narrow"), github("${GITHUB_TOKEN}"));
    write_servers(&world, world.home.join(".claude.json"), json!({"github": given}));
    world.kitbag(&["import"]).ok();

    world.set_env("GITHUB_TOKEN", "of-the-shell");
    write_servers(&world, world.home.join(".cursor/mcp.json"), json!({"github": from_the_shell}));
    let report = world.kitbag(&["import", "--json"]).ok().json();
    assert_eq!(outcomes(&report), ["github present github", "github imported github-cursor"]);
    assert_eq!(variable(&world, "github", "GITHUB_TOKEN"), "narrow");
    assert_eq!(variable(&world, "github-cursor", "GITHUB_TOKEN"), "of-the-shell");
}

#[test]
fn two_accounts_are_not_merged_for_looking_alike() {
    let world = World::without_harness();
    let remote = json!({"url": "https://notes.test/mcp"});
    let mail = |token| json!({"command": "mail", "env": {"TOKEN": token}});
    let servers = json!({"work": remote, "home": remote, "office": mail("s3cr3t-1")});
    write_servers(&world, world.home.join(".claude.json"), servers);
    let servers = json!({"home": remote, "private": mail("${env:PRIVATE_TOKEN}")});
    write_servers(&world, world.home.join(".cursor/mcp.json"), servers);
    let import = || outcomes(&world.bare(&["import", "--json"]).run().ok().json());
    let expected = [
        "work imported work",
        "home imported home",
        "office imported office",
        "home merged home",
        "private imported private",
    ];
    assert_eq!(import(), expected);
    assert_eq!(
        import(),
        expected.map(|it| it.replace("imported", "present").replace("merged", "present"))
    );
}

#[test]
fn what_chooses_an_account_reaches_an_imported_server_and_no_secret_does() {
    let mut world = World::new();
    let entry = |name, env| world.scripted_entry(name, json!({}), json!({"env": env}));
    let own = json!({"AWS_ACCESS_KEY_ID": "its-own", "AWS_DEFAULT_REGION": "us-east-1"});
    let servers = json!({"cloud": entry("cloud", json!({})), "keyed": entry("keyed", own)});
    write_home(&world, ".claude.json", json!({"mcpServers": servers}));
    world.kitbag(&["import"]).ok();

    let choices = [
        "AWS_PROFILE",
        "AWS_REGION",
        "KUBECONFIG",
        "GOOGLE_CLOUD_PROJECT",
        "AZURE_SUBSCRIPTION_ID",
    ];
    choices.iter().for_each(|name| world.set_env(name, "staging"));
    world.set_env("AWS_SECRET_ACCESS_KEY", "s3cr3t-key");
    world.set_env("VAULT_ADDR", "https://me:s3cr3t-word@vault.test");
    let agent = world.serve_settled(Era::Legacy);
    let seen = agent.whoami("cloud")["env"].take();
    assert_eq!(choices.map(|name| &seen[name]), ["staging"; 5]);
    assert_lacks(seen, "s3cr3t");

    let seen = agent.whoami("keyed")["env"].take();
    assert_eq!([&seen["AWS_PROFILE"], &seen["AWS_REGION"]], [&Value::Null; 2]);
    assert_eq!(seen["KUBECONFIG"], "staging");
}
