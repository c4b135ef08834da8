//! Opens an address in the person's browser. No shell is involved, so the address cannot become a
//! command.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};

use crate::platform::process::start_in_own_group;

/// Starts a browser, and tells whether any program could be started. The browser is not waited for,
/// and a Ctrl-C in this terminal does not end it.
pub fn open_browser(address: &str) -> bool {
    let choice = env::var("BROWSER").ok().filter(|choice| !choice.trim().is_empty());
    let command = |words: Vec<String>| {
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]);
        command
    };
    let chosen = choice.map(|it| commands(&it, address).into_iter().map(command).collect());
    let candidates = chosen.unwrap_or_else(|| open::commands(address));
    candidates.into_iter().any(|mut command| {
        start_in_own_group(&mut command);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().is_ok()
    })
}

/// Returns the commands that `$BROWSER` may mean, in the order to try them. It can be a path, a
/// command with arguments, or several such between colons. `%s` stands for the address, which
/// otherwise comes last.
fn commands(choice: &str, address: &str) -> Vec<Vec<String>> {
    if Path::new(choice).is_absolute() && Path::new(choice).is_file() {
        return vec![vec![choice.to_owned(), address.to_owned()]];
    }
    let mut readings = vec![choice];
    if choice.contains(':') {
        readings.extend(choice.split(':'));
    }
    let mut commands = Vec::new();
    for reading in readings {
        let mut words = shell_words::split(reading).unwrap_or_default();
        if words.is_empty() {
            continue;
        }
        if !words.iter().any(|word| word.contains("%s")) {
            words.push("%s".to_owned());
        }
        commands.push(words.iter().map(|word| word.replace("%s", address)).collect());
    }
    commands
}

#[cfg(test)]
mod tests {
    use super::commands;

    const ADDRESS: &str = "https://id.example/?a=1&b=$(x) y";

    #[test]
    fn the_address_is_always_one_argument() {
        assert_eq!(commands("curl -sL", ADDRESS), [["curl", "-sL", ADDRESS]]);
        assert_eq!(commands("'my browser' %s --new", ADDRESS), [["my browser", ADDRESS, "--new"]]);
    }

    #[test]
    fn a_list_is_tried_in_order() {
        assert_eq!(commands("one::two", ADDRESS)[1..], [["one", ADDRESS], ["two", ADDRESS]]);
    }
}
