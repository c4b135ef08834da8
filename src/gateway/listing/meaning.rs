//! Search by meaning: a task that keeps a vector for every tool, and the searches that use them.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::Diagnostic;
use crate::catalog::Catalog;
use crate::catalog::search::{Embedder, ModelFiles, ToolkitVectors, Vector, tool_text};
use crate::harness::SearchModel;
use crate::mcp::listing::Kind;
use crate::supervisor::Supervisor;
use crate::util::blocking::unblock;

/// A search waits this long for the model and the cached vectors to be read.
const LOAD_WAIT: Duration = Duration::from_secs(10);
/// The cache is written after this many new vectors, so a host that ends loses no more than that.
const STORE_EVERY: usize = 100;

pub struct MeaningSearch {
    supervisor: Supervisor,
    /// The state is `None` while search by meaning is off, or is about to be worked out again.
    state: watch::Sender<Option<IndexState>>,
    task: OnceLock<AbortOnDropHandle<()>>,
}

/// The progress of computing the vectors for one catalogue.
#[derive(Clone, Serialize, Deserialize)]
pub enum VectorProgress {
    Loading,
    Computing { done: usize, total: usize },
    Ready,
    Failed(Diagnostic),
}

#[derive(Clone)]
struct IndexState {
    model: SearchModel,
    catalog: Arc<Catalog>,
    progress: VectorProgress,
    /// The model, and each tool's vector in the catalogue's order, once all are ready.
    vectors: Option<(Arc<Embedder>, Arc<[Vector]>)>,
}

impl IndexState {
    fn is_current(&self, supervisor: &Supervisor) -> bool {
        let directory = supervisor.directory();
        directory.options().search_model.as_ref() == Some(&self.model)
            && Arc::ptr_eq(&directory.catalog(), &self.catalog)
    }
}

impl MeaningSearch {
    pub fn new(supervisor: Supervisor) -> Self {
        Self { supervisor, state: watch::Sender::new(None), task: OnceLock::new() }
    }

    /// Starts the background task that follows the settings and the catalogue, unless it runs
    /// already.
    pub fn start(&self) {
        self.task.get_or_init(|| {
            let indexer = Indexer {
                supervisor: self.supervisor.clone(),
                state: self.state.clone(),
                embedder: None,
                caches: Arc::default(),
            };
            AbortOnDropHandle::new(tokio::spawn(indexer.follow()))
        });
    }

    /// Makes the task look at the model's files again, since they may have been fetched or
    /// replaced.
    pub fn retry(&self) {
        self.state.send_replace(None);
    }

    /// Waits for what is on disk to be read, but not for any vector to be computed.
    pub async fn load(&self) {
        if self.is_on() {
            self.start();
            let mut states = self.state.subscribe();
            let is_loaded = |state: &Option<IndexState>| {
                !self.is_on() || state.as_ref().is_some_and(|it| it.is_current(&self.supervisor))
            };
            let _ = tokio::time::timeout(LOAD_WAIT, states.wait_for(is_loaded)).await;
        }
    }

    /// Returns the progress, or `None` if search by meaning is off or has not been started.
    pub fn progress(&self) -> Option<VectorProgress> {
        if self.task.get().is_none() || !self.is_on() {
            return None;
        }
        let state = self.state.borrow().clone().filter(|it| it.is_current(&self.supervisor));
        Some(state.map_or(VectorProgress::Loading, |state| state.progress))
    }

    /// Returns a warning if search goes by words alone although a model is set.
    pub fn warning(&self) -> Option<String> {
        Some(match self.progress()? {
            VectorProgress::Ready => return None,
            VectorProgress::Loading => "search goes by words until its model is loaded".into(),
            VectorProgress::Computing { done, total } => format!(
                "search goes by words until every tool has its vector, as {done} of {total} do; \
                 `kitbag sync` waits for the rest"
            ),
            VectorProgress::Failed(why) => format!("search goes by words, as {why}"),
        })
    }

    /// Returns how close `query` is to each tool of `catalog`, or `None` unless every tool has its
    /// vector.
    pub async fn similarities(&self, catalog: &Arc<Catalog>, query: &str) -> Option<Vec<f32>> {
        let state = self.state.borrow().clone();
        let (embedder, tools) = state.filter(|it| Arc::ptr_eq(&it.catalog, catalog))?.vectors?;
        let query = embedder.embed(query).await.ok()?;
        Some(unblock(move || tools.iter().map(|tool| tool.similarity(&query)).collect()).await)
    }

    fn is_on(&self) -> bool {
        self.supervisor.directory().options().search_model.is_some()
    }
}

/// The background task that loads the model and computes the tools' vectors.
struct Indexer {
    supervisor: Supervisor,
    state: watch::Sender<Option<IndexState>>,
    embedder: Option<Arc<Embedder>>,
    /// Each toolkit's cached vectors, by its key. The lock is there only so that the blocking pool
    /// can work on them.
    caches: Arc<Mutex<HashMap<String, ToolkitVectors>>>,
}

/// One toolkit's tools, in the catalogue's order.
#[derive(Clone)]
struct Tools {
    key: String,
    texts: Arc<[String]>,
    vectors: Vec<Option<Vector>>,
}

