//! Merging the states of several hosts into one, in which each item is labelled with its project.

use serde::Serialize;

use super::hosts::{ShownHost, ToolkitId};
use crate::catalog::changes::ToolkitChanges;
use crate::endpoint::control::dashboard::{HostState, ToolkitRow};
use crate::gateway::WaitingCall;
use crate::harness::Scope;
use crate::supervisor::State;

#[derive(Default)]
pub struct MergedState {
    pub uptime: u64,
    /// The number of calls in flight, apart from those in `waiting`.
    pub in_flight: u64,
    pub notices: Vec<DashboardNotice>,
    /// A text that changes whenever the tools do, so that the page knows when to fetch them again.
    pub catalog: String,
    pub toolkits: Vec<InProject<ToolkitRow>>,
    /// The calls that wait for approval, oldest first, each with the project of its host.
    pub waiting: Vec<InProject<WaitingCall>>,
    pub changes: Vec<InProject<ToolkitChanges>>,
}

pub struct InProject<T> {
    pub project: Option<String>,
    pub item: T,
}

#[derive(Serialize)]
pub struct DashboardNotice {
    text: String,
    /// The project, if the notice comes only from that project's hosts.
    project: Option<String>,
}

impl MergedState {
    pub fn add(&mut self, host: &ShownHost, state: HostState) {
        for changes in state.changes {
            let mut rows = state.toolkits.iter();
            let row = rows.find(|row| row.name == changes.name && row.state != State::Shadowed);
            let project = host.project_of(row.map_or(Scope::Project, |row| row.harness));
            self.add_changes(project, changes);
        }
        for row in state.toolkits {
            self.add_row(host.project_of(row.harness), row);
        }
        self.in_flight += state.in_flight.saturating_sub(state.waiting.len() as u64);
        for call in state.waiting {
            self.waiting.push(InProject { project: host.project.clone(), item: call });
        }
        self.waiting.sort_by(|a, b| a.item.since.cmp(&b.item.since));
        for text in state.errors.into_iter().chain(state.warnings) {
            self.add_notice(host.project.clone(), text);
        }
        self.uptime = self.uptime.max(state.uptime);
        self.catalog += &state.catalog;
    }

    pub fn add_notice(&mut self, project: Option<String>, text: String) {
        match self.notices.iter_mut().find(|known| known.text == text) {
            Some(known) if known.project == project => {}
            Some(known) => known.project = None,
            None => self.notices.push(DashboardNotice { text, project }),
        }
    }

    /// Finds the listed toolkit that `name` stands for in a host of `project`: the project's own,
    /// or else core's.
    pub fn toolkit_called(&self, project: Option<&str>, name: &str) -> Option<ToolkitId> {
        let find = |project: Option<&str>| {
            self.toolkits.iter().find(|row| {
                row.item.name == name
                    && row.item.state != State::Shadowed
                    && row.project.as_deref() == project
            })
        };
        find(project).or_else(|| find(None)).map(InProject::id)
    }

    /// Adds a toolkit's row. If several hosts run the toolkit, the row that most needs attention is
    /// kept.
    fn add_row(&mut self, project: Option<String>, row: ToolkitRow) {
        let weight = |row: &ToolkitRow| {
            let is_coming_up = matches!(row.state, State::Installing | State::Starting);
            (row.error.is_some(), is_coming_up, row.state == State::Ready, row.state == State::Idle)
        };
        let known = self.toolkits.iter_mut().find(|known| {
            known.item.name == row.name
                && known.project == project
                && (known.item.state == State::Shadowed) == (row.state == State::Shadowed)
        });
        match known {
            Some(known) if weight(&known.item) < weight(&row) => known.item = row,
            Some(_) => {}
            None => self.toolkits.push(InProject { project, item: row }),
        }
    }

    fn add_changes(&mut self, project: Option<String>, changes: ToolkitChanges) {
        let is_known = self.changes.iter().any(|known| {
            known.project == project
                && known.item.name == changes.name
                && known.item.digest == changes.digest
        });
        if !is_known {
            self.changes.push(InProject { project, item: changes });
        }
    }
}

impl InProject<ToolkitRow> {
    pub fn id(&self) -> ToolkitId {
        ToolkitId { name: self.item.name.clone(), project: self.project.clone() }
    }
}
