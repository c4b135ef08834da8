//! The call pipeline. Every transport, the library, `kitbag call` and `kitbag__call` enter it
//! through [`Gateway::answer`], and a call passes these stages, in the order of this file:
//! record, resolve, authorize, lease, verify, confirm, execute, finish.

use std::sync::Arc;

use super::apps::own_names::{self, PageTool};
use super::apps::{audience, rivals};
use super::authorize::Authorizer;
use super::authorize::fixed_secrets;
use super::authorize::held;
use super::authorize::masking::check_for_marker;
use super::builtin;
use super::builtin::definitions::Builtin;
use super::call::{Call, CallFailure, CallResult, Method};
use super::host_state::Gateway;
use super::principal_state::{ClientState, PrincipalState};
use super::questions::asking::ScriptGateway;
use super::questions::rounds::{self, admit_question};
use super::record::CallRecord;
use super::resources;
use super::route::{self, Route};
use super::tasks::Tasks;
use crate::catalog::served_prompt;
use crate::mcp::caller::{Caller, Client};
use crate::mcp::listing::Kind;
use crate::mcp::{Object, Reply, Request, RpcError, protocol};
use crate::supervisor::{CallError, Lease};
use crate::util::large::aside;

/// A call is offered to this many processes at most, if each ends before the call can be sent. The
/// same bound holds for resolving its name again.
const ATTEMPTS: usize = 3;
const OUTDATED_SANDBOX: &str =
    "its toolkit's sandbox has been tightened since its process started. Call it again.";

/// Who answers a call.
enum Target {
    Builtin(Builtin),
    Toolkit(Route),
    /// An app's page has called a tool by its own name, so the call is resolved again under the
    /// exposed one.
    PageTool(PageTool),
}

impl Gateway {
    /// Answers one request of the client whose state is `state`. Dropping the future cancels the
    /// request.
    pub async fn answer(
        &self,
        request: Request,
        caller: &Arc<Caller>,
        state: &ClientState,
    ) -> Reply {
        // Here and below, a rare branch is boxed so that a tool call's future stays small.
        if request.method != protocol::CALL_TOOL
            && let Some(reply) = Box::pin(self.answer_list_or_task(&request, caller, state)).await
        {
            return reply;
        }
        self.call(&mut Call::new(request, caller, &self.toolkits), state).await
    }

    /// Wraps the other stages in the call's record, which is written however the call ends, even if
    /// it is dropped.
    async fn call(&self, call: &mut Call<'_>, state: &ClientState) -> Reply {
        let own_counts = state.principal.own_counts.as_ref();
        let mut record = CallRecord::begin(&self.recorder, call, own_counts);
        let result = self.run(call, state, &mut record).await;
        record.end(&result);
        result.or_else(|failure| failure.into_reply(call.method, call.client()))
    }

    /// Resolves the call, and has a built-in or a toolkit answer it.
    async fn run(
        &self,
        call: &mut Call<'_>,
        state: &ClientState,
        record: &mut CallRecord<'_>,
    ) -> CallResult {
        let mut retries = 1..ATTEMPTS;
        loop {
            let mut route = match self.resolve(call, state, record).await? {
                Target::Toolkit(route) => route,
                Target::PageTool(tool) => {
                    call.name = tool.exposed;
                    call.page_of = Some(tool.toolkit);
                    record.rename(call);
                    continue;
                }
                Target::Builtin(builtin) => {
                    let host = ScriptGateway { gateway: self, state };
                    let authorizer = self.authorizer(state);
                    return Box::pin(builtin::run(builtin, call, state, &host, &authorizer)).await;
                }
            };
            record.set_toolkit_name(&route.toolkit.name);
            match self.send(call, state, &mut route).await {
                Ok((lease, answer)) => {
                    let size = answer.as_ref().map_or(0, Object::size);
                    let result = aside(size, || self.finish(call, state, &route, &lease, answer));
                    record.note_secrets(&lease.spec().secrets, &result);
                    return result;
                }
                Err(_) if self.may_go_to_namesake(call, &route) && retries.next().is_some() => {}
                Err(failure) => return Err(failure),
            }
        }
    }

