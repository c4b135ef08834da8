//! Judging a call's arguments by a tool's rule. An argument that cannot be judged is refused.

use super::folders;
use crate::gateway::authorize::spelling::loosely;
use crate::harness::{ArgumentRule, Globs, Sourced, ToolRule};
use crate::mcp::{Decimal, Json, Object};

/// Returns the arguments to send, with the fixed ones in place, or the reason to refuse the call. A
/// rule with `under` makes this read the disk.
pub fn judge(given: Option<&Json>, rule: &ToolRule) -> Result<Object, String> {
    let given = given.filter(|given| !given.is_null()).unwrap_or(&Json::EMPTY).object();
    let given = given.ok_or("its arguments are not an object")?;
    let given: Vec<_> = given.iter().collect();
    for (name, limits) in rule.argument_rules() {
        let mut alike = given.iter().filter(|(key, _)| loosely(key) == loosely(name));
        let value = match (alike.next(), alike.next()) {
            (None, _) => None,
            (Some((key, value)), None) if key == name => Some(*value),
            _ => return Err(format!("`{name}` has a rule, so give it once, spelled just so")),
        };
        let fixed = rule.arguments.get(name).and_then(|own| own.value.as_ref());
        check(name, fixed.or(value).filter(|value| !value.is_null()), limits)?;
    }
    let kept = given.iter().map(|(key, value)| (&**key, *value));
    let kept = kept.filter(|(key, _)| rule.fixed().all(|(fixed, _)| fixed != *key));
    let mut sent = Object::default();
    for (key, value) in kept.chain(rule.fixed()) {
        sent.push(key, value.clone());
    }
    Ok(sent)
}

fn check(name: &str, value: Option<&Json>, rule: &ArgumentRule) -> Result<(), String> {
    let required = || texts(value.ok_or("it is missing")?);
    if let Some(Sourced { value: globs, origin }) = &rule.deny {
        let refusal =
            |why| format!("by {origin}, `{name}` must not match {}, and {why}", list(globs));
        let texts = value.map(texts).transpose().map_err(refusal)?;
        if texts.iter().flatten().any(|text| is_denied(text, globs)) {
            return Err(refusal("it does"));
        }
    }
    if let Some(Sourced { value: globs, origin }) = &rule.allow {
        let refusal = |why| format!("by {origin}, `{name}` must match {}, and {why}", list(globs));
        if !required().map_err(refusal)?.iter().all(|text| globs.matches(text)) {
            return Err(refusal("it does not"));
        }
    }
    if let Some(Sourced { value: under, origin }) = &rule.under {
        let check = |paths: Vec<String>| match &paths[..] {
            // A server may take no path to mean every path.
            [] => Err("it is empty".into()),
            [path] => folders::check(path, under),
            paths => paths.iter().zip(1..).try_for_each(|(path, number)| {
                folders::check(path, under).map_err(|why| format!("{why} (item {number})"))
            }),
        };
        required().map_err(String::from).and_then(check).map_err(|why| {
            let folders: Vec<_> = under.iter().map(|folder| folder.display().to_string()).collect();
            format!("by {origin}, `{name}` must be under {}, and {why}", folders.join(" or "))
        })?;
    }
    Ok(())
}

/// Returns the text of a value, or of each item if it is a list.
fn texts(value: &Json) -> Result<Vec<String>, &'static str> {
    let text = |item: &Json| match item.as_str() {
        Some(text) => Ok(text.into_owned()),
        None if item.is_object() || item.is_array() || item.is_null() => {
            Err("only text, a number, true, false or a list of those can be judged")
        }
        None => Ok(item.text().to_owned()),
    };
    value.items().unwrap_or_else(|| vec![value.clone()]).iter().map(text).collect()
}

/// Tells whether `text` matches `globs` in any way that a server might read it. Servers read `22.0`
/// and `"022"` as 22, some exactly and some as a float. Python servers also parse a list that is
/// written as a string.
fn is_denied(text: &str, globs: &Globs) -> bool {
    let items = serde_json::from_str::<Json>(text).ok().filter(Json::is_array);
    let items = items.and_then(|list| texts(&list).ok()).unwrap_or_default();
    items.iter().map(String::as_str).chain([text]).any(|text| {
        let exact = Decimal::parse(text.trim()).and_then(|number| number.plain());
        let rounded = text.trim().parse().ok().map(|number: f64| number.to_string());
        globs.matches(text)
            || globs.matches_respelled(text)
            || exact.iter().chain(&rounded).any(|number| globs.matches(number))
    })
}

fn list(globs: &Globs) -> String {
    format!("`{}`", globs.patterns().join("` or `"))
}
