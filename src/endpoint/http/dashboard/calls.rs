//! The calls that a dashboard shows, and their figures.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use bytes::Bytes;
use serde::Serialize;

use crate::audit::{AuditLine, LATEST, Latencies, RecentCalls};
use crate::mcp::caller::PrincipalId;

/// The calls that one viewer may see, as they stand at one moment.
#[derive(Default)]
pub struct Calls {
    pub counted: Vec<Counted>,
    /// The latest calls. Those that ended in the same millisecond are in the order in which they
    /// ended.
    pub latest: Vec<Recorded>,
    /// The reasons that some calls may be missing.
    pub problems: Vec<String>,
}

/// The counts of recent calls under one toolkit name, in the hosts of one project.
pub struct Counted {
    pub project: Option<String>,
    pub toolkit: String,
    /// Each slot that had calls, with its age counted in slots.
    slots: Vec<(u64, Latencies)>,
}

pub struct Recorded {
    pub project: Option<String>,
    pub line: Bytes,
}

#[derive(Serialize)]
pub struct Figures {
    pub calls: u64,
    errors: u64,
    median: Option<f64>,
    p95: Option<f64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ShownCall {
    time: String,
    project: Option<String>,
    principal: String,
    client: Option<String>,
    name: String,
    outcome: String,
    refused: bool,
    latency_ms: f64,
    approval_ms: f64,
    /// The arguments are sent as JSON text, since JavaScript would round a large number.
    arguments: Option<String>,
}

impl Calls {
    /// Adds the calls in `recent`. If `only_of` is given, only that principal's calls are added.
    pub fn add(
        &mut self,
        project: Option<&str>,
        recent: &RecentCalls,
        only_of: Option<PrincipalId>,
    ) {
        let now = SystemTime::now();
        for (group, calls) in recent.groups() {
            if only_of.is_some() && only_of != group.principal {
                continue;
            }
            self.counted.push(Counted {
                project: project.map(String::from),
                toolkit: group.toolkit.clone(),
                slots: calls.by_age(now).map(|(age, slot)| (age, slot.clone())).collect(),
            });
            self.add_latest(project, calls.latest().map(Bytes::copy_from_slice));
        }
    }

    pub fn add_latest(&mut self, project: Option<&str>, lines: impl Iterator<Item = Bytes>) {
        self.latest.extend(lines.map(|line| Recorded { project: project.map(String::from), line }));
    }

    /// Returns the latest calls, newest first, for whose project and toolkit name `is_wanted` is
    /// true.
    pub fn newest(
        &self,
        with_arguments: bool,
        is_wanted: impl Fn(Option<&str>, &str) -> bool,
    ) -> Vec<ShownCall> {
        let mut found = Vec::new();
        for Recorded { project, line } in self.latest.iter().rev() {
            let Some(line) = AuditLine::parse(line) else { continue };
            if is_wanted(project.as_deref(), line.toolkit.as_deref().unwrap_or_default()) {
                found.push((project, line));
            }
        }
        found.sort_by_key(|(_, line)| Reverse(line.time));
        found.truncate(LATEST);
        let show = |(project, line): (&Option<String>, AuditLine<'_>)| ShownCall {
            time: humantime::format_rfc3339_millis(line.time).to_string(),
            project: project.clone(),
            latency_ms: line.latency_ms(),
            approval_ms: line.approval_ms.unwrap_or(0.0),
            arguments: match line.arguments {
                Some(json) if with_arguments => Some(json.get().to_owned()),
                _ => None,
            },
            principal: line.principal.into_owned(),
            client: line.client.map(String::from),
            name: line.name.into_owned(),
            outcome: line.outcome.into_owned(),
            refused: line.refused,
        };
        found.into_iter().map(show).collect()
    }
}

impl Figures {
    pub fn total(counted: &[&Counted]) -> Self {
        let mut total = Latencies::default();
        for (_, slot) in counted.iter().flat_map(|counted| &counted.slots) {
            total.include(slot);
        }
        Self::of(&total)
    }

    /// Returns the figures of each slot, from the newest back to the oldest that had calls.
    pub fn by_slot(counted: &[&Counted]) -> Vec<Option<Self>> {
        let mut slots = BTreeMap::<u64, Latencies>::new();
        for (age, slot) in counted.iter().flat_map(|counted| &counted.slots) {
            slots.entry(*age).or_default().include(slot);
        }
        let oldest = slots.keys().last().copied().unwrap_or(0);
        (0..=oldest).map(|age| slots.get(&age).map(Self::of)).collect()
    }

    fn of(latencies: &Latencies) -> Self {
        Self {
            calls: latencies.calls,
            errors: latencies.errors,
            median: latencies.quantile(0.5),
            p95: latencies.quantile(0.95),
        }
    }
}
