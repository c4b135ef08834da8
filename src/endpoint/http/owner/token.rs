//! The token that stands for the user where kitbag cannot tell who has connected.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tokio::sync::OnceCell;

use crate::platform::permissions::{self, Visibility};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;
use crate::util::signer::random_key;
use crate::util::temporary::draft_in;

/// All of a user's hosts share this token, and it outlasts them, so that a client has to be set up
/// only once.
pub struct OwnerToken {
    /// The file holds nothing but the token, so that `cat` can read it. Its format version is
    /// therefore in its path.
    pub file: PathBuf,
    value: OnceCell<String>,
}

impl OwnerToken {
    pub fn new(dirs: &Dirs) -> Self {
        Self { file: dirs.state.join("http/v1/token"), value: OnceCell::new() }
    }

    /// Returns the token, and makes its file if there is none.
    pub async fn value(&self) -> io::Result<&str> {
        let file = self.file.clone();
        let value = self.value.get_or_try_init(|| unblock(move || read_or_make(&file))).await?;
        Ok(value)
    }
}

fn read_or_make(file: &Path) -> io::Result<String> {
    let folder = file.parent().unwrap_or(file);
    // This also hides a token that is there already from git.
    create_private_dir(folder)?;
    if !file.exists() {
        let mut draft = draft_in(folder, Visibility::Private)?;
        writeln!(draft, "{}{}", random_key(), random_key())?;
        // Of two hosts that race, the second reads the first one's token.
        if let Err(failure) = draft.persist_noclobber(file)
            && failure.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(failure.error);
        }
    }
    permissions::make_private(file)?;
    match fs::read_to_string(file)?.trim() {
        "" => Err(io::Error::other("it is empty; delete it, and kitbag makes a new one")),
        token => Ok(token.to_owned()),
    }
}
