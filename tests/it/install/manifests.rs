//! Folders and packages as their authors publish them.

use super::tiny_server;
use crate::support::*;

const SHOWS_ITS_INPUT: &str = "[...process.argv.slice(2), process.env.API_KEY ?? '-'].join(' ')";

#[test]
fn an_mcp_bundle_runs_as_its_manifest_says_and_gets_only_its_own_variables() {
    let mut world = World::new();
    let manifest = json!({
        "manifest_version": "0.3",
        "version": "2.1.0",
        "server": {
            "type": "node",
            "entry_point": "server/index.js",
            "mcp_config": {
                "command": "node",
                "args": ["${__dirname}${/}server/index.js", "--log", "${user_config.log}", "${user_config.dirs}"],
                "env": {"API_KEY": "${user_config.key}"},
            },
        },
        "user_config": {
            "key": {"type": "string", "required": true},
            "log": {"type": "file"},
            "dirs": {"type": "directory", "multiple": true, "default": ["${HOME}/a", "b"]},
        },
    });
    world.add("manifest.json", &manifest.to_string());
    world.add("server/index.js", &tiny_server(SHOWS_ITS_INPUT));
    world.set_env("API_KEY", "of-the-shell");
    assert_contains(world.sync_failure(), "set API_KEY in");
    world.add(".env", "API_KEY=k");
    assert_eq!(world.answer_of("a__say"), format!("{}/a b k", world.home.display()));
    assert_eq!(world.status("a")["version"], "2.1.0");
    assert_contains(world.bare(&["trust", "--yes"]).run().ok().all(), "server/index.js");

    let package = json!({"dependencies": {"bundled": "1"}, "scripts": {"build": "exit 1"}});
    world.add("package.json", &package.to_string());
    world.add("node_modules/bundled/index.js", "");
    world.add(".env", "API_KEY=k\nDIRS=c 'd e'\nLOG=x");
    assert_eq!(world.answer_of("a__say"), "--log x c d e k");
}

#[test]
fn a_server_json_gives_the_arguments_unless_the_entry_does() {
    let world = World::new();
    let arguments = json!([
        {"type": "positional", "value": "mcp"},
        {"type": "named", "name": "--root", "value": "{dir}/x", "variables": {"dir": {"default": "d"}}},
        {"type": "named", "name": "--quiet", "format": "boolean", "value": "true"},
        {"type": "named", "name": "--port"},
        {"type": "positional", "valueHint": "team", "isRequired": true},
    ]);
    let packages =
        json!([{"registryType": "oci"}, {"registryType": "npm", "packageArguments": arguments}]);
    world.add("server.json", &json!({"packages": packages}).to_string());
    world.add("manifest.json", "a web app's own, and not even JSON");
    world.add("package.json", "{}");
    world.add("index.js", &tiny_server(SHOWS_ITS_INPUT));
    assert_contains(world.sync_failure(), "set TEAM in");
    world.add(".env", "TEAM=red");
    assert_eq!(world.answer_of("a__say"), "mcp --root d/x --quiet red -");
    world.settings(json!({"toolkits": {"a": {"args": ["own"]}}}));
    assert_eq!(world.answer_of("a__say"), "own -");
}

#[test]
fn a_fastmcp_json_names_the_server_its_dependencies_and_its_variables() {
    let world = World::new();
    let requirements = std::fs::read_to_string(fixture("clients/requirements.txt")).unwrap();
    let manifest = json!({
        "source": {"path": "app/tools.py", "entrypoint": "make"},
        "environment": {"dependencies": requirements.lines().collect::<Vec<_>>()},
        "deployment": {"transport": "http", "env": {"MODE": "${STAGE}-mode"}, "args": ["-v"]},
    });
    world.add("fastmcp.json", &manifest.to_string());
    world.add(".env", "STAGE=test");
    let server = r#"
import os, sys
from fastmcp import FastMCP

async def make():
    server = FastMCP("made")
    server.tool(lambda: os.environ["MODE"] + sys.argv[1], name="say")
    return server

if __name__ == "__main__":
    sys.exit("FastMCP never runs this")
"#;
    world.add("app/tools.py", server);
    assert_contains(world.answer_of("a__say"), "test-mode-v");
}

