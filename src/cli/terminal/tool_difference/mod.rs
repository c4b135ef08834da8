//! Printing how a toolkit's definitions differ, for `update`, `rollback` and `review`.

mod schema_difference;

use super::output::{self, BAD, GOOD, WARY};
use crate::catalog::{Definition, Difference, PartDifference};
use crate::mcp::parts::Part;
use crate::util::text::Unseen;

/// The members of a tool that are schemas, each with the word for one of its properties.
const SCHEMAS: [(&str, &str); 2] = [("inputSchema", "argument"), ("outputSchema", "result")];

pub fn print(difference: &Difference) {
    let PartDifference { added, removed, changed, .. } = &difference.tools;
    if added.is_empty() && removed.is_empty() && changed.is_empty() {
        output::line("  its tools are the same");
    }
    for (part, difference) in difference.parts() {
        print_part(part, difference);
    }
}

fn print_part(part: Part, difference: &PartDifference) {
    let heading = |sign: char, name: &str| visible(format!("  {sign} {part} {name}").trim_end());
    for (name, definition) in &difference.definitions {
        output::styled(GOOD, &heading('+', name));
        print_members('+', name, definition);
        print_schemas(&Definition::new(), definition);
    }
    for name in &difference.removed {
        output::styled(BAD, &heading('-', name));
    }
    for item in &difference.changed {
        output::styled(WARY, &heading('~', &item.name));
        print_members('-', &item.name, &item.before);
        print_members('+', &item.name, &item.after);
        print_schemas(&item.before, &item.after);
    }
}

/// Prints a definition's members, but for the one that holds the item's `name`, which its heading
/// has shown, and for its schemas.
fn print_members(sign: char, name: &str, definition: &Definition) {
    for (key, value) in definition {
        let is_in_heading = ["name", "uri", "uriTemplate"].contains(&key.as_str()) && value == name;
        if !is_in_heading && !SCHEMAS.iter().any(|(schema, _)| schema == key) {
            output::line(&visible(&format!("      {sign} {key}: {value}")));
        }
    }
}

fn print_schemas(before: &Definition, after: &Definition) {
    for (key, member) in SCHEMAS {
        for line in schema_difference::lines(key, member, before.get(key), after.get(key)) {
            output::line(&visible(&format!("      {line}")));
        }
    }
}

/// Escapes line ends, and the characters that a model reads but a terminal does not show.
fn visible(text: &str) -> String {
    let mut shown = String::new();
    for c in text.chars() {
        if Unseen::of(c).is_some() {
            shown.extend(c.escape_default());
        } else {
            shown.push(c);
        }
    }
    shown
}
