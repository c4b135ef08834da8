//! `kitbag outdated`

use std::sync::Arc;

use futures_util::future::join_all;
use serde_json::json;

use super::versions;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::terminal::output::{self, DIM, GOOD, PLAIN};
use crate::harness::{Options, Spec, Verdict};
use crate::install::{Installer, Newer};

/// List the toolkits whose package has a newer release
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  kitbag outdated\n  kitbag outdated --json")]
pub struct Outdated;

impl Outdated {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let mut harnesses = context.harnesses()?;
        let plan = harnesses.read();
        // A toolkit that only lacks a variable still says which package it runs.
        let lenient = harnesses.read_leniently();
        let installer = &versions::installer(context, &plan);
        let lookups = plan.entries.iter().map(async |entry| match &entry.verdict {
            Verdict::Run(spec) => look_up(installer, spec).await,
            Verdict::Broken(why) => {
                let mut specs = lenient.served(entry.scope);
                match specs.find(|(it, scope)| it.name == entry.name && *scope == entry.scope) {
                    Some((spec, _)) => look_up(installer, spec).await,
                    None => Err(why.clone()),
                }
            }
            _ => Ok(None),
        });
        let mut newer = Vec::new();
        let mut exit = Exit::Success;
        for (entry, found) in plan.entries.iter().zip(join_all(lookups).await) {
            match found {
                Ok(Some(release)) => newer.push((&entry.name, release)),
                Ok(None) => {}
                Err(why) => {
                    output::error(&why.within(format!("`{}` could not be looked up", entry.name)));
                    exit = Exit::Failed;
                }
            }
        }
        if plan.entries.iter().any(|entry| entry.verdict == Verdict::Untrusted) {
            output::warning(
                "this project is untrusted, so its toolkits are left out; see `kitbag trust`",
            );
        }

        let age = plan.options.minimum_release_age.unwrap_or(Options::USUAL_RELEASE_AGE);
        let row = |(name, Newer { current, latest, released }): (&String, Newer)| {
            let is_young = released.is_some_and(|date| date.elapsed().unwrap_or_default() < age);
            let note = format!("young: `kitbag update {name}@{latest}` takes it now");
            let note = if is_young { note } else { String::new() };
            [(PLAIN, name.clone()), (PLAIN, current), (GOOD, latest), (DIM, note)]
        };
        if context.json {
            let rows = newer.iter().map(
                |(name, it)| json!({"name": name, "current": it.current, "latest": it.latest}),
            );
            output::json(&json!({"toolkits": rows.collect::<Vec<_>>()}));
        } else if !newer.is_empty() {
            output::table(["NAME", "CURRENT", "LATEST", ""], newer.into_iter().map(row));
        } else if exit == Exit::Success {
            output::note("No toolkit has a newer release.");
        }
        plan.faults.iter().for_each(output::error);
        Ok(if plan.faults.is_empty() { exit } else { Exit::Usage })
    }
}

/// Looks for a newer release of a toolkit's package, and warns if its lock has a yanked release.
async fn look_up(installer: &Installer, spec: &Arc<Spec>) -> Result<Option<Newer>, Diagnostic> {
    let newer = installer.newer_release(spec).await?;
    let name = &spec.name;
    match installer.look_for_yanked(spec).await {
        Ok(Some(warning)) => output::warning(&format!("`{name}`: {warning}")),
        Ok(None) => {}
        Err(why) => output::warning(&why.within(format!("`{name}` may have yanked releases"))),
    }
    Ok(newer)
}
