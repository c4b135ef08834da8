//! Renaming the arguments whose names a model's API would refuse, and giving them back their own
//! names in a call.
//!
//! Anthropic's API refuses a whole request if one property at the root of one input schema has a
//! name outside `[a-zA-Z0-9_.-]{1,64}`. It does not look at deeper properties.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::members::set_mended;
use super::schema::Subschemas;
use crate::mcp::{Json, Object};
use crate::util::files::digest;

const LONGEST: usize = 64;
/// A name that would be ambiguous or too long ends in this many hexadecimal digits.
const HASH: usize = 8;

/// The renamed arguments of one tool. This maps each name that clients see to the toolkit's own.
#[derive(Debug, PartialEq)]
pub struct ArgumentNames(IndexMap<String, String>);

impl ArgumentNames {
    /// Chooses new names for a tool's arguments. Returns `None` if every name can stay.
    pub fn of(tool: &Json) -> Option<Self> {
        let properties = tool.get("inputSchema")?.get("properties")?.object()?;
        let names = properties.iter().map(|(name, _)| name);
        let (valid, refused): (Vec<_>, Vec<_>) = names.partition(|name| is_valid(name));
        if refused.is_empty() {
            return None;
        }
        let mut uses = HashMap::<String, usize>::new();
        for name in valid.iter().cloned().chain(refused.iter().map(|own| spelled_out(own))) {
            *uses.entry(name).or_default() += 1;
        }
        let mut taken = HashSet::<String>::from_iter(valid);
        let mut renamed = IndexMap::new();
        for own in refused {
            let plain = spelled_out(&own);
            let mut name = plain.clone();
            let mut hash = digest([&own]);
            // Names that come out alike all get a hash, so that none depends on their order.
            let mut is_usable = is_valid(&plain) && uses[&plain] == 1;
            while !is_usable || !taken.insert(name.clone()) {
                name = with_hash(&plain, &hash);
                hash = digest([hash]);
                is_usable = true;
            }
            renamed.insert(name, own);
        }
        Some(Self(renamed))
    }

    /// Returns the toolkit's own name for an argument, which may be given by either name.
    pub fn own<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.get(name).map_or(name, String::as_str)
    }

    /// Returns both the names that a renamed argument can get. Which of them it has depends on the
    /// tool's other arguments, so it can change with a new version.
    pub fn candidates(own: &str) -> [String; 2] {
        let plain = spelled_out(own);
        [with_hash(&plain, &digest([own])), plain]
    }

    /// Lists each renamed argument, as the name that clients see and the toolkit's own.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(served, own)| (&**served, &**own))
    }

    /// Puts the new names into a tool's input schema.
    pub fn rename_in(&self, tool: &mut Object) {
        let Some(mut schema) = super::decoded(tool, "inputSchema") else { return };
        let served: HashMap<_, _> = self.iter().map(|(served, own)| (own, served)).collect();
        redirect_references(&mut schema, &served);
        if let Some(properties) = schema["properties"].as_object_mut() {
            for (own, property) in properties.iter_mut() {
                if served.contains_key(&**own) {
                    note_own_name(property, own);
                }
            }
        }
        for keyword in ["properties", "dependentRequired", "dependentSchemas", "dependencies"] {
            let Some(Value::Object(members)) = schema.get_mut(keyword) else { continue };
            for (name, mut member) in std::mem::take(members) {
                rename_items(&mut member, &served);
                members
                    .insert(served.get(&*name).map_or(name.clone(), ToString::to_string), member);
            }
        }
        if let Some(required) = schema.get_mut("required") {
            rename_items(required, &served);
        }
        set_mended(tool, "inputSchema", schema);
    }

    /// Gives the arguments of a call their own names. It fails if one is given under both names,
    /// since the toolkit would then get two values for it.
    pub fn restore(&self, arguments: &Object) -> Result<Object, String> {
        let mut restored = Object::default();
        for (name, value) in arguments.iter() {
            let own = self.own(&name);
            if own != name && arguments.has(own) {
                return Err(format!(
                    "`{name}` and `{own}` are one argument, so give only `{name}`"
                ));
            }
            restored.push(own, value.clone());
        }
        Ok(restored)
    }
}

fn with_hash(plain: &str, hash: &str) -> String {
    format!("{plain:.0$}_{1}", LONGEST - HASH - 1, &hash[..HASH])
}

fn is_valid(name: &str) -> bool {
    (1..=LONGEST).contains(&name.len()) && name.chars().all(is_allowed)
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | '-')
}

/// Replaces the characters that are not allowed. Comparisons become words, since APIs often have
/// both `Date<` and `Date>`.
fn spelled_out(name: &str) -> String {
    let mut spelled = String::new();
    for c in name.chars() {
        match c {
            '<' => spelled.push_str("_lt"),
            '>' => spelled.push_str("_gt"),
            '=' => spelled.push_str("_eq"),
            c if is_allowed(c) => spelled.push(c),
            _ => spelled.push('_'),
        }
    }
    spelled
}

/// Adds the argument's own name to its description, since the new name may have lost its meaning
/// and the tool's description may use the old one.
fn note_own_name(property: &mut Value, own: &str) {
    let Some(property) = property.as_object_mut() else { return };
    let description = property.get("description").and_then(Value::as_str).unwrap_or_default();
    let description = format!("{description} (This is the argument `{own}`.)");
    property.insert("description".into(), description.trim_start().into());
}

/// Renames the items of `list`, if it is a list of names.
fn rename_items(list: &mut Value, served: &HashMap<&str, &str>) {
    for item in list.as_array_mut().into_iter().flatten() {
        if let Some(name) = item.as_str().and_then(|own| served.get(own)) {
            *item = (*name).into();
        }
    }
}

/// Points each `$ref` that leads into a renamed argument at its new name.
fn redirect_references(schema: &mut Value, served: &HashMap<&str, &str>) {
    let subschemas = Subschemas::of(schema);
    let mut redirected = Vec::new();
    for (pointer, _) in subschemas.iter() {
        let Some(target) = subschemas.target(pointer) else { continue };
        let Some(path) = target.strip_prefix("/properties/") else { continue };
        let mut steps = path.split('/');
        let own = steps.next().unwrap_or_default().replace("~1", "/").replace("~0", "~");
        if let Some(name) = served.get(&*own) {
            let mut reference = format!("#/properties/{name}");
            for step in steps {
                reference.push('/');
                reference.extend(utf8_percent_encode(step, NON_ALPHANUMERIC));
            }
            redirected.push((format!("{pointer}/$ref"), reference));
        }
    }
    for (pointer, reference) in redirected {
        if let Some(written) = schema.pointer_mut(&pointer) {
            *written = reference.into();
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Map, json};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn any_names_come_out_valid_and_distinct_and_map_back(
            names in prop::collection::btree_set("[a_<$ ]{0,3}|a_lt|.{60,70}", 1..12),
        ) {
            let properties: Map<_, _> = names.iter().map(|name| (name.clone(), json!({}))).collect();
            let tool = Json::from(json!({"inputSchema": {"properties": properties}}));
            let mut served = tool.object().unwrap();
            let renamed = ArgumentNames::of(&tool).unwrap_or(ArgumentNames(IndexMap::new()));
            renamed.rename_in(&mut served);

            let served = served.object("inputSchema").unwrap().object("properties").unwrap();
            prop_assert!(served.iter().all(|(name, _)| is_valid(&name)));
            let restored: Vec<_> = renamed.restore(&served).unwrap().iter().map(|it| it.0).collect();
            prop_assert_eq!(restored, Vec::from_iter(names));
        }
    }
}
