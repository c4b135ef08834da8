//! Starting a toolkit that has just been added, to see whether it should stay.

use super::access::Access;
use super::interrupts::Interrupts;
use super::{Context, Failure};
use crate::Diagnostic;

#[derive(Clone, Copy, PartialEq)]
pub enum Trial {
    Skipped,
    /// With this many tools.
    Started(usize),
    /// It answers, which is all that can be seen before a login.
    NeedsLogin,
}

impl Trial {
    pub fn tools(self) -> Option<usize> {
        if let Self::Started(tools) = self { Some(tools) } else { None }
    }
}

/// Whatever it started has ended when it returns, so the toolkit's folder can be taken away.
pub async fn start(
    context: &Context,
    name: &str,
    interrupts: &mut Interrupts,
) -> Result<Trial, Failure> {
    let access = Access::open(context).await?;
    let seen = interrupts
        .unless(async {
            Ok::<_, Diagnostic>((access.sync(Some(name)).await?, access.overview().await?))
        })
        .await;
    access.close().await;
    let (report, overview) = seen??;
    let status = overview.toolkits.into_iter().find(|status| status.name == name);
    let failure = report.failed.into_iter().find(|failed| failed.name == name).map(|it| it.error);
    let log = status.as_ref().and_then(|status| status.log.clone());
    let error = match (failure, status) {
        (None, Some(status)) => return Ok(Trial::Started(status.tools)),
        (Some(error), _) if error.contains(&format!("`kitbag login {name}`")) => {
            return Ok(Trial::NeedsLogin);
        }
        (Some(error), Some(_)) => error,
        (_, None) => "it has no manifest or code, such as a package.json or pyproject.toml".into(),
    };
    // Once it is gone, nothing tries it again, and that command no longer knows it.
    let error = error.split("it will be tried again").next().unwrap_or_default();
    let error = error.trim_end().trim_end_matches("hint:").trim_end_matches([';', ' ', '\n']);
    let error =
        error.replace(&format!("`kitbag logs {name}`"), log.as_deref().unwrap_or("its log"));
    Err(Diagnostic::new(format!("`{name}` was not added: {error}")).into())
}
