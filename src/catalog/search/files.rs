//! Where a model's files are: in a folder, or in the cache that all clients of Hugging Face share.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use sha2::{Digest, Sha256};

use crate::Diagnostic;
use crate::harness::SearchModel;
use crate::util::dirs::Dirs;
use crate::util::files::digest;

/// The paths at which models keep their weights, with the smallest form first.
const WEIGHTS_FILES: [&str; 4] =
    ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx"];

/// The commit of the default model whose files have these SHA-256 hashes.
const DEFAULT_COMMIT: &str = "751bff37182d3f1213fa05d7196b954e230abad9";
const DEFAULT_WEIGHTS: &str = "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1";
const DEFAULT_TOKENIZER: &str = "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0";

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

    pub fn files(&self) -> Option<ModelFiles> {
        let main = fs::read_to_string(self.folder.join("refs/main")).ok();
        let mut commits = self.known_commit().into_iter().chain(main.as_deref());
        let snapshot = |commit: &str| self.folder.join("snapshots").join(commit.trim());
        let mut files =
            commits.find_map(|it| ModelFiles::under(&snapshot(it), self.weights_files()))?;
        // The cache names a large file by its SHA-256 hash.
        let blob = fs::read_link(&files.weights).unwrap_or_default();
        let named = blob.file_name().and_then(|name| name.to_str()).filter(|it| it.len() == 64);
        let weights = self.known_hash(WEIGHTS_FILES[0]).or(named);
        files.hashes =
            [weights, self.known_hash(ModelFiles::TOKENIZER)].map(|it| it.map(Into::into));
        Some(files)
    }
}

/// The two files of a model. Two of these values are equal for as long as the files are untouched.
#[derive(Clone, PartialEq)]
pub struct ModelFiles {
    pub(super) weights: PathBuf,
    pub(super) tokenizer: PathBuf,
    modified: [SystemTime; 2],
    /// The hashes that the weights and the tokenizer must have, where those are known.
    hashes: [Option<String>; 2],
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
        Some(Self { weights, tokenizer, modified, hashes: [None, None] })
    }

    /// Checks both files against their known hashes, and returns a digest of them.
    pub fn verify(&self) -> Result<String, Diagnostic> {
        let mut found = Vec::new();
        for (file, expected) in [&self.weights, &self.tokenizer].into_iter().zip(&self.hashes) {
            let hash = sha256(file).map_err(|error| self.unusable(error))?;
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
