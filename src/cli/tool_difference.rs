//! Printing how tools differ, for `update`, `rollback` and `review`.

use super::output::{self, BAD, GOOD, WARY};
use crate::catalog::{Definition, ToolDifference};
use crate::util::text::is_invisible;

pub fn print(difference: &ToolDifference) {
    let ToolDifference { added, removed, changed, definitions } = difference;
    for (tool, definition) in definitions {
        output::styled(GOOD, &format!("  + tool {}", visible(tool)));
        print_members('+', definition);
    }
    removed.iter().for_each(|tool| output::styled(BAD, &format!("  - tool {}", visible(tool))));
    for tool in changed {
        output::styled(WARY, &format!("  ~ tool {}", visible(&tool.name)));
        print_members('-', &tool.before);
        print_members('+', &tool.after);
    }
    if added.is_empty() && removed.is_empty() && changed.is_empty() {
        output::line("  its tools are the same");
    }
}

fn print_members(sign: char, definition: &Definition) {
    for (key, value) in definition.iter().filter(|(key, _)| *key != "name") {
        output::line(&visible(&format!("      {sign} {key}: {value}")));
    }
}

/// Escapes line ends, and the characters that a model reads but a terminal does not show.
fn visible(text: &str) -> String {
    let is_hidden = |c: char| is_invisible(c) || matches!(c, '\u{fe0e}' | '\u{fe0f}');
    let shown = |c: char| if is_hidden(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(shown).collect()
}
