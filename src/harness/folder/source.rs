//! Tells a toolkit's source from what its build, its install and its server write.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use ignore::WalkBuilder;
use sha2::{Digest, Sha256};

use super::archives;
use crate::harness::file_names::TOOLKIT_FILE;
use crate::harness::read_json;
use crate::util::files::digest;

const CODE: &[&str] = &[
    "py", "pyi", "pyx", "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "vue", "svelte",
    "rs", "go", "rb", "php", "java", "kt", "kts", "scala", "cs", "fs", "swift", "c", "h", "cc",
    "cpp", "hpp", "zig", "lua", "pl", "ex", "exs", "erl", "hs", "ml", "clj", "dart", "r", "jl",
    "sh", "bash", "zsh", "ps1", "graphql", "gql", "proto", "prisma", "scss", "j2", "jinja",
    "jinja2", "hbs", "gradle", "csproj",
];
/// Servers also download and dump files with these extensions, so they do not count as source in a
/// folder that looks like data.
const DOCUMENTS: &[&str] = &["sql", "html", "css"];
#[rustfmt::skip]
const DATA_FOLDERS: &[&str] = &[
    "cache", "caches", "data", "state", "storage", "downloads", "uploads", "output", "outputs",
    "results", "reports", "exports", "backups", "snapshots",
];
/// A larger document or asset is data, and so is a folder with more documents.
const MOST_BYTES: u64 = 1 << 20;
const MOST_DOCUMENTS: usize = 1000;
/// Servers also keep data in these formats, so such a file counts as source only in a subfolder
/// that has code.
const ASSETS: &[&str] = &["json", "jsonc", "yaml", "yml", "md", "txt", "xml", "ini", "toml", "cfg"];
#[rustfmt::skip]
const MANIFESTS: &[&str] = &[
    TOOLKIT_FILE, "fastmcp.json", "package.json", "pnpm-workspace.yaml", "bunfig.toml", "deno.json",
    "deno.jsonc", ".npmrc", ".nvmrc", ".yarnrc.yml", "pyproject.toml", "uv.toml", "setup.cfg",
    "Pipfile", ".python-version", "Cargo.toml", "rust-toolchain", "rust-toolchain.toml", "go.mod",
    "go.work", "pom.xml", "gradle.properties", "Gemfile", "composer.json", "pubspec.yaml",
    "Makefile", "CMakeLists.txt",
];
/// Package managers' locks decide what a build makes, but a build may also write them.
#[rustfmt::skip]
const LOCKS: &[&str] = &[
    "package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "yarn.lock", "bun.lock",
    "bun.lockb", "deno.lock", "uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pylock.toml",
    "Cargo.lock", "go.sum", "go.work.sum", "gradle.lockfile", "Gemfile.lock", "composer.lock",
    "pubspec.lock", "mix.lock", "packages.lock.json", "Package.resolved",
];
const NEVER_SOURCE: &[&str] = &["node_modules", "__pycache__"];
const OUTPUT: &[&str] =
    &["dist", "build", "out", "target", "obj", "coverage", "htmlcov", "logs", "tmp"];

/// Gives a digest that changes when the content or the name of a source file does, or the content of
/// a local archive that the folder depends on.
pub fn source_digest(folder: &Path) -> String {
    SourceSnapshot::of(folder).digest
}

/// A folder's source at one moment, in which a change of its locks can be told from any other.
pub struct SourceSnapshot {
    /// What [`source_digest`] gives.
    pub digest: String,
    digest_without_locks: String,
    /// The digest of each lock, by its path in the folder.
    locks: BTreeMap<String, String>,
}

impl SourceSnapshot {
    pub fn of(folder: &Path) -> Self {
        let files = source_files(folder);
        let mut all = Vec::new();
        let mut without_locks = Vec::new();
        let mut locks = BTreeMap::new();
        for file in &files {
            let name = file.strip_prefix(folder).unwrap_or(file).to_string_lossy().into_owned();
            let content = file_digest(file);
            all.extend([name.clone(), content.clone()]);
            if LOCKS.contains(&as_text(file.file_name())) {
                locks.insert(name, content);
            } else {
                without_locks.extend([name, content]);
            }
        }
        for archive in archives::named_by(&files) {
            let content = file_digest(&archive);
            all.push(content.clone());
            without_locks.push(content);
        }
        Self { digest: digest(all), digest_without_locks: digest(without_locks), locks }
    }

    pub fn is_same_apart_from_locks(&self, other: &Self) -> bool {
        self.digest_without_locks == other.digest_without_locks
    }