    fn authorizer<'a>(&'a self, state: &'a ClientState) -> Authorizer<'a> {
        let Self { supervisor, approvals, settings, .. } = self;
        Authorizer { supervisor, approvals, questions: &state.principal.questions, settings }
    }

    /// Says whether a toolkit of the other harness has taken over the name while the call waited.
    /// The call is then resolved again, as if it had come a moment later. An approval or an answer
    /// to a question was meant for the earlier toolkit, so a call that has one does not move.
    fn may_go_to_namesake(&self, call: &Call<'_>, route: &Route) -> bool {
        let successor = self.supervisor.directory().toolkit(&route.spec.name);
        let successor = successor.and_then(|toolkit| toolkit.spec());
        let is_taken_over = successor.is_some_and(|spec| spec.key != route.spec.key);
        is_taken_over && call.approved.is_none() && !call.is_later_round
    }

    /// Takes a resolved call through the stages from authorize to execute, and gives the toolkit's
    /// answer with the lease that it came under. An error means that nothing was sent.
    async fn send(
        &self,
        call: &mut Call<'_>,
        state: &ClientState,
        route: &mut Route,
    ) -> Result<(Lease, Result<Object, CallError>), CallFailure> {
        check_for_marker(&call.name, &call.request.params, call.caller, &self.toolkits)
            .map_err(|why| call.refusal(why))?;
        audience::check(call, route, &self.toolkits)?;
        if rivals::are_possible(call, route) {
            Box::pin(rivals::check(call, route, &state.opened_apps, &self.toolkits)).await?;
        }
        call.rename(&route.own_name);
        if let Some(names) = &route.argument_names
            && let Some(arguments) = call.request.params.object("arguments")
        {
            let restored = names.restore(&arguments).map_err(|why| call.refusal(why))?;
            call.request.params.set("arguments", restored);
        }

        let mut asked_by = state.rounds.resume(call, &route.toolkit.name, &self.signer)?;
        let supervisor = &self.supervisor;
        let authorizer = self.authorizer(state);
        let mut retries = 1..ATTEMPTS;
        loop {
            let arguments = authorizer.authorize(call, route).await?;
            // A process is started if none runs. The answer to a question goes back to the process
            // that asked it.
            let lease = match &asked_by {
                Some(lease) => lease.clone(),
                None => supervisor.lease(&route.toolkit, &call.name, call.caller).await?,
            };
            fixed_secrets::fetch(call, route, supervisor).await?;
            let turn = lease.turn().await?;
            self.verify(call, route).await?;
            // The call has no more waits ahead of it. If its settings have changed meanwhile, it is
            // authorized again.
            if !authorizer.confirm(call, route).await? {
                continue;
            }
            // The leased process may be older than the settings. An answer to a question, for
            // example, is tied to a process that may since have been replaced.
            if lease.spec().is_looser_than(&route.spec) {
                return Err(call.refusal(format!("{} was not run: {OUTDATED_SANDBOX}", call.name)));
            }
            // This is the execute stage. A request is sent again only if it is known not to have
            // run.
            let mut request = call.request.clone();
            if let Some(arguments) = arguments {
                // The rule may be newer than the process, and may send it a credential that its own
                // spec does not know to mask.
                lease.spec().secrets.learn_from(&route.spec.secrets);
                request.params.set("arguments", fixed_secrets::filled(arguments, route));
            }
            match route.toolkit.call(turn, &call.name, request, call.caller).await {
                Err(CallError::NotSent(_)) if retries.next().is_some() => asked_by = None,
                answer => return Ok((lease, answer)),
            }
        }
    }

    /// Finds the toolkit or built-in that answers the call. If a toolkit that is still starting
    /// would have a better claim to the name, this waits for its lists first.
    async fn resolve(
        &self,
        call: &Call<'_>,
        state: &ClientState,
        record: &mut CallRecord<'_>,
    ) -> Result<Target, CallFailure> {
        let target = self.find(call, state, record).await?;
        let (Target::Toolkit(route), Some(kind)) = (&target, call.kind) else { return Ok(target) };
        let rivals = route::rivals(&self.toolkits, kind, &call.name, route);
        if rivals.is_empty() {
            return Ok(target);
        }
        Box::pin(route::await_lists_of(&self.toolkits, &rivals, call.client())).await;
        Box::pin(self.find(call, state, record)).await
    }

