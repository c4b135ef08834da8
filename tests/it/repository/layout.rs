//! The source keeps to the code map in `docs/architecture.md`.

use std::fs;

use crate::support::*;

#[test]
fn every_folder_is_on_the_code_map_and_imports_only_from_those_below_it() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let map = page.split("\n## ").find(|section| section.starts_with("Code map")).unwrap();
    let folders: Vec<_> =
        map.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();

    let source = repository().join("src");
    for file in files_under(&source) {
        let path = file.strip_prefix(&source).unwrap();
        let Some(folder) = path.parent().unwrap().iter().next() else { continue };
        let row = folders.iter().position(|it| *it == folder);
        let text = fs::read_to_string(&file).unwrap();
        for above in &folders[..row.unwrap_or_else(|| panic!("{folder:?} is not on the map"))] {
            assert!(!text.contains(&format!("crate::{above}")), "{path:?} imports from {above}");
        }
    }
}