    /// Tells whether each of these locks is unchanged in `later`, which may also have new ones.
    pub fn has_locks_kept_in(&self, later: &Self) -> bool {
        self.locks.iter().all(|(name, content)| later.locks.get(name) == Some(content))
    }
}

/// Gives the digest of each local tarball and wheel that the folder depends on.
pub fn archive_digests(folder: &Path) -> Vec<String> {
    archives::named_by(&source_files(folder)).iter().map(|archive| file_digest(archive)).collect()
}

/// Gives a file's SHA-256 in hex, without holding the whole file in memory. A file that cannot be
/// read counts as empty.
pub fn file_digest(file: &Path) -> String {
    let mut hasher = Sha256::new();
    let mut piece = [0; 1 << 16];
    if let Ok(mut file) = File::open(file) {
        while let Ok(count @ 1..) = file.read(&mut piece) {
            hasher.update(&piece[..count]);
        }
    }
    hex::encode(hasher.finalize())
}

pub fn source_files(folder: &Path) -> Vec<PathBuf> {
    Source::of(folder).files
}

/// Lists the source files, the folders in which more could appear, and the local archives.
pub fn source_inputs(folder: &Path) -> Vec<PathBuf> {
    let Source { folders, files } = Source::of(folder);
    let archives = archives::named_by(&files);
    [folders, files, archives].concat()
}

#[derive(Default)]
struct Source {
    folders: Vec<PathBuf>,
    files: Vec<PathBuf>,
}

impl Source {
    fn of(root: &Path) -> Self {
        let outputs = outputs(root);
        let walk = WalkBuilder::new(root)
            // Only the toolkit's own ignore files count, since a project may well ignore all of
            // `.ciri/`.
            .standard_filters(false)
            .git_ignore(true)
            .require_git(false)
            .follow_links(true)
            .sort_by_file_name(OsStr::cmp)
            .filter_entry(move |entry| {
                !entry.file_type().is_some_and(|kind| kind.is_dir())
                    || !(outputs.iter().any(|output| output == entry.path())
                        || is_generated(entry.path()))
            })
            .build();
        let mut source = Self::default();
        let mut assets = Vec::new();
        for entry in walk.flatten() {
            let depth = entry.depth();
            let kind = entry.file_type();
            let path = entry.into_path();
            match kind {
                Some(kind) if kind.is_dir() => source.folders.push(path),
                Some(kind) if !kind.is_file() => {}
                _ if is_document(&path) || is_source_code(&path) => source.files.push(path),
                _ if depth == 1 && describes_server(&path) => source.files.push(path),
                _ if depth > 1 && is_asset(&path) => assets.push(path),
                _ => {}
            }
        }
        source.drop_data_documents(root);
        let with_code: HashSet<_> = source.files.iter().filter_map(|file| file.parent()).collect();
        assets.retain(|asset| {
            asset.parent().is_some_and(|it| with_code.contains(it)) && is_small(asset)
        });
        source.files.append(&mut assets);
        source
    }

    fn drop_data_documents(&mut self, root: &Path) {
        let mut with_code = HashSet::new();
        let mut documents = HashMap::new();
        for file in &self.files {
            if is_document(file) {
                *documents.entry(file.with_file_name("")).or_insert(0) += 1;
            } else {
                with_code.insert(file.with_file_name(""));
            }
        }
        let is_data = |folder: PathBuf| {
            let inside = folder.strip_prefix(root).unwrap_or(&folder);
            let is_named_so = inside.iter().any(|name| DATA_FOLDERS.contains(&as_text(Some(name))));
            documents[&folder] > MOST_DOCUMENTS
                || (is_named_so && !inside.starts_with("src") && !with_code.contains(&folder))
        };
        let is_kept =
            |document: &PathBuf| !is_data(document.with_file_name("")) && is_small(document);
        self.files.retain(|file| !is_document(file) || is_kept(file));
    }
}

/// Lists the folders that this toolkit's build writes. In a package with no build, `dist` and
/// `build` are its source.
fn outputs(root: &Path) -> Vec<PathBuf> {
    let json = |name| read_json(&root.join(name));
    let package = json("package.json");
    let config = json("tsconfig.json");
    let builds = [&package["scripts"]["build"], &package["scripts"]["prepare"]];
    let prebuilt = !package.is_null()
        && builds.iter().all(|script| script.is_null())
        && json(TOOLKIT_FILE)["build"].is_null();
    let mut names = OUTPUT.to_vec();
    if prebuilt {
        names.retain(|name| !["dist", "build"].contains(name));
    } else {
        names.extend(config["compilerOptions"]["outDir"].as_str());
    }
    names.into_iter().map(|name| root.join(name)).collect()
}

