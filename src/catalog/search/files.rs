//! Where a model's files are: in a folder, or in the cache that all clients of Hugging Face share.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Diagnostic;
use crate::harness::SearchModel;
use crate::util::dirs::Dirs;
use crate::util::files::{children, digest, write_atomically};

/// The paths at which models keep their weights, with the smallest form first.
const WEIGHTS_FILES: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

/// The commit of the default model whose files have these SHA-256 hashes.
const DEFAULT_COMMIT: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_WEIGHTS: &str = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1";
const DEFAULT_TOKENIZER: &str = "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0";

/// The reference in the cache that names the commit which kitbag uses. `refs/main` will not do, since
/// any other client moves it when it fetches a single file of a newer commit.
const OWN_REFERENCE: &str = "refs/kitbag";
/// In an ONNX file, these bytes and a length come before the name of a file that holds a tensor's
/// values. They are protobuf for an entry whose key is `location`.
const LOCATION_ENTRY: &[u8] = b"\x0a\x08location\x12";

/// A model's place in the cache of Hugging Face.
pub struct HubModel {
    pub name: String,
    /// The folder that `HF_HOME` names, or its default.
    pub home: PathBuf,
    /// The model's own folder, which holds `blobs/`, `snapshots/` and `refs/`.
    pub folder: PathBuf,
}

impl HubModel {
    pub fn new(name: &str, dirs: &Dirs) -> Self {
        let caches = dirs.cache.parent().unwrap_or(&dirs.cache);
        let home = Self::path_variable("HF_HOME", dirs).unwrap_or(caches.join("huggingface"));
        let names = ["HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"];
        let cache = names.into_iter().find_map(|name| Self::path_variable(name, dirs));
        let folder = format!("models--{}", name.replace('/', "--"));
        Self { name: name.into(), folder: cache.unwrap_or(home.join("hub")).join(folder), home }
    }

    pub fn path_variable(name: &str, dirs: &Dirs) -> Option<PathBuf> {
        let path = PathBuf::from(std::env::var_os(name).filter(|value| !value.is_empty())?);
        Some(path.strip_prefix("~").map_or_else(|_| path.clone(), |rest| dirs.home.join(rest)))
    }

    /// Returns the commit that is known to hold the right files, if this is the default model.
    pub fn known_commit(&self) -> Option<&'static str> {
        (self.name == SearchModel::DEFAULT).then_some(DEFAULT_COMMIT)
    }

    /// Returns the hash that `file` must have, if this is the default model.
    pub fn known_hash(&self, file: &str) -> Option<&'static str> {
        let hash = if file == ModelFiles::TOKENIZER { DEFAULT_TOKENIZER } else { DEFAULT_WEIGHTS };
        self.known_commit().and(Some(hash))
    }

    /// Returns the paths at which this model's weights may be.
    pub fn weights_files(&self) -> &'static [&'static str] {
        if self.known_commit().is_some() { &WEIGHTS_FILES[..1] } else { &WEIGHTS_FILES }
    }

    /// Finds the model in the first snapshot that has it.
    pub fn files(&self) -> Option<ModelFiles> {
        let snapshots = self.folder.join("snapshots");
        let referred = [OWN_REFERENCE, "refs/main"]
            .into_iter()
            .filter_map(|reference| fs::read_to_string(self.folder.join(reference)).ok());
        let commits = self.known_commit().map(String::from).into_iter().chain(referred);
        let mut others: Vec<_> = children(&snapshots).collect();
        others.sort();
        let mut candidates = commits.map(|commit| snapshots.join(commit.trim())).chain(others);
        let mut files = candidates.find_map(|it| ModelFiles::under(&it, self.weights_files()))?;
        let weights = self.known_hash(WEIGHTS_FILES[0]).map(String::from);
        let tokenizer = self.known_hash(ModelFiles::TOKENIZER).map(String::from);
        files.hashes = [weights.or_else(|| hash_in_cache(&files.weights)), tokenizer];
        files.is_default = self.known_commit().is_some();
        Some(files)
    }

    /// Has [`Self::files`] stay with this commit.
    pub fn stay_at(&self, commit: &str) -> io::Result<()> {
        let reference = self.folder.join(OWN_REFERENCE);
        if fs::read_to_string(&reference).is_ok_and(|noted| noted == commit) {
            return Ok(());
        }
        write_atomically(&reference, commit.as_bytes())
    }
}

/// Gives the SHA-256 hash by which the cache names a large file.
fn hash_in_cache(file: &Path) -> Option<String> {
    let blob = fs::read_link(file).ok()?;
    Some(blob.file_name()?.to_str()?.to_owned()).filter(|name| name.len() == 64)
}

