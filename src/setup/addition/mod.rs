//! Adding a toolkit at an agent's request. It takes two steps, so that a person can decide between
//! them: an [`Addition`] is worked out with none of the toolkit's code run, and then exactly that
//! is written, as a [`WrittenAddition`].

mod duplicates;
mod harnesses;
mod offer;
mod written;

pub use harnesses::HarnessesAsRead;
pub use offer::Addition;
pub use written::WrittenAddition;
