//! What the text of a path means to Windows.
//!
//! These functions look at nothing but the text, so their tests run on every system.

const SEPARATORS: [char; 2] = ['/', '\\'];
/// The prefix with which Windows takes the rest of a path as it stands.
const VERBATIM: &str = r"\\?\";
const DEVICES: [&str; 6] = ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"];
/// A digit after one of these names a device too.
const NUMBERED_DEVICES: [&str; 2] = ["COM", "LPT"];

/// Why a path on another machine is not judged. Looking at it would send that machine the user's
/// login.
pub const ON_SHARE: &str = "it is on a network share";

/// Gives what follows the drive in a path such as `C:\a` or `C:a`.
pub fn after_drive(path: &str) -> Option<&str> {
    path.strip_prefix(|c: char| c.is_ascii_alphabetic())?.strip_prefix(':')
}

/// Tells whether the path starts at the top of a drive that it names.
pub fn starts_at_drive(path: &str) -> bool {
    after_drive(path).is_some_and(|rest| rest.starts_with(SEPARATORS))
}

/// Tells whether the path starts as those of shares and devices do: `\\host\`, `\\.\`, `\\?\` or
/// the kernel's own `\??\`.
pub fn is_share_or_device(path: &str) -> bool {
    let Some(rest) = path.strip_prefix(SEPARATORS) else { return false };
    rest.strip_prefix("??").unwrap_or(rest).starts_with(SEPARATORS)
}

/// Fails with the reason unless Windows takes `name` for the file of just that name.
pub fn check_name(name: &str) -> Result<(), &'static str> {
    if name.contains(':') {
        return Err("a `:` in a name means a drive or a hidden stream to Windows");
    }
    if name.contains(|c: char| c < ' ' || r#"<>"|?*/\"#.contains(c)) {
        return Err("it holds a character that no name on Windows can");
    }
    if name.ends_with(['.', ' ']) {
        return Err("Windows drops the dot or space at the end of a name");
    }
    if is_device(name) {
        return Err("Windows takes a name such as `CON` or `NUL` for a device");
    }
    Ok(())
}

/// Up to Windows 10, a device's name is one whatever extension follows it.
fn is_device(name: &str) -> bool {
    let stem = name.split('.').next().unwrap_or_default();
    let stem = stem.trim_end_matches(' ').to_ascii_uppercase();
    let is_digit = |c: char| c.is_ascii_digit() || "¹²³".contains(c);
    DEVICES.contains(&stem.as_str())
        || stem.strip_suffix(is_digit).is_some_and(|kind| NUMBERED_DEVICES.contains(&kind))
}

/// Checks each name in a path that has no drive.
pub fn check_names(path: &str) -> Result<(), &'static str> {
    let mut names = path.split(SEPARATORS).filter(|part| !["", ".", ".."].contains(part));
    names.try_for_each(check_name)
}

/// Fails with the reason unless the path leads from the top of a drive through plain names. Any
/// other form depends on the program that reads it, or on that program's working directory.
pub fn check_absolute(path: &str) -> Result<(), &'static str> {
    if is_share_or_device(path) {
        let is_device = path.trim_start_matches(SEPARATORS).starts_with(['?', '.']);
        let why = r"it starts with `\\?\` or `\\.\`, and not with its drive";
        return Err(if is_device { why } else { ON_SHARE });
    }
    match after_drive(path) {
        Some(rest) if starts_at_drive(path) => check_names(rest),
        _ => Err(r"it is not an absolute path, such as C:\folder\file"),
    }
}

/// Gives the ordinary form of a path that starts with `\\?\`, if it has one that means the same.
pub fn without_verbatim_prefix(path: &str) -> Option<String> {
    let rest = path.strip_prefix(VERBATIM)?;
    let (ordinary, names) = match rest.strip_prefix(r"UNC\") {
        Some(names) => (format!(r"\\{names}"), names),
        None => (rest.to_owned(), after_drive(rest)?.strip_prefix('\\')?),
    };
    let mut names = names.split('\\').filter(|name| !name.is_empty());
    if names.all(|name| check_name(name).is_ok()) { Some(ordinary) } else { None }
}

