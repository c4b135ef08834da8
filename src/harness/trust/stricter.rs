//! Recognises the changes of settings that may apply without being seen, because they run nothing
//! and loosen nothing.
//!
//! A key that is not named here waits whenever it changes, so a new setting is safe by default.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use crate::harness::settings::values::is_note_key;
use crate::harness::{Globs, Limits, Options, Profile};

type Object = Map<String, Value>;

/// The keys of an entry that change neither what runs nor what it may do.
const HARMLESS_KEYS: &[&str] = &[
    "description",
    "version",
    "pinTools",
    "start",
    "startTimeout",
    "callTimeout",
    "idleTimeout",
    "exclusive",
    "concurrency",
    "protocol",
    "maxResultBytes",
];
/// These two lists go from the least strict value to the most.
const ON_CHANGE: &[&str] = &["allow", "warn", "keep", "hold"];
const POLICIES: &[&str] = &["allow", "ask", "deny"];
const GLOB_CHARACTERS: &[char] = &['*', '?', '[', '{', '\\', '$'];

/// Compares two texts of an entry or a `toolkit.json`. An empty text is an absent entry. `beneath`
/// is the `toolkit.json` whose keys the entry replaces, or null.
pub fn is_harmless_entry(old: &str, new: &str, beneath: &Value) -> bool {
    let (Some(old), Some(new)) = (object(old), object(new)) else { return false };
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    keys.into_iter().all(|key| {
        if key == "tools" {
            return are_rules_stricter(old.get(key), new.get(key), &beneath[key]);
        }
        let before = old.get(key).unwrap_or(&beneath[key]);
        let after = new.get(key).unwrap_or(&beneath[key]);
        before == after || is_harmless_key(key, before, after)
    })
}

fn is_harmless_key(key: &str, old: &Value, new: &Value) -> bool {
    match key {
        "enabled" => *new == false,
        "disabled" | "perClient" => *new == true,
        "isolate" | "maskResults" => *new == true || (*old == false && new.is_null()),
        "excludeTools" => is_within(old, new),
        "includeTools" => !new.is_null() && (old.is_null() || is_within(new, old)),
        "onChange" => match (rank(ON_CHANGE, old, "keep"), rank(ON_CHANGE, new, "keep")) {
            (Some(old), Some(new)) => old <= new,
            _ => false,
        },
        "sandbox" => is_sandbox_stricter(old, new),
        _ => is_note_key(key) || (HARMLESS_KEYS.contains(&key) && !new.to_string().contains("${")),
    }
}

/// Compares two texts of the option `name`, as in `limits.sessions`.
pub fn is_harmless_option(name: &str, old: &str, new: &str) -> bool {
    let parse = |text: &str| serde_json::from_str(text).unwrap_or(Value::Null);
    let old = parse(old);
    let new = parse(new);
    let (group, key) = name.split_once('.').unwrap_or((name, ""));
    match group {
        "shared" | "approvalTimeout" => true,
        "history" => new == true,
        // A profile that is not there allows nothing, and only a client that asks for it gets it.
        "profiles" => old.is_null() || is_profile_narrower(&old, &new),
        "limits" => {
            let old = if old.is_null() { Limits::written_default(key) } else { old };
            matches!((amount(&old), amount(&new)), (Some(old), Some(new)) if 0.0 < new && new <= old)
        }
        "minimumReleaseAge" => {
            let usual = Options::USUAL_RELEASE_AGE.as_secs_f64();
            let old = if old.is_null() { Some(usual) } else { amount(&old) };
            matches!((old, amount(&new)), (Some(old), Some(new)) if old <= new)
        }
        _ => false,
    }
}

