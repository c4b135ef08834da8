//! Finds what a runner such as npm, make or uv would run, from the files that tell it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::harness::text::{read_json, read_text_lossy};
use crate::harness::{console_scripts, git};
use crate::platform::programs::name_of;

const PACKAGE_RUNNERS: &[&str] =
    &["npm", "pnpm", "yarn", "bun", "--run", "npm-run-all", "run-s", "run-p"];
const PYTHON_RUNNERS: &[&str] = &["uv", "uvx", "poetry", "pdm", "hatch", "pipx"];
const MAKE_RUNNERS: &[&str] = &["make", "gmake"];
const MAKEFILES: &[&str] = &["GNUmakefile", "makefile", "Makefile"];
const JUSTFILES: &[&str] = &["justfile", "Justfile", ".justfile"];
const BEFORE_A_WORKSPACE: &[&str] = &["-w", "--workspace", "workspace", "-F", "--filter"];
const BEFORE_A_RECIPE_FILE: &[&str] = &["-f", "--file", "--makefile", "--justfile"];
const INCLUDES: &[&str] = &["include", "-include", "sinclude", "import", "import?"];
/// These two bounds are needed because variables that name each other could grow a line without
/// end.
const MOST_EXPANSIONS: usize = 8;
const LONGEST_LINE: usize = 1 << 16;

/// What the runners in one command would run.
#[derive(Default)]
pub struct RunnerTasks {
    /// The files in which the runners find their tasks.
    pub files: Vec<PathBuf>,
    /// Lines for a shell, each with the folder in which it runs.
    pub lines: Vec<(String, PathBuf)>,
    /// Python modules, each with the folder of its project.
    pub modules: Vec<(String, PathBuf)>,
}

/// A line of a Makefile or justfile that is not indented, with the indented ones that follow it.
struct Block {
    head: String,
    recipe: Vec<String>,
}

impl RunnerTasks {
    /// Finds the tasks of a `command` that runs in the folder `place`, in the project at `root`.
    pub fn of(command: &[&str], place: &Path, root: &Path) -> Self {
        let mut tasks = Self::default();
        let has = |runners: &[&str]| command.iter().any(|word| is_one_of(runners, word));
        if has(PACKAGE_RUNNERS) {
            let nearest = nearest(&["package.json"], place, root);
            for package in nearest.into_iter().chain(workspaces(command, root)) {
                tasks.add_package_scripts(command, package);
            }
        }
        if has(PYTHON_RUNNERS)
            && let Some(file) = nearest(&["pyproject.toml", "setup.cfg", "setup.py"], place, root)
        {
            tasks.add_console_scripts(command, file);
        }
        let given = || words_after(BEFORE_A_RECIPE_FILE, command).map(|file| place.join(file));
        if has(MAKE_RUNNERS) {
            let usual = nearest(MAKEFILES, place, place);
            tasks.add_recipes(command, given().chain(usual).collect(), place);
        }
        if has(&["just"]) {
            for file in given().chain(nearest(JUSTFILES, place, root)) {
                let folder = file.parent().unwrap_or(place).to_owned();
                tasks.add_recipes(command, vec![file], &folder);
            }
        }
        tasks
    }

    fn add_package_scripts(&mut self, command: &[&str], file: PathBuf) {
        let package = read_json(&file);
        let folder = file.parent().unwrap_or(&file);
        for word in command {
            for name in [format!("pre{word}"), (*word).to_owned(), format!("post{word}")] {
                // This is what npm starts in a package that has no such script.
                let default = if name == "start" { Some("node server.js") } else { None };
                if let Some(line) = package["scripts"][&name].as_str().or(default) {
                    self.lines.push((line.to_owned(), folder.to_owned()));
                }
            }
        }
        self.files.push(file);
    }

    fn add_console_scripts(&mut self, command: &[&str], file: PathBuf) {
        let folder = file.parent().unwrap_or(&file);
        let text = read_text_lossy(&file).unwrap_or_default();
        let project = text.parse::<toml::Table>().unwrap_or_default();
        let project = serde_json::to_value(project).unwrap_or_default();
        let mut scripts = console_scripts(folder);
        for table in [&project["project"]["scripts"], &project["tool"]["poetry"]["scripts"]] {
            for (name, target) in table.as_object().into_iter().flatten() {
                scripts.push((name.clone(), target.as_str().unwrap_or_default().to_owned()));
            }
        }
        for (_, target) in scripts.iter().filter(|(name, _)| command.contains(&name.as_str())) {
            let module = target.split(':').next().unwrap_or_default().trim();
            self.modules.push((module.to_owned(), folder.to_owned()));
            self.files.push(file.clone());
        }
    }

    /// Adds the recipes of a Makefile or justfile. Only the rules that the command cannot reach are
    /// left out, such as those of the project's tests.
    fn add_recipes(&mut self, command: &[&str], files: Vec<PathBuf>, folder: &Path) {
        let mut blocks = self.read_blocks(files, folder);
        let variables = variables_of(&blocks);
        let mut wanted: BTreeSet<String> = command.iter().map(|word| (*word).to_owned()).collect();
        let targets: Vec<&str> = blocks.iter().flat_map(Block::targets).collect();
        if !targets.iter().any(|target| wanted.contains(*target)) {
            wanted.extend(targets.first().map(|first| (*first).to_owned()));
        }
        while let Some(position) = blocks.iter().position(|block| block.is_reached(&wanted)) {
            let Block { head, recipe } = blocks.swap_remove(position);
            for line in [head.replace(':', " ")].iter().chain(&recipe) {
                let line = expand(line.trim().trim_start_matches(['@', '-', '+']), &variables);
                wanted.extend(words(&line).map(String::from));
                self.lines.push((line, folder.to_owned()));
            }
        }
    }