    /// Finds the toolkit or built-in that has the call's name, among those that its client may see.
    async fn find(
        &self,
        call: &Call<'_>,
        state: &ClientState,
        record: &mut CallRecord<'_>,
    ) -> Result<Target, CallFailure> {
        let toolkits = &self.toolkits;
        let name = &*call.name;
        let client = call.client();
        let Some(kind) = call.kind else {
            let unknown = || RpcError::method_not_found(&call.request.method);
            return Ok(Target::Toolkit(route::sole(toolkits, name, client).ok_or_else(unknown)?));
        };
        call.check_name()?;
        if toolkits.lists(client).needs_merge_for(kind, name) {
            Box::pin(toolkits.lists(client).merged()).await;
        }
        if call.via.is_some() {
            record.set_toolkit(|| route::likely_owner(toolkits, kind, name, client));
            Box::pin(builtin::check_indirect_call(call, toolkits)).await?;
        }
        let resources = &state.principal.resources;
        let listed = match kind {
            Kind::Resource => resources.listed(name, client),
            _ => route::listed(toolkits, kind, name, client),
        };
        if let Some(route) = listed {
            return Ok(Target::Toolkit(route));
        }
        // A call of an unlisted name may wait for a toolkit, and counts as in flight there meanwhile.
        record.set_toolkit(|| route::likely_owner(toolkits, kind, name, client));
        if let Some(builtin) = Builtin::named(kind, name) {
            return Ok(Target::Builtin(builtin));
        }
        let target = match kind {
            Kind::Resource => {
                Ok(Target::Toolkit(Box::pin(resources.route(name, call.caller)).await?))
            }
            Kind::Tool if call.may_be_from_page() => {
                Box::pin(self.find_unlisted(call, state)).await
            }
            _ => Box::pin(route::unlisted(toolkits, kind, name, client)).await.map(Target::Toolkit),
        };
        target.map_err(|failure| match failure {
            // A wrong name given to `kitbag__call` is the model's mistake, so it becomes a result
            // that the model can read.
            CallFailure::Rpc(error) if call.via.is_some() => call.refusal(error.message()),
            failure => failure,
        })
    }

    /// Finds a tool that no list has under the call's name, which may be an app's own name for it.
    async fn find_unlisted(
        &self,
        call: &Call<'_>,
        state: &ClientState,
    ) -> Result<Target, CallFailure> {
        let toolkits = &self.toolkits;
        let opened = &state.opened_apps;
        if own_names::is_known(call, toolkits)
            && let Some(tool) = own_names::find(call, opened, toolkits).await?
        {
            return Ok(Target::PageTool(tool));
        }
        match route::unlisted(toolkits, Kind::Tool, &call.name, call.client()).await {
            Err(unknown @ CallFailure::Rpc(_)) => {
                let tool = own_names::find_in_new_lists(call, opened, toolkits).await?;
                tool.map(Target::PageTool).ok_or(unknown)
            }
            route => route.map(Target::Toolkit),
        }
    }

    /// Judges the tool's definition now that the toolkit runs, since the cached one may differ.
    async fn verify(&self, call: &Call<'_>, route: &Route) -> Result<(), CallFailure> {
        if route.toolkit.holds_changes() {
            let tool = (&*route.toolkit, &route.own_name);
            Box::pin(held::check_running(call, tool, &self.toolkits)).await?;
        }
        audience::check(call, route, &self.toolkits)?;
        let is_read_only = || {
            self.toolkits.visible(call.client(), |visible| {
                let tool = visible.find(Kind::Tool, &call.name);
                tool.is_some_and(|tool| {
                    tool.source.spec.name == route.spec.name && tool.is_read_only()
                })
            })
        };
        if call.via == Some(Builtin::CallReadOnly) && !is_read_only() {
            let name = &call.name;
            return Err(call.refusal(format!("{name} is not marked read-only: use kitbag__call.")));
        }
        Ok(())
    }

