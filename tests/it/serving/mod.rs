//! Many toolkits behind one endpoint.

mod argument_names;
mod choosing_hosts;
mod commands;
mod doctor;
mod finding_your_way;
mod harness;
mod large_input;
mod lists;
mod long_prefixes;
mod names;
mod numbers;
mod openapi_servers;
mod pasted_entries;
mod patterns;
mod profiles;
mod real_toolkits;
mod relay;
mod resources;
mod schemas;
mod skills;
