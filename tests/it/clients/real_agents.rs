//! Claude Code, Codex, Gemini CLI, opencode and the Inspector, offline before a scripted model.
//!
//! The network namespace that keeps them offline is Linux's.
#![cfg(target_os = "linux")]

use std::path::PathBuf;
use std::sync::LazyLock;

use crate::clients::importing::read_json;
use crate::support::*;

const MODEL: &str = "http://127.0.0.1:8399";
const TOOLS: [&str; 3] = ["whoami", "env", "drop"];

/// The folders that have Node 22 and the agents, for `PATH`.
static AGENTS_PATH: LazyLock<String> = LazyLock::new(|| {
    let node = tools::fetch("recent-node");
    let agents = tools::fetch("agents");
    format!("{}/bin:{}/node_modules/.bin", node.display(), agents.display())
});

/// A world with the agents, a server `notes` outside kitbag, and a toolkit that hangs at its start.
struct Setup {
    world: World,
    /// The command of `notes`.
    notes: Vec<String>,
}

impl Setup {
    fn new(variables: &[(&str, &str)]) -> Self {
        let mut world = World::without_harness();
        let path = world.env[std::ffi::OsStr::new("PATH")].to_string_lossy().into_owned();
        world.set_env("PATH", format!("{}:{path}", *AGENTS_PATH));
        world.env.retain(|name, _| !name.to_string_lossy().to_uppercase().ends_with("_PROXY"));
        world.set_env("NOTES_TOKEN", "t0ken-of-the-shell");
        variables.iter().for_each(|(name, value)| world.set_env(name, value));
        let hang = json!({"before": "time.sleep(600)"});
        world.scripted_at(&world.core.join("toolkits/stuck"), hang, json!({}));
        // An agent that shows no form leaves a call waiting for approval.
        let options = json!({"kitbag": {"approvalTimeout": "100ms"}});
        world.write(world.core.join("settings.json"), options.to_string());
        let long = |first: &str| format!("{first} {}", "And so on. ".repeat(200));
        for name in ["maps", "tides"] {
            let script =
                json!({"instructions": long(&format!("This is {name}.")), "tools": ["echo"]});
            world.scripted_at(&world.core.join("toolkits").join(name), script, json!({}));
            world.bare(&["sync", name]).run().ok();
        }
        let script = json!({"tools": TOOLS, "instructions": long("Notes are kept by date.")});
        let entry = world.scripted_entry("notes", script, json!({}));
        let notes = [&entry["command"], &entry["args"][1]].map(|it| it.as_str().unwrap().into());
        Self { world, notes: notes.into() }
    }

    /// Runs a program where it can reach only the model, and gives the model's requests.
    fn offline(&self, words: &[&str], calls: &[String]) -> (Output, Vec<Value>) {
        let log = self.world.write(self.world.root.join("requests"), "");
        let mut command = self.world.program("unshare");
        if !nix::unistd::geteuid().is_root() {
            command.arg("--map-root-user");
        }
        command.arg("--net").arg(tools::python()).arg(fixture("agents/model.py")).arg(&log);
        let output = command.arg(json!(calls).to_string()).args(words).run().ok();
        (output, self.world.read(log).lines().map(|it| serde_json::from_str(it).unwrap()).collect())
    }

    /// Has the agent's own command line add `notes`.
    fn add_notes(&self, command: &str) {
        let words = command.split(' ').chain(self.notes.iter().map(String::as_str));
        self.offline(&words.collect::<Vec<_>>(), &[]);
    }

    /// Has the model call every tool. Gives those that ran, and the model's last request.
    fn try_tools(&self, command: &str, prefix: &str) -> (Vec<Value>, String) {
        let earlier = self.world.received("notes", "tools/call").len();
        let words: Vec<_> = command.split(' ').collect();
        let (output, requests) = self.offline(&words, &TOOLS.map(|tool| format!("{prefix}{tool}")));
        let (first, last) = (&requests[0]["tools"], requests.last().unwrap().to_string());
        assert_contains(first, &format!("{}whoami", prefix.rsplit(' ').next().unwrap()));
        println!("{output:#?}");
        let calls = self.world.received("notes", "tools/call").split_off(earlier);
        (calls.iter().map(|call| call["params"]["name"].clone()).collect(), last)
    }

