//! What the registry says of a server. Its publisher wrote it, so none of it is trusted.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RegistryRecord {
    pub name: String,
    pub title: String,
    pub description: String,
    pub version: String,
    pub packages: Vec<Package>,
    pub remotes: Vec<RegistryTransport>,
    /// The status is `active`, `deprecated` or `deleted`.
    #[serde(skip)]
    pub status: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Package {
    pub registry_type: String,
    pub identifier: String,
    pub version: Option<String>,
    /// The hash of a bundle, whose identifier is its address.
    pub file_sha256: String,
    pub transport: RegistryTransport,
    pub runtime_arguments: Vec<RegistryInput>,
    pub package_arguments: Vec<RegistryInput>,
    pub environment_variables: Vec<RegistryInput>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct RegistryTransport {
    #[serde(rename = "type")]
    pub kind: String,
    pub url: Option<String>,
    pub headers: Vec<RegistryInput>,
    pub variables: BTreeMap<String, RegistryInput>,
}

/// An argument, a variable, a header, or a `{name}` in one of those.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RegistryInput {
    /// An argument's kind is `named` or `positional`.
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub value_hint: String,
    pub description: String,
    pub format: String,
    pub is_required: bool,
    pub is_secret: bool,
    pub is_repeated: bool,
    pub value: Option<String>,
    pub default: Option<String>,
    pub choices: Vec<String>,
    pub variables: BTreeMap<String, RegistryInput>,
}

impl RegistryRecord {
    /// Reads the registry's `{"server", "_meta"}` object.
    pub fn of(mut answer: Value) -> Result<Self, serde_json::Error> {
        drop_nulls(&mut answer);
        let status = &answer["_meta"]["io.modelcontextprotocol.registry/official"]["status"];
        let status = status.as_str().unwrap_or("active").into();
        Ok(Self { status, ..Self::deserialize(&answer["server"])? })
    }

    /// Lists the ways in which the server is distributed: `npm`, `pypi`, `oci`, `remote` and so on.
    pub fn distributions(&self) -> Vec<&str> {
        let mut distributions: Vec<_> = self.packages.iter().map(|it| &*it.registry_type).collect();
        if !self.remotes.is_empty() {
            distributions.push("remote");
        }
        distributions.dedup();
        distributions
    }
}

fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            for member in members.values_mut() {
                drop_nulls(member);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_nulls(item);
            }
        }
        _ => {}
    }
}