impl Indexer {
    async fn follow(mut self) {
        let mut changes = self.supervisor.directory().changes();
        let mut states = self.state.subscribe();
        loop {
            if self.supervisor.directory().options().search_model.is_some() {
                self.supervisor.directory().merged().await;
            }
            match self.supervisor.directory().options().search_model.clone() {
                Some(_) if self.is_current() => {}
                Some(model) => {
                    self.index(model).await;
                    continue;
                }
                None => {
                    self.embedder = None;
                    self.caches = Arc::default();
                    self.state.send_replace(None);
                }
            }
            states.mark_unchanged();
            tokio::select! {
                _ = changes.changed() => {}
                _ = states.changed() => {}
            }
        }
    }

    fn is_current(&self) -> bool {
        self.state.borrow().as_ref().is_some_and(|state| state.is_current(&self.supervisor))
    }

    /// Works until the state is `Ready` or `Failed`, or no longer current.
    async fn index(&mut self, model: SearchModel) {
        let embedder = self.load_model(model.clone()).await;
        self.embedder = embedder.clone().ok();
        let catalog = self.supervisor.directory().catalog();
        let mut state =
            IndexState { model, catalog, progress: VectorProgress::Ready, vectors: None };
        let compute = async {
            let embedder = embedder?;
            let vectors = self.compute(&embedder, &state).await?;
            Ok(vectors.map(|vectors| (embedder, vectors)))
        };
        match compute.await {
            Ok(None) => return,
            Ok(vectors) => state.vectors = vectors,
            Err(why) => state.progress = VectorProgress::Failed(why),
        }
        self.state.send_replace(Some(state));
    }

    async fn load_model(&self, model: SearchModel) -> Result<Arc<Embedder>, Diagnostic> {
        let dirs = self.supervisor.dirs().clone();
        let files = unblock(move || ModelFiles::find(&model, &dirs)).await?;
        match self.embedder.as_ref().filter(|loaded| loaded.files == files) {
            Some(loaded) => Ok(loaded.clone()),
            None => Embedder::load(files).await.map(Arc::new),
        }
    }

    /// Returns every tool's vector, and computes those that are not cached. Returns `None` if the
    /// model or the catalogue changes meanwhile.
    async fn compute(
        &self,
        embedder: &Arc<Embedder>,
        state: &IndexState,
    ) -> Result<Option<Arc<[Vector]>>, Diagnostic> {
        let mut toolkits = self.read_caches(embedder, &state.catalog).await;
        let total = state.catalog.entries(Kind::Tool).count();
        let mut done = toolkits.iter().flat_map(|tools| &tools.vectors).flatten().count();
        for tools in &mut toolkits {
            let missing = (0..tools.texts.len()).filter(|at| tools.vectors[*at].is_none());
            for batch in Vec::from_iter(missing).chunks(STORE_EVERY) {
                for &at in batch {
                    let progress = VectorProgress::Computing { done, total };
                    self.state.send_replace(Some(IndexState { progress, ..state.clone() }));
                    tools.vectors[at] = Some(embedder.embed(&tools.texts[at]).await?);
                    done += 1;
                    if !self.is_current() {
                        self.store(embedder, tools).await;
                        return Ok(None);
                    }
                }
                self.store(embedder, tools).await;
            }
        }
        Ok(toolkits.into_iter().flat_map(|tools| tools.vectors).collect())
    }

    async fn read_caches(&self, embedder: &Arc<Embedder>, catalog: &Arc<Catalog>) -> Vec<Tools> {
        let embedder = embedder.clone();
        let catalog = catalog.clone();
        let caches = self.caches.clone();
        let dirs = self.supervisor.dirs().clone();
        unblock(move || {
            let mut caches = caches.lock();
            let mut known = std::mem::take(&mut *caches);
            let entries = Vec::from_iter(catalog.entries(Kind::Tool));
            let toolkits = entries.chunk_by(|a, b| std::ptr::eq(a.source, b.source)).map(|tools| {
                let spec = &tools[0].source.spec;
                let texts: Arc<[_]> =
                    tools.iter().map(|it| tool_text(it.source, it.item)).collect();
                let cache = known.remove(&spec.key);
                let cache = cache.unwrap_or_else(|| ToolkitVectors::load(&dirs, spec));
                let vectors = texts.iter().map(|text| cache.get(&embedder, text)).collect();
                caches.insert(spec.key.clone(), cache);
                Tools { key: spec.key.clone(), texts, vectors }
            });
            toolkits.collect()
        })
        .await
    }

    async fn store(&self, embedder: &Arc<Embedder>, tools: &Tools) {
        let embedder = embedder.clone();
        let caches = self.caches.clone();
        let Tools { key, texts, vectors } = tools.clone();
        let stored = unblock(move || {
            let mut caches = caches.lock();
            caches.get_mut(&key).map_or(Ok(()), |cache| cache.store(&embedder, &texts, vectors))
        });
        if let Err(error) = stored.await {
            tracing::warn!("the tools' vectors could not be cached: {error}");
        }
    }
}
