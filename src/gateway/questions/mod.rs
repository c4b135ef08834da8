//! Carries a toolkit's questions to the client whose call caused them, and the answers back.

pub mod asking;
pub mod rounds;