    /// Keeps what the client will come back for (questions, tasks and pages), and rewrites the
    /// answer with the URIs and handles that the client knows.
    fn finish(
        &self,
        call: &Call<'_>,
        state: &ClientState,
        route: &Route,
        lease: &Lease,
        answer: Result<Object, CallError>,
    ) -> CallResult {
        let mut result = match rounds::check_questions(answer, call.caller) {
            // kitbag declares completions and resources for all its toolkits, even those with none.
            Err(CallError::Rpc(error)) if error.code() == RpcError::METHOD_NOT_FOUND => {
                return match call.method {
                    Method::Complete => Ok(builtin::no_completions()),
                    Method::ReadResource | Method::ReadSkill => {
                        Err(resources::not_found(&call.name).into())
                    }
                    _ => Err(error.into()),
                };
            }
            answer => answer?,
        };
        let PrincipalState { questions, resources, pages, .. } = &*state.principal;
        if protocol::needs_input(&result) {
            let admit = || admit_question(questions, &self.options().limits);
            state.rounds.begin(call, lease, &mut result, &self.signer, admit)?;
            return Ok(result);
        }
        let mut read_as = None;
        if call.method == Method::ReadResource {
            read_as = Some(call.name.as_str());
            resources::restore_uri(&call.name, route, &mut result);
            state.opened_apps.note_read(call, route, &self.toolkits);
        }
        resources.adopt_links(call.client(), &route.spec.name, read_as, &mut result);
        let size_limit = lease.spec().exposure.max_result_bytes;
        match call.method {
            Method::CallTool if Tasks::is_created_by(&result) => {
                state.tasks.adopt(call, lease, &mut result, &self.options().limits)?
            }
            Method::CallTool if !call.caller.client.takes_whole_results => {
                if let Some(limit) = size_limit.filter(|limit| result.size() > limit.get())
                    && !audience::is_for_page_alone(call, route, &self.toolkits)
                {
                    let whole = result;
                    result = pages.keep(call, &whole, limit.get(), &self.options());
                    audience::keep_page_data(call, route, &self.toolkits, &whole, &mut result);
                }
            }
            Method::ReadSkill => {
                result = resources.skills.finish(&call.name, route, call.client(), result)
            }
            Method::Unknown if call.request.method == protocol::LIST_SKILLS => {
                result = resources.skills.finish_page(route, call.client(), result);
            }
            Method::GetPrompt => {
                if let Some(source) = self.toolkits.lists(call.client()).source(&route.toolkit) {
                    let name = route.own_name.as_str().unwrap_or_default();
                    result = served_prompt(&source, &name, result);
                }
            }
            _ => {}
        }
        Ok(result)
    }

    /// Answers a request for a list or about a task, neither of which names anything to resolve.
    /// Returns `None` for any other request.
    async fn answer_list_or_task(
        &self,
        request: &Request,
        caller: &Arc<Caller>,
        state: &ClientState,
    ) -> Option<Reply> {
        let Self { toolkits, lists, .. } = self;
        let tasks = &state.tasks;
        let resources = &state.principal.resources;
        Some(match &*request.method {
            protocol::LIST_SKILLS if route::sole(toolkits, "", &caller.client).is_none() => {
                match lists.prepare(request, caller).await {
                    Ok(()) => Ok(resources.skills.list(caller).await),
                    Err(error) => Err(error),
                }
            }
            protocol::LIST_TASKS => tasks.list(caller, resources).await,
            method if Tasks::METHODS.contains(&method) => {
                if let Err(why) = check_for_marker(method, &request.params, caller, toolkits) {
                    return Some(Err(RpcError::invalid_params(why)));
                }
                tasks.follow(request.clone(), caller, resources).await
            }
            method => {
                lists.list(Kind::listed_by(method)?, request, caller, &resources.link_givers).await
            }
        })
    }

    /// Returns the definition of the tool with this exposed name. If no list has the name, the
    /// toolkits that could have it are started.
    pub async fn tool(&self, name: &str, client: &Client) -> Option<Object> {
        if let Some(builtin) = Builtin::named(Kind::Tool, name) {
            return builtin.definition().object();
        }
        if route::listed(&self.toolkits, Kind::Tool, name, client).is_none() {
            route::unlisted(&self.toolkits, Kind::Tool, name, client).await.ok()?;
        }
        self.toolkits.visible(client, |visible| {
            let tool = visible.find(Kind::Tool, name)?;
            Some(visible.catalog.render(tool))
        })
    }
}
