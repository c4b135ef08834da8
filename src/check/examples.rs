//! Makes the calls in an entry's `examples`, as far as its rules let an agent make them.

use std::sync::Arc;

use super::{CheckReport, result, strays};
use crate::Diagnostic;
use crate::catalog::{CallTerms, ListedToolkit};
use crate::gateway::arguments_under_rule;
use crate::harness::{Example, OnChange, Policy, Spec};
use crate::mcp::caller::{Caller, Client, NullChannel, View};
use crate::mcp::listing::Item;
use crate::mcp::{Era, Json, Object, Request, protocol};
use crate::supervisor::{Trial, TrialRun};
use crate::upstream::Stray;
use crate::util::nearest::nearest;

pub struct ExampleRunner<'a> {
    trial: &'a Trial,
    run: &'a TrialRun<'a>,
    source: ListedToolkit,
    /// The tools that `"onChange": "hold"` keeps from being called.
    held: Vec<String>,
    caller: Arc<Caller>,
}

impl<'a> ExampleRunner<'a> {
    pub fn new(trial: &'a Trial, run: &'a TrialRun<'a>, spec: &Arc<Spec>) -> Self {
        let source = ListedToolkit { spec: spec.clone(), listing: run.listing().clone() };
        let mut held = Vec::new();
        if spec.exposure.on_change == OnChange::Hold {
            held = trial.unaccepted_tools(&source.listing);
        }
        // A result is judged as the toolkit has sent it. The report masks what it quotes.
        let client = Client { sees_credentials: true, ..Client::local(View::default()) };
        let caller = Caller::plain(Arc::new(client), Era::Modern, Arc::new(NullChannel));
        Self { trial, run, source, held, caller: Arc::new(caller) }
    }

    /// Runs the examples in their order on one process, so that each may build on the last.
    pub async fn run_all(&self, examples: &[Example], report: &mut CheckReport) {
        for (example, number) in examples.iter().zip(1..) {
            let label = format!("example {number} (`{}`)", example.tool);
            let not_run = |why: Diagnostic| why.within(format!("{label} was not run"));
            if self.run.has_ended() {
                report.error(not_run(Diagnostic::new("the toolkit has ended")));
                continue;
            }
            let tool = match self.find_tool(&example.tool) {
                Ok(tool) => tool,
                Err(why) => {
                    report.error(not_run(why));
                    continue;
                }
            };
            let arguments = match self.authorize(tool, &example.arguments) {
                Ok(arguments) => arguments,
                Err(why) => {
                    report.warning(not_run(why));
                    continue;
                }
            };
            let faults = self.call(tool, arguments, example, report).await;
            if faults.is_empty() {
                report.passed_examples += 1;
            }
            for fault in faults {
                report.error(fault.within(format!("{label} failed")));
            }
        }
    }

    /// Finds a tool by its own name, or by that name with the toolkit's in front.
    fn find_tool(&self, name: &str) -> Result<&Item, Diagnostic> {
        let tools = &self.source.listing.tools;
        let find = |name: &str| tools.iter().find(|tool| *tool.key == *name);
        let bare = name.strip_prefix(&format!("{}__", self.source.spec.name));
        if let Some(tool) = find(name).or_else(|| find(bare?)) {
            return Ok(tool);
        }
        let names: Vec<_> = tools.iter().map(|tool| &*tool.key).collect();
        let why = Diagnostic::new("the toolkit lists no such tool");
        Err(match nearest(name, &names) {
            Some(near) => why.hint(format!("did you mean `{near}`?")),
            None => why.hint("`tool` takes the name that the server itself gives it"),
        })
    }

    /// Returns the arguments to send, or the reason that the settings do not allow the call.
    fn authorize(&self, tool: &Item, arguments: &Json) -> Result<Json, Diagnostic> {
        let spec = &self.source.spec;
        let CallTerms { rule, argument_names } = CallTerms::of(spec, tool);
        match rule.as_ref().and_then(|rule| rule.policy.as_ref()) {
            Some(policy) if policy.value == Policy::Deny => {
                return Err(Diagnostic::new(format!("{} says `deny`", policy.origin)));
            }
            Some(policy) if policy.value == Policy::Ask => {
                let why = Diagnostic::new(format!("{} needs approval", policy.origin));
                return Err(why.hint("make this call with `kitbag call`, and approve it"));
            }
            _ => {}
        }
        if !self.source.exposes(&tool.key) {
            return Err(Diagnostic::new("`includeTools` or `excludeTools` leaves the tool out"));
        }
        if self.held.iter().any(|held| **held == *tool.key) {
            let why = Diagnostic::new("`onChange` holds the tool, since it has changed or is new");
            return Err(why.hint("run `kitbag sync`, and then `kitbag review`"));
        }
        let mut arguments = arguments.clone();
        if let (Some(names), Some(given)) = (argument_names, arguments.object()) {
            arguments = names.restore(&given).map_err(Diagnostic::new)?.into();
        }
        match rule {
            Some(rule) => arguments_under_rule(&arguments, &rule, spec).map_err(Diagnostic::new),
            None => Ok(arguments),
        }
    }

    /// Calls the tool, and returns what is wrong with the outcome.
    async fn call(
        &self,
        tool: &Item,
        arguments: Json,
        example: &Example,
        report: &mut CheckReport,
    ) -> Vec<Diagnostic> {
        let params = Object::default().with("name", &*tool.key).with("arguments", arguments);
        let calling = self.run.call(Request::new(protocol::CALL_TOOL, params), &self.caller);
        let signs = &[Stray::WrongId, Stray::ErrorWithoutId];
        let outcome = strays::unless_misanswered(self.trial.tap(), signs, "it", calling).await;
        // The call may have renewed a login's token.
        report.hide(&self.source.spec.secrets);
        match outcome {
            Ok(result) => result::faults(&result, tool, example, self.run.era(), report),
            Err(why) => vec![why],
        }
    }
}
