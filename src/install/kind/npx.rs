//! Parses an `npx` command line.

use std::path::Path;

use crate::install::node::name_in;
use crate::install::paths::file_name;
use crate::platform::path_syntax::is_absolute;
use crate::platform::programs::name_of;

#[derive(Clone, Debug, PartialEq)]
pub struct NpxCommand {
    pub packages: Vec<String>,
    /// The program to run. It is named only together with `--package`.
    pub bin: Option<String>,
    /// The number of arguments that are npx's own. The rest are the server's.
    pub args_taken: usize,
}

impl NpxCommand {
    pub(super) fn is_runner(program: &Path) -> bool {
        name_of(program) == "npx"
    }

    /// Returns `None` for another program, an unknown option or a local path.
    pub(super) fn parse(program: &Path, args: &[String]) -> Option<Self> {
        if !Self::is_runner(program) {
            return None;
        }
        let mut packages = Vec::new();
        let mut words = args.iter();
        let first = loop {
            match words.next()?.as_str() {
                "-y" | "--yes" | "-q" | "--quiet" | "--silent" | "--" => {}
                "-p" | "--package" => packages.push(words.next()?.clone()),
                word if word.starts_with('-') => {
                    packages.push(word.strip_prefix("--package=")?.to_owned());
                }
                word => break word.to_owned(),
            }
        };
        let (packages, bin) =
            if packages.is_empty() { (vec![first], None) } else { (packages, Some(first)) };
        let is_local = |package: &String| {
            package.starts_with(['.', '~', '-'])
                || is_absolute(package)
                || package.starts_with("file:")
        };
        let args_taken = args.len() - words.len();
        (!packages.iter().any(is_local)).then_some(Self { packages, bin, args_taken })
    }

    /// The first package, as it is written.
    pub fn package(&self) -> &str {
        self.packages.first().map_or("", String::as_str)
    }

    /// The first package, without its version.
    pub fn name(&self) -> &str {
        name_in(self.package())
    }

    pub fn pinned_version(&self) -> Option<&str> {
        self.packages.first().filter(|package| is_pinned(package))?.rsplit('@').next()
    }

    /// Tells whether every package has an exact version.
    pub fn is_pinned(&self) -> bool {
        self.packages.iter().all(|package| is_pinned(package))
    }
}

fn is_pinned(package: &str) -> bool {
    let version = file_name(Path::new(package)).rsplit_once('@');
    version.is_some_and(|(_, version)| semver::Version::parse(version).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Option<NpxCommand> {
        NpxCommand::parse(Path::new("npx"), &shell_words::split(line).unwrap())
    }

    #[test]
    fn npx_s_own_arguments_end_at_the_package() {
        let plain = NpxCommand { packages: vec!["@a/b@1".into()], bin: None, args_taken: 2 };
        assert_eq!(parse("-y @a/b@1 -p 80"), Some(plain));
        let packages = vec!["a".into(), "b".into()];
        let named = NpxCommand { packages, bin: Some("c".into()), args_taken: 4 };
        assert_eq!(parse("-p a --package=b c d"), Some(named));
    }

    #[test]
    fn other_forms_are_left_to_npx() {
        for line in ["", "-y", "--registry x a", "-c 'a b'", "-y ./here", "-p"] {
            assert_eq!(parse(line), None, "{line}");
        }
    }

    #[test]
    fn only_an_exact_version_is_pinned() {
        assert!(is_pinned("@a/b@1.2.3") && is_pinned("b@1.2.3-rc.1"));
        assert!(!is_pinned("@a/b") && !is_pinned("b@latest") && !is_pinned("b@1"));
    }
}
