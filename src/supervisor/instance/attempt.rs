//! What an instance is started from, and what it leaves to its successor if it does not come up.

use std::sync::Arc;

use tokio::time::Instant;

use crate::harness::Spec;
use crate::install::Healer;
use crate::supervisor::failure::ToolkitFailure;
use crate::supervisor::version::InstalledVersion;

/// What an instance is started from.
pub enum StartBasis {
    /// A spec that has yet to be installed.
    Spec(Arc<Spec>),
    /// A version that is known to run.
    Installed(Arc<InstalledVersion>),
    /// The attempt that an earlier instance has left to this one.
    Again(Box<Attempt>),
}

impl StartBasis {
    pub fn spec(&self) -> &Arc<Spec> {
        match self {
            Self::Spec(spec) => spec,
            Self::Installed(version) => &version.spec,
            Self::Again(attempt) => &attempt.spec,
        }
    }

    /// Returns when the start began. Its attempts share that time, so that no secret's command runs
    /// twice.
    pub fn began(&self) -> Instant {
        match self {
            Self::Again(attempt) => attempt.began,
            _ => Instant::now(),
        }
    }
}

/// What one attempt to install and start a spec hands on to the next.
pub struct Attempt {
    pub(super) spec: Arc<Spec>,
    /// A digest of the toolkit's source, as it was before the first attempt, but with any lock that
    /// its build has written.
    pub(super) source: String,
    pub(super) began: Instant,
    /// The source of the earlier dependencies that are left to try, once healing has begun.
    pub(super) healer: Option<Healer>,
}

/// Why an instance has not come up.
pub(super) enum Setback {
    Failed(ToolkitFailure),
    /// The start failed, and earlier dependencies have been recorded for another attempt.
    MayHeal(Box<Attempt>, ToolkitFailure),
    /// The toolkit started, but from files that went out of date meanwhile.
    Outdated(Box<Attempt>),
}

impl From<ToolkitFailure> for Setback {
    fn from(failure: ToolkitFailure) -> Self {
        Self::Failed(failure)
    }
}
