//! Signs the handles that are given to clients, so that each works only for its holder and its
//! purpose, and only until it expires.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::Duration;

use rmcp::model::{RequestStateCodec, SealOptions};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::platform::LockedFile;
use crate::platform::permissions::{self, Writing};
use crate::util::dirs::Dirs;
use crate::util::files::{create_private_dir, digest};

const FORMAT: u32 = 1;

pub struct Signer {
    configured: Option<String>,
    file: PathBuf,
    codec: OnceLock<RequestStateCodec>,
}

#[derive(Serialize, Deserialize)]
struct KeyFile {
    format: u32,
    #[serde(default)]
    key: String,
}

impl Signer {
    /// `key` is the one that the user has configured. Without it, a key is kept on disk, so that
    /// handles still work after a restart.
    pub fn new(dirs: &Dirs, key: Option<String>) -> Self {
        Self { configured: key, file: dirs.state.join("signing-key.json"), codec: OnceLock::new() }
    }

    /// Makes a handle that carries `value`. It verifies only with the same `context`, and only for
    /// `life`.
    pub fn sign(&self, value: &impl Serialize, context: &[&str], life: Duration) -> String {
        let context = digest(context);
        let options = SealOptions::new().associated_data(context.as_bytes()).ttl(life);
        self.codec().seal_with(&serde_json::to_vec(value).unwrap_or_default(), &options)
    }

    pub fn verify<T: DeserializeOwned>(&self, handle: &str, context: &[&str]) -> Option<T> {
        self.codec().open_json_with(handle, digest(context).as_bytes()).ok()
    }

    fn codec(&self) -> &RequestStateCodec {
        self.codec.get_or_init(|| {
            let key = self.configured.clone().map_or_else(|| stored_key(&self.file), Ok);
            let key = key.unwrap_or_else(|error| {
                tracing::warn!(
                    "sessions will end with this host: {}: {error}",
                    self.file.display()
                );
                random_key()
            });
            // The key is hashed, since a digest has the length that the codec needs, whatever the
            // user has configured.
            RequestStateCodec::new_unchecked(digest([key]))
        })
    }
}

/// A key that nobody can guess.
pub fn random_key() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}

/// Reads the key, and makes a new one if the file is missing, empty or damaged.
fn stored_key(path: &Path) -> io::Result<String> {
    if let Some(key) = read_key(path)? {
        return Ok(key);
    }
    create_private_dir(path.parent().unwrap_or(path))?;
    let file = permissions::open_private(path, Writing::InPlace)?;
    // If two hosts get here at once, the second waits for the lock, and then reads the key that the
    // first has written.
    let lock = LockedFile::acquire_without_limit(file).enforced()?;
    if let Some(key) = read_key(path)? {
        return Ok(key);
    }
    let stored = KeyFile { format: FORMAT, key: random_key() + &random_key() };
    let mut file = lock.file();
    permissions::make_open_file_private(file)?;
    file.set_len(0)?;
    file.write_all(&serde_json::to_vec(&stored)?)?;
    Ok(stored.key)
}

fn read_key(path: &Path) -> io::Result<Option<String>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        read => read?,
    };
    match serde_json::from_slice::<KeyFile>(&bytes) {
        Ok(stored) if !stored.key.is_empty() => Ok(Some(stored.key)),
        Ok(stored) if stored.format > FORMAT => Err(io::Error::other("a newer kitbag wrote it")),
        _ => Ok(None),
    }
}
