//! What the tests of a team's project share.

use crate::support::*;

#[track_caller]
pub fn git(world: &World, args: &str) -> Output {
    let identity = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com"];
    world.program("git").args(identity).args(args.split(' ')).run().ok()
}

/// Commits all that git sees of the author's project, and clones it in a world with a fresh home.
pub fn fresh_clone(author: &World) -> World {
    for args in ["init", "add --all", "commit --message Toolkits"] {
        git(author, args);
    }
    let mate = World::without_harness();
    git(&mate, &format!("clone {} .", author.project.display()));
    mate
}

pub fn set_secret(world: &World, name: &str, value: &str) -> Output {
    world.command(&["secret", "set", name]).run_with_input(value)
}

/// The environment of a scripted toolkit, or null while it cannot be called.
pub fn variables_of(world: &World, toolkit: &str) -> Value {
    let answer = world.kitbag(&["call", &format!("{toolkit}__whoami")]);
    serde_json::from_str::<Value>(&answer.stdout).unwrap_or_default()["env"].clone()
}