    /// Reads `files`, and those that they include.
    fn read_blocks(&mut self, mut files: Vec<PathBuf>, folder: &Path) -> Vec<Block> {
        let mut blocks: Vec<Block> = Vec::new();
        while let Some(file) = files.pop() {
            if !file.is_file() || self.files.contains(&file) {
                continue;
            }
            let text = read_text_lossy(&file).unwrap_or_default();
            self.files.push(file);
            for line in text.replace("\r\n", "\n").replace("\\\n", " ").lines() {
                let mut line_words = words(line);
                match (line_words.next(), blocks.last_mut()) {
                    (None, _) => {}
                    (Some(first), _) if first.starts_with('#') => {}
                    (Some(first), _) if INCLUDES.contains(&first) => {
                        files.extend(line_words.map(|name| folder.join(name)));
                    }
                    (_, Some(block)) if line.starts_with([' ', '\t']) => {
                        block.recipe.push(line.to_owned());
                    }
                    _ => blocks.push(Block { head: line.to_owned(), recipe: Vec::new() }),
                }
            }
        }
        // The `.PHONY` line names every task, and runs none.
        blocks.retain(|block| !block.head.starts_with(".PHONY"));
        blocks
    }
}

impl Block {
    /// Lists the rule's targets. There are none if the block is no rule, or if its targets are
    /// patterns or variables.
    fn targets(&self) -> Vec<&str> {
        match self.head.split_once(':') {
            Some((names, rest))
                if !names.contains(['=', '%', '$'])
                    && !names.starts_with('.')
                    && !rest.trim_start_matches(':').starts_with('=') =>
            {
                words(names.trim_start_matches('@')).collect()
            }
            _ => Vec::new(),
        }
    }

    fn is_reached(&self, wanted: &BTreeSet<String>) -> bool {
        let targets = self.targets();
        targets.is_empty() || targets.iter().any(|target| wanted.contains(*target))
    }
}

/// Tells whether a line for a shell starts one of the runners.
pub fn has_runner(line: &str) -> bool {
    let all = [PACKAGE_RUNNERS, PYTHON_RUNNERS, MAKE_RUNNERS, &["just"]];
    words(line).any(|word| all.iter().any(|runners| is_one_of(runners, word)))
}

pub fn words(text: &str) -> impl Iterator<Item = &str> {
    let is_break = |c: char| c.is_whitespace() || "\"'`=;&|(),".contains(c);
    text.split(is_break).filter(|word| !word.is_empty())
}

fn is_one_of(programs: &[&str], word: &str) -> bool {
    programs.contains(&&*name_of(word))
}

fn words_after<'a>(flags: &'a [&'a str], command: &'a [&'a str]) -> impl Iterator<Item = &'a str> {
    command.windows(2).filter(move |pair| flags.contains(&pair[0])).map(|pair| pair[1])
}

/// Finds the first file with one of these names, in `place` or above it as far as `root`.
fn nearest(names: &[&str], place: &Path, root: &Path) -> Option<PathBuf> {
    let folders = place.ancestors().filter(|folder| *folder == place || folder.starts_with(root));
    let mut files = folders.flat_map(|folder| names.iter().map(move |name| folder.join(name)));
    files.find(|file| file.is_file())
}

/// Finds the `package.json` of each workspace that the command selects, by its name or its folder.
fn workspaces(command: &[&str], root: &Path) -> Vec<PathBuf> {
    let selected: Vec<&str> = words_after(BEFORE_A_WORKSPACE, command).collect();
    if selected.is_empty() {
        return Vec::new();
    }
    let is_selected = |file: &PathBuf| {
        selected.iter().any(|name| {
            root.join(name).join("package.json") == *file || read_json(file)["name"] == *name
        })
    };
    let mut files = git::tracked_files(root).unwrap_or_default();
    files.retain(|file| file.ends_with("package.json") && is_selected(file));
    files
}

/// Lists each way to write a variable of a Makefile or justfile, with the variable's value.
fn variables_of(blocks: &[Block]) -> BTreeMap<String, String> {
    let mut values = vec![("MAKE", "make"), ("CURDIR", "."), ("PWD", ".")];
    values.push(("justfile_directory()", "."));
    for (name, value) in blocks.iter().filter_map(|block| block.head.split_once('=')) {
        let name = name.trim_end_matches([':', '?']).split_whitespace().last();
        values.extend(name.map(|name| (name, value.trim().trim_matches(['"', '\'']))));
    }
    let mut variables = BTreeMap::new();
    for (name, value) in values {
        for (open, close) in [("$(", ")"), ("${", "}"), ("{{", "}}"), ("{{ ", " }}")] {
            variables.insert(format!("{open}{name}{close}"), value.to_owned());
        }
    }
    variables
}

fn expand(line: &str, variables: &BTreeMap<String, String>) -> String {
    let mut line = line.to_owned();
    for _ in 0..MOST_EXPANSIONS {
        if !line.contains(['$', '{']) {
            break;
        }
        for (reference, value) in variables {
            let growth = line.matches(reference.as_str()).count() * value.len();
            if growth > 0 && line.len() + growth <= LONGEST_LINE {
                line = line.replace(reference.as_str(), value);
            }
        }
    }
    line
}
