//! What kitbag costs, beside a direct connection, a plain byte relay and other gateways.
//! `docs/performance.md` has the method.

#[cfg(unix)]
mod suite;
#[cfg(unix)]
use suite::main;

#[cfg(not(unix))]
fn main() {
    eprintln!("The benchmark runs only on Linux and macOS.");
}
