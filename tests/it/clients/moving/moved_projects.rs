//! The servers that `connect` took out for a project come back after that project has been moved.

use std::fs;
use std::path::{Path, PathBuf};

use crate::clients::importing::write_servers;
use crate::support::*;

fn run_in(world: &World, folder: &Path, args: &[&str]) -> Output {
    world.bare(args).current_dir(folder).run().ok()
}

/// Has the project replace the server `m` in this file of the user's. Gives its earlier text.
fn move_in(world: &World, client: &str, file: &Path) -> String {
    write_servers(
        world,
        file.to_owned(),
        json!({"m": world.scripted_entry("m", json!({}), json!({}))}),
    );
    let before = world.read(file);
    for args in [&["trust", "--yes"][..], &["import"], &["connect", client, "--replace"]] {
        run_in(world, &world.project, args);
    }
    assert_lacks(world.read(file), "\"m\"");
    before
}

fn records(world: &World) -> Vec<PathBuf> {
    let mut files = files_under(&world.root);
    files.retain(|file| file.parent().unwrap().ends_with("connections"));
    files
}

#[test]
fn the_record_follows_a_moved_project() {
    for (client, file) in [("cursor", ".cursor/mcp.json"), ("claude-code", ".claude.json")] {
        for connects_again in [false, true] {
            let world = World::new();
            let file = world.home.join(file);
            let before = move_in(&world, client, &file);
            let moved = world.root.join("moved");
            fs::rename(&world.project, &moved).unwrap();
            run_in(&world, &moved, &["trust", "--yes"]);
            if connects_again {
                run_in(&world, &moved, &["connect", client, "--replace"]);
            }
            let report = run_in(&world, &moved, &["disconnect", client, "--json"]).json();
            assert_eq!(report["warnings"], json!([]));
            assert_eq!(world.read(&file), before);
            assert!(!moved.join(".cursor/mcp.json").exists());
            assert!(records(&world).is_empty());
        }
    }
}

#[test]
fn a_copy_takes_no_record_and_that_of_a_deleted_project_is_named() {
    let world = World::new();
    let file = world.home.join(".cursor/mcp.json");
    move_in(&world, "cursor", &file);
    let copy = world.root.join("copy");
    world.program("cp").arg("-R").arg(&world.project).arg(&copy).run().ok();
    run_in(&world, &copy, &["disconnect", "cursor"]);
    assert_lacks(world.read(&file), "\"m\"");

    fs::remove_dir_all(&world.project).unwrap();
    let warnings = run_in(&world, &world.home, &["disconnect", "cursor"]).stderr;
    assert_contains(&warnings, "took out `m`");
    assert_contains(&warnings, records(&world)[0].file_name().unwrap().to_str().unwrap());
}
