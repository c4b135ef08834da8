//! Checks whether search goes by meaning, and if so that its model is there and runs.

use super::finding::{Finding, Severity};
use crate::Diagnostic;
use crate::catalog::search::{Embedder, ModelFiles};
use crate::harness::{Plan, SearchModel};
use crate::util::dirs::Dirs;

pub async fn check(plan: &Plan, dirs: &Dirs) -> Vec<Finding> {
    let Some(model) = &plan.options.search_model else {
        let detail = Diagnostic::new("it goes by words alone").hint(SearchModel::SUGGESTION);
        return vec![Finding::of(Severity::Ok, detail)];
    };
    let load = async { Embedder::load(ModelFiles::find(model, dirs)?).await };
    vec![match load.await {
        Ok(_) => Finding::ok("it goes by meaning too, and its model runs"),
        Err(why) => Finding::of(Severity::Warning, why.within("it goes by words alone")),
    }]
}
