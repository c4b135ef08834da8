//! Every integration test, as one binary. They drive the real `kitbag` from outside.

mod bundled;
mod doctor;
mod harness;
mod install;
mod oauth;
mod sandbox;
mod scaffold;
mod sharing;
mod support;
mod trust;
