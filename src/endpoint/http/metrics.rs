//! `/metrics`, in Prometheus's text format.

use std::collections::HashSet;
use std::fmt::{Display, Write};
use std::sync::Arc;

use axum::Extension;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;

use super::principals::HttpPrincipal;
use super::server::Server;
use crate::audit::CallOutcome;
use crate::gateway::record::{BOUNDS, BUILT_IN, CallCounts, CountsByToolkit, NO_TOOLKIT};
use crate::supervisor;
use crate::supervisor::Status;

/// The states that have a series. A shadowed entry is left out, since its name is also another
/// toolkit's.
const STATES: [supervisor::State; 7] = {
    use supervisor::State::*;
    [Installing, Starting, Ready, Idle, Failed, Disabled, Untrusted]
};

pub async fn get(
    State(server): State<Arc<Server>>,
    Extension(principal): Extension<Arc<HttpPrincipal>>,
) -> impl IntoResponse {
    let gateway = &server.endpoint.gateway;
    let recorder = &gateway.recorder;
    let mut toolkits = gateway.toolkits.overview(principal.modern.client()).toolkits;
    let mut named = HashSet::new();
    toolkits.retain(|status| STATES.contains(&status.state) && named.insert(status.name.clone()));

    let mut page = Exposition::default();
    page.family("build_info", "gauge", "The version of kitbag.");
    page.sample("", &[("version", env!("CARGO_PKG_VERSION"))], 1);
    page.family("ready", "gauge", "Whether /readyz answers 200.");
    page.sample("", &[], u8::from(server.is_ready()));
    page.family("uptime_seconds", "gauge", "How long this host has served.");
    page.sample("", &[], recorder.uptime().as_secs());
    page.family("sessions", "gauge", "Legacy sessions that this host holds.");
    if principal.state().principal.is_admin {
        let principals = server.guard.principals.all();
        let sessions: usize = principals.iter().map(|it| it.sessions.count()).sum();
        page.sample("", &[], sessions);
        page.family("principals", "gauge", "Users of whom this host holds anything in memory.");
        page.sample("", &[], gateway.principals_in_memory());
    } else {
        page.sample("", &[], principal.sessions.count());
    }
    page.family("audit_lines_lost_total", "counter", "Audit lines that could not be written.");
    page.sample("", &[], recorder.lost_audit_lines());

    page.family("toolkit_state", "gauge", "1 for the state that a toolkit is in.");
    for toolkit in &toolkits {
        for state in STATES {
            let labels = [("toolkit", &*toolkit.name), ("state", &state.to_string())];
            page.sample("", &labels, u8::from(toolkit.state == state));
        }
    }
    page.family("toolkit_tools", "gauge", "The tools that a toolkit offers.");
    for toolkit in &toolkits {
        page.sample("", &[("toolkit", &toolkit.name)], toolkit.tools);
    }
    page.family("toolkit_starts_total", "counter", "Starts, restarts and reloads that succeeded.");
    for toolkit in toolkits.iter().filter_map(|it| gateway.toolkits.directory().toolkit(&it.name)) {
        page.sample("", &[("toolkit", &toolkit.name)], toolkit.starts());
    }
    gateway.read_counts(principal.state(), |by_toolkit| page.calls(&toolkits, by_toolkit));
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], page.text)
}

/// The page as it is being written, with the family that the next samples belong to.
#[derive(Default)]
struct Exposition {
    text: String,
    family: &'static str,
}

impl Exposition {
    /// Writes the counts of calls. Every series is there from the start, so that a rate includes
    /// the first call too.
    fn calls(&mut self, toolkits: &[Status], by_toolkit: &CountsByToolkit) {
        let unused = CallCounts::default();
        let names = toolkits.iter().map(|it| &*it.name).filter(|name| *name != BUILT_IN);
        let rows: Vec<_> = (names.chain([BUILT_IN, NO_TOOLKIT]))
            .map(|name| (("toolkit", name), by_toolkit.get(name).unwrap_or(&unused)))
            .collect();

        self.family("calls_total", "counter", "Calls that have ended.");
        for (toolkit, counts) in &rows {
            for (outcome, calls) in CallOutcome::NAMES.into_iter().zip(counts.outcomes) {
                self.sample("", &[*toolkit, ("outcome", outcome)], calls);
            }
        }
        self.family("calls_in_flight", "gauge", "Calls that have not ended.");
        for (toolkit, counts) in &rows {
            self.sample("", &[*toolkit], counts.in_flight);
        }
        self.family("call_duration_seconds", "histogram", "How long calls took.");
        for (toolkit, counts) in &rows {
            for (bound, calls) in BOUNDS.iter().zip(counts.within()) {
                self.sample("_bucket", &[*toolkit, ("le", &bound.to_string())], calls);
            }
            self.sample("_bucket", &[*toolkit, ("le", "+Inf")], counts.calls());
            self.sample("_sum", &[*toolkit], counts.seconds);
            self.sample("_count", &[*toolkit], counts.calls());
        }
    }

    fn family(&mut self, name: &'static str, kind: &str, help: &str) {
        self.family = name;
        let _ = writeln!(self.text, "# HELP kitbag_{name} {help}\n# TYPE kitbag_{name} {kind}");
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escape =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let pairs: Vec<_> =
            labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escape(value))).collect();
        let labels =
            if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(self.text, "kitbag_{}{suffix}{labels} {value}", self.family);
    }
}
