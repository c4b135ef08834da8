use std::path::MAIN_SEPARATOR;
use std::time::Duration;

use super::*;
use crate::platform::programs::SHELL;

#[test]
fn a_command_works_however_it_is_spelled() {
    for entry in [
        r#"{"command": "npx", "args": ["-y", "a b", 1],}"#,
        r#"{"command": "npx -y 'a b' 1"}"#,
        r#"{"command": "npx", "args": "-y ${SPACED} 1"}"#,
        r#"{"command": ["npx", "-y"], "args": ["a b", "1"], "type": "stdio"} // note
        "#,
    ] {
        let home = Home { variables: vec![("SPACED", "a b")], ..Home::with_entry(entry) };
        let launch = home.launch();
        assert_eq!(launch.program, Program::Command("npx".into()));
        assert_eq!(launch.args, ["-y", "a b", "1"]);
    }
}

#[test]
fn paths_start_at_the_project_or_at_home() {
    let home = Home::with_entry(
        r#"{"command": "./my tools/run", "args": ["~/a", "~b", "${workspaceFolder}"],
            "sandbox": {"read": ["data"], "write": "~", "network": [443]}}"#,
    );
    let (launch, text) = (home.launch(), |name| home.path(name).display().to_string());
    assert_eq!(launch.program, Program::Command(text("app/my tools/run")));
    assert_eq!(launch.args, [text("") + "/a", "~b".into(), text("app")]);
    assert_eq!(launch.cwd, home.path("app"));
    let sandbox = home.spec().sandbox.clone().unwrap();
    assert_eq!((sandbox.read, sandbox.write), (vec![home.path("app/data")], vec![home.path("")]));
    assert_eq!(sandbox.network, Network::Ports(vec![443]));
}

