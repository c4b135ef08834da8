//! A toolkit whose folder another takes the place of.

use std::fs;

use super::*;

/// Puts a copy in place of the folder of `a`, and deletes the original.
fn swap_folder(world: &World, edit: impl FnOnce(&std::path::Path)) {
    let copy = world.root.join("copy");
    let original = world.root.join("original");
    world.copy_folder(&world.toolkit("a"), &copy);
    edit(&copy);
    fs::rename(world.toolkit("a"), &original).unwrap();
    fs::rename(copy, world.toolkit("a")).unwrap();
    fs::remove_dir_all(original).unwrap();
}

#[test]
fn a_toolkit_moves_into_an_identical_copy_of_its_folder_and_writes_there() {
    let save = "Tools.save = lambda self: text(str(open('note.txt', 'w').write('saved')))";
    for keys in [json!({}), json!({"exclusive": true}), json!({"perClient": true})] {
        let world = World::with_a(json!({"before": save}), keys);
        let host = world.serve_http(&[]);
        let client = host.client(Era::Legacy);
        let pid = || client.whoami("a")["pid"].as_u64().unwrap() as u32;
        let old = pid();

        swap_folder(&world, |_| {});
        process::wait_for_end(old);
        world.settle();
        client.call_text("a__save", json!({}));
        assert_eq!(world.read(world.toolkit("a").join("note.txt")), "saved");
        let new = pid();
        world.kitbag(&["sync"]).ok();
        assert_eq!(pid(), new);
    }
}

#[test]
fn a_toolkit_serves_on_if_the_source_that_was_swapped_in_does_not_start() {
    let (world, client) = serving_a();
    let old = pid_of(&client, "a");
    swap_folder(&world, |copy| {
        fs::write(copy.join("server.py"), "raise SystemExit('broken')").unwrap()
    });
    world.wait_for_error("a", "broken");
    assert_eq!(client.call_text("a__echo", json!({"text": "here"})), "here");
    assert!(process::is_alive(old));
}
