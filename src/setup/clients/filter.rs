//! Narrowing a toolkit's `includeTools` and `excludeTools` to what a client let its server offer.

use serde_json::{Value, json};

use super::rules::ServerRules;
use super::servers::Server;
use crate::harness::{Globs, Scope, Spec};

pub struct Filter<'a> {
    pub scope: Scope,
    toolkit: &'a Spec,
    /// `None` while the toolkit's own list needs no change.
    include: Option<Vec<String>>,
    more_excluded: Vec<String>,
}

impl<'a> Filter<'a> {
    pub fn new(toolkit: &'a Spec, scope: Scope) -> Self {
        Self { scope, toolkit, include: None, more_excluded: Vec::new() }
    }

    pub fn narrow(&mut self, server: &Server, rules: &ServerRules, warnings: &mut Vec<String>) {
        let Ok(translation) = &server.translation else { return };
        let list =
            |key| serde_json::from_value::<Vec<String>>(translation.entry.get(key)?.clone()).ok();
        let (exposure, name) = (&self.toolkit.exposure, &self.toolkit.name);
        let mut denied = [list("excludeTools").unwrap_or_default(), rules.denied()].concat();
        let (globs, included) =
            (Globs::new(denied.clone()).unwrap_or_default(), list("includeTools"));
        let is_offered = |tool: &String| {
            !globs.matches(tool) && included.as_ref().is_none_or(|it| it.contains(tool))
        };
        let hidden = rules.tools.iter().filter(|it| it.exposed.is_none() && is_offered(&it.own));
        let hidden: Vec<_> = hidden.map(|tool| &*tool.own).collect();
        if !hidden.is_empty() {
            let hidden = hidden.join(", ");
            warnings.push(format!("toolkit `{name}` filters out {hidden}, which the client had"));
        }

        denied.retain(|it| {
            !exposure.exclude.patterns().contains(it) && !self.more_excluded.contains(it)
        });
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

    /// The toolkit's name, and each key of its entry that changes.
    pub fn members(&self) -> impl Iterator<Item = (&str, &'static str, Value)> {
        let excluded = [self.toolkit.exposure.exclude.patterns(), &self.more_excluded].concat();
        let exclude = (!self.more_excluded.is_empty()).then(|| ("excludeTools", json!(excluded)));
        let include = self.include.as_ref().map(|list| ("includeTools", json!(list)));
        include.into_iter().chain(exclude).map(|(key, value)| (&*self.toolkit.name, key, value))
    }
}
