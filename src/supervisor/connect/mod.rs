//! Gets a connection and a first listing out of an installed toolkit, whatever its transport and
//! era turn out to be.

mod connector;
mod era;
mod network;
mod process;
mod stdio;

pub use connector::{Connected, Connector};
use tokio::time::Instant;

use super::binding::Binding;
use super::failure::{FailureKind, ToolkitFailure};
use super::machine::InstanceKey;
use super::version::InstalledVersion;
use crate::Diagnostic;
use crate::mcp::RpcError;
use crate::upstream::RequestFailure;
use crate::util::timeout::FOREVER;

pub async fn connect(connector: &Connector<'_>) -> Result<Connected, ToolkitFailure> {
    let version = connector.version;
    let failure = match bind_and_connect(connector).await {
        Ok(connected) => return Ok(connected),
        Err(failure) => failure,
    };
    if matches!(connector.key, InstanceKey::Era(_)) && is_refusal(&failure) {
        connector.toolkit.note_lack_of_other_era();
    }
    let kind = match failure {
        RequestFailure::LoginNeeded(_) => FailureKind::Login,
        _ if version.prepared.is_none() => FailureKind::Unreachable,
        _ => FailureKind::Start,
    };
    let why = match &version.prepared {
        Some(prepared) => prepared.check_runtime(failure.into()).await,
        None => failure.into(),
    };
    Err(version.could_not_start(kind, why))
}

async fn bind_and_connect(connector: &Connector<'_>) -> Result<Connected, RequestFailure> {
    let InstalledVersion { spec, prepared, .. } = connector.version;
    let deadline = Instant::now() + spec.lifecycle.start_timeout.min(FOREVER);
    let binding = &Binding::new(spec).await.map_err(RequestFailure::Lost)?;
    match (&spec.remote, prepared) {
        (Some(remote), None) => network::connect(connector, binding, remote, deadline).await,
        (Some(remote), Some(prepared)) => {
            network::spawn_and_connect(connector, binding, remote, prepared, deadline).await
        }
        (None, Some(prepared)) => {
            let try_one = |choice| stdio::connect(connector, binding, prepared, choice, deadline);
            era::try_each(connector, try_one).await
        }
        (None, None) => {
            Err(RequestFailure::Lost(Diagnostic::new("it has neither a command nor an address")))
        }
    }
}

/// Tells whether the toolkit has turned a handshake down, so that another try would end the same
/// way.
fn is_refusal(failure: &RequestFailure) -> bool {
    match failure {
        RequestFailure::Rpc(error) => error.code() != RpcError::INTERNAL,
        RequestFailure::Status(status, _) => matches!(status, 400 | 404 | 405 | 406 | 415),
        _ => false,
    }
}
