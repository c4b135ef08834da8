//! Allowances for servers that stray from the legacy handshake.

use crate::mcp::{RpcError, protocol};
use crate::upstream::RequestFailure;

/// Returns the revisions to try after one was refused: the older ones first, and then the newer. A
/// server should answer an unknown revision with one of its own, but some refuse it instead.
pub fn other_revisions(refused: &str, failure: &RequestFailure) -> Vec<&'static str> {
    let may_work = |revision: &&str| match failure {
        RequestFailure::Status(400, _) => true,
        RequestFailure::Rpc(error) => {
            error.supports(revision).unwrap_or(error.code() != RpcError::METHOD_NOT_FOUND)
        }
        _ => false,
    };
    let older = protocol::LEGACY.into_iter().filter(|revision| *revision < refused);
    let newer = protocol::LEGACY.into_iter().filter(|revision| *revision > refused);
    older.chain(newer).filter(may_work).collect()
}

/// Tells whether the handshake goes on although `notifications/initialized` has failed. Servers
/// that take every POST for a request refuse it, and work all the same. A server that really means
/// its refusal will refuse the next request too.
pub fn can_go_on_after_initialized(failure: &RequestFailure) -> bool {
    matches!(failure, RequestFailure::Status(..) | RequestFailure::Rpc(_))
}
