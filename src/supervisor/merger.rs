//! Keeps the merged catalogue up to date. It merges only when the catalogue is asked for, so that a
//! burst of changes costs one merge, and it does so off the thread that serves calls.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use tokio::task::spawn_blocking;

use crate::catalog::{Catalog, ListedToolkit};

type Merge = Shared<BoxFuture<'static, ()>>;

#[derive(Default)]
pub struct Merger(Arc<Mutex<MergerState>>);

#[derive(Default)]
struct MergerState {
    catalog: Arc<Catalog>,
    /// How many changes there have been, and how many of them `catalog` has taken in.
    changes: u64,
    merged_changes: u64,
    under_way: Option<Merge>,
}

impl MergerState {
    fn is_current(&self) -> bool {
        self.merged_changes == self.changes
    }
}

impl Merger {
    pub fn invalidate(&self) {
        self.0.lock().changes += 1;
    }

    /// Returns the current catalogue, and merges it on this thread if that is still due.
    pub fn current(&self, sources: impl Fn() -> Vec<ListedToolkit>) -> Arc<Catalog> {
        let mut state = self.0.lock();
        if !state.is_current() {
            state.catalog = Arc::new(state.catalog.merged_again(sources()));
            state.merged_changes = state.changes;
        }
        state.catalog.clone()
    }

    /// Returns the last catalogue that was merged, and whether it is current. If it is not, a merge
    /// is begun.
    pub fn last(&self, sources: impl Fn() -> Vec<ListedToolkit>) -> (Arc<Catalog>, bool) {
        let mut state = self.0.lock();
        let is_current = self.begin(&mut state, &sources).is_none();
        (state.catalog.clone(), is_current)
    }

    /// Waits until every change so far has been merged.
    pub async fn catch_up(&self, sources: impl Fn() -> Vec<ListedToolkit>) {
        // The merge that is under way may have begun before the latest change.
        for _ in 0..2 {
            let Some(merge) = self.begin(&mut self.0.lock(), &sources) else { return };
            merge.await;
        }
    }

    /// Returns the merge that is under way, and begins one if there is none. Returns `None` if the
    /// catalogue is current.
    fn begin(
        &self,
        state: &mut MergerState,
        sources: &impl Fn() -> Vec<ListedToolkit>,
    ) -> Option<Merge> {
        if state.is_current() {
            return None;
        }
        if state.under_way.is_none() {
            let shared = self.0.clone();
            let earlier = state.catalog.clone();
            let changes = state.changes;
            let sources = sources();
            let merge = spawn_blocking(move || {
                let catalog = Arc::new(earlier.merged_again(sources));
                let mut state = shared.lock();
                state.under_way = None;
                if changes > state.merged_changes {
                    state.catalog = catalog;
                    state.merged_changes = changes;
                }
            });
            state.under_way = Some(merge.map(|_| ()).boxed().shared());
        }
        state.under_way.clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use serde_json::json;

    use super::*;
    use crate::harness::{Harnesses, Selection};
    use crate::mcp::listing::{Item, Kind, Listing};
    use crate::util::dirs::Dirs;

    /// A toolkit with the one tool `tool`.
    fn source(name: &str) -> ListedToolkit {
        let folder = tempfile::tempdir().unwrap();
        let config = folder.path().join("settings.json");
        std::fs::write(&config, json!({"toolkits": {name: {"command": "true"}}}).to_string())
            .unwrap();
        let dirs =
            Dirs { state: folder.path().into(), cache: folder.path().into(), ..Dirs::from_env() };
        let selection = Selection { config: Some(config), ..Selection::default() };
        let plan = Harnesses::locate(&selection, &dirs).unwrap().read();
        let spec = plan.specs().next().unwrap().clone();
        let tool = json!({"name": "tool", "inputSchema": {"type": "object"}});
        let mut listing = Listing::new(json!({}).into(), None);
        listing.tools.extend(Item::new(Kind::Tool, &tool.into()).0);
        ListedToolkit { spec, listing: Arc::new(listing) }
    }

    #[test]
    fn the_last_catalogue_is_served_while_a_merge_is_under_way() {
        // The merge cannot end while the test keeps the one blocking thread busy.
        let mut builder = tokio::runtime::Builder::new_current_thread();
        builder.max_blocking_threads(1).build().unwrap().block_on(async {
            let merger = Merger::default();
            let old = source("old");
            let new = source("new");
            merger.invalidate();
            merger.current(|| vec![old.clone()]);
            let (open_gate, gate) = mpsc::channel::<()>();
            spawn_blocking(move || gate.recv());

            merger.invalidate();
            let both = || vec![old.clone(), new.clone()];
            assert!(merger.catch_up(both).now_or_never().is_none());
            let (last, is_current) = merger.last(both);
            assert!(!is_current && last.has_merged(&old) && !last.has_merged(&new));
            assert!(last.find(Kind::Tool, "old__tool").is_some());

            // A change that comes during a merge is not lost.
            merger.invalidate();
            let only_new = || vec![new.clone()];
            drop(open_gate);
            merger.catch_up(only_new).await;
            let (last, is_current) = merger.last(only_new);
            assert!(is_current && !last.has_merged(&old) && last.has_merged(&new));
        });
    }
}
