//! The merged, immutable lists: names, routes, search, and each client's view of them.

mod accepted;
mod apps;
pub mod cache;
pub mod changes;
mod definition;
mod difference;
pub mod edits;
mod launch_digest;
mod loosening;
mod merge;
mod names;
mod profile;
mod ruled;
mod rules;
pub mod search;
mod source;
pub mod template;
mod terms;
mod view;
mod visible_apps;
mod wording;

pub use accepted::{Accepted, Variant, unmarked};
pub use apps::App;
pub use definition::Definition;
pub use difference::{Difference, PartDifference};
pub use launch_digest::launch_digest;
pub use loosening::Loosening;
pub use merge::{Catalog, CatalogEntry};
pub use names::{ExposedName, could_expose, is_plain_prefix, looks_hashed, without_prefix};
pub use rules::{denied_by_name, rule_for, rule_of_entry};
pub use source::{LeftOutBy, ListedToolkit};
pub use terms::CallTerms;
pub use view::VisibleCatalog;
pub use wording::{served_prompt, served_skill};