/// Tells whether the profile `new` is sure to grant no more than `old`, and to leave out no less.
fn is_profile_narrower(old: &Value, new: &Value) -> bool {
    let split = |profile: &Value| {
        let mut granted = Vec::new();
        let mut left_out = Vec::new();
        for item in items(profile) {
            match item.as_str().and_then(|pattern| pattern.strip_prefix(Profile::NOT)) {
                Some(pattern) => left_out.push(Value::from(pattern)),
                None => granted.push(item.clone()),
            }
        }
        (Value::from(granted), Value::from(left_out))
    };
    let (old_granted, old_left_out) = split(old);
    let (new_granted, new_left_out) = split(new);
    // A variable may stand for a pattern that leaves something out, so each has to stay.
    let is_kept = |item: &Value| !item.to_string().contains('$') || items(new).contains(item);
    is_within(&new_granted, &old_granted)
        && is_within(&old_left_out, &new_left_out)
        && items(old).iter().all(is_kept)
}

/// Reads a number, or the seconds of a time with its unit.
fn amount(value: &Value) -> Option<f64> {
    match value.as_str() {
        Some(text) => Some(humantime::parse_duration(text).ok()?.as_secs_f64()),
        None => value.as_f64(),
    }
}

fn is_sandbox_stricter(old: &Value, new: &Value) -> bool {
    let Some(new) = sandbox_keys(new) else { return false };
    if old.is_null() || *old == false {
        return true;
    }
    let Some(old) = sandbox_keys(old) else { return false };
    let keys: BTreeSet<&String> = old.keys().chain(new.keys()).collect();
    keys.into_iter().all(|key| {
        let before = old.get(key).unwrap_or(&Value::Null);
        let after = new.get(key).unwrap_or(&Value::Null);
        let is_off = after.is_null() || *after == false;
        let is_subset = || items(after).iter().all(|item| items(before).contains(item));
        before == after
            || match key.as_str() {
                "read" | "write" => is_subset(),
                "network" => *before == true || is_off || is_subset(),
                "install" => *after == true,
                "optional" => is_off,
                _ => false,
            }
    })
}

fn sandbox_keys(sandbox: &Value) -> Option<Object> {
    if *sandbox == true {
        return Some(Object::from_iter([("network".to_owned(), true.into())]));
    }
    sandbox.as_object().cloned()
}

/// One thing that a rule says of the tools that match its pattern.
#[derive(PartialEq)]
struct Clause<'a> {
    pattern: &'a str,
    /// The keys that lead to the value, as in `["arguments", "path", "under"]`.
    keys: Vec<&'a str>,
    value: &'a Value,
}

/// For each key of a rule, the first matching rule counts, so a new rule can hide a stricter one.
fn are_rules_stricter(old: Option<&Value>, new: Option<&Value>, beneath: &Value) -> bool {
    if old.map(Value::to_string) == new.map(Value::to_string) {
        return true;
    }
    let (Some(old), Some(new)) = (clauses(old, beneath), clauses(new, beneath)) else {
        return false;
    };
    let all_keys: BTreeSet<&Vec<&str>> = old.iter().chain(&new).map(|it| &it.keys).collect();
    all_keys.into_iter().all(|keys| {
        let old: Vec<&Clause> = old.iter().filter(|clause| clause.keys == *keys).collect();
        let new: Vec<&Clause> = new.iter().filter(|clause| clause.keys == *keys).collect();
        let is_limit =
            matches!(keys[..], ["policy"] | ["arguments", _, "allow" | "deny" | "under"]);
        let are_kept = || (0..old.len()).all(|index| is_kept(old[index], &old[..index], &new));
        old == new || (is_limit && are_kept())
    })
}

/// Tells whether each tool for which `clause` counted is held at least as tightly by the `new`
/// clauses. `earlier` has the old clauses that came before it.
fn is_kept(clause: &Clause, earlier: &[&Clause], new: &[&Clause]) -> bool {
    if *clause.value == "allow" && clause.keys == ["policy"] {
        return true;
    }
    for candidate in new {
        if !is_as_strict(candidate, clause) {
            let was_an_exception = earlier.iter().any(|it| covers(it.pattern, candidate.pattern));
            if !was_an_exception && may_overlap(candidate.pattern, clause.pattern) {
                return false;
            }
        } else if covers(candidate.pattern, clause.pattern) {
            return true;
        }
    }
    false
}

