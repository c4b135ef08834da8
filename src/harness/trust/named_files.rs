//! Finds the files of a project that a toolkit runs: those in its folder, and those that its
//! commands name.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf, is_separator};

use super::runners::{RunnerTasks, has_runner, words};
use crate::harness::folder::source::{is_source_code, source_files};
use crate::harness::location::real_path;
use crate::harness::text::{read_json, read_text_lossy};
use crate::harness::{Location, Program, Spec, git};
use crate::platform::path_syntax::{is_explicitly_relative, is_on_share};

const LARGE_BYTES: u64 = 1 << 20;
/// Files with these extensions or names are read by people, or are a server's data.
const INERT_EXTENSIONS: &[&str] = &[
    "md", "rst", "png", "jpg", "jpeg", "gif", "svg", "ico", "pdf", "db", "sqlite", "sqlite3",
    "duckdb", "csv", "tsv", "parquet", "jsonl", "log",
];
#[rustfmt::skip]
const INERT_NAMES: &[&str] = &[
    "README", "README.txt", "LICENSE", "LICENSE.txt", "NOTICE", "AUTHORS", "CODEOWNERS",
    ".gitignore", ".gitattributes", ".gitkeep", ".editorconfig", ".env.example",
];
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
#[rustfmt::skip]
const SCRIPT_EXTENSIONS: &[&str] = &[
    "js", "mjs", "cjs", "jsx", "ts", "mts", "cts", "tsx", "py", "sh", "bash", "rb", "cmd", "bat",
    "ps1",
];
const SHELL_EXTENSIONS: &[&str] = &["sh", "bash", "cmd", "bat", "ps1"];
/// After one of these words, a folder is a program and not data.
#[rustfmt::skip]
const BEFORE_A_PROGRAM: &[&str] = &[
    "--directory", "--dir", "--project", "--prefix", "--from", "--package", "--cwd", "-C", "run",
    "node", "bun", "tsx", "python", "python3",
];
/// The files in its working directory that tell a runner where to get packages.
const RUNNERS_FILES: &[(&[&str], &str)] =
    &[(&["npm", "npx", "pnpm"], ".npmrc"), (&["uv", "uvx"], "uv.toml")];
/// What lies in a folder with one of these names was put there by a package manager.
const INSTALLED: &[&str] = &["node_modules", "site-packages", "dist-packages", ".venv", "venv"];

/// Lists the folder's source, and whatever else git tracks there, since any of it may be loaded.
pub fn in_folder(folder: &Path, project: &Location) -> BTreeSet<PathBuf> {
    // One listing of the harness serves all the folders that are plainly in it.
    let harness = project.folder.as_deref().filter(|harness| {
        folder.starts_with(harness) && real_path(folder) == folder && !folder.join(".git").exists()
    });
    // A failure to list the tracked files is ignored. git then cannot vouch for a change to the
    // source files either, so those wait.
    let mut tracked = git::tracked_files(harness.unwrap_or(folder)).unwrap_or_default();
    tracked.retain(|file| file.starts_with(folder));
    let mut files: BTreeSet<PathBuf> = source_files(folder).into_iter().chain(tracked).collect();
    files.retain(|file| !is_inert(file));
    files
}

/// Lists the code that a toolkit's own command names in its harness's project or folder. Data,
/// installed packages and code elsewhere are left out, since those change with no edit of the
/// user's.
pub fn named_code(spec: &Spec) -> BTreeSet<PathBuf> {
    let mut named = NamedFiles::default();
    named.add_launch(spec);
    let is_program = |file: &Path| {
        let program = spec.launch.as_ref().map(|launch| &launch.program);
        matches!(program, Some(Program::Command(command)) if normalised(Path::new(command)) == file)
    };
    let mut files = named.files;
    files
        .retain(|file| is_source_code(file) || is_program(file) || named.task_files.contains(file));
    files.extend(named.folders.iter().flat_map(|folder| source_files(folder)));
    files.retain(|file| !is_installed(file) && !is_installed(&real_path(file)));
    files
}

/// What a toolkit's commands name in the project.
#[derive(Default)]
pub struct NamedFiles {
    /// Scripts, with the files that they import by a relative path.
    pub files: BTreeSet<PathBuf>,
    /// Folders that are run as programs.
    pub folders: BTreeSet<PathBuf>,
    /// The files in which a runner has found what to run.
    task_files: BTreeSet<PathBuf>,
    /// The lines of tasks that are yet to be followed, each with the folder in which it runs.
    lines: Vec<(String, PathBuf)>,
    followed: BTreeSet<(String, PathBuf)>,
}

impl NamedFiles {
    pub fn by(spec: &Spec) -> Self {
        let mut named = Self::default();
        named.add_launch(spec);
        for secret in &spec.secret_commands {
            named.add_command(&secret.words, &secret.cwd, &spec.harness.base);
        }
        named.follow_lines(&spec.harness.base);
        named
    }

    fn add_launch(&mut self, spec: &Spec) {
        let root = &spec.harness.base;
        if let Some(launch) = &spec.launch {
            let program = match &launch.program {
                Program::Command(command) => command.clone(),
                _ => String::new(),
            };
            self.add_command(&[vec![program], launch.args.clone()].concat(), &launch.cwd, root);
            for value in launch.env.values() {
                let scripts = words(value).map(|word| launch.cwd.join(word));
                for script in scripts.filter(|file| has_extension(file, SCRIPT_EXTENSIONS)) {
                    self.add_file(&script, root);
                }
            }
            if let (Some(build), Some(folder)) = (&launch.build, &spec.folder) {
                self.add_command(build, folder, root);
            }
        }
        self.follow_lines(root);
    }

