//! Finds the files of a project that a toolkit runs: those in its folder, and those that its
//! commands name.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use crate::harness::location::real_path;
use crate::harness::source::{contains_word, source_files};
use crate::harness::text::read_text_lossy;
use crate::harness::{Location, Program, Spec, git};

const LARGE_BYTES: u64 = 1 << 20;
/// Files with these extensions or names are read by people, or are a server's data.
const INERT_EXTENSIONS: &str =
    "md rst png jpg jpeg gif svg ico pdf db sqlite sqlite3 duckdb csv tsv parquet jsonl log";
const INERT_NAMES: &str = "README README.txt LICENSE LICENSE.txt NOTICE AUTHORS CODEOWNERS \
    .gitignore .gitattributes .gitkeep .editorconfig .env.example";
/// What is added to a path, or to a module's name, to find the file that it stands for.
const ENDINGS: &[&str] = &[
    "",
    ".js",
    ".mjs",
    ".cjs",
    ".ts",
    ".json",
    ".py",
    "/index.js",
    "/index.ts",
    "/__init__.py",
    "/__main__.py",
];
const SCRIPT_EXTENSIONS: &str = "js mjs cjs jsx ts mts cts tsx py sh bash rb";
/// After one of these words, a folder is a program and not data.
const BEFORE_A_PROGRAM: &str =
    "--directory --project --prefix --from --package --cwd -C run node bun tsx python python3";
/// The files in its working directory from which a program learns what to run.
const RUNNERS_FILES: &[(&str, &str)] = &[
    ("npm pnpm yarn", "package.json"),
    ("npm npx pnpm", ".npmrc"),
    ("uv uvx", "uv.toml"),
    ("make", "Makefile"),
    ("just", "justfile"),
];

/// The folder's source, and whatever else git tracks there, since any of it may be loaded.
pub fn in_folder(folder: &Path, project: &Location) -> BTreeSet<PathBuf> {
    // One listing of the harness serves all the folders that are plainly in it.
    let harness = project.folder.as_deref().filter(|harness| {
        folder.starts_with(harness) && real_path(folder) == folder && !folder.join(".git").exists()
    });
    // If git cannot list them, it cannot vouch for a change to the other files either.
    let mut tracked = git::tracked_files(harness.unwrap_or(folder)).unwrap_or_default();
    tracked.retain(|file| file.starts_with(folder));
    let mut files: BTreeSet<PathBuf> = source_files(folder).into_iter().chain(tracked).collect();
    files.retain(|file| !is_inert(file));
    files
}

/// What a toolkit's commands name in the project.
#[derive(Default)]
pub struct Named {
    /// Scripts, with the files that they import by a relative path.
    pub files: BTreeSet<PathBuf>,
    /// Folders that are run as programs.
    pub folders: BTreeSet<PathBuf>,
}

impl Named {
    pub fn by(spec: &Spec) -> Self {
        let mut named = Self::default();
        let root = &spec.harness.base;
        if let Some(launch) = &spec.launch {
            let program = match &launch.program {
                Program::Command(command) => command.clone(),
                _ => String::new(),
            };
            named.add_command(&[vec![program], launch.args.clone()].concat(), &launch.cwd, root);
            for value in launch.env.values() {
                let scripts = words(value).map(|word| launch.cwd.join(word));
                for script in scripts.filter(|file| has_extension(file, SCRIPT_EXTENSIONS)) {
                    named.add_file(&script, root);
                }
            }
            if let (Some(build), Some(folder)) = (&launch.build, &spec.folder) {
                named.add_command(build, folder, root);
            }
        }
        for secret in &spec.secret_commands {
            named.add_command(&secret.words, &secret.cwd, root);
        }
        named
    }

    fn add_command(&mut self, command: &[String], cwd: &Path, root: &Path) {
        let mut places = vec![cwd.to_owned()];
        let mut previous = "";
        for argument in command {
            // An argument may be a path with a space in it, or a whole line for a shell.
            let whole = Some(argument.as_str()).filter(|it| words(it).next() != Some(it));
            for place in whole.map(|whole| cwd.join(whole)).iter().filter(|it| it.is_file()) {
                self.add_file(place, root);
            }
            for word in words(argument) {
                let folder = normal(&cwd.join(word));
                let is_program = contains_word(BEFORE_A_PROGRAM, file_name(Path::new(previous)));
                if (is_program || previous == "cd") && folder.is_dir() {
                    if is_program && folder.starts_with(root) && folder != root {
                        self.folders.insert(folder.clone());
                    }
                    places.push(folder);
                }
                for place in &places {
                    self.add_word(word, previous, place, root);
                }
                previous = word;
            }
        }
    }

