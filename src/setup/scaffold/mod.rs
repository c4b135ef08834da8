//! Makes the folder of a new toolkit from a template.

mod language;
mod openapi;

use std::io;
use std::path::{Path, PathBuf};

pub use language::Language;
pub use openapi::ApiToolkit;

use crate::Diagnostic;
use crate::harness::check_name;
use crate::setup::draft::DraftFolder;
use crate::setup::edit;
use crate::setup::folder_names::check_folder_name;

/// This limit leaves room for a tool's name in the 48 characters of `toolkit__tool`.
const LONGEST_NAME: usize = 32;

/// Makes `toolkits_dir/name`, whole or not at all, and gives its files, with the server's source
/// first.
pub fn create(
    toolkits_dir: &Path,
    name: &str,
    language: Language,
) -> Result<Vec<PathBuf>, Diagnostic> {
    check_package_name(name)?;
    check_folder_name(toolkits_dir, name, None)?;
    let folder = toolkits_dir.join(name);
    edit::place_new(&folder, |staged| write(staged, name, language), |_| Ok(()))?;
    Ok(files(&folder, language))
}

/// Writes the filled-in templates to a new folder.
pub fn write(folder: &Path, name: &str, language: Language) -> io::Result<()> {
    let files = language.templates().map(|&(file, text)| (file, language.fill(text, name)));
    DraftFolder::Files(files.collect()).make_at(folder)
}

/// Gives the files that [`write`] makes, with the server's source first.
pub fn files(folder: &Path, language: Language) -> Vec<PathBuf> {
    language.templates().map(|(file, _)| folder.join(file)).collect()
}

/// Checks a new toolkit's name more strictly than other names, since it goes into source code and a
/// manifest.
pub fn check_package_name(name: &str) -> Result<(), Diagnostic> {
    check_name(name)?;
    let is_word = |word: &str| !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric());
    if name.len() <= LONGEST_NAME && name.split(['-', '_']).all(is_word) && name != "node_modules" {
        return Ok(());
    }
    Err(Diagnostic::new(format!("a new toolkit cannot be called `{name}`")).hint(format!(
        "use up to {LONGEST_NAME} ASCII letters and digits, with `-` or `_` between words"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_must_suit_source_code_and_manifests() {
        assert!(check_package_name("jira-cloud_2").is_ok());
        for name in ["../x", "a/b", "kitbag", "a\"b", "-a", "a__b", "é", "", "node_modules"] {
            assert!(check_package_name(name).is_err(), "{name}");
        }
    }
}