    /// Follows the lines of tasks, each only once, since a task may start other tasks or itself.
    fn follow_lines(&mut self, root: &Path) {
        while let Some((line, folder)) = self.lines.pop() {
            if self.followed.insert((line.clone(), folder.clone())) {
                self.add_command(&[line], &folder, root);
            }
        }
    }

    fn add_tasks(&mut self, tasks: RunnerTasks, root: &Path) {
        for file in tasks.files {
            self.add_file(&file, root);
            self.task_files.insert(normalised(&file));
        }
        for (module, project) in tasks.modules {
            self.add_word(&module, "-m", &project, root);
        }
        self.lines.extend(tasks.lines);
    }

    fn add_command(&mut self, command: &[String], cwd: &Path, root: &Path) {
        if is_another_share(cwd, root) {
            return;
        }
        let mut places = vec![cwd.to_owned()];
        let mut previous = "";
        for argument in command {
            // An argument may be a path with a space in it, or a whole line for a shell.
            let is_one_word = words(argument).next() == Some(argument);
            if !is_one_word {
                self.add_file(&cwd.join(argument), root);
            }
            for word in words(argument).filter(|it| !is_another_share(Path::new(it), root)) {
                let folder = normalised(&cwd.join(word));
                let is_program = BEFORE_A_PROGRAM.contains(&file_name(Path::new(previous)));
                if (is_program || previous == "cd") && folder.is_dir() {
                    if is_program && folder.starts_with(root) && folder != root {
                        self.folders.insert(folder.clone());
                    }
                    if is_program
                        && let Some(main) = read_json(&folder.join("package.json"))["main"].as_str()
                    {
                        self.add_with_endings(&folder.join(main), root);
                    }
                    places.push(folder);
                }
                for place in &places {
                    self.add_word(word, previous, place, root);
                }
                previous = word;
            }
        }
        let mut command: Vec<&str> = command.iter().flat_map(|argument| words(argument)).collect();
        command.retain(|word| !is_another_share(Path::new(word), root));
        for place in &places {
            self.add_tasks(RunnerTasks::of(&command, place, root), root);
        }
    }

    fn add_word(&mut self, word: &str, previous: &str, place: &Path, root: &Path) {
        if previous == "-m" {
            for folder in [place.to_owned(), place.join("src")] {
                self.add_module(&folder, word, root);
            }
        } else if BEFORE_A_PROGRAM.contains(&file_name(Path::new(previous))) {
            self.add_with_endings(&place.join(word), root);
        } else {
            self.add_file(&place.join(word), root);
        }
        // A line for a shell may reach the project through a variable, as in `$PWD/server.py`.
        if let Some((_, path)) =
            word.strip_prefix('$').and_then(|rest| rest.split_once(is_separator))
        {
            self.add_file(&place.join(path), root);
        }
        for (runners, file) in RUNNERS_FILES {
            if runners.contains(&file_name(Path::new(word))) {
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
        if has_extension(path, &["js"]) {
            self.add_file(&path.with_extension("ts"), root);
        }
    }

    fn add_file(&mut self, file: &Path, root: &Path) {
        if is_another_share(file, root) {
            return;
        }
        let file = normalised(file);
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
        for word in words(&text).filter(|it| it.starts_with('.') && is_explicitly_relative(it)) {
            self.add_with_endings(&folder.join(word), root);
        }
        if has_extension(script, SHELL_EXTENSIONS) {
            for word in words(&text).filter(|it| has_extension(Path::new(it), SCRIPT_EXTENSIONS)) {
                // A shell script finds its neighbours through a variable, as in `$HERE/server.py`.
                // A batch file has `%~dp0` for its own folder.
                let word = word.trim_start_matches("%~dp0");
                self.add_file(&folder.join(file_name(Path::new(word))), root);
                self.add_file(&root.join(word), root);
            }
            for line in text.lines().filter(|it| !it.trim().starts_with('#') && has_runner(it)) {
                self.lines.extend([folder, root].map(|place| (line.to_owned(), place.to_owned())));
            }
        }
        if has_extension(script, &["py"]) {
            // A package imports its own modules from the folder that holds it, such as `src`.
            let top = folder.ancestors().find(|it| !it.join("__init__.py").is_file());
            for module in text.lines().flat_map(imported_modules) {
                self.add_module(folder, &module, root);
                self.add_module(root, &module, root);
                if let Some(top) = top.filter(|top| *top != folder) {
                    self.add_module(top, &module, root);
                }
            }
        }
    }
}

/// Lists the modules that one line of Python may import.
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

/// What a command names may be a stranger's choice, and must not make kitbag contact their machine.
fn is_another_share(path: &Path, root: &Path) -> bool {
    is_on_share(path) && !path.starts_with(root)
}

fn is_installed(file: &Path) -> bool {
    file.ancestors().any(|folder| INSTALLED.iter().any(|name| folder.ends_with(name)))
}

fn is_inert(file: &Path) -> bool {
    has_extension(file, INERT_EXTENSIONS) || INERT_NAMES.contains(&file_name(file))
}

fn has_extension(file: &Path, extensions: &[&str]) -> bool {
    let extension = file.extension().unwrap_or_default().to_string_lossy();
    extensions.contains(&extension.to_ascii_lowercase().as_str())
}

fn file_name(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn with_ending(path: &Path, ending: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(ending);
    path.into()
}

/// Removes `.` and `..` from a path, so that one file has one name.
fn normalised(path: &Path) -> PathBuf {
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
