//! Requirement lines, and the `requirements.txt` files that hold them.

use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::read_text;
use crate::install::paths::{cannot, text};
use crate::platform::path_syntax::canonical;

/// A requirements file as clean lines, with the files that it includes spliced in.
#[derive(Debug, Default, Clone)]
pub(super) struct RequirementsFile {
    pub lines: Vec<String>,
    pub constraints: Vec<String>,
}

impl RequirementsFile {
    pub fn read(file: &Path) -> Result<Self, Diagnostic> {
        let mut listed = Self::default();
        listed.include(file, false, &mut Vec::new())?;
        Ok(listed)
    }

    fn include(
        &mut self,
        file: &Path,
        constrains: bool,
        seen: &mut Vec<PathBuf>,
    ) -> Result<(), Diagnostic> {
        let real = canonical(file).map_err(cannot("read", file))?;
        if seen.contains(&real) {
            return Ok(());
        }
        seen.push(real);
        let content = read_text(file).map_err(cannot("read", file))?.replace("\\\n", " ");
        for line in content.lines().map(without_comment).filter(|line| !line.is_empty()) {
            let beside = |options| {
                let name = value_of(line, options).filter(|name| !name.contains("://"))?;
                Some(file.parent()?.join(name.trim_matches(['"', '\''])))
            };
            if let Some(other) = beside(["--requirement", "-r"]) {
                self.include(&other, constrains, seen)?;
            } else if let Some(other) = beside(["--constraint", "-c"]) {
                self.include(&other, true, seen)?;
            } else if let Some(wheels) = beside(["--find-links", "-f"]) {
                self.lines.push(format!("--find-links {}", file_url(&wheels)));
            } else if constrains {
                self.constraints.push(line.into());
            } else if is_the_project(line) && !line.starts_with('-') {
                // The project is made editable, since a copy in the environment would hide the
                // edits made in the folder.
                self.lines.push(format!("-e {line}"));
            } else {
                self.lines.push(line.into());
            }
        }
        Ok(())
    }
}

/// Tells whether a line names the project itself, as `.`, `-e .` and `-e .[extra]` do.
pub(super) fn is_the_project(line: &str) -> bool {
    let target = value_of(line, ["--editable", "-e"]).unwrap_or(line);
    matches!(target.split('[').next(), Some("." | "./"))
}

/// Tells whether a line is an option such as `--index-url …`, which names no package.
pub(super) fn is_option(line: &str) -> bool {
    line.starts_with('-') && !line.starts_with("-e") && !line.starts_with("--editable")
}

/// Returns the package that a requirement names, as it is spelt there.
pub fn name_in(requirement: &str) -> &str {
    let is_part = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    requirement.trim_start().split(|c| !is_part(c)).next().unwrap_or_default()
}

pub fn normalized_name(requirement: &str) -> String {
    name_in(requirement).to_ascii_lowercase().replace(['_', '.'], "-")
}

pub(super) fn file_url(path: &Path) -> String {
    url::Url::from_file_path(path).map_or_else(|()| text(path), String::from)
}

fn value_of<'a>(line: &'a str, options: [&str; 2]) -> Option<&'a str> {
    let rest = options.iter().find_map(|option| line.strip_prefix(option))?;
    Some(rest.trim_start_matches(['=', ' ', '\t']))
}

fn without_comment(line: &str) -> &str {
    let starts_comment =
        |&(at, _): &(usize, _)| at == 0 || line[..at].ends_with(char::is_whitespace);
    line.match_indices('#').find(starts_comment).map_or(line, |(at, _)| &line[..at]).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn included_files_are_spliced_in_once() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, bytes: &[u8]| std::fs::write(folder.path().join(name), bytes);
        write("a.txt", b"\xef\xbb\xbf-r b.txt\r\n.[x] # own\r\nd @ https://h/d.zip#sha\r\n")
            .unwrap();
        write("b.txt", b"# caf\xc3\xa9\n--requirement=a.txt\n-c c.txt\nb==1 \\\n --hash=x\n")
            .unwrap();
        write("c.txt", b"c<2").unwrap();
        let listed = RequirementsFile::read(&folder.path().join("a.txt")).unwrap();
        assert_eq!(listed.lines, ["b==1   --hash=x", "-e .[x]", "d @ https://h/d.zip#sha"]);
        assert_eq!(listed.constraints, ["c<2"]);

        write("c.txt", b"c<2\n# caf\xe9").unwrap();
        let refused = RequirementsFile::read(&folder.path().join("a.txt")).err().unwrap();
        assert!(refused.to_string().contains("line 2 is not UTF-8"), "{refused}");
    }
}