fn is_as_strict(new: &Clause, old: &Clause) -> bool {
    match old.keys.last().copied() {
        _ if new.value == old.value => true,
        Some("policy") => match (rank(POLICIES, old.value, ""), rank(POLICIES, new.value, "")) {
            (Some(old), Some(new)) => old <= new,
            _ => false,
        },
        Some("deny") => is_within(old.value, new.value),
        Some("allow") => is_within(new.value, old.value),
        _ => items(new.value).iter().all(|folder| items(old.value).contains(folder)),
    }
}

/// Takes rules apart into clauses. It gives `None` for rules that are not understood here, such as
/// a `null` that lifts a rule of the `toolkit.json` beneath.
fn clauses<'a>(rules: Option<&'a Value>, beneath: &'a Value) -> Option<Vec<Clause<'a>>> {
    let mut clauses = Vec::new();
    for layer in rules.into_iter().chain(Some(beneath).filter(|it| !it.is_null())) {
        for (pattern, rule) in layer.as_object()? {
            for (key, value) in rule.as_object()? {
                if key != "arguments" {
                    clauses.push(Clause { pattern, keys: vec![key], value });
                    continue;
                }
                for (argument, limits) in value.as_object()? {
                    for (limit, value) in limits.as_object()? {
                        clauses.push(Clause { pattern, keys: vec![key, argument, limit], value });
                    }
                }
            }
        }
    }
    if clauses.iter().any(|clause| clause.value.is_null()) { None } else { Some(clauses) }
}

/// Tells whether the patterns `outer` are sure to match all that the patterns `inner` do.
fn is_within(inner: &Value, outer: &Value) -> bool {
    items(inner).iter().all(|inner| {
        items(outer).iter().any(|outer| match (outer.as_str(), inner.as_str()) {
            (Some(outer), Some(inner)) => covers(outer, inner),
            _ => false,
        })
    })
}

/// Tells whether `outer` is sure to match every name that `inner` does.
fn covers(outer: &str, inner: &str) -> bool {
    let is_literal = |text: &str| !text.contains(GLOB_CHARACTERS);
    if let Some(start) = outer.strip_suffix('*').filter(|start| is_literal(start)) {
        return inner.starts_with(start);
    }
    let matches = || Globs::new(vec![outer.to_owned()]).is_ok_and(|globs| globs.matches(inner));
    outer == inner || (is_literal(inner) && !outer.contains('$') && matches())
}

/// The answer is false only if no name can match both patterns.
fn may_overlap(one: &str, other: &str) -> bool {
    if one.contains('$') || other.contains('$') {
        return true;
    }
    match (one.find(GLOB_CHARACTERS), other.find(GLOB_CHARACTERS)) {
        (None, _) => covers(other, one),
        (_, None) => covers(one, other),
        (Some(end), Some(other_end)) => {
            one.starts_with(&other[..other_end]) || other.starts_with(&one[..end])
        }
    }
}

fn rank(order: &[&str], value: &Value, default: &str) -> Option<usize> {
    let word = if value.is_null() { default } else { value.as_str()? };
    order.iter().position(|known| *known == word)
}

/// A single value counts as a list of one, and null as an empty list.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Array(items) => items,
        Value::Null => &[],
        _ => std::slice::from_ref(value),
    }
}

