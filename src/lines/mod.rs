//! Messages over a byte stream, one a line, in bounded memory.

mod outbox;
mod reader;

pub use outbox::{Outbox, Refused};
pub use reader::{Line, LineReader};
