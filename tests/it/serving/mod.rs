//! Many toolkits behind one endpoint.

mod choosing_hosts;
mod commands;
mod doctor;
mod harness;
mod large_input;
mod lists;
mod names;
mod numbers;
mod patterns;
mod real_toolkits;
mod relay;
mod resources;
mod schemas;
mod skills;
