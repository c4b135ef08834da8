//! What a target in `fuzz/` does with this module's parsers. A panic is a finding.

use std::path::Path;

use super::pins::Pins;
use super::{name_in, poetry, requirements};

/// Feeds `text` to the parsers of requirement lines, and of Poetry's ranges and tables.
pub fn requirement(text: &str) {
    assert!(text.contains(name_in(text)));
    requirements::is_the_project(text);
    let pins = Pins::among(text.lines());
    assert_eq!(pins.is_empty(), pins.as_preferences().is_empty());
    let table = serde_json::json!({"a": text, "b": {"version": text, "python": text}});
    assert_eq!(poetry::requirements(&table, Path::new("/")).len(), 2);
}
