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

#[test]
fn every_file_and_method_that_the_architecture_page_names_exists() {
    let page = fs::read_to_string(repository().join("docs/architecture.md")).unwrap();
    let files = files_under(&repository().join("src"));
    let texts: Vec<_> = files.iter().map(|file| fs::read_to_string(file).unwrap()).collect();
    let has = |words: &str| texts.iter().any(|text| text.contains(words));

    let prose = page.split("```").step_by(2);
    let names: Vec<_> = prose.flat_map(|part| part.split('`').skip(1).step_by(2)).collect();
    assert!(names.contains(&"Gateway::answer"), "{names:?}");
    for name in names {
        if name.ends_with(".rs") {
            assert!(files.iter().any(|file| file.ends_with(name)), "there is no {name}");
        } else if let Some((owner, method)) = name.split_once("::")
            && owner.starts_with(char::is_uppercase)
            && method.starts_with(char::is_lowercase)
        {
            let method = method.split('(').next().unwrap();
            let defines =
                |text: &String| text.contains(owner) && text.contains(&format!("fn {method}"));
            assert!(texts.iter().any(defines), "there is no {name}");
        } else if name.starts_with(char::is_uppercase) && name.chars().all(char::is_alphabetic) {
            assert!(has(name), "there is no {name}");
        }
    }
}
