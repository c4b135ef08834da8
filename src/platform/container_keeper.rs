//! The shell script that has an engine stop a container once its toolkit or its host has gone.
//!
//! The host sends the script a line when the toolkit's processes are gone. If the host was killed,
//! the input just ends.

use std::path::PathBuf;

use tokio::process::Command;

use super::paths::folder_in;

/// The arguments are the container's name or else its label, and then the client's command. After
/// the host's death the script stops the container twice, as the watchdog begins to end the client
/// and after it has, since a client that was still pulling its image may start one in between.
#[cfg(unix)]
const FOR_SH: &str = r#"
trap '' HUP INT TERM
name=$1 label=$2
shift 2
stop() {
  containers=${name:-$("$@" ps -q --filter "label=$label")}
  [ -z "$containers" ] || "$@" stop -t 2 $containers
}
read -r _ || { sleep 2; stop "$@"; sleep 4; }
stop "$@"
"#;

/// The shell that runs the script.
pub fn shell() -> PathBuf {
    if !cfg!(windows) {
        return "/bin/sh".into();
    }
    folder_in("SystemRoot").unwrap_or_else(|| r"C:\Windows".into()).join(r"System32\cmd.exe")
}

/// Gives the [`shell`] its script. The container has the `name`, or the `label` if that is empty.
/// `client` has the words that run the engine's client.
#[cfg(unix)]
pub fn add_script(shell: &mut Command, name: &str, label: &str, client: &[String]) {
    shell.args(["-c", FOR_SH, "kitbag-container-keeper", name, label]).args(client);
}

/// On Windows the client ends at the same instant as its host, so one stop is enough.
#[cfg(windows)]
pub fn add_script(shell: &mut Command, name: &str, label: &str, client: &[String]) {
    let client: Vec<_> = client.iter().map(|word| format!(r#""{word}""#)).collect();
    let client = client.join(" ");
    let stop = if name.is_empty() {
        let list = format!(r#"call {client} ps -q --filter "label={label}""#);
        format!("for /f %c in ('{list}') do call {client} stop -t 2 %c")
    } else {
        format!("call {client} stop -t 2 {name}")
    };
    shell.env("NoDefaultCurrentDirectoryInExePath", "1");
    shell.raw_arg(format!("/d /c set /p line= & {stop}"));
}
