//! Narrowing a toolkit's `includeTools` and `excludeTools` to what a client let its server offer.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::Diagnostic;
use crate::harness::{Globs, Policy, Rule, Scope, Spec};
use crate::setup::Editor;
use crate::setup::clients::rules::ServerRules;
use crate::setup::clients::servers::server::ClientServer;
use crate::setup::edit::SettingsEdit;

pub struct ToolFilter<'a> {
    pub scope: Scope,
    toolkit: &'a Spec,
    /// The new `includeTools`. It is `None` while the toolkit's own list needs no change.
    include: Option<Vec<String>>,
    more_excluded: Vec<String>,
}

impl<'a> ToolFilter<'a> {
    pub fn new(toolkit: &'a Spec, scope: Scope) -> Self {
        Self { scope, toolkit, include: None, more_excluded: Vec::new() }
    }

    pub fn narrow(
        &mut self,
        server: &ClientServer,
        rules: &ServerRules,
        warnings: &mut Vec<String>,
    ) {
        if server.translation.is_err() {
            return;
        }
        let Spec { exposure, name, .. } = self.toolkit;
        let mut denied =
            [server.filter("excludeTools").unwrap_or_default(), rules.denied()].concat();
        let globs = Globs::new(denied.clone()).unwrap_or_default();
        let included = server.filter("includeTools");
        let is_offered = |tool: &String| {
            !globs.matches(tool) && included.as_ref().is_none_or(|it| it.contains(tool))
        };
        let hidden = rules.tools.iter().filter(|it| it.exposed.is_none() && is_offered(&it.own));
        let hidden: Vec<_> = hidden.map(|tool| &*tool.own).collect();
        if !hidden.is_empty() {
            let hidden = hidden.join(", ");
            warnings.push(format!("toolkit `{name}` filters out {hidden}, which the client had"));
        }

        denied.retain(|glob| !self.excludes(glob));
        if !denied.is_empty() {
            warnings.push(format!(
                "the client denies {} of `{name}`, so kitbag excludes that for all clients",
                denied.join(", ")
            ));
            self.more_excluded.extend(denied);
        }
        let Some(mut allowed) = included else { return };
        let own = self.include.as_deref().or(exposure.include.as_ref().map(|it| it.patterns()));
        if own.is_none_or(|own| own.iter().any(|pattern| !allowed.contains(pattern))) {
            allowed.retain(|tool| exposure.include.as_ref().is_none_or(|it| it.matches(tool)));
            allowed.retain(|tool| self.include.as_ref().is_none_or(|it| it.contains(tool)));
            warnings.push(format!(
                "the client takes only some tools of `{name}`, so all clients get only those"
            ));
            self.include = Some(allowed);
        }
    }

    fn excludes(&self, glob: &String) -> bool {
        let exposure = &self.toolkit.exposure;
        // Only the denials before the first rule with another policy are sure to count, because the
        // first rule that matches decides.
        let policies = exposure.rules.list.iter().filter(|rule| rule.says.policy.is_some());
        let mut denials = policies.take_while(|rule| rule.says.policy() == Policy::Deny);
        exposure.exclude.patterns().contains(glob)
            || self.more_excluded.contains(glob)
            || denials.any(|rule: &Rule| rule.tools.patterns().contains(glob))
    }

    /// Gives the edits that add these filters to one harness's toolkits, by file. A client's rules
    /// are its user's own, so in a project they stay out of the file that is committed.
    pub fn edits(
        filters: impl Iterator<Item = &'a Self>,
        editor: &Editor,
    ) -> Result<Vec<(PathBuf, Vec<SettingsEdit>)>, Diagnostic> {
        let personal = editor.personal_toolkits()?;
        let mut shared_members = Vec::new();
        let mut local_members = Vec::new();
        let mut denials = Vec::new();
        for filter in filters {
            let name = &*filter.toolkit.name;
            if personal.contains(name) {
                local_members.extend(filter.included().into_iter().chain(filter.excluded()));
            } else if editor.location.is_project() {
                local_members.extend(filter.included());
                // A local `excludeTools` would replace the team's list, and so lift whatever the
                // team adds to it later.
                denials.extend(filter.more_excluded.iter().map(|glob| (name, &**glob)));
            } else {
                shared_members.extend(filter.included().into_iter().chain(filter.excluded()));
            }
        }
        let mut edits =
            vec![(editor.location.settings.clone(), editor.entry_edits(shared_members)?)];
        if let Some(local) = editor.local() {
            let all = [local.entry_edits(local_members)?, local.denial_edits(&denials)?].concat();
            edits.push((local.location.settings, all));
        }
        Ok(edits)
    }

    /// Gives the toolkit's name, the key and its new value, if `includeTools` changes.
    fn included(&self) -> Option<(&str, &'static str, Value)> {
        Some((&self.toolkit.name, "includeTools", json!(self.include.as_ref()?)))
    }

    /// Gives the toolkit's name, the key and its new value, if `excludeTools` changes.
    fn excluded(&self) -> Option<(&str, &'static str, Value)> {
        if self.more_excluded.is_empty() {
            return None;
        }
        let excluded = [self.toolkit.exposure.exclude.patterns(), &self.more_excluded].concat();
        Some((&self.toolkit.name, "excludeTools", json!(excluded)))
    }
}
