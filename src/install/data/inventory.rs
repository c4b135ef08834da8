//! Tells which files in an install are kitbag's, and which are its server's.
//!
//! A file is kitbag's to delete only if it is still as the installer wrote it. Every other file was
//! written by the server or by the user. Only the names that [`entries`] leaves out are never
//! looked at.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::harness::file_digest;
use crate::install::paths::{file_name, modified, text};
use crate::platform::file_status::FileStatus;
use crate::platform::path_syntax::with_slashes;
use crate::platform::permissions::is_executable_entry;
use crate::util::files::{digest, store};

/// The file in the install of a git source that names the checkout which it was made from.
pub const CHECKOUT_MARK: &str = "checkout.txt";
const FILE: &str = "kitbag-files-v1.json";
/// The files that npm, pnpm, Yarn, uv and pip write after the packages' own files.
const INSTALLER_RECORDS: &[&str] =
    &[".package-lock.json", ".modules.yaml", ".yarn-state.yml", "uv-receipt.toml", "RECORD"];
const MANIFESTS: &[&str] = &["package.json", "package-lock.json", "pyvenv.cfg"];
const CODE_EXTENSIONS: &[&str] = &[
    "py", "pyc", "pyi", "pyd", "pth", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "node",
    "wasm", "so", "dylib", "dll", "exe", "jar", "sh",
];
/// The first bytes of scripts, Linux programs and macOS programs.
const PROGRAM_HEADERS: [&[u8]; 3] = [b"#!", b"\x7fELF", b"\xcf\xfa\xed\xfe"];

/// The entries that the installer wrote, by relative path. Links and empty folders have no state,
/// and neither has code in an inventory of version 0.1.0.
#[derive(Serialize, Deserialize)]
pub struct Inventory(BTreeMap<String, Option<FileState>>);

#[derive(Serialize, Deserialize)]
struct FileState {
    size: u64,
    modified: SystemTime,
    digest: Option<String>,
}

/// How an install differs from its inventory.
pub struct Changes {
    /// The files, links and empty folders that are new or changed, by relative path.
    pub written: Vec<PathBuf>,
    /// True if all the installer's files are still there.
    pub is_complete: bool,
}

impl Changes {
    pub fn of(root: &Path) -> io::Result<Self> {
        Inventory::read(root)?.changes(root)
    }

    /// Returns the written files that are not code, by absolute path.
    pub fn data(&self, root: &Path) -> Vec<PathBuf> {
        let files = self.written.iter().map(|path| root.join(path));
        files.filter(|file| is_data(file)).collect()
    }
}

impl Inventory {
    /// Records an install that has just been made.
    pub fn record(root: &Path) -> io::Result<()> {
        let paths = entries(root)?;
        for path in &paths {
            unshare(&root.join(path))?;
        }
        store(&Self::file(root), &Self::of(root, paths))
    }

    pub fn file(root: &Path) -> PathBuf {
        root.join(FILE)
    }

    /// Reads the inventory, or infers and stores one for an install that has none.
    pub fn read(root: &Path) -> io::Result<Self> {
        let json = if Self::file(root).exists() { fs::read(root.join(FILE))? } else { Vec::new() };
        serde_json::from_slice(&json).or_else(|_| {
            let inferred = Self::infer(root)?;
            // The inventory of a read-only install cannot be stored, and is inferred again each
            // time.
            let _ = store(&Self::file(root), &inferred);
            Ok(inferred)
        })
    }

    /// Guesses the inventory of an install that kitbag did not make. Every file that is no newer
    /// than the installer's own records is taken for the installer's.
    pub fn infer(root: &Path) -> io::Result<Self> {
        let modified = |path: &PathBuf| root.join(path).symlink_metadata().ok()?.modified().ok();
        let mut files = entries(root)?;
        let is_record = |path: &&PathBuf| INSTALLER_RECORDS.contains(&file_name(path));
        let finished = files.iter().filter(is_record).filter_map(modified).max();
        // npm saves these two files after it has written its record.
        let is_late = |path: &Path| {
            path == Path::new("package.json") || path == Path::new("package-lock.json")
        };
        if finished.is_some() {
            files
                .retain(|it| modified(it) <= finished || is_late(it) || root.join(it).is_symlink());
        }
        let records = files.iter().filter(|path| path.ends_with("RECORD"));
        let mut modules: Vec<_> = records.flat_map(|record| modules_in(root, record)).collect();
        modules.retain(|module| !root.join(module).exists());
        Ok(Self::of(root, [files, modules].concat()))
    }

    pub fn changes(&self, root: &Path) -> io::Result<Changes> {
        let recorded_at = modified(&Self::file(root));
        let mut written = Vec::new();
        let mut seen = HashSet::new();
        for path in entries(root)? {
            let file = root.join(&path);
            let is_unchanged = match self.0.get_key_value(&text(&path)) {
                None => false,
                Some((name, state)) => {
                    seen.insert(name);
                    match state {
                        Some(state) => state.describes(&file),
                        None => !is_written_after(&file, recorded_at),
                    }
                }
            };
            if !is_unchanged {
                written.push(path);
            }
        }
        // A folder that was empty is no entry once a file has been put in it.
        let is_there = |name: &String| seen.contains(name) || root.join(name).is_dir();
        Ok(Changes { written, is_complete: self.0.keys().all(is_there) })
    }

    /// Tells whether the installer wrote this entry.
    pub fn contains(&self, path: &Path) -> bool {
        self.0.contains_key(&text(path))
    }

