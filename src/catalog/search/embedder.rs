//! Turning texts into vectors, on a thread that owns the model.

use std::sync::{Arc, mpsc};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

use super::files::ModelFiles;
#[cfg(feature = "model")]
use super::model::Model;
use crate::Diagnostic;
use crate::util::blocking::unblock;

/// Input is cut here; the model's token limit is lower.
const MOST_BYTES: usize = 2000;

/// The direction of a text's embedding, in a byte for each dimension.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Vector {
    components: Arc<[i8]>,
    length: f32,
}

impl Vector {
    fn new(components: Arc<[i8]>) -> Self {
        Self { length: dot(&components, &components).sqrt().max(1.0), components }
    }

    fn quantize(embedding: &[f32]) -> Self {
        let largest = embedding.iter().fold(f32::MIN_POSITIVE, |most, it| it.abs().max(most));
        Self::new(embedding.iter().map(|it| (it / largest * 127.0).round() as i8).collect())
    }

    /// Returns the cosine of the angle between the two vectors.
    pub fn similarity(&self, other: &Self) -> f32 {
        dot(&self.components, &other.components) / (self.length * other.length)
    }

    pub(super) fn dimensions(&self) -> usize {
        self.components.len()
    }
}

fn dot(a: &[i8], b: &[i8]) -> f32 {
    a.iter().zip(b).fold(0i32, |sum, (a, b)| sum.wrapping_add(*a as i32 * *b as i32)) as f32
}

impl From<Vector> for String {
    fn from(vector: Vector) -> Self {
        BASE64_STANDARD.encode(Vec::from_iter(vector.components.iter().map(|it| *it as u8)))
    }
}

impl TryFrom<String> for Vector {
    type Error = base64::DecodeError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self::new(BASE64_STANDARD.decode(text)?.into_iter().map(u8::cast_signed).collect()))
    }
}

type Job = (String, oneshot::Sender<Result<Vector, String>>);

/// A loaded model. Its thread ends, and its memory is freed, when this is dropped.
pub struct Embedder {
    pub files: ModelFiles,
    /// A digest of the model's files. It keeps apart the vectors of different models, which cannot
    /// be compared.
    pub(super) digest: String,
    pub(super) dimensions: usize,
    jobs: mpsc::Sender<Job>,
}

impl Embedder {
    /// Checks the files, and tries the model on one text.
    pub async fn load(files: ModelFiles) -> Result<Self, Diagnostic> {
        let to_check = files.clone();
        let digest = unblock(move || to_check.verify()).await?;
        let to_load = files.clone();
        let (jobs, queue) = mpsc::channel::<Job>();
        // A tokenizer cannot move between threads, so the model is loaded on the thread that uses
        // it.
        let work = move || {
            let model = Model::load(&to_load).map_err(|error| error.to_string());
            for (text, answer) in queue {
                let embed = |model: &Model| model.embed(&text).map_err(|error| error.to_string());
                let embedding = model.as_ref().map_err(String::clone).and_then(embed);
                let _ = answer.send(embedding.map(|embedding| Vector::quantize(&embedding)));
            }
        };
        let thread = std::thread::Builder::new().name("embedder".into());
        thread.spawn(work).map_err(|error| files.unusable(error))?;
        let mut embedder = Self { files, digest, dimensions: 0, jobs };
        embedder.dimensions = embedder.embed("tool").await?.dimensions();
        Ok(embedder)
    }

    pub async fn embed(&self, text: &str) -> Result<Vector, Diagnostic> {
        let (answer, answered) = oneshot::channel();
        let _ = self.jobs.send((text[..text.floor_char_boundary(MOST_BYTES)].into(), answer));
        let embedded = answered.await.unwrap_or_else(|_| Err("its thread has ended".into()));
        embedded.map_err(|why| self.files.unusable(why))
    }
}

/// Fails in a build that cannot run a model.
pub fn check_support() -> Result<(), Diagnostic> {
    if cfg!(feature = "model") {
        return Ok(());
    }
    Err(Diagnostic::new("this kitbag was built without the feature `model`")
        .hint("install it with its default features, or remove `kitbag.search.model`"))
}

#[cfg(not(feature = "model"))]
enum Model {}

#[cfg(not(feature = "model"))]
impl Model {
    fn load(_: &ModelFiles) -> Result<Self, &'static str> {
        Err("no model can run in this build")
    }

    fn embed(&self, _: &str) -> Result<Vec<f32>, &'static str> {
        match *self {}
    }
}
