//! The names of environment variables, and those that the system's own programs need.

/// Windows' programs fail without these variables, or cannot find the user's folders and the
/// compilers. The names are in upper case, and a final `*` stands for any ending.
#[rustfmt::skip]
const OF_WINDOWS: &[&str] = &[
    "SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "OS", "COMPUTERNAME",
    "NUMBER_OF_PROCESSORS", "PROCESSOR_*", "PSMODULEPATH",
    "USERNAME", "USERDOMAIN", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA",
    "ALLUSERSPROFILE", "PUBLIC", "PROGRAMDATA", "PROGRAMFILES", "PROGRAMFILES(*", "PROGRAMW6432",
    "COMMONPROGRAMFILES", "COMMONPROGRAMFILES(*", "COMMONPROGRAMW6432",
    // Where version managers live.
    "NVM_HOME", "NVM_SYMLINK", "PYENV", "PYENV_HOME", "SCOOP", "CHOCOLATEYINSTALL",
];

/// The variables that every program gets on this system, beyond those that all systems have.
pub const OF_THE_SYSTEM: &[&str] = if cfg!(windows) { OF_WINDOWS } else { &[] };

/// Gives the one spelling of a variable's name. Windows ignores case, and has `Path` for `PATH`.
pub fn canonical_name(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.into() }
}
