//! Every integration test, as one binary. They drive the real `kitbag` from outside.

mod install;
mod sandbox;
mod support;
