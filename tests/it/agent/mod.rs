//! What kitbag offers an agent: search, pages of large results, and building its own tools.

mod builder;
mod paging;
mod search;
