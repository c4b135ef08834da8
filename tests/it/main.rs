//! Every integration test, as one binary. They drive the real `kitbag` from outside.
//!
//! They rely on Unix's signals, permissions, terminals and shell, so elsewhere there are none.
//! `tests/portable` has those that hold on Windows too.

#![cfg(unix)]

mod agent;
mod apps;
mod authoring;
mod bundled;
mod clients;
mod editing;
mod hosting;
mod install;
mod isolation;
mod oauth;
mod protocol;
mod repository;
mod rules;
mod safety;
mod sandbox;
mod serving;
mod sharing;
mod supervising;
mod support;
mod trust;
mod versions;
