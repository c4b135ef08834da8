//! Spawns a toolkit, and connects to its stdin and stdout.

use std::sync::Arc;

use tokio::time::Instant;

use super::connector::{Connected, Connector};
use crate::install::Prepared;
use crate::mcp::{Era, Outbox};
use crate::process::Exit;
use crate::supervisor::binding::Binding;
use crate::upstream::transport::stdio;
use crate::upstream::{EraChoice, HandshakeFailure, RequestFailure};
use crate::util::timeout::sleep_until_expired;

pub async fn connect(
    connector: &Connector<'_>,
    binding: &Binding,
    prepared: &Prepared,
    choice: EraChoice,
    deadline: Instant,
) -> Result<Connected, HandshakeFailure> {
    let era = if let EraChoice::Only(era) = choice { era } else { Era::Modern };
    let spawned = connector.spawn(binding.command(&prepared.command)).await;
    let (process, stdin, stdout) = spawned.map_err(|failure| HandshakeFailure { era, failure })?;
    let outbox = Outbox::new(connector.context.directory.options().limits.backlog_bytes);
    let (link, staleness) = connector.link(Arc::new(outbox));
    process.spawn_io(stdio::write(link.clone(), stdin));
    process.spawn_io(stdio::read(link.clone(), stdout));

    let watched = link.clone();
    let explain = |exit: &Exit| prepared.explain(&connector.version.spec, exit);
    let ending = || async { RequestFailure::Lost(process.ending(&watched, explain).await) };
    let handshake = tokio::select! {
        handshake = connector.handshake(link, staleness, choice) => handshake,
        failure = ending() => return Err(HandshakeFailure { era, failure }),
        () = sleep_until_expired(deadline) => {
            let failure = connector.timed_out(&process.child.stderr());
            return Err(HandshakeFailure { era, failure });
        }
    };
    match handshake {
        Ok(connected) => Ok(Connected { process: Some(process), ..connected }),
        Err(HandshakeFailure { era, failure: RequestFailure::NotSent(_) }) => {
            Err(HandshakeFailure { era, failure: ending().await })
        }
        Err(other) => Err(other),
    }
}
