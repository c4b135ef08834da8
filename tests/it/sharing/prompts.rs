//! Questions at a real terminal.

use crate::support::*;

#[test]
fn only_a_yes_at_a_terminal_agrees_and_ctrl_c_changes_nothing() {
    let world = World::new();
    world.write(".ciri/toolkits/notes/toolkit.json", r#"{"command": "true"}"#);
    let asked = || {
        let mut terminal = Terminal::run(world.command(&["remove", "notes"]));
        terminal.expect("all that it holds? [y/N] ");
        terminal
    };

    assert_eq!(asked().press("y").press(Terminal::CTRL_C).finish().code, None);
    for refusal in ["\r", "n\r", "maybe\r", "y\x7f\r"] {
        asked().press(refusal).finish().exits(2);
    }
    assert!(world.toolkit("notes").exists());

    asked().press("yes\r").finish().ok();
    assert!(!world.toolkit("notes").exists());
}
