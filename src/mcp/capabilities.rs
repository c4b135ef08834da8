//! The capabilities that a server declares in its handshake.

use super::{Json, Object};

pub struct Capabilities(pub Json);

impl Capabilities {
    /// Takes the capabilities from the result of `initialize` or `server/discover`.
    pub fn in_result(result: &Object) -> Self {
        Self(result.get("capabilities").map_or(Json::EMPTY, Json::detached))
    }

    pub fn is_empty(&self) -> bool {
        self.0.object().is_none_or(|all| all.is_empty())
    }

    pub fn has(&self, capability: &str) -> bool {
        self.0.get(capability).is_some_and(|it| !it.is_null())
    }

    /// Tells whether a flag of a capability is true, such as `subscribe` of `resources`.
    pub fn declares(&self, capability: &str, flag: &str) -> bool {
        self.0.get(capability).and_then(|it| it.get(flag)) == Some(Json::TRUE)
    }
}
