//! Finding the file of a program, by its name or by its path.

use std::path::{Path, PathBuf};
use std::{env, fs};

use super::{ENDINGS, has_ending, name_of, runtimes};
use crate::platform::paths::folder_in;

/// The character between the folders of a `PATH`.
pub const PATH_SEPARATOR: char = if cfg!(windows) { ';' } else { ':' };

const UNIX_FOLDERS: &[&str] = &[
    "/opt/homebrew/bin",
    "/home/linuxbrew/.linuxbrew/bin",
    "/usr/local/bin",
    "/usr/local/go/bin",
    "/opt/local/bin",
    "/snap/bin",
    "/usr/bin",
    "/bin",
];
/// Each row is a variable, and folders within the one that it names.
const WINDOWS_FOLDERS: &[(&str, &[&str])] = &[
    ("NVM_SYMLINK", &[""]),
    ("LOCALAPPDATA", &[r"Volta\bin", r"mise\shims", "pnpm", r"Microsoft\WinGet\Links"]),
    ("APPDATA", &[r"fnm\aliases\default", "npm"]),
    ("USERPROFILE", &[r"scoop\shims", r".pyenv\pyenv-win\shims"]),
    ("ChocolateyInstall", &["bin"]),
    ("ProgramFiles", &["nodejs", "Volta", r"Git\cmd", r"Git\bin", r"Go\bin", "dotnet"]),
    ("ProgramFiles", &[r"Docker\Docker\resources\bin", r"RedHat\Podman"]),
    ("SystemRoot", &["System32", r"System32\WindowsPowerShell\v1.0"]),
];

/// The `PATH` of a process that was given none.
pub fn default_path() -> String {
    if !cfg!(windows) {
        return "/usr/bin:/bin".into();
    }
    let windows = folder_in("SystemRoot").unwrap_or_else(|| r"C:\Windows".into());
    format!(r"{0}\System32;{0}", windows.display())
}

/// The folders in which this system's installers and package managers put programs, best first.
/// They need not exist.
pub fn system_folders() -> Vec<PathBuf> {
    if !cfg!(windows) {
        return UNIX_FOLDERS.iter().map(PathBuf::from).collect();
    }
    let mut folders = Vec::new();
    for (variable, names) in WINDOWS_FOLDERS {
        let Some(top) = folder_in(variable) else { continue };
        folders.extend(names.iter().map(|name| PathBuf::from_iter(&top.join(name))));
    }
    // Python's installer makes a folder such as `Python312`, and by default leaves `PATH` alone.
    let of_user = folder_in("LOCALAPPDATA").map(|local| local.join(r"Programs\Python"));
    for top in of_user.into_iter().chain(folder_in("ProgramFiles")) {
        folders.extend((10..30).rev().map(|minor| top.join(format!("Python3{minor}"))));
    }
    folders
}

/// Finds the program `name` in the first of the `folders` that has it. The working directory is
/// never tried.
pub fn find_in(name: &str, folders: &[PathBuf]) -> Option<PathBuf> {
    if !cfg!(windows) {
        return which::which_in_global(name, Some(env::join_paths(folders).ok()?)).ok()?.next();
    }
    // Joined to any folder, `C:name` would still mean the working directory of that drive.
    if name.contains(':') {
        return None;
    }
    folders.iter().find_map(|folder| with_ending(&folder.join(name)))
}

/// Finds the file that the path of a program means. On Windows that may have a further ending, or
/// lie in a Python environment's `Scripts` in place of its `bin`.
pub fn find_at(path: &Path) -> Option<PathBuf> {
    let as_written = || path.exists().then(|| path.to_owned());
    if !cfg!(windows) {
        return as_written();
    }
    let in_environment = || {
        let root = path.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
        with_ending(&runtimes::python_programs(root).join(path.file_name()?))
    };
    with_ending(path).or_else(as_written).or_else(in_environment)
}

/// Finds the file that Windows can start and that is `path`, with or without an ending.
fn with_ending(path: &Path) -> Option<PathBuf> {
    let path: PathBuf = path.components().collect();
    let mut files = Vec::new();
    if has_ending(&path, &ENDINGS) {
        files.push(path.clone());
    } else {
        files.extend(endings().iter().map(|ending| path.with_added_extension(&ending[1..])));
    }
    // Python's installer and its environments make no `python3.exe`.
    if path.ends_with("python3") {
        files.push(path.with_file_name("python.exe"));
    }
    files.into_iter().find(|file| file.is_file() && !is_store_stub(file))
}

/// The endings in `PATHEXT` that a process can be started from. Some clients leave that variable
/// out of their servers' environments.
fn endings() -> Vec<&'static str> {
    let listed = env::var("PATHEXT").unwrap_or_default();
    let known = |ending: &str| ENDINGS.into_iter().find(|it| it.eq_ignore_ascii_case(ending));
    let endings: Vec<_> = listed.split(';').filter_map(known).collect();
    if endings.is_empty() { ENDINGS.into() } else { endings }
}

/// Tells whether this is the `python.exe` that Windows comes with, which only opens the Microsoft
/// Store. A Python from the Store takes its place, and has a folder of its own beside it.
fn is_store_stub(file: &Path) -> bool {
    let folder = file.with_file_name("");
    if name_of(&folder) != "windowsapps" || !name_of(file).starts_with("python") {
        return false;
    }
    let mut entries = fs::read_dir(folder).into_iter().flatten().flatten();
    !entries.any(|it| it.file_name().to_string_lossy().starts_with("PythonSoftwareFoundation."))
}
