//! A digest of how a toolkit is run, on which its lists may depend.

use crate::harness::{Spec, Tree};
use crate::util::files::digest;

/// Leaves out what is inherited, which differs between a shell and an agent, and the working
/// directory, which for a user's toolkit differs between projects.
pub fn launch_digest(spec: &Spec) -> String {
    let launch = spec.launch.as_ref().map(|it| (&it.program, &it.args, &it.env));
    let remote = spec.remote.as_ref().map(|it| (&it.url, &it.headers));
    let how = format!("{:?}", (&spec.version, launch, remote, spec.protocol, &spec.capabilities));
    digest([how].into_iter().chain(spec.trees().values().map(Tree::digest)))
}
