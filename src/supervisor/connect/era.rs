//! Finds the era that a toolkit speaks.

use super::connector::{Connected, Connector};
use crate::mcp::{Era, RpcError};
use crate::supervisor::machine::InstanceKey;
use crate::upstream::{EraChoice, HandshakeFailure, RequestFailure};

/// Returns the only era to try, if the instance's key or the toolkit's settings name one.
pub fn pinned(connector: &Connector<'_>) -> Option<Era> {
    match connector.key {
        InstanceKey::Era(era) => Some(era),
        _ => connector.version.spec.protocol,
    }
}

/// Tries the likelier era, and if that fails, the other one on a new link.
pub async fn try_each<F: Future<Output = Result<Connected, HandshakeFailure>>>(
    connector: &Connector<'_>,
    try_one: impl Fn(EraChoice) -> F,
) -> Result<Connected, RequestFailure> {
    if let Some(era) = pinned(connector) {
        return try_one(EraChoice::Only(era)).await.map_err(|it| it.failure);
    }
    // A remote server is tried in the modern era whatever the client's. A second connection costs
    // no process, so its legacy callers can have one of their own.
    let is_remote = connector.version.prepared.is_none();
    let known = connector.known_era;
    let likelier = known.unwrap_or(if is_remote { Era::Modern } else { connector.client.era });
    let choice = if likelier == Era::Modern { EraChoice::Probe } else { EraChoice::Only(likelier) };
    let found = |connected: Connected, is_proven: bool| {
        let era = connected.connection.era();
        let found_era = if is_proven || era != likelier { Some(era) } else { None };
        Connected { found_era, ..connected }
    };
    let first = match try_one(choice).await {
        Ok(connected) => return Ok(found(connected, known.is_some())),
        Err(first)
            if matches!(
                first.failure,
                RequestFailure::TimedOut(_) | RequestFailure::LoginNeeded(_)
            ) =>
        {
            return Err(first.failure);
        }
        Err(first) => first,
    };
    let second = match try_one(EraChoice::Only(first.era.other())).await {
        Ok(connected) => return Ok(found(connected, true)),
        Err(second) => second,
    };
    // Nearly every server knows the legacy era, so the legacy failure is reported, unless it only
    // says that the server is modern.
    let (legacy, modern) = if first.era == Era::Legacy { (first, second) } else { (second, first) };
    let is_refusal =
        |error: &RpcError| error.is_modern() || error.code() == RpcError::METHOD_NOT_FOUND;
    match &legacy.failure {
        RequestFailure::Rpc(error) if is_refusal(error) => Err(modern.failure),
        _ => Err(legacy.failure),
    }
}