    /// The agent can call the same tools before and after moving in, and gets its files back.
    fn move_in_and_out(
        &self,
        client: &str,
        command: &str,
        prefixes: [&str; 2],
        files: &[PathBuf],
        ran: &[&str],
    ) -> String {
        let Self { world, .. } = self;
        assert_eq!(self.try_tools(command, prefixes[0]).0, ran);
        let before: Vec<_> = files.iter().map(|file| world.read(file)).collect();

        world.bare(&["import"]).run().ok();
        let report = world.bare(&["connect", client, "--replace", "--json"]).run().ok().json();
        assert_eq!(report["duplicates"][0]["removed"], true, "{report:#}");
        let (called, request) = self.try_tools(command, prefixes[1]);
        assert_eq!(called, ran);
        // What `whoami` answered has reached the model.
        assert_contains(request.replace('\\', ""), &format!("\"cwd\": {}", json!(world.project)));
        self.check_history(ran);
        // The agent has left the asking to kitbag. Unattended, one that shows forms dismisses it.
        let shows_forms = ["claude-code", "codex"].contains(&client);
        assert_contains(&request, if shows_forms { "did not approve" } else { "nobody approved" });
        let tools = serde_json::from_str::<Value>(&request).unwrap()["tools"].take();
        assert_lacks(tools, "notes__env");

        world.bare(&["disconnect", client]).run().ok();
        for (file, before) in files.iter().zip(before) {
            if file.ends_with(".claude.json") {
                // Claude Code writes this one at every run.
                let before: Value = serde_json::from_str(&before).unwrap();
                assert_eq!(read_json(world, file)["mcpServers"], before["mcpServers"]);
            } else {
                assert_eq!(world.read(file), before);
            }
        }
        request
    }

    /// The agent's host on stdio has recorded each call that ran, and nothing that it carried.
    fn check_history(&self, ran: &[&str]) {
        let history = self.world.bare(&["history", "--json"]).run().ok().json();
        let calls = history["calls"].as_array().unwrap();
        let (succeeded, others): (Vec<_>, Vec<_>) =
            calls.iter().partition(|it| it["outcome"] == "ok");
        let exposed: Vec<_> = ran.iter().map(|tool| format!("notes__{tool}")).collect();
        assert_eq!(names(succeeded), exposed);
        assert!(others.iter().all(|call| call["name"] == "notes__drop"), "{history:#}");
        for call in calls {
            assert!(call["client"].is_string() && call.get("arguments").is_none(), "{call}");
            assert_eq!(call["toolkit"], "notes");
        }
        let received = self.world.received("notes", "tools/call");
        assert_contains(received.last().unwrap(), "words-of-the-model");
        assert_lacks(&history, "words-of-the-model");
        assert_lacks(&history, "t0ken-of-the-shell");
    }

    fn extend(&self, file: &PathBuf, more: Value) {
        let mut settings = read_json(&self.world, file);
        settings.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        self.world.write(file, format!("{settings:#}\n"));
    }
}

/// `whoami` repeats the toolkit's variables, so the marker shows that the shell's token has reached it.
#[track_caller]
fn assert_token_arrived_and_is_masked(request: &str) {
    assert_contains(request, "[masked by kitbag: NOTES_TOKEN]");
    assert_lacks(request, "t0ken-of-the-shell");
}

