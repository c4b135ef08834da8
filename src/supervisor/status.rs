//! Puts together each toolkit's status, from the plan and the toolkit's latest snapshot.

use std::path::PathBuf;

use super::context::SupervisorContext;
use super::machine::InstanceKey;
use super::report::{Overview, State, Status};
use crate::catalog::changes;
use crate::harness::{DEFAULT_VERSION, Entry, Verdict};
use crate::install::package_version;
use crate::mcp::listing::{Item, Kind};
use crate::process::Log;
use crate::process::isolation::{self, InForce};
use crate::process::sandbox::{Unenforced, refusal_warning};

/// JSON costs a model about a token for every four bytes.
const BYTES_PER_TOKEN: usize = 4;
const LIMITS_CORE: &str =
    "the core toolkit of this name runs, under this entry's rules and filters as well as its own";

pub fn overview(context: &SupervisorContext) -> Overview {
    let active = context.directory.plan();
    let errors = active.plan.faults.iter().map(ToString::to_string).collect();
    let status_of = |entry: &Entry| {
        let mut status = status(context, entry);
        // If the entry's file cannot be read, the toolkit runs with that file's last readable
        // content, and the status says so.
        let unreadable = || active.plan.unreadable.get(&entry.path).map(ToString::to_string);
        status.error = status.error.clone().or_else(unreadable);
        status
    };
    let toolkits: Vec<Status> = active.plan.entries.iter().map(status_of).collect();
    let mut warnings = active.plan.warnings.clone();
    let has_gaps =
        |status: &Status| matches!(status.isolation, Some(InForce::Partial | InForce::Unenforced));
    if toolkits.iter().any(has_gaps) {
        let gaps = isolation::support().unwrap_or_default().gaps();
        warnings.extend(gaps.iter().map(ToString::to_string));
    }
    Overview { toolkits, errors, warnings }
}

fn status(context: &SupervisorContext, entry: &Entry) -> Status {
    let shown = |path: &PathBuf| path.display().to_string();
    let mut status = Status {
        name: entry.name.clone(),
        harness: entry.scope,
        path: shown(&entry.path),
        version: declared_version(entry),
        state: State::Failed,
        isolation: None,
        tools: 0,
        error: None,
        tokens: 0,
        warnings: entry.warnings.clone(),
        log: None,
    };
    let toolkit = match entry.verdict {
        Verdict::Run(_) | Verdict::Broken(_) => context.directory.toolkit(&entry.name),
        Verdict::Disabled => return Status { state: State::Disabled, ..status },
        Verdict::Shadowed => {
            let active = context.directory.plan();
            if active.plan.limits_from(entry).is_some_and(|limits| !limits.is_empty()) {
                status.warnings.push(LIMITS_CORE.into());
            }
            return Status { state: State::Shadowed, ..status };
        }
        Verdict::Untrusted => return Status { state: State::Untrusted, ..status },
    };
    let Some(toolkit) = toolkit else { return status };

    status.state = toolkit.state();
    status.error = toolkit.error().map(|error| error.to_string());
    status.warnings.extend(toolkit.warnings());
    if let Some(spec) = toolkit.spec() {
        status.log = Some(shown(&Log::path(&context.dirs, &spec.key)));
        status.warnings.extend(context.installer.warnings(&spec));
        if let Some(unenforced) = Unenforced::of(&spec)
            && status.state != State::Failed
        {
            status.warnings.push(unenforced.to_string());
        }
        status.warnings.extend(refusal_warning(&context.dirs, &spec));
        let main = toolkit.instance(InstanceKey::Main);
        let running = main.as_ref().map(|main| &main.version);
        let spec = running.map_or(&spec, |running| &running.spec);
        let prepared = running.and_then(|running| running.prepared.as_ref());
        status.warnings.extend(prepared.and_then(|prepared| prepared.warning()));
        status.isolation = InForce::of(spec);
        status.version = spec.version.clone();
        if spec.version == DEFAULT_VERSION
            && let Some(of_package) = package_version(&context.dirs, spec, prepared)
        {
            status.version = of_package;
        }
    }
    if let Some(source) = toolkit.source() {
        let is_served = |tool: &&Item| source.exposes(&tool.key) && !source.holds(&tool.key);
        let exposed = source.listing.items(Kind::Tool).iter().filter(is_served);
        status.tools = exposed.clone().count();
        status.tokens =
            exposed.map(|tool| tool.json.bytes().len()).sum::<usize>() / BYTES_PER_TOKEN;
        status.warnings.extend(changes::warning(&source));
        status.warnings.extend(source.pattern_warnings());
        status.warnings.extend(
            source.listing.warnings.iter().map(|it| source.spec.secrets.mask(it).into_owned()),
        );
    }
    status
}

/// Returns the version that an entry shows until its spec is known. The default version suits only
/// a toolkit's own folder. Any other entry may run a package, which has a version of its own.
fn declared_version(entry: &Entry) -> String {
    if entry.version == DEFAULT_VERSION && !entry.path.is_dir() {
        return String::new();
    }
    entry.version.clone()
}
