//! A digest of how a toolkit is run, on which its lists may depend.

use crate::harness::{Spec, Tree};
use crate::util::files::digest;

/// The digest leaves out inherited variables, which differ between a shell and an agent. It also
/// leaves out the working directory, which for a core toolkit differs between projects.
pub fn launch_digest(spec: &Spec) -> String {
    let launch = spec.launch.as_ref().map(|it| (&it.program, &it.args, &it.env));
    let remote = spec.remote.as_ref().map(|it| (&it.url, &it.headers));
    let how = format!("{:?}", (&spec.version, launch, remote, spec.protocol, &spec.capabilities));
    let commit = spec.source.as_ref().and_then(|source| source.commit.clone());
    digest([how].into_iter().chain(commit).chain(spec.trees().values().map(Tree::digest)))
}
