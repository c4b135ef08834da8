//! Every integration test, as one binary. They drive the real `kitbag` from outside.

mod bundled;
mod dashboard;
mod doctor;
mod harness;
mod install;
mod oauth;
mod observability;
mod replicas;
mod sandbox;
mod scaffold;
mod sharing;
mod support;
mod trust;
