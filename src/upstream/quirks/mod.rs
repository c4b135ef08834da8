//! The allowances that kitbag makes for servers that stray from the specifications, each with its
//! reason. `docs/reference/quirks.md` lists them; those for the items of a list are in `mcp::mend`.
//!
//! None of them may weaken a security check, or send again a call that may have run.

pub mod handshake;
pub mod http;
pub mod oauth;
pub mod session;
pub mod stdio;