/// Lists the files beside an ONNX file that hold its tensors, as `model.onnx_data` does.
pub fn external_files(weights: &Path) -> io::Result<BTreeSet<String>> {
    let bytes = fs::read(weights)?;
    let mut names = BTreeSet::new();
    for start in memchr::memmem::find_iter(&bytes, LOCATION_ENTRY) {
        let rest = bytes[start + LOCATION_ENTRY.len()..].split_first();
        let name = rest.and_then(|(length, rest)| rest.get(..usize::from(*length)));
        let name = String::from_utf8_lossy(name.unwrap_or_default());
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        if !is_plain {
            return Err(io::Error::other(format!("it refers to {name:?}, which is not beside it")));
        }
        names.insert(name.into_owned());
    }
    Ok(names)
}

/// The files of a model. Two of these values are equal for as long as the files are untouched.
#[derive(Clone, PartialEq)]
pub struct ModelFiles {
    pub(super) weights: PathBuf,
    pub(super) tokenizer: PathBuf,
    modified: [SystemTime; 2],
    /// The hashes that the weights and the tokenizer must have, where those are known.
    hashes: [Option<String>; 2],
    is_default: bool,
}

impl ModelFiles {
    pub const TOKENIZER: &str = "tokenizer.json";

    /// Finds the model's files on this machine. It never fetches them.
    pub fn find(model: &SearchModel, dirs: &Dirs) -> Result<Self, Diagnostic> {
        super::check_support()?;
        match model {
            SearchModel::Hub(name) => HubModel::new(name, dirs).files().ok_or_else(|| {
                Diagnostic::new(format!("the model {name} has not been fetched"))
                    .hint("run `kitbag sync`")
            }),
            SearchModel::Folder(folder) => Self::under(folder, &WEIGHTS_FILES).ok_or_else(|| {
                Diagnostic::new(format!("there is no model in {}", folder.display())).hint(format!(
                    "it must hold {}, and one of {}",
                    Self::TOKENIZER,
                    WEIGHTS_FILES.join(", ")
                ))
            }),
        }
    }

    fn under(folder: &Path, weights: &[&str]) -> Option<Self> {
        let weights = weights.iter().map(|file| folder.join(file)).find(|file| file.is_file())?;
        let tokenizer = folder.join(Self::TOKENIZER);
        let modified = |file: &Path| file.metadata().ok()?.modified().ok();
        let modified = [modified(&weights)?, modified(&tokenizer)?];
        Some(Self { weights, tokenizer, modified, hashes: [None, None], is_default: false })
    }

    /// Gives the name of the folder that holds the model, which in the cache is its commit.
    pub fn commit(&self) -> Option<&str> {
        self.tokenizer.parent()?.file_name()?.to_str()
    }

    /// Lists the further files that hold the model's tensors. The default model is known to have
    /// none, which saves reading it once more.
    pub(super) fn external_files(&self) -> io::Result<BTreeSet<String>> {
        if self.is_default { Ok(BTreeSet::new()) } else { external_files(&self.weights) }
    }

    /// Checks all the files against their known hashes, and returns a digest of them.
    pub fn verify(&self) -> Result<String, Diagnostic> {
        let [of_weights, of_tokenizer] = self.hashes.clone();
        let mut files =
            vec![(self.weights.clone(), of_weights), (self.tokenizer.clone(), of_tokenizer)];
        for name in self.external_files().map_err(|error| self.unusable(error))? {
            let file = self.weights.with_file_name(name);
            let hash = hash_in_cache(&file);
            files.push((file, hash));
        }
        let mut found = Vec::new();
        for (file, expected) in &files {
            let unreadable = |error| self.unusable(format!("{}: {error}", file.display()));
            let hash = sha256(file).map_err(unreadable)?;
            if expected.as_ref().is_some_and(|expected| *expected != hash) {
                return Err(Diagnostic::new(format!("the model's {} is damaged", file.display()))
                    .hint("run `kitbag sync`, which fetches it again"));
            }
            found.push(hash);
        }
        Ok(digest(found))
    }

    pub(super) fn unusable(&self, why: impl Display) -> Diagnostic {
        Diagnostic::new(format!("the model {} cannot be run", self.weights.display()))
            .cause(why)
            .hint("it must be whole, and a BERT-like embedding model with a WordPiece tokenizer")
    }
}

fn sha256(file: &Path) -> io::Result<String> {
    let mut file = File::open(file)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    while let count @ 1.. = file.read(&mut buffer)? {
        hasher.update(&buffer[..count]);
    }
    Ok(hex::encode(hasher.finalize()))
}
