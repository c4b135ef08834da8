//! The official SDKs' clients, each behind a driver in `tests/fixtures/clients`.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};

use super::{Era, Process, Value, World, fixture, json, names, text, tools, wait_until};

#[derive(Clone, Copy, Debug)]
pub enum Sdk {
    Python(Era),
    TypeScript(Era),
    /// `@modelcontextprotocol/sdk`, which knows only the legacy era.
    TypeScriptV1,
}

impl Sdk {
    pub const ALL: [Self; 5] = [
        Self::Python(Era::Legacy),
        Self::Python(Era::Modern),
        Self::TypeScript(Era::Legacy),
        Self::TypeScript(Era::Modern),
        Self::TypeScriptV1,
    ];
}

pub struct SdkClient {
    orders: ChildStdin,
    results: BufReader<ChildStdout>,
    _driver: Process,
}

impl World {
    /// An SDK's client of its own `kitbag serve`.
    pub fn sdk_client(&self, sdk: Sdk) -> SdkClient {
        let project = self.project.to_str().unwrap();
        self.sdk_client_of(sdk, &[env!("CARGO_BIN_EXE_kitbag"), "--project", project, "serve"])
    }

    /// An SDK's client of a URL, or of a command with its arguments.
    pub fn sdk_client_of(&self, sdk: Sdk, target: &[&str]) -> SdkClient {
        let (program, driver) = match sdk {
            Sdk::Python(_) => (tools::sdk_python(), fixture("clients/client.py")),
            _ => ("node".into(), tools::sdk_node().join("client.mjs")),
        };
        let mode = match sdk {
            Sdk::TypeScriptV1 => "v1",
            Sdk::Python(Era::Legacy) | Sdk::TypeScript(Era::Legacy) => "legacy",
            Sdk::Python(Era::Modern) | Sdk::TypeScript(Era::Modern) => "auto",
        };
        let (driver, orders, results) =
            Process::spawn_piped(self.program(program).arg(driver).arg(mode).args(target));
        SdkClient { orders, results: BufReader::new(results), _driver: driver }
    }
}

impl SdkClient {
    #[track_caller]
    fn order(&mut self, order: Value) -> Value {
        writeln!(self.orders, "{order}").unwrap();
        let mut line = String::new();
        self.results.read_line(&mut line).unwrap();
        serde_json::from_str(&line).expect("the SDK's client should have given a result")
    }

    #[track_caller]
    pub fn tool_names(&mut self) -> Vec<String> {
        names(self.order(json!({}))["tools"].as_array().unwrap())
    }

    #[track_caller]
    pub fn wait_for_tool(&mut self, name: &str) {
        wait_until(&format!("{name} to be listed"), || self.tool_names().contains(&name.into()));
    }

    /// The text of a call that must succeed.
    #[track_caller]
    pub fn call_text(&mut self, tool: &str, arguments: Value) -> String {
        let result = self.order(json!({"tool": tool, "arguments": arguments}));
        assert!(result["isError"] != true, "{tool} failed: {result}");
        text(&result)
    }
}