fn object(text: &str) -> Option<Object> {
    if text.is_empty() { Some(Object::new()) } else { serde_json::from_str(text).ok() }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn passes(old: &Value, new: &Value) -> bool {
        is_harmless_entry(&old.to_string(), &new.to_string(), &Value::Null)
    }

    fn policies(rules: &[(&str, &str)]) -> Value {
        let rule =
            |(pattern, policy): &(&str, &str)| ((*pattern).into(), json!({"policy": policy}));
        json!({"tools": rules.iter().map(rule).collect::<Object>()})
    }

    #[test]
    fn a_profile_that_leaves_out_more_passes_and_one_that_leaves_out_less_does_not() {
        for (loose, tight) in [
            (r#"["*"]"#, r#"["*", "!a__drop"]"#),
            (r#"["a", "!a__drop"]"#, r#"["a", "!a__*"]"#),
            (r#"["*"]"#, r#"["*", "${MORE}"]"#),
        ] {
            assert!(is_harmless_option("profiles.p", loose, tight), "{tight}");
            assert!(!is_harmless_option("profiles.p", tight, loose), "{loose}");
        }
    }

    #[test]
    fn a_tightening_passes_and_its_reverse_does_not() {
        let path = |limit: Value| json!({"tools": {"read": {"arguments": {"path": limit}}}});
        for (loose, tight) in [
            (json!({}), json!({"enabled": false})),
            (json!({"isolate": false}), json!({})),
            (json!({"maskResults": false}), json!({})),
            (json!({"onChange": "warn"}), json!({})),
            (json!({}), json!({"onChange": "hold"})),
            (json!({"excludeTools": ["drop_a"]}), json!({"excludeTools": ["drop_*"]})),
            (json!({}), json!({"includeTools": ["a"]})),
            (json!({"includeTools": ["a", "b"]}), json!({"includeTools": "a"})),
            (json!({}), json!({"sandbox": true})),
            (json!({"sandbox": true}), json!({"sandbox": {"network": ["example.com"]}})),
            (json!({"sandbox": {"read": ["a", "b"]}}), json!({"sandbox": {"read": ["a"]}})),
            (json!({}), policies(&[("a", "ask")])),
            (policies(&[("a", "ask")]), policies(&[("a", "deny")])),
            (policies(&[("a*", "deny")]), policies(&[("b*", "ask"), ("a*", "deny")])),
            (policies(&[("a", "ask"), ("*", "deny")]), policies(&[("*", "deny"), ("a", "ask")])),
            (json!({}), path(json!({"under": ["docs"]}))),
            (path(json!({"allow": ["a", "b"]})), path(json!({"allow": ["a"]}))),
        ] {
            assert!(passes(&loose, &tight), "{loose} to {tight}");
            assert!(!passes(&tight, &loose), "{tight} to {loose}");
        }
    }

    #[test]
    fn what_is_not_known_to_be_harmless_waits() {
        let rule = |rule: Value| json!({"tools": {"a": rule}});
        for new in [
            json!({"installEnv": ["TOKEN"]}),
            json!({"aKeyOfTomorrow": true}),
            json!({"description": "${TOKEN}"}),
            rule(json!({"annotations": {"readOnlyHint": true}})),
            rule(json!({"arguments": {"to": {"value": "elsewhere"}}})),
            rule(Value::Null),
        ] {
            assert!(!passes(&json!({}), &new), "{new}");
        }
    }

    #[test]
    fn an_entry_may_not_replace_a_stricter_key_of_its_folder() {
        let beneath = json!({"sandbox": {}, "tools": {"*": {"policy": "deny"}}});
        for new in [json!({"sandbox": true}), policies(&[("a", "ask")])] {
            assert!(!is_harmless_entry("", &new.to_string(), &beneath), "{new}");
        }
    }

    #[test]
    fn only_a_lower_limit_passes() {
        assert!(is_harmless_option("limits.sessions", "", "5"));
        assert!(!is_harmless_option("limits.sessions", "5", "6"));
        assert!(!is_harmless_option("limits.sessions", "5", ""));
        assert!(!is_harmless_option("minimumReleaseAge", "", "\"1h\""));
        assert!(!is_harmless_option("audit.file", "", "\"log\""));
    }
}
