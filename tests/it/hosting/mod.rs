//! One host for several clients and users, and what it records and shows of their calls.

mod dashboard;
pub mod history;
mod large_messages;
pub mod observability;
mod other_versions;
mod own_instances;
mod replicas;
mod sharing;
mod unowned_messages;
mod users;
