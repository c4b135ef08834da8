//! Keeping what runs equal to what the files say.

mod cache;
mod containers;
mod failures;
mod lifetime;
mod locks;
mod own_writes;
mod replacing;
mod soak;
mod swapped_folder;
mod sync;
mod watching;

use std::time::Duration;

use crate::support::*;

/// Longer than a host takes to notice a file.
const QUIET: Duration = Duration::from_millis(1500);

/// A host that is serving version 1 of `a`.
fn serving_a() -> (World, Client) {
    let world = World::new();
    world.release("a", "1", json!({}));
    let client = world.serve_settled(Era::Legacy);
    (world, client)
}

fn pid_of(client: &Client, toolkit: &str) -> u32 {
    client.whoami(toolkit)["pid"].as_u64().unwrap() as u32
}

/// Calls until the toolkit answers with this label. No call may fail on the way.
#[track_caller]
fn wait_for_label(client: &Client, toolkit: &str, label: &str) {
    let what = format!("`{toolkit}` to answer as {label}");
    wait_until(&what, || client.whoami(toolkit)["label"] == label);
}
