//! Deciding whether one call may run, and with which arguments.

use std::sync::Arc;

use super::approvals::{self, Approvals};
use super::arguments::judge;
use super::current::{CurrentSettings, check_readable};
use crate::audit::Mask;
use crate::catalog::{VisibleCatalog, rule_for};
use crate::gateway::authorize::spelling::loosely;
use crate::gateway::call::{Call, CallFailure, Method};
use crate::gateway::questions::rounds::admit_question;
use crate::gateway::quota::Quota;
use crate::gateway::route::Route;
use crate::harness::{Options, Origin, Policy, Sourced, Token, ToolRule};
use crate::mcp::caller::Client;
use crate::mcp::listing::Kind;
use crate::mcp::{Json, Object};
use crate::supervisor::Supervisor;
use crate::util::blocking::unblock;

/// The members that a tool call's parameters are known to have.
const PARAMS: [&str; 6] = ["name", "arguments", "_meta", "task", "requestState", "inputResponses"];

pub struct Authorizer<'a> {
    pub supervisor: &'a Supervisor,
    pub approvals: &'a Approvals,
    /// The quota of the caller's principal, which a wait for approval counts towards.
    pub questions: &'a Quota,
    pub settings: &'a CurrentSettings,
}

impl Authorizer<'_> {
    /// Judges the call by `route`, and waits for any approval. If a rule has judged the arguments,
    /// this returns them, and they must be sent in place of the call's own.
    pub async fn authorize(
        &self,
        call: &mut Call<'_>,
        route: &mut Route,
    ) -> Result<Option<Object>, CallFailure> {
        loop {
            let was_approved = call.approved.is_some();
            let verdict = match (self.check_request(call, route), &route.rule) {
                (Ok(()), Some(rule)) => Box::pin(self.apply(call, route, rule)).await,
                (verdict, _) => verdict.map(|()| None),
            };
            let arguments = verdict.map_err(|why| self.refusal(call, &why))?;
            // An approval takes time. If the settings refuse the call by now, it must not start a
            // toolkit.
            let has_waited = call.approved.is_some() && !was_approved;
            if !has_waited || Box::pin(self.confirm(call, route)).await? {
                return Ok(arguments);
            }
        }
    }

    /// Judges an authorized call again after a wait. Returns false if its toolkit's settings have
    /// changed. `route` then has the new ones, and the call must be authorized again.
    pub async fn confirm(&self, call: &Call<'_>, route: &mut Route) -> Result<bool, CallFailure> {
        let refusal = |why: String| self.refusal(call, &why);
        let (spec, options) =
            self.settings.of(self.supervisor, call, route).await.map_err(refusal)?;
        if !Arc::ptr_eq(&spec, &route.spec) && spec != route.spec {
            let lists = self.supervisor.directory().lists_for(call.client());
            route.follow(spec, call.kind, lists).map_err(refusal)?;
            return Ok(false);
        }
        // A revocation cancels the call, but the host may not have seen the edit yet.
        if call.approved.is_some() && !has_its_token(call.client(), &options) {
            return Err(refusal("meanwhile its token has been removed or changed".into()));
        }
        if !self.is_in_profile(call, route, &options) {
            return Err(refusal("meanwhile it has been taken out of this client's profile".into()));
        }
        // An earlier call in the queue may have made a symbolic link that leads out of the allowed
        // folders.
        if let Some(rule) = route.rule.as_ref().filter(|rule| reads_disk(rule)) {
            let verdict = Box::pin(judge_off_thread(call, rule)).await;
            verdict.map_err(|why| refusal(format!("meanwhile, {why}")))?;
        }
        Ok(true)
    }

    fn is_in_profile(&self, call: &Call<'_>, route: &Route, options: &Options) -> bool {
        if call.view().profile.is_none() {
            return true;
        }
        let lists = self.supervisor.directory().lists_for(call.client());
        let catalog = match call.kind {
            Some(kind) => lists.catalog_for(kind, &call.name),
            None => lists.catalog(),
        };
        let visible = VisibleCatalog::new(&catalog, options, call.view());
        let toolkit = &route.spec.name;
        let entry = call.kind.and_then(|kind| catalog.find(kind, &call.name));
        match entry.filter(|entry| entry.source.spec.name == *toolkit) {
            Some(entry) => visible.allows(&entry),
            None if call.kind == Some(Kind::Resource) => {
                visible.may_read(toolkit, &route.own_name.as_str().unwrap_or_default())
            }
            None => visible.allows_unlisted(toolkit),
        }
    }

    fn refusal(&self, call: &Call<'_>, why: &str) -> CallFailure {
        // A rule's globs and folders are expanded, and so may hold a secret.
        let why = Mask::new(self.supervisor.directory()).prose(why);
        call.refusal(format!("kitbag refused {}: {why}.", subject(call)))
    }

    /// Makes the checks that apply to every call of a toolkit that has rules, or whose rules cannot
    /// be read.
    fn check_request(&self, call: &Call<'_>, route: &Route) -> Result<(), String> {
        if !matches!(call.method, Method::CallTool | Method::Unknown) {
            return Ok(());
        }
        let request = &call.request;
        let spec = &route.spec;
        check_readable(&self.supervisor.directory().plan().plan, spec, call)?;
        if !spec.exposure.has_rules() {
            return Ok(());
        }
        // A lenient server could take a misspelt method or parameter for the real one, and so run a
        // tool or arguments that were never judged.
        if call.method == Method::Unknown {
            let is_about_tools = loosely(&request.method).starts_with("tools/");
            return if is_about_tools { Err("no rule can judge it".into()) } else { Ok(()) };
        }
        if request.params.has_only(&PARAMS) {
            return Ok(());
        }
        for (key, _) in request.params.iter() {
            let is_alike = PARAMS.iter().any(|known| loosely(known) == loosely(&key));
            if is_alike && !PARAMS.contains(&key.as_str()) {
                return Err(format!("its parameter `{key}` is misspelt"));
            }
        }
        Ok(())
    }

    /// Applies the tool's rule, and gets an approval if the rule asks for one.
    async fn apply(
        &self,
        call: &mut Call<'_>,
        route: &Route,
        rule: &Arc<ToolRule>,
    ) -> Result<Option<Object>, String> {
        let asks = match &rule.policy {
            Some(Sourced { value: Policy::Deny, origin }) => return Err(denied_by(origin)),
            Some(Sourced { value: Policy::Ask, origin }) => Some(origin),
            _ if rule.argument_rules().next().is_none() => return Ok(None),
            _ => None,
        };
        let arguments = judge_off_thread(call, rule).await?;
        let Some(origin) = asks else { return Ok(Some(arguments)) };
        let judged = Json::from(&arguments);
        let approved = match &call.approved {
            Some(approved) if approved.is_same_value(&judged) => Ok(approved.clone()),
            // Nobody is asked in a later round, since the toolkit's `requestState` may stand for
            // other arguments than the person would be shown.
            _ if call.is_later_round => {
                Err("its approval is used up, expired or for other arguments; make the call anew"
                    .into())
            }
            Some(_) => Err("meanwhile its fixed arguments have changed; make the call anew".into()),
            None => self.get_approval(call, route, rule, &arguments).await.map(|()| judged),
        };
        let approved = approved.map_err(|why| format!("{origin} needs approval, and {why}"))?;
        Ok(call.approved.insert(approved).object())
    }

    /// Asks a person to approve the call. The wait ends if the tool's policy becomes `deny`, so
    /// that nobody is asked about a call that cannot run.
    async fn get_approval(
        &self,
        call: &Call<'_>,
        route: &Route,
        rule: &ToolRule,
        arguments: &Object,
    ) -> Result<(), String> {
        let directory = self.supervisor.directory();
        let shown = approvals::shown(arguments, rule, &Mask::new(directory));
        let shown = shown.ok_or("a key is repeated in its arguments")?;
        let own_name = route.own_name.as_str().unwrap_or_default();
        let mut changes = directory.changes();
        let denial = || {
            let policy = rule_for(&*route.toolkit.spec()?, &own_name)?.policy.clone()?;
            (policy.value == Policy::Deny).then(|| denied_by(&policy.origin))
        };
        let denied = async { changes.wait_for(|()| denial().is_some()).await.is_ok() };
        tokio::select! {
            answer = self.ask_person(call, shown) => answer,
            true = denied => Err(format!("meanwhile {}", denial().unwrap_or_default())),
        }
    }

    /// Has a person approve the call of a built-in, which no rule can spare them. They are `shown`
    /// what it will do.
    pub async fn approve_builtin(
        &self,
        call: &Call<'_>,
        shown: &Object,
    ) -> Result<(), CallFailure> {
        let directory = self.supervisor.directory();
        let refusal = |why: &str| self.refusal(call, &format!("it needs approval, and {why}"));
        let shown = approvals::readable(&shown.into(), &Mask::new(directory));
        let shown = shown.ok_or_else(|| refusal("a key is repeated in what it would do"))?;
        self.ask_person(call, shown).await.map_err(|why| refusal(&why))?;
        if !has_its_token(call.client(), &directory.options()) {
            return Err(refusal("meanwhile its token has been removed or changed"));
        }
        Ok(())
    }

    /// Asks in the client's form if it has one, and otherwise waits for `kitbag approve`.
    async fn ask_person(&self, call: &Call<'_>, shown: Json) -> Result<(), String> {
        let asking = async {
            if call.caller.declares("elicitation", "form") {
                return approvals::ask_in_form(call, &shown).await;
            }
            let options = self.supervisor.directory().options();
            let slot = admit_question(self.questions, &options.limits);
            let _slot = slot.map_err(|error| error.message())?;
            self.approvals.wait(call, shown.clone(), options.approval_timeout).await
        };
        call.approval_wait.during(asking).await
    }
}

/// Says whether `options` still admit the client's principal, with no other profile than its own.
fn has_its_token(client: &Client, options: &Options) -> bool {
    let is_its_own = |token: &Token| {
        client.principal.holds(&token.name, &token.value)
            && (token.profile.is_none() || token.profile == client.view.profile)
    };
    client.principal.is_local() || options.http.tokens.iter().any(is_its_own)
}

fn reads_disk(rule: &ToolRule) -> bool {
    rule.argument_rules().any(|(_, argument)| argument.under.is_some())
}

async fn judge_off_thread(call: &Call<'_>, rule: &Arc<ToolRule>) -> Result<Object, String> {
    let given = call.request.params.get("arguments").cloned();
    if !reads_disk(rule) {
        return judge(given.as_ref(), rule);
    }
    let rule = rule.clone();
    unblock(move || judge(given.as_ref(), &rule)).await
}

fn denied_by(origin: &Origin) -> String {
    format!("{origin} says `deny`")
}

fn subject<'a>(call: &'a Call<'_>) -> &'a str {
    if call.method == Method::Unknown { &call.request.method } else { &call.name }
}
