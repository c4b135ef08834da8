//! The ways in which input fails to be a message.

use super::small_bytes::SmallBytes;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("it is not valid JSON (at byte {0})")]
    NotJson(usize),
    #[error("it is nested more than {0} deep, the limit `kitbag.limits.nesting`")]
    TooDeep(usize),
    #[error("it is larger than {0} bytes, the limit `kitbag.limits.messageBytes`")]
    TooLarge(usize),
    #[error("it is not a JSON-RPC message: {why}")]
    NotRpc { id: Option<SmallBytes>, why: &'static str },
}
