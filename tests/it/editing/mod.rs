//! The commands that add toolkits to a harness, and that change its files.

pub mod adding;
mod detecting;
mod registry;
mod rename_obstacles;
mod renaming;
mod scaffold;
mod transactions;
