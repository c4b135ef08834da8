use std::fs;

use super::*;
use crate::platform::links::symlink;
use crate::platform::testing::{can_make_links, skip_without_links};

const SCRIPT: &str = "# /// script\n# dependencies = [\"mcp\"]\n# ///\n";

#[test]
fn the_first_of_a_name_wins() {
    let home = Home::with(&[
        ("core/toolkits/b/package.json", "{}"),
        ("core/toolkits/a/package.json", "{}"),
        ("core/settings.json", r#"{"servers": {"z": {"command": "z"}, "a": {"command": "a"}}}"#),
        ("app/.ciri/toolkits/z/package.json", "{}"),
        ("app/.ciri/settings.json", r#"{"toolkits": {"b": {"enabled": false}, "c": {}}}"#),
    ]);
    assert_eq!(
        verdicts(&home.plan()),
        "a:run b:run z:run a:shadowed z:shadowed b:shadowed c:broken"
    );
}

#[test]
fn what_is_no_toolkit_is_skipped_in_silence() {
    let home = Home::with(&[
        ("core/toolkits/.hidden/package.json", "{}"),
        ("core/toolkits/node_modules/package.json", "{}"),
        ("core/toolkits/README.md", ""),
        ("core/toolkits/removed/node_modules/a.js", ""),
        ("core/toolkits/removed/.env", ""),
        ("core/toolkits/my café/package.json", "{}"),
        ("elsewhere/package.json", "{}"),
    ]);
    let plan = home.plan();
    assert_eq!(verdicts(&plan), "my café:run");
    assert_eq!(plan.warnings, [""; 0]);

    skip_without_links!();
    symlink(home.path("elsewhere"), home.path("core/toolkits/linked")).unwrap();
    let plan = home.plan();
    assert_eq!(verdicts(&plan), "linked:run my café:run");
    assert_eq!(plan.warnings, [""; 0]);
}

fn folder(files: &[(&str, &str)]) -> Home {
    let home = Home::with(&[]);
    for (name, text) in files {
        home.write(&format!("core/toolkits/a/{name}"), text);
    }
    home
}

#[test]
fn the_entry_point_is_inferred_by_rule() {
    let file = |name: &str| Program::Python(PythonEntry::File(name.into()));
    let script = |name: &str| Program::Python(PythonEntry::Script(name.into()));
    let listed = ("requirements.txt", "");
    let project = ("pyproject.toml", "[project]\nname='a_b'\nscripts={cli='a:b', a-b='a:c'}");
    let server = "from mcp.server import Server\nServer('a')";
    for (files, program) in [
        (&[project, ("main.py", ""), ("server.py", "")][..], file("server.py")),
        (&[listed, ("main.py", ""), ("src/main.py", "")], file("src/main.py")),
        (&[project, ("app.py", server)], script("a-b")),
        (&[("pyproject.toml", "[tool.poetry.scripts]\ngo='a:b'")], script("go")),
        (&[listed, ("a.py", "import os, fastmcp"), ("b.py", "import mcpx")], file("a.py")),
        (
            &[listed, ("a.py", server), ("ask.py", "import mcp"), ("test_a.py", server)],
            file("a.py"),
        ),
        (&[listed, ("src/app.py", server)], file("src/app.py")),
        (&[listed, ("src/pkg/server.py", ""), ("tests/main.py", "")], file("src/pkg/server.py")),
        (&[("weather.py", SCRIPT)], file("weather.py")),
        (&[("chore.py", SCRIPT), listed, ("package.json", "{}")], Program::Node),
    ] {
        assert_eq!(folder(files).launch().program, program, "{files:?}");
    }
}

#[test]
fn a_folder_that_cannot_run_says_why() {
    let listed = ("requirements.txt", "");
    for (files, says) in [
        (&[("server.py", "")][..], "add a pyproject.toml"),
        (&[listed, ("a.py", "import mcp"), ("b.py", "import mcp")], "any of a.py, b.py"),
        (&[("pyproject.toml", "[project]\nname = \"a\n")], "pyproject.toml:2:"),
        (&[("package.json", "{\n\"a\": 1\n\"b\": 2}")], "package.json:"),
        (&[("package.json", "```json\n{}\n```")], "remove the ```"),
        (&[("package.json", "{}"), ("toolkit.json", "")], "toolkit.json is empty"),
        (&[("package.json", "{}"), (".env", "A=1\nhunter2")], ".env:2:"),
    ] {
        let error = folder(files).error();
        assert!(error.contains(says) && error.contains("hint:"), "{error}");
    }
}

#[test]
fn the_version_is_the_manifests() {
    for (manifest, text, version) in [
        ("package.json", "{}", "0.1.0"),
        ("package.json", r#"{"version": "v1.2.3"}"#, "1.2.3"),
        ("pyproject.toml", "[project]\nversion = '2.0.0rc1'", "2.0.0rc1"),
        ("pyproject.toml", "[tool.poetry]\nversion = '1.0'", "1.0"),
        ("toolkit.json", r#"{"command": "a", "version": 1.10}"#, "1.10"),
    ] {
        assert_eq!(folder(&[(manifest, text), ("main.py", "")]).spec().version, version);
    }
}

#[test]
fn settings_configure_a_folder_over_its_toolkit_json() {
    let home = Home::with_entry(r#"{"args": ["new"], "enabled": true, "cwd": "data"}"#);
    let own = r#"{"command": "./run", "args": ["old"], "disabled": true, "build": ["make"]}"#;
    home.write("app/.ciri/toolkits/a/toolkit.json", own);
    let launch = home.launch();
    let run = home.path("app/.ciri/toolkits/a/run").display().to_string();
    assert_eq!((launch.program, launch.cwd), (Program::Command(run), home.path("app/data")));
    assert_eq!((launch.args, launch.build), (vec!["new".into()], Some(vec!["make".into()])));
}

#[test]
fn a_broken_folder_can_be_disabled() {
    let home = Home::with_entry(r#"{"disabled": true}"#);
    home.write("app/.ciri/toolkits/a/package.json", "{");
    assert_eq!(verdicts(&home.plan()), "a:disabled");
}

#[test]
fn a_found_project_counts_only_once_trusted() {
    let settings = r#"{"toolkits": {"a": {"command": "a"}}, "kitbag": {"profiles": {"p": []}}}"#;
    let home = Home::with(&[("app/src/main.rs", "")]);
    let mut harnesses = home.locate(&Selection::default(), "app/src");
    assert_eq!(verdicts(&harnesses.read()), "");

    home.write("app/.ciri/settings.json", settings);
    let (plan, trust) = (harnesses.read(), Trust::new(&home.dirs()));
    assert_eq!((&*verdicts(&plan), plan.options.profiles.len()), ("a:untrusted", 0));
    assert!(plan.inputs.contains(&trust.file(&home.path("app"))));
    assert_eq!(harnesses.identity(), home.named().identity());

    let mut granted = home.path("app/src/..");
    if can_make_links() {
        granted = home.path("alias");
        symlink(home.path("app"), &granted).unwrap();
    }
    trust.grant(&granted).unwrap();
    let plan = harnesses.read();
    assert_eq!((&*verdicts(&plan), plan.options.profiles.len()), ("a:run", 1));
    assert_eq!(trust.list(), [home.path("app")]);
}

#[test]
fn a_link_to_a_trusted_harness_borrows_no_trust() {
    skip_without_links!();
    let home = Home::with_entry(r#"{"command": "./run"}"#);
    Trust::new(&home.dirs()).grant(&home.path("app")).unwrap();
    fs::create_dir(home.path("clone")).unwrap();
    symlink(home.path("app/.ciri"), home.path("clone/.ciri")).unwrap();
    assert_eq!(verdicts(&home.locate(&Selection::default(), "clone").read()), "a:untrusted");
}

#[test]
fn only_a_harness_that_kitbag_makes_is_trusted_for_that() {
    let home = Home::with(&[("clone/.ciri/settings.json", "{}")]);
    let fresh = home.locate(&Selection::default(), "app");
    assert_eq!(fresh.target(false).unwrap().scope, Scope::Core);
    let named = |root| {
        home.locate(&Selection { project: Some(home.path(root)), ..Selection::default() }, root)
    };
    assert_eq!(named("app").target(false).unwrap().folder, Some(home.path("app/.ciri")));
    assert!(Trust::new(&home.dirs()).covers(&home.path("app")));
    assert_eq!(fresh.target(true).unwrap().settings, home.path("core/settings.json"));

    named("clone").target(false).unwrap();
    assert!(!home.locate(&Selection::default(), "clone").is_trusted());
}
