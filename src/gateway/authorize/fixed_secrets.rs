//! Puts secrets from commands into the arguments that a rule fixes.

use super::arguments::judge;
use crate::gateway::call::{Call, CallFailure};
use crate::gateway::route::Route;
use crate::harness::{Spec, ToolRule, has_placeholder};
use crate::mcp::{Json, Object};
use crate::supervisor::Supervisor;

/// Runs any secret commands that the rule's fixed arguments need and that have not run yet.
/// Starting a toolkit runs them, but the rule may be newer than the running version.
pub async fn fetch(
    call: &Call<'_>,
    route: &Route,
    supervisor: &Supervisor,
) -> Result<(), CallFailure> {
    let Some(rule) = &route.rule else { return Ok(()) };
    let commands = route.spec.secret_commands.iter().filter(|command| {
        !command.output.is_set() && rule.fixed().any(|(_, value)| command.stands_in(value.text()))
    });
    let secret_commands: Vec<_> = commands.cloned().collect();
    if secret_commands.is_empty() {
        return Ok(());
    }
    let lacking = Box::new(Spec { secret_commands, ..Spec::clone(&route.spec) });
    Box::pin(supervisor.fetch_secrets(&lacking)).await.map_err(|why| {
        call.refusal(format!("kitbag refused {}, since its rule needs a secret: {why}", call.name))
    })
}

/// Fills the secrets into the fixed arguments, once [`fetch`] has succeeded. Placeholders that the
/// client wrote are left alone. This comes last, so nothing that records or shows the call sees the
/// secrets.
pub fn filled(judged: Object, route: &Route) -> Object {
    match &route.rule {
        Some(rule) => filled_under(judged, rule, &route.spec),
        None => judged,
    }
}

/// Judges the arguments of a call that goes to a trial and not through a host. Returns them as they
/// are to be sent, or the reason that `rule` refuses them. The commands for the secrets of `spec`
/// must have run.
pub fn arguments_under_rule(given: &Json, rule: &ToolRule, spec: &Spec) -> Result<Json, String> {
    Ok(filled_under(judge(Some(given), rule)?, rule, spec).into())
}

fn filled_under(judged: Object, rule: &ToolRule, spec: &Spec) -> Object {
    if spec.secret_commands.is_empty() {
        return judged;
    }
    let mut arguments = Object::default();
    for (name, value) in judged.iter() {
        let fixed = rule.fixed().find(|(key, it)| *key == name && has_placeholder(it.text()));
        arguments.push(&name, fixed.map_or_else(|| value.clone(), |(_, it)| fill(it, spec)));
    }
    arguments
}

/// Fills the placeholders in every string of `value`. Nothing else is decoded, so numbers keep
/// their digits.
fn fill(value: &Json, spec: &Spec) -> Json {
    if let Some(members) = value.object() {
        let mut filled = Object::default();
        for (key, member) in members.iter() {
            filled.push(&key, fill(member, spec));
        }
        filled.into()
    } else if let Some(items) = value.items() {
        Json::array(items.iter().map(|item| fill(item, spec)))
    } else if let Some(text) = value.as_str() {
        Json::from(&*spec.fill(&text))
    } else {
        value.clone()
    }
}
