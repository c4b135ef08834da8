//! The vectors of one toolkit's tools, cached on disk by the text that each was computed from.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::embedder::{Embedder, Vector};
use super::words::spaced;
use crate::catalog::source::ListedToolkit;
use crate::harness::Spec;
use crate::mcp::listing::Item;
use crate::util::dirs::Dirs;
use crate::util::files::{self, digest};

const FORMAT: u32 = 2;
/// This many vectors are kept for each tool, since hosts may differ in their model or their lists.
const VARIANTS: usize = 3;

/// Returns the text from which a tool's vector is computed.
pub fn tool_text(toolkit: &ListedToolkit, tool: &Item) -> String {
    let object = tool.object();
    let about = object.str("description").or_else(|| object.str("title")).unwrap_or_default();
    format!("{}: {about} ({})", spaced(toolkit.shown_name(&tool.key)), spaced(&toolkit.spec.name))
}

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    format: u32,
    vectors: T,
}

pub struct ToolkitVectors {
    file: PathBuf,
    /// The vectors by a digest of the model and the text, the least recently used first.
    vectors: IndexMap<String, Vector>,
}

impl ToolkitVectors {
    /// Reads the cached vectors. A file that is missing, damaged or of another format gives an
    /// empty cache.
    pub fn load(dirs: &Dirs, spec: &Spec) -> Self {
        let file = dirs.cache.join("vectors").join(format!("{}.json", spec.key));
        let stored = files::load::<Stored<_>>(&file).filter(|it| it.format == FORMAT);
        Self { file, vectors: stored.map(|it| it.vectors).unwrap_or_default() }
    }

    pub fn get(&self, embedder: &Embedder, text: &str) -> Option<Vector> {
        let vector = self.vectors.get(&key(embedder, text));
        vector.filter(|vector| vector.dimensions() == embedder.dimensions).cloned()
    }

    /// Stores the vectors that are known for `texts`, the toolkit's present tools, and drops the
    /// oldest others.
    pub fn store(
        &mut self,
        embedder: &Embedder,
        texts: &[String],
        vectors: Vec<Option<Vector>>,
    ) -> std::io::Result<()> {
        let known =
            texts.iter().zip(vectors).filter_map(|(text, it)| Some((key(embedder, text), it?)));
        let in_use: IndexMap<_, _> = known.collect();
        self.vectors.retain(|key, _| !in_use.contains_key(key));
        self.vectors.extend(in_use);
        self.vectors.drain(..self.vectors.len().saturating_sub(VARIANTS * texts.len()));
        files::store(&self.file, &Stored { format: FORMAT, vectors: &self.vectors })
    }
}

fn key(embedder: &Embedder, text: &str) -> String {
    digest([&embedder.digest, text])[..32].to_owned()
}
