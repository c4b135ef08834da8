//! What is asked of `uv pip compile`.

use std::path::PathBuf;

use async_trait::async_trait;

use super::pylock::Pylock;
use crate::Diagnostic;
use crate::harness::Tree;
use crate::install::job::Job;

/// One run of `uv pip compile`.
#[derive(Clone, Default)]
pub(super) struct Compile<'a> {
    pub lines: Vec<String>,
    /// The minor version of the oldest Python to resolve for.
    pub oldest: u32,
    pub excluded: Vec<String>,
    pub preferred: Option<&'a Tree>,
    pub options: Vec<String>,
    /// The one interpreter to resolve for, in place of every platform and Python.
    pub python: Option<PathBuf>,
}

/// Runs uv for one toolkit, with its indexes and constraints.
#[async_trait]
pub(super) trait Compiler: Sync {
    async fn compile(&self, job: &Job<'_>, run: &Compile<'_>) -> Result<Pylock, Diagnostic>;
    /// Raises the oldest Python until the dependencies support it. As an install does, it leaves
    /// out a `requirements.txt` that is at odds with the other dependencies.
    async fn compile_first(
        &self,
        job: &Job<'_>,
        run: &mut Compile<'_>,
    ) -> Result<Pylock, Diagnostic>;
}
