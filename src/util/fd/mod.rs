//! The former names of the pipes in `platform`.
#![allow(unused_imports)]

pub use crate::platform::pipe::{Reader as FdReader, Writer as FdWriter, split};
