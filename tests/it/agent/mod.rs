//! What kitbag offers an agent: search, scripts, pages of large results, and building its own tools.

pub mod adding;
mod builder;
mod meaning;
mod paging;
mod real_agents;
mod scripts;
mod search;
