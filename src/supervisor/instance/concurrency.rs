//! How many calls an instance gets at once.

use std::num::NonZeroUsize;
use std::path::Path;

use crate::harness::{Launch, Program, Spec};

/// The official memory server reads, changes and rewrites one file in each call, with no lock. Of
/// two calls that overlap, both succeed, and the later one wipes out what the earlier one wrote.
const MEMORY_PACKAGE: &str = "@modelcontextprotocol/server-memory";
/// The program that this package installs.
const MEMORY_PROGRAM: &str = "mcp-server-memory";

/// Returns the entry's `concurrency`, or else the limit that its server is known to need. That
/// default stays out of the spec, so that nothing which kitbag stores depends on it.
pub fn limit(spec: &Spec) -> Option<NonZeroUsize> {
    if spec.lifecycle.concurrency.is_none() && spec.launch.as_ref().is_some_and(runs_memory) {
        return Some(NonZeroUsize::MIN);
    }
    spec.lifecycle.concurrency
}

/// Looks at every word of the command, since `npx`, `bunx` and `pnpm dlx` all run the package.
fn runs_memory(launch: &Launch) -> bool {
    let Program::Command(program) = &launch.program else { return false };
    names_memory(program) || launch.args.iter().any(|word| names_memory(word))
}

fn names_memory(word: &str) -> bool {
    match word.split_once(MEMORY_PACKAGE) {
        // The name may be followed by a version, by a file in the package, or by more of a shell's
        // command line.
        Some((_, rest)) => rest.is_empty() || rest.starts_with(['@', '/', ' ']),
        None => Path::new(word).file_stem().is_some_and(|name| name == MEMORY_PROGRAM),
    }
}