/// Reduces a path to what its spellings have in common, whatever their case and separators.
pub fn folded(path: &str) -> String {
    let ordinary = without_verbatim_prefix(path);
    let slashed = ordinary.as_deref().unwrap_or(path).replace('\\', "/");
    slashed.trim_end_matches('/').to_lowercase()
}

/// Rewrites a glob for a matcher that reads each backslash in a text as a slash. A backslash in the
/// glob escapes, as it does for teammates on other systems, unless the glob starts with a drive.
pub fn glob_with_slashes(glob: &str) -> String {
    let slashed = glob.replace(r"\\", "/");
    if starts_at_drive(glob) { slashed.replace('\\', "/") } else { slashed }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_path_from_a_drive_is_judged() {
        for path in [
            r"C:\",
            r"c:/docs\a.txt",
            r"C:\docs\\..\.\.hidden",
            r"C:\PROGRA~1\é 新",
            r"C:\console\com10\nul-1\a.con",
        ] {
            assert_eq!(check_absolute(path), Ok(()), "{path}");
        }
        for (path, reason) in [
            ("", "absolute"),
            ("C:", "absolute"),
            (r"C:docs\a", "absolute"),
            (r"\docs", "absolute"),
            ("/docs", "absolute"),
            (r"~\docs", "absolute"),
            ("é:/docs", "absolute"),
            ("file:///C:/docs", "absolute"),
            (r"\\host\share\a", "share"),
            ("//host/share", "share"),
            (r"\/host/share", "share"),
            (r"\\?\C:\docs", "its drive"),
            (r"\\?\UNC\host\share", "its drive"),
            ("//./pipe/a", "its drive"),
            (r"\??\C:\docs", "its drive"),
            (r"C:\docs\a.txt:hidden", "stream"),
            (r"C:\docs::$INDEX_ALLOCATION\a", "stream"),
            (r"C:\docs\D:\a", "stream"),
            (r"C:\docs\a.", "end of a name"),
            (r"C:\docs\.. \a", "end of a name"),
            (r"C:\docs\...\a", "end of a name"),
            (r"C:\docs\nul", "device"),
            (r"C:\docs\Con .tar.gz", "device"),
            (r"C:\docs\COM¹\a", "device"),
            (r"C:\docs\lpt9.txt", "device"),
            (r"C:\docs\conout$", "device"),
            (r"C:\docs\*", "character"),
            (r"C:\docs\a<", "character"),
            ("C:\\docs\\a\n", "character"),
        ] {
            assert!(check_absolute(path).is_err_and(|why| why.contains(reason)), "{path}");
        }
    }

    #[test]
    fn the_verbatim_prefix_goes_only_where_the_meaning_stays() {
        for (path, ordinary) in [
            (r"\\?\C:\", Some(r"C:\")),
            (r"\\?\C:\a b\c", Some(r"C:\a b\c")),
            (r"\\?\UNC\host\share\a", Some(r"\\host\share\a")),
            (r"\\?\C:", None),
            (r"\\?\C:\a.", None),
            (r"\\?\C:\a\..\b", None),
            (r"\\?\C:\a/b", None),
            (r"\\?\C:\nul", None),
            (r"\\?\Volume{1}\a", None),
            (r"C:\a", None),
        ] {
            assert_eq!(without_verbatim_prefix(path).as_deref(), ordinary, "{path}");
        }
    }

    #[test]
    fn the_spellings_of_one_path_fold_alike() {
        for spelling in [r"C:\Work\É", "c:/work/é/", r"\\?\C:\WORK\é"] {
            assert_eq!(folded(spelling), "c:/work/é");
        }
    }

    #[test]
    fn a_backslash_in_a_glob_separates_only_after_a_drive_or_when_escaped() {
        for (glob, slashed) in [
            (r"C:\docs\*", "C:/docs/*"),
            (r"C:\\docs\\*", "C:/docs/*"),
            (r"*\\.ssh\\*", "*/.ssh/*"),
            (r"SELECT \*", r"SELECT \*"),
        ] {
            assert_eq!(glob_with_slashes(glob), slashed);
        }
    }
}
