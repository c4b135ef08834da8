//! What protects the user from clients and toolkits, and them from each other.

mod access;
mod changes;
mod damaged_variables;
mod isolation;
mod kept_wording;
mod limits;
mod masking;
mod pasted_guards;
mod secrets;
pub mod stored_secrets;
mod unreadable;
mod unreadable_settings;