    fn add_word(&mut self, word: &str, previous: &str, place: &Path, root: &Path) {
        if previous == "-m" {
            for folder in [place.to_owned(), place.join("src")] {
                self.add_module(&folder, word, root);
            }
        } else if contains_word(BEFORE_A_PROGRAM, file_name(Path::new(previous))) {
            self.add_with_endings(&place.join(word), root);
        } else {
            self.add_file(&place.join(word), root);
        }
        for (runners, file) in RUNNERS_FILES {
            if contains_word(runners, file_name(Path::new(word))) {
                self.add_file(&place.join(file), root);
            }
        }
    }

    /// Importing `a.b` runs the package `a` too. Each leading dot but the first goes up a folder.
    fn add_module(&mut self, folder: &Path, module: &str, root: &Path) {
        let name = module.trim_start_matches('.');
        let dots = module.len() - name.len();
        let mut path = folder.ancestors().nth(dots.saturating_sub(1)).unwrap_or(folder).to_owned();
        for step in name.split('.').filter(|step| !step.is_empty()) {
            path.push(step);
            for ending in ENDINGS.iter().filter(|ending| ending.ends_with(".py")) {
                self.add_file(&with_ending(&path, ending), root);
            }
        }
    }

    fn add_with_endings(&mut self, path: &Path, root: &Path) {
        for ending in ENDINGS {
            self.add_file(&with_ending(path, ending), root);
        }
        // TypeScript imports a file by the name that it will have once it is compiled.
        if has_extension(path, "js") {
            self.add_file(&path.with_extension("ts"), root);
        }
    }

    fn add_file(&mut self, file: &Path, root: &Path) {
        let file = normal(file);
        let is_in_project = || file.starts_with(root) || real_path(&file).starts_with(root);
        if !file.is_file() || is_inert(&file) || !is_in_project() {
            return;
        }
        // What the user has built is often large, and would be read whole at every start.
        let is_large = file.metadata().is_ok_and(|metadata| metadata.len() > LARGE_BYTES);
        if is_large && git::is_tracked(&file) == Ok(false) {
            return;
        }
        if self.files.insert(file.clone()) && has_extension(&file, SCRIPT_EXTENSIONS) {
            self.add_imports_of(&real_path(&file), root);
        }
    }

    fn add_imports_of(&mut self, script: &Path, root: &Path) {
        let text = read_text_lossy(script).unwrap_or_default();
        let folder = script.parent().unwrap_or(script);
        for word in words(&text).filter(|it| it.starts_with("./") || it.starts_with("../")) {
            self.add_with_endings(&folder.join(word), root);
        }
        if has_extension(script, "sh bash") {
            for word in words(&text).filter(|it| has_extension(Path::new(it), SCRIPT_EXTENSIONS)) {
                // A shell script finds its neighbours through a variable, as in `$HERE/server.py`.
                self.add_file(&folder.join(file_name(Path::new(word))), root);
                self.add_file(&root.join(word), root);
            }
        }
        if has_extension(script, "py") {
            for module in text.lines().flat_map(imported_modules) {
                self.add_module(folder, &module, root);
                self.add_module(root, &module, root);
            }
        }
    }
}

/// The modules that one line of Python may import.
fn imported_modules(line: &str) -> Vec<String> {
    let words: Vec<&str> = words(line).collect();
    match &words[..] {
        ["import", modules @ ..] => modules.iter().map(|module| (*module).to_owned()).collect(),
        ["from", package, "import", names @ ..] => {
            let dot = if package.ends_with('.') { "" } else { "." };
            let members = names.iter().map(|name| format!("{package}{dot}{name}"));
            members.chain([(*package).to_owned()]).collect()
        }
        _ => Vec::new(),
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| c.is_whitespace() || "\"'`=;&|(),".contains(c);
    text.split(is_break).filter(|word| !word.is_empty())
}

fn is_inert(file: &Path) -> bool {
    has_extension(file, INERT_EXTENSIONS) || contains_word(INERT_NAMES, file_name(file))
}

fn has_extension(file: &Path, extensions: &str) -> bool {
    let extension = file.extension().unwrap_or_default().to_string_lossy();
    contains_word(extensions, &extension.to_ascii_lowercase())
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

/// The path without `.` and `..`, so that one file has one name.
fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            normal = real_path(&normal);
            normal.pop();
        } else {
            normal.push(component);
        }
    }
    normal
}
