//! Fetches and installs the toolkits that have a git `source`.
//!
//! A commit is fetched into a checkout, from which the toolkit's spec is read. Each install then
//! gets a copy of that checkout, with its dependencies and its build, and the server runs from
//! there. So what it writes beside its code is its data, and follows it as a package's does.
//!
//! Start at `fetch.rs`, and then read `source_install.rs`. `remote.rs` runs git, and `refs.rs`
//! says what a revision means and which one is newer.

mod fetch;
mod refs;
mod remote;
mod source_install;

pub use fetch::SourceFetcher;
pub(super) use source_install::install;
