//! Handing toolkits to a team.

mod personal_choices;
mod prompts;
mod real_agents;
mod secrets;
mod setup;
mod team;
