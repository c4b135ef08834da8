//! Moving in from other programs' settings, and running under real agents.

mod connecting;
pub mod importing;
mod moving;
mod real_agents;