#[test]
#[ignore = "needs the real agents, and a network namespace"]
fn claude_code() {
    let setup = Setup::new(&[
        ("ANTHROPIC_BASE_URL", MODEL),
        ("ANTHROPIC_API_KEY", "dummy"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        ("ENABLE_TOOL_SEARCH", "false"),
    ]);
    setup.add_notes("claude mcp add --scope user notes --");
    let rules =
        json!({"allow": ["mcp__notes"], "deny": ["mcp__notes__env"], "ask": ["mcp__notes__drop"]});
    let home = &setup.world.home;
    let settings = setup
        .world
        .write(home.join(".claude/settings.json"), json!({"permissions": rules}).to_string());
    let (files, prefixes) =
        ([settings, home.join(".claude.json")], ["mcp__notes__", "mcp__kitbag__notes__"]);
    let request = setup.move_in_and_out(
        "claude-code",
        "claude -p hi --permission-mode default",
        prefixes,
        &files,
        &["whoami"],
    );
    let variable = format!("\"CLAUDE_PROJECT_DIR\": {}", json!(setup.world.project));
    assert_contains(request.replace('\\', ""), &variable);
    for first_sentence in ["This is maps.", "This is tides.", "Notes are kept by date."] {
        assert_contains(&request, first_sentence);
    }
}

#[test]
#[ignore = "needs the real agents, and a network namespace"]
fn codex() {
    let setup = Setup::new(&[("MOCK_KEY", "dummy")]);
    let provider = format!(
        "model = 'mock'\nmodel_provider = 'mock'\n\n[model_providers.mock]\nname = 'mock'\n\
         base_url = '{MODEL}/v1'\nwire_api = 'responses'\nenv_key = 'MOCK_KEY'\n"
    );
    let file = setup.world.write(setup.world.home.join(".codex/config.toml"), provider);
    setup.add_notes("codex mcp add notes --");
    let rules = "env_vars = ['NOTES_TOKEN']\ndisabled_tools = ['env']\ntool_timeout_sec = 900\n\
                 default_tools_approval_mode = 'approve'\ntools.drop.approval_mode = 'prompt'\n";
    setup.world.write(&file, setup.world.read(&file) + rules);
    let prefixes = ["mcp__notes ", "mcp__kitbag notes__"];
    let request = setup.move_in_and_out(
        "codex",
        "codex exec --skip-git-repo-check hi",
        prefixes,
        &[file],
        &["whoami"],
    );
    assert_token_arrived_and_is_masked(&request);
}

#[test]
#[ignore = "needs the real agents, and a network namespace"]
fn gemini_cli() {
    let setup = Setup::new(&[
        ("GOOGLE_GEMINI_BASE_URL", MODEL),
        ("GEMINI_API_KEY", "dummy"),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    ]);
    setup.add_notes("gemini mcp add --scope user --trust --env API_TOKEN=$NOTES_TOKEN notes");
    let file = setup.world.home.join(".gemini/settings.json");
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "tools": {"exclude": ["mcp_notes_env"]},
    });
    setup.extend(&file, settings);
    let policy =
        "[[rule]]\nmcpName = 'notes'\ntoolName = 'drop'\ndecision = 'ask_user'\npriority = 500\n";
    setup.world.write(file.with_file_name("policies/mine.toml"), policy);
    let prefixes = ["mcp_notes_", "mcp_kitbag_notes__"];
    let request = setup.move_in_and_out(
        "gemini",
        "gemini -m gemini-2.5-flash -p hi",
        prefixes,
        &[file],
        &["whoami"],
    );
    assert_token_arrived_and_is_masked(&request);
}

#[test]
#[ignore = "needs the real agents, and a network namespace"]
fn opencode() {
    let setup = Setup::new(&[
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
        ("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1"),
        ("npm_config_offline", "true"),
    ]);
    setup.add_notes("opencode mcp add notes --env API_TOKEN={env:NOTES_TOKEN} --");
    let file = setup.world.home.join(".config/opencode/opencode.jsonc");
    let options = json!({"baseURL": format!("{MODEL}/v1"), "apiKey": "dummy"});
    let provider =
        json!({"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}});
    let rules = json!({"notes_*": "ask", "notes_whoami": "allow", "notes_env": "deny"});
    setup.extend(
        &file,
        json!({"provider": {"mock": provider}, "model": "mock/m", "permission": rules}),
    );
    let request = setup.move_in_and_out(
        "opencode",
        "opencode run hi",
        ["notes_", "kitbag_notes__"],
        &[file],
        &["whoami"],
    );
    assert_token_arrived_and_is_masked(&request);
}

#[test]
#[ignore = "needs the Inspector, and a network namespace"]
fn the_inspector_finds_nothing_wrong_in_either_era() {
    let setup = Setup::new(&[]);
    setup.world.bare(&["remove", "stuck", "--yes"]).run().ok();
    setup.world.bare(&["add", "notes", "--"]).args(&setup.notes).run().ok();
    for era in ["legacy", "modern"] {
        let inspect = |more: &[&str]| {
            let start = [
                "mcp-inspector",
                "--cli",
                env!("CARGO_BIN_EXE_kitbag"),
                "serve",
                "--protocol-era",
                era,
            ];
            setup.offline(&[&start[..], more].concat(), &[]).0.json()
        };
        assert_contains(inspect(&["--method", "tools/list", "--strict"]), "notes__drop");
        assert_contains(
            inspect(&["--method", "tools/call", "--tool-name", "notes__drop"]),
            "notes:drop",
        );
    }
}
