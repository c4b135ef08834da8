//! What the benchmark's client, servers and reports all use.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The revision of MCP that the client and the echo server speak.
pub const REVISION: &str = "2025-11-25";

/// stdin and stdout, without the standard library's own buffers and locks.
pub fn standard_streams() -> io::Result<(File, File)> {
    Ok((
        io::stdin().as_fd().try_clone_to_owned()?.into(),
        io::stdout().as_fd().try_clone_to_owned()?.into(),
    ))
}

/// The value that `share` of the samples lie below.
pub fn quantile(samples: &mut [f64], share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples.get((samples.len() as f64 * share) as usize).copied().unwrap_or(f64::NAN)
}

pub fn median(samples: &mut [f64]) -> f64 {
    quantile(samples, 0.5)
}

/// The binary that is measured: `$KITBAG`, such as a package's, or else the one built with this.
pub fn kitbag() -> String {
    std::env::var("KITBAG").unwrap_or(env!("CARGO_BIN_EXE_kitbag").into())
}
