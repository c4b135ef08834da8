//! Handing toolkits to a team.

mod prompts;