#[test]
fn a_bad_entry_names_its_line_and_a_way_out() {
    for (entry, says) in [
        (r#""npx""#, "must be an object"),
        (r#"{"args": []}"#, "no `command` or `url`"),
        (r#"{"command": ""}"#, "`command` must be"),
        (r#"{"command": "a", "args": [{}]}"#, "`args` must be a list"),
        (r#"{"command": "cd a && b"}"#, &*format!(r#""command": "{}""#, SHELL[0])),
        (r#"{"command": "KEY=hunter2 a"}"#, r#""env""#),
        (r#"{"command": "a", "env": ["KEY=hunter2"]}"#, "`env` must be an object"),
        (r#"{"command": "a", "env": {"A": "${NOPE}"}}"#, "`NOPE` is not set"),
        (r#"{"command": "a", "envFile": "gone"}"#, &*format!("app{MAIN_SEPARATOR}gone")),
        (r#"{"command": "a", "callTimeout": "soon"}"#, "\"10m\""),
        (r#"{"command": "a", "concurrency": 0}"#, "above zero"),
        (r#"{"command": "a", "includeTools": ["["]}"#, "pattern"),
        (r#"{"command": "a", "type": "sse"}"#, "needs a `url`"),
        (r#"{"command": "a", "sandbox": {"network": [70000]}}"#, "TCP ports"),
        (r#"{"command": "a", "sandbox": {"network": ["a.test", 443]}}"#, "a port alone"),
        (r#"{"command": "a", "sandbox": {"network": ["pg://me:hunter2@a.test"]}}"#, "URL"),
        (r#"{"url": "ftp://me:hunter2@host"}"#, "http or https"),
        (r#"{"url": "http://host", "headers": {"A": "hunter2\nb"}}"#, "cannot be sent"),
    ] {
        let error = Home::with_entry(entry).error();
        let complete = [says, "settings.json:2:", "hint:"].iter().all(|part| error.contains(part));
        assert!(complete && !error.contains("hunter2"), "{entry}: {error}");
    }
}

#[test]
fn a_name_that_could_mislead_is_refused_alone() {
    let entries = ["../x", "kitbag", "", "a\\u001b", "owner/server"]
        .map(|name| format!(r#""{name}": {{"command": "a"}}"#));
    let settings = format!(r#"{{"mcpServers": {{{}}}}}"#, entries.join(","));
    let plan = Home::with(&[("core/settings.json", &settings)]).plan();
    assert_eq!(
        verdicts(&plan),
        "../x:broken kitbag:broken :broken a\u{1b}:broken owner/server:run"
    );
    assert!(spec(&plan.entries[4]).key.starts_with("owner_server-"));
}

#[test]
fn an_unknown_key_is_a_warning_with_the_nearest() {
    let home = Home::with_entry(r#"{"command": "a", "idleTimout": 1, "callTimeout": "1m"}"#);
    assert!(home.plan().entries[0].warnings[0].ends_with("did you mean `idleTimeout`?"));
    assert_eq!(home.spec().lifecycle.call_timeout, Duration::from_secs(60));
}

#[test]
fn names_are_looked_up_from_near_to_far() {
    let mut home = Home::with_entry(
        r#"{"command": "a", "args": ["${A}", "${B}", "${C}", "${D}"], "env": {"A": "own-${A}"}}"#,
    );
    home.variables = vec![("A", "process"), ("B", "process")];
    home.write("app/.ciri/.env", "A=project\nB=project\nC=project");
    home.write("core/.env", "A=core\nB=core\nC=core\nD=core");
    assert_eq!(home.launch().args, ["own-process", "process", "project", "core"]);
    assert_eq!(home.launch().env.len(), 1);

    home.write("app/.ciri/.env", "ONLY_HERE=1");
    home.write("core/settings.json", r#"{"toolkits": {"c": {"command": "${ONLY_HERE}"}}}"#);
    assert!(home.error().contains("`ONLY_HERE` is not set"));
}

#[test]
fn later_sources_of_variables_win() {
    let mut home =
        Home::with_entry(r#"{"envFile": "x.env", "env": {"C": 8080}, "inheritEnv": ["K*"]}"#);
    home.variables = vec![("KEY", "1"), ("OTHER", "1"), ("PATH", "/bin"), ("KITBAG_TOKEN", "1")];
    home.write("app/.ciri/toolkits/a/package.json", "{}");
    home.write("app/.ciri/toolkits/a/.env", "A=dot\nB=dot\nC=dot");
    home.write("app/x.env", "B=file\nC=file");
    let launch = home.launch();
    assert_eq!(launch.env.values().collect::<Vec<_>>(), ["dot", "file", "8080"]);
    assert_eq!(launch.inherited.keys().collect::<Vec<_>>(), ["KEY", "PATH"]);
    assert!(home.plan().inputs.contains(&home.path("app/x.env")));
}

#[test]
fn a_container_client_is_recognised_behind_every_wrapper() {
    for (command, gets_variables, is_isolated) in [
        ("docker run image", true, false),
        ("sh -c 'docker run image'", true, false),
        ("dash -c 'docker run image'", true, false),
        ("nice -n 5 docker run image", true, false),
        ("nohup /usr/bin/podman run image", true, false),
        ("timeout 60 docker run image", true, false),
        ("timeout 60 server --runtime docker", true, true),
        ("timeout 60 server", false, true),
        ("server docker run", false, true),
    ] {
        let mut home = Home::with_entry(&format!(r#"{{"command": "{command}"}}"#));
        home.variables = vec![("DOCKER_HOST", "unix:///engine.sock")];
        let launch = home.launch();
        assert_eq!(launch.inherited.contains_key("DOCKER_HOST"), gets_variables, "{command}");
        assert_eq!(launch.isolate, is_isolated, "{command}");
    }
}

#[test]
fn the_port_is_left_for_each_start_to_choose() {
    let entry = r#"{"command": "a", "args": ["${PORT}"], "url": "http://localhost:${PORT}/sse"}"#;
    let home = Home { variables: vec![("PORT", "80")], ..Home::with_entry(entry) };
    assert_eq!(home.launch().args, [Spec::PORT]);
    assert_eq!(home.spec().remote.as_ref().unwrap().url, "http://localhost:${PORT}/sse");
}

#[test]
fn secrets_are_gathered_from_everywhere() {
    let home = Home::with_entry(
        r#"{"command": "a", "args": ["--token", "in-args", "${X}"], "env": {"API_KEY": "in-env"},
            "url": "https://me:in-user@host/?token=in-query", "oauth": {"clientSecret": "in-oauth"},
            "headers": {"Authorization": "Bearer in-header", "Accept": "text/plain"}}"#,
    );
    home.write("core/.env", "X=in-the-dotenv");
    let line = "in-args in-env in-user in-query in-oauth in-header in-the-dotenv text/plain";
    assert_eq!(home.spec().secrets.mask(line), "*** *** *** *** *** *** *** text/plain");
}

#[test]
fn the_last_good_content_outlasts_a_bad_save() {
    let home = Home::with(&[("core/settings.json", "")]);
    let mut harnesses = home.named();
    for (saved, entries, faults) in [
        ("", "", 1),
        (r#"{"toolkits": {"a": {"command": "a"}}}"#, "a:run", 0),
        (r#"{"toolkits": {"a": {"comm"#, "a:broken", 1),
        ("", "a:broken", 1),
        (r#"{"toolkits": []}"#, "a:broken", 1),
        ("// Only the comment at its top was saved.", "a:broken", 1),
        ("{}", "", 0),
    ] {
        home.write("core/settings.json", saved);
        let plan = harnesses.read();
        assert_eq!((&*verdicts(&plan), plan.faults.len()), (entries, faults), "{saved}");
    }
}

#[test]
fn a_lone_file_brings_no_harness() {
    let home = Home::with(&[
        ("app/.vscode/mcp.json", r#"{"servers": {"a": {"command": "${workspaceFolder}/a"}}}"#),
        ("core/toolkits/b/package.json", "{}"),
    ]);
    let selection = Selection { config: Some(".vscode/mcp.json".into()), ..Selection::default() };
    let plan = home.locate(&selection, "app").read();
    assert_eq!(verdicts(&plan), "a:run");
    let launch = spec(&plan.entries[0]).launch.clone().unwrap();
    assert_eq!(launch.program, Program::Command(home.path("app/a").display().to_string()));
    assert_eq!(launch.cwd, home.path("app/.vscode"));
}

#[test]
fn deep_nesting_is_refused() {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + &close.repeat(depth);
    let entry = |key, value| Home::with_entry(&format!(r#"{{"command": "a", "{key}": {value}}}"#));
    assert_eq!(entry("args", nested("[", "]", 100_000)).plan().faults.len(), 1);
    assert!(entry("args", nested("[", "]", 500)).error().contains("`args` must be"));
    assert!(
        entry("pinTools", format!("{:?}", nested("{a,", "}", 100_000))).error().contains("512")
    );
}

#[test]
fn a_values_file_lends_only_what_is_asked_for() {
    let mut home =
        Home::with_entry(r#"{"command": "a", "valuesFile": ".env", "env": {"A": "${A}"}}"#);
    home.variables = vec![("A", "process")];
    home.write("app/.env", "A=the-values_file-value\nsource other.sh\nB=2");
    assert_eq!(home.launch().env, [("A".into(), "the-values_file-value".into())].into());
    assert_eq!(home.spec().secrets.mask("the-values_file-value"), "***");
    assert!(home.plan().warnings[0].contains(".env:2:"));
}
