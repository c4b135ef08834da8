//! The file in a harness by which kitbag knows it again after a move: `.kitbag/id.json`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::util::files::{store, write_atomically};
use crate::util::signer::random_key;

const FOLDER: &str = ".kitbag";
const FILE: &str = "id.json";
const FORMAT: u32 = 1;
const ID_BYTES: usize = 8;

#[derive(Serialize, Deserialize)]
struct IdFile {
    version: u32,
    id: String,
}

pub(super) fn new_id() -> String {
    random_key()[..2 * ID_BYTES].to_owned()
}

/// Reads the id of the harness at `root`. A lone settings file has none.
pub(super) fn read(root: &Path) -> io::Result<Option<String>> {
    let file = root.join(FOLDER).join(FILE);
    let json = match fs::read(&file) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(None);
        }
        Err(error) => return Err(io::Error::other(format!("{}: {error}", file.display()))),
        Ok(json) => json,
    };
    // The id is checked because it becomes a folder's name, and the file may have come with a
    // stranger's repository.
    let is_id = |id: &str| hex::decode(id).is_ok_and(|bytes| bytes.len() == ID_BYTES);
    match serde_json::from_slice(&json) {
        Ok(IdFile { version: FORMAT, id }) if is_id(&id) => Ok(Some(id)),
        _ => Err(io::Error::other(format!(
            "{} is damaged, or of a later kitbag; restore it, or delete it if the harness has not \
             been moved",
            file.display()
        ))),
    }
}

/// Writes the id into the harness at `root`. Its folder gets a `.gitignore` of its own, so that no
/// file of the user's has to change.
pub(super) fn write(root: &Path, id: &str) -> io::Result<()> {
    let folder = root.join(FOLDER);
    if !root.is_dir() || folder.is_symlink() || folder.join(FILE).is_symlink() {
        return Err(ErrorKind::NotADirectory.into());
    }
    let rules = folder.join(".gitignore");
    if rules.symlink_metadata().is_err() {
        write_atomically(&rules, b"*\n")?;
    }
    store(&folder.join(FILE), &IdFile { version: FORMAT, id: id.into() })
}