#[test]
fn a_folder_with_only_a_cargo_toml_is_built_and_served() {
    let world = World::with_a(json!({}), json!({}));
    let folder = world.toolkit("b");
    let manifest = "[package]\nname = 'b'\nversion = '0.3.0'\nedition = '2021'\n";
    world.write(folder.join("Cargo.toml"), manifest);
    let (python, server) = (tools::python(), world.toolkit("a").join("server.py"));
    let run = format!("std::process::Command::new({python:?}).arg({server:?}).status().unwrap();");
    world.write(folder.join("src/main.rs"), format!("fn main() {{ {run} }}"));
    assert_contains(world.answer_of("b__whoami"), "label");
    assert_eq!(world.status("b")["version"], "0.3.0");
}

#[test]
fn a_workspace_s_one_server_is_built_after_its_library_and_served() {
    let world = World::new();
    world.add("package.json", r#"{"private": true, "workspaces": ["packages/*"]}"#);
    let server = json!({
        "name": "server",
        "bin": "dist/cli.js",
        "dependencies": {"words": "*"},
        "scripts": {"build": "mkdir -p dist && cat ../words/built.js src/cli.js > dist/cli.js"},
    });
    world.add("packages/server/package.json", &server.to_string());
    world.add("packages/server/src/cli.js", &tiny_server("word"));
    let words =
        json!({"name": "words", "version": "1.0.0", "scripts": {"build": "cp word.txt built.js"}});
    world.add("packages/words/package.json", &words.to_string());
    world.add("packages/words/word.txt", "const word = 'built';\n");
    assert_eq!(world.answer_of("a__say"), "built");
}

#[test]
fn a_setup_py_s_console_script_is_served() {
    let world = World::new();
    let setup = "from setuptools import setup\n\
        setup(name='notes', version='1.4', packages=['notes'], install_requires=['six'],\n\
        entry_points={'console_scripts': ['notes-admin=notes.cli:admin', 'notes-mcp = notes.cli:run']})";
    world.add("setup.py", setup);
    world.add("notes/__init__.py", "");
    world.add("notes/cli.py", "import six\ndef run():\n    from . import serving");
    world.add("notes/serving.py", &scripted_source(&json!({"label": "from-setup"})));
    assert_contains(world.answer_of("a__whoami"), "from-setup");
}

#[test]
fn a_script_header_s_sources_are_followed() {
    let world = World::new();
    world.wheel("six", "99.0", "VERSION = 'local'");
    let wheel = world.wheels().join("six-99.0-py3-none-any.whl");
    let header = format!(
        "# /// script\n# dependencies = ['six']\n# [tool.uv.sources]\n# six = {{ path = {wheel:?} }}\n# ///\n"
    );
    let server = scripted_source(&json!({}));
    world.add(
        "server.py",
        &format!("{header}import six, sys\nsys.argv.append(six.VERSION)\n{server}"),
    );
    assert_contains(world.answer_of("a__whoami"), "[\"local\"]");
}

#[test]
fn a_replaced_wheel_is_installed_again() {
    let world = World::new();
    world.wheel("dep", "1.0", "VERSION = 'before'");
    let wheel = world.wheels().join("dep-1.0-py3-none-any.whl");
    world.add("requirements.txt", &format!("dep @ file://{}\n", wheel.display()));
    let server = scripted_source(&json!({}));
    world.add("server.py", &format!("import dep, sys\nsys.argv.append(dep.VERSION)\n{server}"));
    let client = world.serve_settled(Era::Legacy);
    assert_contains(client.whoami("a"), "before");

    world.wheel("dep", "1.0", "VERSION = 'replaced'");
    world.kitbag(&["sync"]).ok();
    assert_contains(client.whoami("a"), "replaced");
}

#[test]
fn uvx_runs_the_tool_that_uv_has_installed() {
    let mut world = World::new();
    let source = scripted_source(&json!({"label": "installed"}));
    world.wheel("tool", "1.0", &format!("{source}\nrun = lambda: None"));
    let wheel = world.wheels().join("tool-1.0-py3-none-any.whl");
    world.set_env("UV_OFFLINE", "1");
    world.program("uv").args(["tool", "install"]).arg(wheel).run().ok();
    world.settings(json!({"toolkits": {"a": {"command": "uvx", "args": ["tool"]}}}));
    assert_contains(world.answer_of("a__whoami"), "installed");
    assert_eq!(world.times("a", "installing"), 0);
}

#[test]
fn a_scope_s_registry_in_npm_s_global_settings_is_asked() {
    let mut world = World::new();
    let registry = format!("http://127.0.0.1:{}/", free_port());
    let settings = format!("@acme:registry={registry}\nfetch-retries=0\n");
    world.write(world.root.join("prefix/etc/npmrc"), settings);
    world.settings(json!({"toolkits": {"a": {"command": "npx", "args": ["-y", "@acme/notes"]}}}));
    world.env.retain(|name, _| !name.eq_ignore_ascii_case("npm_config_globalconfig"));
    let own = world.write("../npmrc", format!("prefix={}", world.root.join("prefix").display()));
    let closed = format!("http://127.0.0.1:{}/", free_port());
    world.env.retain(|name, _| !name.eq_ignore_ascii_case("npm_config_registry"));
    world.set_env("npm_config_registry", closed);
    world.set_env("npm_config_userconfig", &own);
    assert_contains(world.sync_failure(), &registry);
    world.write(own, "");
    world.set_env("NPM_CONFIG_PREFIX", world.root.join("prefix"));
    assert_contains(world.sync_failure(), &registry);
}

#[test]
fn a_package_s_own_version_is_shown_and_a_new_one_is_a_reload() {
    let world = World::new();
    let env = json!({"UV_NO_INDEX": "1", "UV_FIND_LINKS": world.wheels()});
    for (version, package, outcome) in [("1.0", "tool@1.0", "added"), ("2.0", "tool", "reloaded")] {
        world.wheel(
            "tool",
            version,
            &format!("{}\nrun = lambda: None", scripted_source(&json!({}))),
        );
        let uvx = json!({"command": "uvx", "args": [package], "env": env});
        world.settings(json!({"toolkits": {"a": uvx}}));
        assert_eq!(world.kitbag(&["sync", "--json"]).ok().json()[outcome], json!(["a"]));
        assert_eq!(world.status("a")["version"], version);
    }
    world.settings(json!({"toolkits": {"b": {"command": "npx", "args": ["-y", "@a/b@3.1.4"]}}}));
    assert_eq!(world.status("b")["version"], "3.1.4");
}

#[test]
fn only_a_container_client_gets_its_connection_and_all_get_the_project_s_folder() {
    let mut world = World::new();
    let shown = "[process.env.DOCKER_HOST, process.env.CONTAINER_HOST, process.env.CLAUDE_PROJECT_DIR, process.cwd()]";
    let entry = |name: &str| {
        let program = format!("#!/usr/bin/env node\n{}", tiny_server(shown));
        let program = world.write_program(world.root.join(name), &program);
        json!({"command": program, "args": ["run"], "cwd": "${workspaceFolder}"})
    };
    let toolkits = json!({"toolkits": {"a": entry("docker"), "b": entry("other")}});
    world.write(world.core.join("settings.json"), toolkits.to_string());
    for name in ["DOCKER_HOST", "CONTAINER_HOST", "CLAUDE_PROJECT_DIR"] {
        world.set_env(name, &name[..2]);
    }
    assert_eq!(world.answer_of("a__say"), format!("DO,CO,CL,{}", world.project.display()));
    assert_eq!(world.answer_of("b__say"), format!(",,CL,{}", world.project.display()));
}
