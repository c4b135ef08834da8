//! Gets a connection and a first listing out of an installed toolkit, whatever its transport and
//! era turn out to be.

mod connector;
mod era;
mod network;
mod process;
mod stdio;

pub use connector::{Connected, Connector};
use tokio::time::Instant;

use super::failure::{FailureKind, ToolkitFailure};
use crate::Diagnostic;
use crate::upstream::Failure;
use crate::util::timeout::FOREVER;

pub async fn connect(connector: &Connector<'_>) -> Result<Connected, ToolkitFailure> {
    let version = connector.version;
    let deadline = Instant::now() + version.spec.lifecycle.start_timeout.min(FOREVER);
    let connected = match (&version.spec.remote, &version.prepared) {
        (Some(remote), None) => network::connect(connector, remote, deadline).await,
        (Some(remote), Some(prepared)) => {
            network::spawn_and_connect(connector, remote, prepared, deadline).await
        }
        (None, Some(prepared)) => {
            era::try_each(connector, |choice| stdio::connect(connector, prepared, choice, deadline))
                .await
        }
        (None, None) => {
            Err(Failure::Lost(Diagnostic::new("it has neither a command nor an address")))
        }
    };
    connected.map_err(|failure| {
        let kind = match failure {
            Failure::LoginNeeded(_) => FailureKind::Login,
            _ if version.prepared.is_none() => FailureKind::Unreachable,
            _ => FailureKind::Start,
        };
        version.could_not_start(kind, failure.into())
    })
}
