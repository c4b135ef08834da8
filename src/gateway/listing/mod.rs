//! What a client is told that kitbag has: the handshake, the lists, skills and search by meaning.

pub mod handshake;
pub mod instructions;
pub mod lists;
pub mod meaning;
pub mod skills;
