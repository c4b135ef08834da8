//! Each toolkit's last update, kept in the state folder so that it can be undone.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::Diagnostic;
use crate::install::Update;
use crate::setup::edit::Transaction;
use crate::util::dirs::Dirs;
use crate::util::files::load;

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct RollbackRecord {
    version: u32,
    pub update: Update,
    /// The update changed only `settings.local.json`.
    pub local: bool,
}

impl RollbackRecord {
    /// Reads the record of the toolkit that has this key.
    pub fn read(dirs: &Dirs, key: &str) -> Option<Self> {
        load(&file(dirs, key)).filter(|record: &Self| record.version == FORMAT)
    }

    pub fn write(
        dirs: &Dirs,
        key: &str,
        (update, local): (&Update, bool),
        transaction: &mut Transaction,
    ) -> Result<(), Diagnostic> {
        let record = Self { version: FORMAT, update: update.clone(), local };
        let json = serde_json::to_string(&record).unwrap_or_default();
        transaction.rewrite(&file(dirs, key), &|_| Ok(json.clone()))
    }

    pub fn delete(dirs: &Dirs, key: &str, transaction: &mut Transaction) -> Result<(), Diagnostic> {
        transaction.discard(&file(dirs, key))
    }
}

fn file(dirs: &Dirs, key: &str) -> PathBuf {
    dirs.state.join("rollbacks").join(format!("{key}.json"))
}
