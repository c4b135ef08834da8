//! The `manifest.json` of an MCP Bundle.

use std::path::Path;

use serde_json::Value;

use super::{Manifest, ManifestInput, pairs, reference, texts, variable_for};
use crate::harness::{Program, PythonEntry};
use crate::platform::System;

const PLATFORM: &str = System::CURRENT.node_name();
const BUILT: [&str; 4] = ["dist", "build", "out", "lib"];

/// Reads a bundle's manifest. It gives `None` for a repository that `runs_without` the manifest,
/// and whose manifest describes only the bundle that is packed from it.
pub fn read(json: &Value, folder: &Path, runs_without: bool) -> Option<Manifest> {
    let server = &json["server"];
    let config = &server["mcp_config"];
    let entry = server["entry_point"].as_str()?.trim_start_matches("./");
    let is_built = BUILT.iter().any(|output| Path::new(entry).starts_with(output));
    if runs_without && !is_built && !folder.join(entry).exists() {
        return None;
    }
    let own = &config["platform_overrides"][PLATFORM];
    let either = |key| if own[key].is_null() { &config[key] } else { &own[key] };
    let entry_path = format!("${{__dirname}}/{entry}");
    let mut args = texts(either("args"));
    let program = match (either("command").as_str(), server["type"].as_str()) {
        // Many systems have no `python`, and every environment has a `python3`.
        (Some("python"), _) => Program::Command("python3".into()),
        (Some(command), _) => Program::Command(command.into()),
        (None, Some("python" | "uv")) => Program::Python(PythonEntry::File(entry.into())),
        (None, Some("node")) => {
            args.insert(0, entry_path);
            Program::Command("node".into())
        }
        (None, _) => Program::Command(entry_path),
    };
    let env: Vec<_> = pairs(&own["env"]).chain(pairs(&config["env"])).collect();
    let input = |(key, option): (&String, &Value)| {
        let name = format!("user_config.{key}");
        let filled = env.iter().find(|(_, value)| reference(value) == Some(&name));
        let input = ManifestInput {
            variable: filled.map_or_else(|| variable_for(key), |(variable, _)| variable.clone()),
            default: texts(&option["default"]),
            is_required: option["required"] == true,
            is_list: option["multiple"] == true,
        };
        (name, input)
    };
    Some(Manifest {
        version: texts(&json["version"]).pop(),
        program: Some(program),
        args: grouped(args),
        inputs: json["user_config"].as_object().into_iter().flatten().map(input).collect(),
        env,
        ..Manifest::default()
    })
}

/// Joins each input to the flag before it.
fn grouped(args: Vec<String>) -> Vec<Vec<String>> {
    let is_pair = |flag: &String, value: &String| {
        flag.starts_with('-') && !flag.contains('=') && value.starts_with("${user_config.")
    };
    args.chunk_by(is_pair).map(<[String]>::to_vec).collect()
}
