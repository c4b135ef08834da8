//! What `update` prints of a real server's new version.

use super::data::memory::{NEW, with_memory};
use super::*;

#[test]
fn packages_are_counted_and_tools_differ_argument_by_argument() {
    let world = with_memory("2025.4.25");
    let shown = world.kitbag(&["update", &format!("m@{NEW}"), "--dry-run"]).ok().stdout;
    assert_contains(&shown, &format!("m 2025.4.25 -> {NEW}\n  packages: "));
    assert_lacks(&shown, "  package ");
    assert_contains(&shown, "~ tool create_entities\n");
    assert_contains(&shown, "+ result entities[].name: string, required");
    assert_lacks(&shown, "\"properties\"");
}
