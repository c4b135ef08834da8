//! Reads a package's arguments and variables from the `server.json` that a repository publishes to
//! the MCP Registry.

use serde_json::Value;

use super::{Manifest, ManifestInput, texts, variable_for};
use crate::harness::Program;

/// Reads the package on stdio that is made from this folder's code.
pub fn read(json: &Value, program: &Program) -> Option<Manifest> {
    let registry = if *program == Program::Node { "npm" } else { "pypi" };
    let package = json["packages"].as_array()?.iter().find(|package| {
        let transport = package["transport"]["type"].as_str().unwrap_or("stdio");
        package["registryType"] == registry && transport == "stdio"
    })?;
    let list = |key| package[key].as_array().into_iter().flatten();
    let mut manifest = Manifest::default();
    for argument in list("packageArguments") {
        let flag = if argument["type"] == "named" { argument["name"].as_str() } else { None };
        let name = flag.or(argument["valueHint"].as_str()).unwrap_or("argument");
        let dashed =
            |flag: &str| format!("{}{flag}", if flag.starts_with('-') { "" } else { "--" });
        let value = value_of(argument, name, &mut manifest);
        let given = texts(&argument["value"]).pop().or(texts(&argument["default"]).pop());
        // A flag that takes no value is written as a boolean, or with an empty one.
        let is_switch =
            flag.is_some() && (argument["format"] == "boolean" || given.as_deref() == Some(""));
        let is_on = given.map_or(argument["isRequired"] == true, |given| given != "false");
        if !is_switch || is_on {
            let mut words = Vec::from_iter(flag.map(dashed));
            if !is_switch {
                words.push(value);
            }
            manifest.args.push(words);
        }
    }
    // A variable with no value or default is left out, even if it is required. The server will ask
    // for it.
    for variable in list("environmentVariables") {
        let is_given = !variable["value"].is_null() || !variable["default"].is_null();
        if is_given && let Some(name) = variable["name"].as_str() {
            let value = value_of(variable, name, &mut manifest);
            manifest.env.push((name.into(), value));
        }
    }
    Some(manifest)
}

/// Gives the item's fixed value, with each `{name}` in it turned into a reference to an input. An
/// item with no fixed value becomes an input itself.
fn value_of(item: &Value, name: &str, manifest: &mut Manifest) -> String {
    let mut refer = |name: &str, described: &Value| {
        let input = ManifestInput {
            variable: variable_for(name),
            default: texts(&described["default"]),
            is_required: described["isRequired"] == true || item["isRequired"] == true,
            is_list: described["isRepeated"] == true,
        };
        manifest.inputs.insert(variable_for(name), input);
        format!("${{{}}}", variable_for(name))
    };
    let Some(value) = texts(&item["value"]).pop() else { return refer(name, item) };
    let variables = item["variables"].as_object().into_iter().flatten();
    variables.fold(value, |value, (name, described)| {
        value.replace(&format!("{{{name}}}"), &refer(name, described))
    })
}
