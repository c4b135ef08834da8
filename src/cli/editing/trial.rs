//! Starting a toolkit that has just been added, to see whether it should stay.

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure};
use crate::cli::host_access::access::HostAccess;
use crate::cli::terminal::interrupts::Interrupts;
use crate::supervisor::{FailureKind, Report, Status};

#[derive(Clone, Copy, PartialEq)]
pub enum FirstStart {
    Skipped,
    /// The toolkit has started, and has listed this many tools.
    Started(usize),
    /// The toolkit answers, which is all that can be seen before a login.
    NeedsLogin,
}

impl FirstStart {
    pub fn tools(self) -> Option<usize> {
        if let Self::Started(tools) = self { Some(tools) } else { None }
    }
}

/// Starts the toolkit, and fails if it should not be kept. A host that this starts has ended when
/// it returns, so the toolkit's folder can be taken away.
pub async fn start(
    context: &CommandContext,
    name: &str,
    interrupts: &mut Interrupts,
) -> Result<FirstStart, CommandFailure> {
    let (mut report, status) = sync(HostAccess::open(context).await?, name, interrupts).await?;
    let failed = report.failed.into_iter().find(|failed| failed.name == name);
    let error = match (status, report.causes.remove(name), failed) {
        (None, ..) => "it has no manifest or code, such as a package.json or pyproject.toml".into(),
        (Some(status), None, None) => return Ok(FirstStart::Started(status.tools)),
        (_, Some(cause), _) if cause.kind == FailureKind::Login => {
            return Ok(FirstStart::NeedsLogin);
        }
        // The hint names the log's file, since the toolkit is about to be removed, and `kitbag
        // logs` will no longer know it.
        (Some(Status { log: Some(log), .. }), Some(cause), _) if cause.has_log => {
            cause.why.also_hint(&format!("the whole log is in {log}")).to_string()
        }
        (_, Some(cause), _) => cause.why.to_string(),
        (_, None, Some(failed)) => failed.error,
    };
    Err(Diagnostic::new(format!("`{name}` was not added: {error}")).into())
}

async fn sync(
    access: HostAccess,
    name: &str,
    interrupts: &mut Interrupts,
) -> Result<(Report, Option<Status>), CommandFailure> {
    let both =
        async { Ok::<_, Diagnostic>((access.sync(Some(name)).await?, access.overview().await?)) };
    let seen = interrupts.unless(both).await;
    access.close().await;
    let (report, overview) = seen??;
    Ok((report, overview.toolkits.into_iter().find(|status| status.name == name)))
}
