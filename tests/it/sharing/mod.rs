//! Handing toolkits to a team.

pub mod git_sources;
mod personal_choices;
mod portable_entries;
mod prompts;
mod real_agents;
mod secrets;
mod setup;
mod team;
