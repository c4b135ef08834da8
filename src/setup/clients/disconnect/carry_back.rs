//! Giving a server that `disconnect` restores the limits that its toolkit has come to have.

use std::path::Path;
use std::sync::Arc;

use indexmap::IndexMap;

use crate::catalog::cache::Cached;
use crate::harness::{Spec, Verdict};
use crate::setup::clients::interface::rule_reader::APPROVAL_LISTS;
use crate::setup::clients::interface::write_back::{PendingEdits, RestoredServer, ToolRestriction};
use crate::setup::clients::limits::{ToolLimit, ToolLimits, needs_list, tool_limits};
use crate::setup::clients::rules::{self, Decision, ListedTool};
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::server::ClientServer;
use crate::setup::edit::SettingsEdit;
use crate::util::dirs::Dirs;
use crate::util::json::items;

/// The changes to a client's files that stand for kitbag's limits.
pub struct CarryBack<'a> {
    /// The client's settings as they are without kitbag.
    config: &'a ClientConfig,
    dirs: &'a Dirs,
    pending: PendingEdits,
    /// A sentence for each limit, which says whether it is carried back or ends here.
    pub warnings: Vec<String>,
}

impl<'a> CarryBack<'a> {
    pub fn new(config: &'a ClientConfig, dirs: &'a Dirs) -> Self {
        Self { config, dirs, pending: PendingEdits::default(), warnings: Vec::new() }
    }

    /// Carries back the limits of one server. `verdict` is that of its toolkit, and `earlier` are
    /// the limits that the toolkit had when it replaced the server.
    pub fn add(&mut self, server: &ClientServer, verdict: Option<&Verdict>, earlier: &ToolLimits) {
        let name = &server.name;
        let title = self.config.client.title;
        match verdict {
            _ if server.is_off() => {}
            Some(Verdict::Run(spec)) => self.add_limits(server, spec, earlier),
            Some(Verdict::Disabled) if self.switch_off(server) => {
                self.warnings
                    .push(format!("`{name}` is disabled in kitbag; that goes back to {title}"));
            }
            Some(Verdict::Disabled) => self.warnings.push(format!(
                "`{name}` is disabled in kitbag, but runs again in {title}: switch it off there"
            )),
            _ => self.warnings.push(format!(
                "the toolkit of `{name}` is gone or cannot be read, so any rules that kitbag had \
                 for it were not carried back"
            )),
        }
    }

    pub fn edits(&self) -> IndexMap<&Path, Vec<SettingsEdit>> {
        self.pending.by_file()
    }

    fn add_limits(&mut self, server: &ClientServer, spec: &Arc<Spec>, earlier: &ToolLimits) {
        let name = &server.name;
        let title = self.config.client.title;
        let cached = Cached::load(self.dirs, spec);
        let listed = cached.best("").map(|record| &record.listing.tools);
        let listed: Vec<&str> = listed.iter().flat_map(|it| it.iter()).map(|it| &*it.key).collect();
        if listed.is_empty() && needs_list(spec) {
            self.warnings.push(format!(
                "the tools of `{name}` are not known, so kitbag's patterns for them were not \
                 carried back"
            ));
        }
        if spec.sandbox.is_some() {
            self.warnings.push(format!("`{name}` has a sandbox in kitbag, and none in {title}"));
        }

        for (tool, limit) in tool_limits(spec, listed.iter().copied()) {
            let decision = match limit {
                ToolLimit::Denied | ToolLimit::Filtered => Decision::Deny,
                ToolLimit::Ask | ToolLimit::Arguments => Decision::Ask,
            };
            let subject = format!("`{tool}` of `{name}`");
            if limit == ToolLimit::Arguments {
                self.warnings.push(format!("{title} cannot limit the arguments of {subject}"));
            }
            if self.has_already(server, &tool, decision) {
                continue;
            }
            let verb = if decision == Decision::Deny { "denies" } else { "asks before" };
            // `import` and `connect` make filters and ask rules from other clients' rules too. One
            // that was there when this client moved in was never this client's, so it is only
            // reported.
            if limit != ToolLimit::Denied && earlier.get(&tool) == Some(&limit) {
                self.warnings.push(format!(
                    "kitbag {verb} {subject}, as it did before {title} moved in; {title} does not"
                ));
            } else if self.limit(server, &tool, decision, &listed) {
                self.warnings.push(format!("kitbag {verb} {subject}; that goes back to {title}"));
            } else {
                self.warnings.push(format!(
                    "kitbag {verb} {subject}, which the files of {title} cannot say: set that in \
                     {title} itself"
                ));
            }
        }
    }

    fn has_already(&self, server: &ClientServer, tool: &str, wanted: Decision) -> bool {
        let tools = [ListedTool { own: tool.into(), exposed: None, asks: false }];
        let rules =
            rules::rules_for(self.config, "kitbag", (&server.name, &server.written), &tools);
        !server.offers(tool) || rules.decision(tool).is_some_and(|decision| decision >= wanted)
    }

    /// Makes the client deny a tool or ask about it. Returns false if the client's files cannot say
    /// all of that.
    fn limit(
        &mut self,
        server: &ClientServer,
        tool: &str,
        decision: Decision,
        listed: &[&str],
    ) -> bool {
        let mut restored = self.restored(server);
        for key in APPROVAL_LISTS {
            if items(&server.written[key]).any(|approved| approved == tool) {
                restored.list_in_entry(key).retain(|approved| approved != tool);
            }
        }
        let is_denial = decision == Decision::Deny;
        let restriction = ToolRestriction { tool, is_denial, all_tools: listed };
        (server.client.write_back.restrict_tool)(&mut restored, &restriction)
    }

    /// Returns false if the client's files cannot say that a server is off.
    fn switch_off(&mut self, server: &ClientServer) -> bool {
        (server.client.write_back.switch_off)(&mut self.restored(server))
    }

    fn restored<'s>(&'s mut self, server: &'s ClientServer) -> RestoredServer<'s> {
        RestoredServer {
            name: &server.name,
            section: &server.section,
            written: &server.written,
            rule_files: &self.config.rule_files,
            pending: &mut self.pending,
        }
    }
}
