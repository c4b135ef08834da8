//! The inputs of `uv pip compile`, and the interface through which the waiting period runs it.

use std::path::PathBuf;

use async_trait::async_trait;

use super::pylock::Pylock;
use crate::Diagnostic;
use crate::harness::Tree;
use crate::install::job::Job;

/// One run of `uv pip compile`.
#[derive(Clone, Default)]
pub(super) struct Compile<'a> {
    /// The lines of the requirements file.
    pub lines: Vec<String>,
    /// The minor version of the oldest Python to resolve for.
    pub oldest: u32,
    /// Further constraints, which rule out young releases.
    pub excluded: Vec<String>,
    /// The packages that only other systems need, and that the index cannot give.
    pub left_out: Vec<String>,
    pub preferred: Option<&'a Tree>,
    pub options: Vec<String>,
    /// The one interpreter to resolve for, in place of every platform and Python.
    pub python: Option<PathBuf>,
}

/// Runs uv for one toolkit, with its indexes and constraints.
#[async_trait]
pub(super) trait Compiler: Sync {
    async fn compile(&self, job: &Job<'_>, run: &Compile<'_>) -> Result<Pylock, Diagnostic>;
    /// Runs uv as [`Self::compile`] does, and changes `run` until it resolves. It raises the oldest
    /// Python until the dependencies support it. As an install does, it leaves out a
    /// `requirements.txt` that is at odds with the other dependencies. It also leaves out a package
    /// that the index lacks, if only another system needs it.
    async fn compile_first(
        &self,
        job: &Job<'_>,
        run: &mut Compile<'_>,
    ) -> Result<Pylock, Diagnostic>;
}
