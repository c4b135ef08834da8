//! Parses a `uvx` or `uv tool run` command line.

use std::path::{Path, PathBuf};

use crate::install::python::{name_in, normalized_name};
use crate::platform::path_syntax::is_absolute;
use crate::platform::programs::{is_path, name_of};

/// The options with a value that `uv tool install` shares with `uvx`.
const WITH_VALUE: &[&str] = &[
    "--with",
    "-w",
    "--python",
    "-p",
    "--index",
    "--default-index",
    "--index-url",
    "-i",
    "--extra-index-url",
    "--index-strategy",
    "--prerelease",
    "--exclude-newer",
    "--resolution",
];
/// The shared options that take no value.
const SWITCHES: &[&str] = &["-q", "--quiet", "--native-tls", "--system-certs", "--no-progress"];

#[derive(Clone, Debug, PartialEq)]
pub struct UvxCommand {
    /// The `uv` that stands beside the runner.
    pub uv: PathBuf,
    /// The package as it is written, with any extras and version.
    pub package: String,
    pub options: Vec<String>,
    /// The name of the package's program that is to run.
    pub program: String,
    /// The number of arguments that are the runner's own. The rest are the server's.
    pub args_taken: usize,
}

impl UvxCommand {
    /// Returns the arguments that belong to the runner's name: none for `uvx`, and `tool run` for
    /// `uv`. Returns `None` for any other command.
    pub fn words_before<'a>(runner: &Path, args: &'a [String]) -> Option<&'a [String]> {
        match args {
            _ if name_of(runner) == "uvx" => Some(&[]),
            [tool, run, ..] if name_of(runner) == "uv" && tool == "tool" && run == "run" => {
                Some(&args[..2])
            }
            _ => None,
        }
    }

    /// Returns `None` for another program, an unknown option, a local path or a bare Python.
    pub(super) fn parse(runner: &Path, args: &[String]) -> Option<Self> {
        let skipped = Self::words_before(runner, args)?.len();
        let uv = uv_beside(runner);
        let mut from = None;
        let mut options = Vec::new();
        let mut words = args[skipped..].iter();
        let first = loop {
            let word = words.next()?;
            if !word.starts_with('-') {
                break word;
            }
            let (option, attached) = word.split_once('=').unzip();
            let mut value = || attached.map(str::to_owned).or_else(|| words.next().cloned());
            match option.unwrap_or(word) {
                "--from" => from = Some(value()?),
                option if WITH_VALUE.contains(&option) => options.extend([option.into(), value()?]),
                option if SWITCHES.contains(&option) => options.push(word.clone()),
                _ => return None,
            }
        };
        let package = from.unwrap_or_else(|| first.clone());
        let program = name_in(first).to_owned();
        let is_local = package.starts_with(['.', '~', '-'])
            || is_absolute(&package)
            || package.contains("file:");
        let is_understood = !is_local && !is_path(first) && !program.starts_with("python");
        let args_taken = args.len() - words.len();
        is_understood.then_some(Self { uv, package, options, program, args_taken })
    }

    /// Returns this command with the `uv` that stands beside the `runner` which was found for it.
    pub fn with_runner(self, runner: &Path) -> Self {
        Self { uv: uv_beside(runner), ..self }
    }

    /// Returns the package's name as uv spells it in the name of a tool's folder.
    pub fn name(&self) -> String {
        normalized_name(&self.package)
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned_version().is_some()
    }

    pub fn pinned_version(&self) -> Option<&str> {
        if self.package.contains('>') {
            return None;
        }
        let (_, version) = self.package.rsplit_once(['@', '='])?;
        version.starts_with(|c: char| c.is_ascii_digit()).then_some(version)
    }
}

fn uv_beside(runner: &Path) -> PathBuf {
    runner.with_file_name("uv").with_extension(runner.extension().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<UvxCommand> {
        UvxCommand::parse(Path::new("uvx"), &shell_words::split(line).unwrap())
    }

    #[test]
    fn uvx_s_own_arguments_end_at_the_program() {
        let request = parse("--with=mcp<2 -p 3.12 --from a[b]==1.0 c --from x").unwrap();
        assert_eq!(request.options, ["--with", "mcp<2", "-p", "3.12"]);
        assert_eq!(
            (&*request.package, &*request.program, request.args_taken),
            ("a[b]==1.0", "c", 6)
        );
        assert!(request.is_pinned());
        let request = parse("a.b-c@latest").unwrap();
        assert_eq!(request.program, "a.b-c");
        assert!(!request.is_pinned());
    }

    #[test]
    fn other_forms_are_left_to_uvx() {
        for line in ["", "--from", "--from . a", "--refresh a", "python x.py", "git+https://a/b"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }
}
