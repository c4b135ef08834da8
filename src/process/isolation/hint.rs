//! Recognises errors that isolation may have caused. The program that reports one cannot know that
//! it is isolated, so kitbag adds a hint.

use super::refusal::Refusal;

const FILES: &str = "it is isolated, so it cannot read `.env` files and kitbag's own folders, nor change \
    settings and other toolkits. If it needs to, set `\"isolate\": false` in its entry";
pub(super) const PRIVILEGES: &str = "it is isolated, so programs that gain privileges or confine themselves, \
    such as sudo and snaps, do not work in it. If it needs one, set `\"isolate\": false` in its entry";

const NOT_IGNORED: &str = "it is isolated, so git cannot read a file that holds secrets. Have \
    .gitignore name that file. `\"isolate\": false` in this toolkit's entry would let git add it";
const OWN_MOUNT: &str = "it is isolated, so its own folder and install count as file systems of their \
    own. If it needs to move files in or out of them, set `\"isolate\": false` in its entry";

/// Errors with these phrases rarely have a cause other than isolation.
const READ_ONLY: [&str; 3] = ["read-only file system", "erofs", "readonly database"];
/// These phrases point to isolation only on a line that also names something protected.
const REFUSED: [&str; 8] = [
    "permission denied",
    "eacces",
    "operation not permitted",
    "eperm",
    "resource busy",
    "ebusy",
    "access denied",
    "unable to open database",
];
/// These phrases point to isolation only on a line that also names a hidden path.
const MISSING: [&str; 2] = ["no such file", "enoent"];
const PROTECTED_NAMES: [&str; 7] =
    [".env", ".ciri", "/ciri", "settings.json", "settings.local.json", "toolkit.json", "/environ"];
/// How sudo, su, snap, Podman, ssh and macOS say that they lack privileges, or do not know a file's owner.
const NO_PRIVILEGES: [&str; 11] = [
    "no new privileges",
    "must be owned by uid 0",
    "is owned by uid 65534",
    "effective uid is not 0",
    "setuid",
    "su: authentication failure",
    "snap-confine",
    "newuidmap",
    "suid sandbox helper",
    "bad owner or permissions",
    "sandbox_apply",
];
const MOST_PATHS_NAMED: usize = 5;

/// Returns the hint that fits `error`, if any does. `hidden` has the paths of kitbag's own folders,
/// and of the files that hold secrets.
pub(super) fn for_error(error: &str, hidden: &[String]) -> Option<&'static str> {
    let lower_case = error.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower_case.contains(phrase));
    // A stack trace names the toolkit's own install, which is among kitbag's folders but not hidden.
    let lines_with = |phrases: &'static [&str]| {
        error.lines().filter(move |line| phrases.iter().any(|it| line.to_lowercase().contains(it)))
    };
    let names_hidden = |line: &str| {
        hidden.iter().any(|path| line.contains(path.as_str())) && !line.contains("/installs/")
    };
    let names_protected = |line: &str| PROTECTED_NAMES.iter().any(|name| line.contains(name));
    // Isolation makes the renaming of a folder above a harness fail as "busy".
    let is_fixed = |line: &str| line.contains("rename") && line.to_lowercase().contains("busy");

    if says(&NO_PRIVILEGES) {
        Some(PRIVILEGES)
    } else if says(&["can only add regular files"]) {
        Some(NOT_IGNORED)
    } else if says(&["cross-device link"]) {
        Some(OWN_MOUNT)
    } else if says(&READ_ONLY)
        || lines_with(&REFUSED).any(|it| names_protected(it) || names_hidden(it) || is_fixed(it))
        || lines_with(&MISSING).any(names_hidden)
    {
        Some(FILES)
    } else {
        None
    }
}

/// The changes that were refused during one call.
pub struct RefusedChanges {
    /// Whether the call has failed even if its server says otherwise.
    pub fails_the_call: bool,
    pub hint: String,
}

impl RefusedChanges {
    pub(super) fn of(refusals: &[Refusal]) -> Option<Self> {
        if refusals.is_empty() {
            return None;
        }
        let by_git = refusals.iter().any(|refusal| refusal.is_git);
        let named = refusals.iter().filter(|refusal| refusal.is_git == by_git);
        let mut paths: Vec<_> = named.map(|it| it.path.display().to_string()).collect();
        if paths.len() > MOST_PATHS_NAMED {
            let more = paths.split_off(MOST_PATHS_NAMED).len();
            paths.push(format!("and {more} more"));
        }
        let paths = paths.join(", ");
        let hint = if by_git {
            format!(
                "git was not allowed to change {paths}, since this toolkit is isolated. The rest of \
                 its work may be done: other files changed, the branch switched, or edits moved to \
                 the stash. Commit and discard nothing, and ask the user to look at `git status` and \
                 `git stash list` in a terminal. `\"isolate\": false` in this toolkit's entry would \
                 allow such changes"
            )
        } else {
            format!(
                "it is isolated, so it was not allowed to change {paths}. If it needs to, set \
                 `\"isolate\": false` in its entry"
            )
        };
        Some(Self { fails_the_call: by_git, hint })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_errors_about_what_is_protected_get_a_hint() {
        let hidden = ["/h/state/kitbag".to_owned()];
        for (error, expected) in [
            ("EACCES: permission denied, open '/p/.ciri/.env'", Some(FILES)),
            ("[Errno 30] Read-only file system: 'x'", Some(FILES)),
            ("ENOENT: no such file or directory, open '/h/state/kitbag/tokens'", Some(FILES)),
            ("sudo: The \"no new privileges\" flag is set", Some(PRIVILEGES)),
            ("error: .ciri/prod.env: can only add regular files", Some(NOT_IGNORED)),
            ("[Errno 18] Invalid cross-device link: 'a' -> '/p/a'", Some(OWN_MOUNT)),
            ("EACCES: permission denied, open '/etc/shadow'", None),
            ("ENOENT: no such file or directory, open '/p/.ciri/notes'", None),
            ("ENOENT: no such file, open '/h/state/kitbag/toolkits/a/installs/1/x'", None),
            ("permission denied for table users\n  at /p/.ciri/toolkits/db/index.js", None),
        ] {
            assert_eq!(for_error(error, &hidden), expected, "{error}");
        }
    }
}
