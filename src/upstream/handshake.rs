//! Opens a connection with a handshake, which also finds out the toolkit's era.

use std::pin::pin;
use std::sync::Arc;

use futures_util::TryFutureExt;

use super::dialect::Dialect;
use super::dialect::legacy::LegacyDialect;
use super::dialect::modern::ModernDialect;
use super::{ClientIdentity, Connection, Link, RequestFailure};
use crate::mcp::capabilities::Capabilities;
use crate::mcp::{Era, Object};
use crate::util::timeout::timeout;

/// Which handshake to try on a link.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EraChoice {
    Only(Era),
    /// Try `server/discover` first, and `initialize` on the same link if that fails or gets no
    /// answer.
    Probe,
}

/// A handshake that failed, and the era in which it did.
pub struct HandshakeFailure {
    pub era: Era,
    pub failure: RequestFailure,
}

impl Connection {
    /// Shakes hands on `link`. This sets no time limit, since the caller has one for the whole
    /// start.
    pub async fn open(
        link: &Arc<Link>,
        choice: EraChoice,
        identity: &ClientIdentity,
    ) -> Result<Self, HandshakeFailure> {
        let connection = |dialect: Box<dyn Dialect>, result: Object| Self {
            link: link.clone(),
            dialect,
            identity: identity.clone(),
            capabilities: Capabilities::in_result(&result),
            instructions: result.str("instructions").map(String::from),
            lists_expire: Default::default(),
        };
        let modern = ModernDialect::discover(link, identity)
            .map_ok(|(modern, result)| connection(Box::new(modern), result))
            .map_err(|failure| HandshakeFailure { era: Era::Modern, failure });
        let legacy = LegacyDialect::initialize(link, identity)
            .map_ok(|(legacy, result)| connection(Box::new(legacy), result))
            .map_err(|failure| HandshakeFailure { era: Era::Legacy, failure });
        let mut modern = pin!(modern);
        let mut legacy = pin!(legacy);
        match choice {
            EraChoice::Only(Era::Modern) => return modern.await,
            EraChoice::Only(Era::Legacy) => return legacy.await,
            EraChoice::Probe => {}
        }
        let discovered = match timeout(link.transport.probe_timeout(), &mut modern).await {
            Ok(discovered) => discovered,
            // `initialize` is sent while `server/discover` stays open, so that a modern toolkit
            // that is merely slow can still answer.
            Err(_) => tokio::select! {
                biased;
                discovered = &mut modern => discovered,
                initialized = &mut legacy => return initialized,
            },
        };
        match discovered {
            Err(HandshakeFailure { failure: RequestFailure::LoginNeeded(_), .. }) => discovered,
            Err(_) if !link.has_ended() => legacy.await,
            _ => discovered,
        }
    }
}
