//! A copy of a toolkit's folder for confined Python installs and builds, in a temporary folder.
//!
//! The folder itself holds secrets, and Landlock cannot grant a folder while withholding one file
//! in it. The copy repeats the folder's whole path, with its local dependencies at theirs, so that
//! `../` means the same.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::commands::InstallSandbox;
use super::links::stays_in;
use super::local::{SEPARATORS, path_in};
use super::screen::without_logins;
use crate::install::copy::{CopiedState, copy_file, copy_source, files};
use crate::install::paths::{children, file_name, text};
use crate::util::files::NameMark;
use crate::util::temporary::TemporaryFolder;

pub(in crate::install) struct Mirror {
    /// The temporary folder, which stands for `/`.
    pub root: PathBuf,
    /// The copy of the toolkit's folder.
    pub folder: PathBuf,
    /// The toolkit's folder, and then its local dependencies.
    originals: Vec<PathBuf>,
    copied: BTreeMap<PathBuf, CopiedState>,
    _temporary: TemporaryFolder,
}

impl Mirror {
    pub fn of(folder: &Path, sandbox: &InstallSandbox) -> io::Result<Self> {
        let temporary = TemporaryFolder::new()?;
        let loaded = sandbox.loaded();
        let mut mirror = Self {
            root: temporary.path().canonicalize()?,
            folder: PathBuf::new(),
            originals: [&[folder.to_owned()], &loaded.local_packages[..]].concat(),
            copied: BTreeMap::new(),
            _temporary: temporary,
        };
        mirror.folder = mirror.place_of(folder);
        let mut outermost_first = mirror.originals.clone();
        outermost_first.sort();
        for original in outermost_first {
            let copy = mirror.place_of(&original);
            fs::create_dir_all(copy.with_file_name(""))?;
            if original.is_file() {
                fs::copy(&original, &copy)?;
            } else if fs::create_dir(&copy).is_ok() {
                copy_source(&original, &copy, Vec::new(), false)?;
                let rewrite = |text: &str| mirror.translate(text);
                sandbox.screen.clean((&copy, &original), &loaded.indexes, &rewrite)?;
            }
        }
        mirror.copy_uv_settings(folder, sandbox)?;
        mirror.copied = files(&mirror.folder);
        Ok(mirror)
    }

    fn place_of(&self, original: &Path) -> PathBuf {
        self.root.join(original.strip_prefix("/").unwrap_or(original))
    }

    /// Copies uv's indexes from the nearest folder above that sets them. uv reads those too, and
    /// would fall back on the public index without them.
    fn copy_uv_settings(&self, folder: &Path, sandbox: &InstallSandbox) -> io::Result<()> {
        for above in folder.ancestors().skip(1) {
            let read = |name| without_logins(&above.join(name), sandbox.indexes());
            let of_project = || {
                let mut manifest: toml::Table = read("pyproject.toml")?.parse().ok()?;
                let mut uv = manifest.remove("tool")?.get("uv")?.as_table()?.clone();
                uv.retain(|key, _| key.contains("index") || key == "find-links");
                Some(uv.to_string())
            };
            if let Some(settings) = read("uv.toml").or_else(of_project) {
                return fs::write(self.place_of(above).join("uv.toml"), settings);
            }
        }
        Ok(())
    }

    /// Returns `text` with the copies in place of the absolute paths that lead to their originals.
    pub fn translate(&self, text: &str) -> String {
        let translated = |word: &str| {
            let path = path_in(word.trim_end_matches(SEPARATORS)).filter(|it| it.is_absolute())?;
            if word.contains("git+") {
                return None;
            }
            let real = path.canonicalize().ok()?;
            self.originals.iter().find(|original| real.starts_with(original))?;
            let start = word.find("file:///").map(|at| at + "file://".len()).or(word.find('/'))?;
            Some(format!("{}{}{}", &word[..start], self.root.display(), &word[start..]))
        };
        text.split_inclusive(SEPARATORS)
            .map(|word| translated(word).unwrap_or(word.into()))
            .collect()
    }

    /// Points the editable packages of a Python environment at the originals.
    pub fn repoint(&self, environment: &Path) -> io::Result<()> {
        let pythons = children(&environment.join("lib"));
        for file in pythons.flat_map(|python| children(&python.join("site-packages"))) {
            let is_pointer =
                file_name(&file).ends_with(".pth") || file_name(&file).starts_with('_');
            if is_pointer
                && let Ok(content) = fs::read_to_string(&file)
                && content.contains(&text(&self.root))
            {
                // The file is replaced and not written over, since it may be a hard link into uv's
                // cache.
                fs::remove_file(&file)?;
                fs::write(&file, content.replace(&text(&self.root), ""))?;
            }
        }
        Ok(())
    }

    /// Moves what a build has made or changed into the toolkit's folder.
    pub fn move_outputs(self, sandbox: &InstallSandbox) -> io::Result<()> {
        let folder = &self.originals[0];
        let mut outputs = files(&self.folder);
        outputs.retain(|path, state| {
            let made = self.folder.join(path);
            self.copied.get(path) != Some(state)
                && sandbox.screen.admits(folder, path)
                && (made.is_symlink() || made.is_file())
                && stays_in(&made, std::slice::from_ref(&self.folder))
        });
        for path in outputs.into_keys() {
            let made = self.folder.join(&path);
            let target = folder.join(&path);
            fs::create_dir_all(target.with_file_name(""))?;
            // The last version may be running, so its program is replaced and not written over.
            let make = |draft: &Path| match fs::read_link(&made) {
                Ok(link) => crate::platform::links::symlink(link, draft),
                Err(_) => copy_file(&made, draft, true),
            };
            let draft = tempfile::Builder::new()
                .prefix(&NameMark::Edit.new_name()?)
                .rand_bytes(0)
                .make_in(target.with_file_name(""), make)?;
            draft.persist(&target)?;
        }
        Ok(())
    }
}