    /// Returns a digest of which releases of which packages are installed, however they were asked
    /// for.
    pub fn releases(&self, root: &Path) -> String {
        let release = |name: &String| {
            let path = Path::new(name);
            if (path.ends_with("package.json") && name != "package.json") || name == CHECKOUT_MARK {
                Some(file_digest(&root.join(path)))
            } else if with_slashes(path).ends_with(".dist-info/METADATA") {
                path.parent().map(|folder| file_name(folder).to_owned())
            } else {
                None
            }
        };
        digest(self.0.keys().filter_map(release))
    }

    fn of(root: &Path, paths: Vec<PathBuf>) -> Self {
        let entry = |path: PathBuf| (text(&path), FileState::of(&root.join(path)));
        Self(paths.into_iter().map(entry).collect())
    }
}

impl FileState {
    fn of(file: &Path) -> Option<Self> {
        let metadata = file.symlink_metadata().ok().filter(Metadata::is_file)?;
        let digest = Some(file_digest(file));
        Some(Self { size: metadata.len(), modified: metadata.modified().ok()?, digest })
    }

    /// Tells whether `file` is still as it was recorded. If only its time differs, as after a
    /// backup or a copy, its digest decides.
    fn describes(&self, file: &Path) -> bool {
        let same_content = || self.digest.as_ref().is_some_and(|it| *it == file_digest(file));
        file.symlink_metadata().is_ok_and(|now| {
            now.len() == self.size && (now.modified().ok() == Some(self.modified) || same_content())
        })
    }
}

fn is_written_after(file: &Path, time: Option<SystemTime>) -> bool {
    let metadata = file.symlink_metadata().ok().filter(Metadata::is_file);
    time.is_some() && metadata.is_some_and(|it| it.modified().ok() > time)
}

/// Replaces a hard link by a copy. pnpm installs hard links to its cache, as uv would by default,
/// and through those a server's write would reach every other install of the package.
fn unshare(file: &Path) -> io::Result<()> {
    let metadata = FileStatus::of_entry(file)?;
    if !metadata.is_file() || metadata.link_count() == 1 {
        return Ok(());
    }
    let copy = file.with_file_name(".kitbag-copy");
    let mut own = File::create_new(&copy)?;
    io::copy(&mut File::open(file)?, &mut own)?;
    own.set_permissions(metadata.permissions())?;
    fs::rename(copy, file)
}

/// Tells whether an entry that a server has written is one of its data files.
pub fn is_data(file: &Path) -> bool {
    !is_folder(file) && !is_code(file)
}

/// Tells whether a file is part of a program, and so of no use to another version of it.
pub fn is_code(file: &Path) -> bool {
    let name = file_name(file);
    has_code_extension(file)
        || MANIFESTS.contains(&name)
        || INSTALLER_RECORDS.contains(&name)
        || file.iter().any(|part| part.as_encoded_bytes().ends_with(b".dist-info"))
        || is_program(file)
}

pub fn has_code_extension(file: &Path) -> bool {
    file.extension().is_some_and(|extension| CODE_EXTENSIONS.iter().any(|it| extension == *it))
}

fn is_program(file: &Path) -> bool {
    let mut start = [0; 4];
    is_executable_entry(file)
        && File::open(file).and_then(|mut it| it.read_exact(&mut start)).is_ok()
        && PROGRAM_HEADERS.iter().any(|header| start.starts_with(header))
}

/// Tells whether `path` is a folder itself, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Returns the modules that a Python package's `RECORD` lists. Some may have been deleted since.
fn modules_in(root: &Path, record: &Path) -> Vec<PathBuf> {
    let packages = record.ancestors().nth(2).filter(|it| it.ends_with("site-packages"));
    let text = fs::read_to_string(root.join(record)).unwrap_or_default();
    let names = text.lines().filter_map(|line| line.split(',').next());
    let modules = names.filter(|name| name.ends_with(".py") && !name.starts_with(['.', '/', '"']));
    modules.filter_map(|name| Some(packages?.join(name).iter().collect())).collect()
}

/// Returns what [`walk`] finds in an install, without Python's bytecode and kitbag's own records.
pub fn entries(root: &Path) -> io::Result<Vec<PathBuf>> {
    walk(root, &|path| {
        let name = file_name(path);
        let is_at_top = path.parent() == Some(Path::new(""));
        name.starts_with(".kitbag")
            || name == "__pycache__"
            || is_at_top && name.starts_with("kitbag")
    })
}

/// Returns every file, link and empty folder under `root` that is not `skipped`, by relative path
/// and sorted. Sockets and pipes hold nothing, and are left out.
pub fn walk(root: &Path, skipped: &dyn Fn(&Path) -> bool) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    let mut folders = vec![PathBuf::new()];
    while let Some(folder) = folders.pop() {
        let children = match fs::read_dir(root.join(&folder)) {
            // A running server may remove its own folders meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            children => children?.collect::<io::Result<Vec<_>>>()?,
        };
        if children.is_empty() && folder != Path::new("") {
            found.push(folder.clone());
        }
        for child in children {
            let path = folder.join(child.file_name());
            let kind = child.file_type()?;
            if skipped(&path) {
                continue;
            }
            if kind.is_dir() {
                folders.push(path);
            } else if kind.is_file() || kind.is_symlink() {
                found.push(path);
            }
        }
    }
    found.sort_by(|one, other| one.as_os_str().cmp(other.as_os_str()));
    Ok(found)
}