fn is_generated(folder: &Path) -> bool {
    let name = as_text(folder.file_name());
    let beside = |file| folder.with_file_name(file).exists();
    let is_build_output = OUTPUT.contains(&name)
        && ["package.json", "Cargo.toml"].into_iter().any(beside)
        && folder.with_file_name("src").is_dir();
    name.starts_with('.')
        || name.ends_with(".egg-info")
        || NEVER_SOURCE.contains(&name)
        || is_build_output
        || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| folder.join(mark).exists())
}

/// Tells whether a file is code or a manifest that a person has written, and not the output of a
/// compiler or an editor.
pub fn is_source_code(file: &Path) -> bool {
    let name = as_text(file.file_name());
    let extension = as_text(file.extension());
    let compiled_from = |suffix, source| {
        name.strip_suffix(suffix)
            .is_some_and(|stem| file.with_file_name(format!("{stem}.{source}")).exists())
    };
    match extension {
        _ if MANIFESTS.contains(&name) || LOCKS.contains(&name) => true,
        _ if name.starts_with(['.', '#']) => false,
        _ if compiled_from(".js", "ts") || compiled_from(".d.ts", "ts") => false,
        "json" => name.starts_with("tsconfig"),
        "txt" => name.starts_with("requirements"),
        "" => !name.ends_with('~') && has_shebang(file),
        _ => CODE.contains(&extension.to_ascii_lowercase().as_str()),
    }
}

/// Tells whether a file is a bundle's `manifest.json`, or a `server.json` for the MCP Registry.
/// Servers also keep data under those names, so the content decides.
fn describes_server(file: &Path) -> bool {
    let telling_member = match as_text(file.file_name()) {
        "manifest.json" => "/server/entry_point",
        "server.json" => "/packages/0/registryType",
        _ => return false,
    };
    is_small(file) && read_json(file).pointer(telling_member).is_some()
}

fn is_asset(file: &Path) -> bool {
    !as_text(file.file_name()).starts_with('.') && ASSETS.contains(&as_text(file.extension()))
}

fn is_document(file: &Path) -> bool {
    !as_text(file.file_name()).starts_with(['.', '#'])
        && DOCUMENTS.contains(&as_text(file.extension()).to_ascii_lowercase().as_str())
}

fn is_small(file: &Path) -> bool {
    file.metadata().is_ok_and(|metadata| metadata.len() <= MOST_BYTES)
}

fn has_shebang(file: &Path) -> bool {
    let mut start = [0; 2];
    File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok() && &start == b"#!"
}

fn as_text(name: Option<&OsStr>) -> &str {
    name.and_then(OsStr::to_str).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::util::files::write_atomically;

    fn changes(files: &[(&str, &str)], written: &str) -> bool {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| {
            write_atomically(&folder.path().join(name), text.as_bytes()).unwrap();
        };
        for (name, text) in files {
            write(name, text);
        }
        let before = source_digest(folder.path());
        write(written, "#!new");
        source_digest(folder.path()) != before
    }

    const BUILT: &[(&str, &str)] = &[
        ("package.json", r#"{"scripts": {"build": "tsc"}}"#),
        ("tsconfig.json", r#"{"compilerOptions": {"outDir": "./lib", /* comment */ }}"#),
        (".gitignore", "generated/\n"),
        ("src/index.ts", ""),
        ("same.py", "#!new"),
    ];

    #[test]
    fn source_counts() {
        let edited = [
            "src/index.ts",
            "src/build/a.ts",
            "src/tools.json",
            "run",
            "requirements.txt",
            "pyproject.toml",
            "templates/a.html",
            "migrations/1.sql",
            "src/data/a.sql",
            "data/loader.py",
        ];
        for file in edited {
            assert!(changes(BUILT, file), "{file}");
        }
        assert!(changes(&[("package.json", "{}")], "dist/index.js"));
    }

    #[test]
    fn what_is_written_by_tools_does_not() {
        let written = [
            "same.py",
            "node_modules/a/index.js",
            "dist/index.js",
            "lib/index.js",
            "src/index.js",
            "generated/a.ts",
            ".venv/a.py",
            "memory.json",
            "data/notes.json",
            "server.log",
            "app.db",
            "src/.index.ts.swp",
            "src/index.ts~",
            "src/.#index.ts",
            "target/a.rs",
            "a.egg-info/b.py",
            "state.toml",
            "cache/page.html",
            "data/a/dump.sql",
        ];
        for file in written {
            assert!(!changes(BUILT, file), "{file}");
        }
    }
}
