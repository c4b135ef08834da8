//! Writes a process's rules as a profile for macOS's `sandbox-exec`. Where several lines of a
//! profile match, the last one decides.

use std::fmt::Write;
use std::path::Path;

use super::rules::{Access, Rules};

/// Matches the usual names of files with secrets. A profile cannot be changed once its process
/// runs, so it must also hide the files that are created later.
const LATER_SECRETS: &str = r#"(regex #"/(\.env|\.env\.local|settings\.local\.json)$")"#;
/// Matches browsers, which run outside the profile. A browser sandboxes its own parts, and macOS
/// does not allow that inside a profile.
const BROWSERS: &str =
    r#"(regex #"/(Google Chrome|Chromium|Microsoft Edge|Brave Browser|Firefox)[^/]*\.app/")"#;

pub fn profile(rules: &Rules) -> String {
    let mut lines = vec![
        "(version 1)".to_owned(),
        "(allow default)".to_owned(),
        // On macOS, a process reads the environment of another through this sysctl.
        r#"(deny sysctl-read (sysctl-name-prefix "kern.procargs"))"#.to_owned(),
        format!("(allow process-exec (with no-sandbox) {BROWSERS})"),
    ];
    for folder in rules.fixed.iter().chain(&rules.open_harnesses) {
        lines.push(format!("(deny file-write-unlink (literal {}))", quoted(folder)));
    }
    for folder in &rules.open_harnesses {
        lines.push(format!("(deny file-write-create (literal {}))", quoted(folder)));
        lines.push(hide_later_secrets(folder));
    }
    for (path, access) in &rules.paths {
        let tree = format!("(subpath {})", quoted(path));
        match access {
            Access::Own => lines.push(format!("(allow file-read-data file-write* {tree})")),
            Access::ReadOnly if path.is_dir() => {
                lines.push(format!("(deny file-write* {tree})"));
                lines.push(hide_later_secrets(path));
            }
            Access::ReadOnly => lines.push(format!("(deny file-write* {tree})")),
            Access::HiddenFile => lines.push(format!("(deny file-read-data file-write* {tree})")),
            Access::HiddenFolder => {
                lines.push(format!("(deny file-read-data file-write* {tree})"));
                lines.push(format!("(deny network-outbound (remote unix-socket {tree}))"));
            }
        }
    }
    for file in &rules.tracked {
        lines.push(format!("(allow file-read-data (literal {}))", quoted(file)));
    }
    lines.join("\n")
}

fn hide_later_secrets(folder: &Path) -> String {
    format!("(deny file-read-data (require-all (subpath {}) {LATER_SECRETS}))", quoted(folder))
}

/// Quotes a path as a string of the profile's language, so that no character in it can end the
/// string.
fn quoted(path: &Path) -> String {
    let mut text = String::from('"');
    for character in path.to_string_lossy().chars() {
        let escape = if matches!(character, '"' | '\\') { "\\" } else { "" };
        let _ = write!(text, "{escape}{character}");
    }
    text + "\""
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_own_folder_is_allowed_after_the_folder_around_it_is_denied_and_names_stay_text() {
        let mut rules = Rules::default();
        rules.paths.insert("/state/own".into(), Access::Own);
        rules.paths.insert("/state".into(), Access::HiddenFolder);
        rules.paths.insert(r#"/p/a") (allow default) \"#.into(), Access::HiddenFile);
        let profile = profile(&rules);
        let place = |line: &str| profile.lines().position(|it| it == line).expect(line);

        let denial = place(r#"(deny file-read-data file-write* (subpath "/state"))"#);
        assert!(denial < place(r#"(allow file-read-data file-write* (subpath "/state/own"))"#));
        place(r#"(deny file-read-data file-write* (subpath "/p/a\") (allow default) \\"))"#);
    }
}
