//! Every integration test, as one binary. They drive the real `kitbag` from outside.

mod agent;
mod bundled;
mod dashboard;
mod doctor;
mod harness;
mod install;
mod oauth;
mod observability;
mod protocol;
mod replicas;
mod safety;
mod sandbox;
mod scaffold;
mod serving;
mod sharing;
mod supervising;
mod support;
mod trust;
