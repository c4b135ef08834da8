//! Preparing search by meaning: fetching its model, and waiting for the tools' vectors.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::Diagnostic;
use crate::catalog::search::check_support;
use crate::cli::host_access::access::HostAccess;
use crate::endpoint::control;
use crate::gateway::VectorProgress;
use crate::harness::SearchModel;
use crate::mcp::Object;
use crate::setup::hub;
use crate::util::dirs::Dirs;

const POLL: Duration = Duration::from_millis(100);

pub async fn fetch(model: &SearchModel, dirs: &Dirs) -> Result<(), Diagnostic> {
    check_support()?;
    let SearchModel::Hub(name) = model else { return Ok(()) };
    let bar = if hub::is_set("HF_HUB_DISABLE_PROGRESS_BARS") {
        ProgressBar::hidden()
    } else {
        bar("fetching {msg} {wide_bar:.cyan} {bytes}/{total_bytes}")
    };
    let show = |file: &str, received, size: Option<u64>| {
        bar.set_length(size.unwrap_or(received));
        bar.set_position(received);
        bar.set_message(file.to_owned());
    };
    hub::fetch(name, dirs, &show).await
}

/// Returns once the host has a vector for every tool.
pub async fn await_vectors(host: &HostAccess) -> Result<(), Diagnostic> {
    let bar = bar("computing vectors {wide_bar:.cyan} {pos}/{len} tools, {eta} left");
    loop {
        match progress(host).await? {
            None | Some(VectorProgress::Ready) => return Ok(()),
            Some(VectorProgress::Failed(why)) => return Err(why),
            Some(VectorProgress::Loading) => {}
            Some(VectorProgress::Computing { done, total }) => {
                bar.set_length(total as u64);
                bar.set_position(done as u64);
            }
        }
        tokio::time::sleep(POLL).await;
    }
}

/// Asks how far the host's vectors have come. The request also makes the host read its model and
/// its cached vectors.
pub async fn progress(host: &HostAccess) -> Result<Option<VectorProgress>, Diagnostic> {
    Ok(host.client.ask::<control::Vectors>(control::VECTORS, Object::default()).await?.progress)
}

/// Makes a progress bar. It shows only on a terminal, from its first update until it is dropped.
fn bar(template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or(ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}
