//! A path to kitbag's own program that a client's settings can go on naming.

use std::env::consts::EXE_SUFFIX;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use crate::Diagnostic;
use crate::harness::{file_digest, real_path};
use crate::platform::path_syntax::ordinary;
use crate::platform::permissions::Visibility;
use crate::util::dirs::Dirs;
use crate::util::files::{NameMark, create_dir_inheriting_owner};
use crate::util::temporary::draft_in;

/// The beginnings of the names of the folders in which npx, uvx, bunx, and pnpm's and Yarn's dlx
/// keep what they run.
const RUNNERS_CACHES: [&str; 6] =
    ["_npx", "archive-v", "environments-v", "builds-v", "dlx", "bunx-"];

pub struct OwnProgram {
    pub path: PathBuf,
    /// The running program, if it is in a cache that may be cleaned. `path` is then that of a copy.
    pub cached: Option<PathBuf>,
}

impl OwnProgram {
    pub fn of(running: &Path, dirs: &Dirs) -> Self {
        let real = real_path(running);
        let is_cache = |name: &str| RUNNERS_CACHES.iter().any(|start| name.starts_with(start));
        let cache_home = real_path(&dirs.cache.with_file_name(""));
        let is_in_cache = real.starts_with(cache_home) && !real.starts_with(real_path(&dirs.state));
        if is_in_cache || real.iter().any(|it| is_cache(&it.to_string_lossy())) {
            let path = dirs.state.join("bin").join(format!("kitbag{EXE_SUFFIX}"));
            return Self { path, cached: Some(real) };
        }
        // A package manager's link on `PATH` outlives the versioned folder that it leads to.
        let is_this = |path: &PathBuf| path.is_absolute() && real_path(path) == real;
        let on_path = which::which_all_global("kitbag").ok().and_then(|mut all| all.find(is_this));
        Self { path: ordinary(on_path.unwrap_or_else(|| running.into())), cached: None }
    }

    /// Makes the copy, if one is needed. An earlier copy may be running, so it is replaced by a
    /// rename.
    pub fn keep(&self) -> Result<(), Diagnostic> {
        let Some(cached) = &self.cached else { return Ok(()) };
        if file_digest(cached) == file_digest(&self.path) {
            return Ok(());
        }
        let copy = || {
            let folder = self.path.with_file_name("");
            create_dir_inheriting_owner(&folder, Visibility::Private)?;
            let mut draft = draft_in(&folder, Visibility::Private)?;
            io::copy(&mut File::open(cached)?, &mut draft)?;
            draft.as_file().set_permissions(fs::metadata(cached)?.permissions())?;
            draft.as_file().sync_data()?;
            let Err(refused) = draft.persist(&self.path) else { return Ok(()) };
            if !self.path.is_file() {
                return Err(refused.error);
            }
            // Windows lets a running program be renamed, but not replaced. A later draft in this
            // folder sweeps the old one away.
            let aside = folder.join(NameMark::Disposable.new_name()?);
            fs::rename(&self.path, &aside)?;
            let Err(refused) = refused.file.persist(&self.path) else { return Ok(()) };
            fs::rename(aside, &self.path)?;
            Err(refused.error)
        };
        copy().map_err(|error| {
            Diagnostic::new(format!("could not copy kitbag to {}", self.path.display()))
                .caused_by(&error)
        })
    }
}
