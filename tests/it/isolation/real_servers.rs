//! Real servers under isolation, with no settings beyond their entries.

use std::fs;

use super::*;

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem@2026.8.31";

fn npx(args: Value) -> Value {
    json!({"command": "npx", "args": args})
}

fn uvx(args: Value) -> Value {
    json!({"command": "uvx", "args": args})
}

fn all_install_and_work_in(harness: fn(&World) -> std::path::PathBuf) {
    let world = World::new();
    let harness = harness(&world);
    let chromium = world.program("sh").args(["-c", "command -v chromium"]).run().ok().stdout;
    let browser = json!({"browser": {"launchOptions": {
        "executablePath": chromium.trim(),
        "args": ["--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server", "--disable-quic"],
    }}});
    let browser = world.write("../browser.json", browser.to_string());
    let servers = json!({
        "files": npx(json!(["-y", FILESYSTEM, world.root])),
        "memory": npx(json!(["-y", "@modelcontextprotocol/server-memory@2026.8.31"])),
        "everything": npx(json!(["-y", "@modelcontextprotocol/server-everything@2026.8.31"])),
        "browser": npx(json!(["-y", "@playwright/mcp@0.0.83", "--headless", "--config", browser])),
        "git": uvx(json!(["mcp-server-git@2026.10.19"])),
        "time": uvx(json!(["mcp-server-time@2026.10.19"])),
        "sqlite": uvx(json!(["--with", "mcp<2", "mcp-server-sqlite@2025.4.25"])),
    });
    world.write(harness.join("settings.json"), json!({"mcpServers": servers}).to_string());
    world.copy_folder(&fixture("fastmcp"), &harness.join("toolkits/py"));
    let of_python = world.write(harness.join("toolkits/py/.env"), "GREETING=Ahoy\n");
    let shared = world.write(harness.join(".env"), format!("TOKEN={SECRET}\n"));
    let native = harness.join("toolkits/native");
    world.copy_folder(&fixture("node"), &native);
    world.replace(
        native.join("package.json"),
        r#""dependencies": {"#,
        r#""dependencies": {"bufferutil": "4.1.0","#,
    );
    // The compiler takes Node's headers from its own installation, and no prebuilt file is used.
    let node = world.program("node").args(["-p", "process.execPath"]).run().ok().stdout;
    let prefix = Path::new(node.trim()).ancestors().nth(2).unwrap().display();
    world.write(native.join(".npmrc"), format!("build-from-source=true\nnodedir={prefix}\n"));
    git(&world, &["init", "-q"]);

    User::Ordinary.command(&world, &["sync"]).run().ok();
    assert!(native.join("node_modules/bufferutil/build/Release/bufferutil.node").exists());
    let client = User::Ordinary.serve(&world);
    let entity = json!({"name": "kettle", "entityType": "thing", "observations": []});
    for (tool, arguments, expected) in [
        ("files__write_file", json!({"path": world.path("note"), "content": "text"}), "note"),
        ("memory__create_entities", json!({"entities": [entity]}), "kettle"),
        ("memory__read_graph", json!({}), "kettle"),
        ("everything__echo", json!({"message": "hello"}), "hello"),
        (
            "browser__browser_navigate",
            json!({"url": "data:text/html,<title>Shown</title>"}),
            "Shown",
        ),
        ("git__git_status", json!({"repo_path": world.project}), "note"),
        ("time__get_current_time", json!({"timezone": "UTC"}), "UTC"),
        ("sqlite__create_table", json!({"query": "CREATE TABLE notes (text)"}), "created"),
        ("sqlite__list_tables", json!({}), "notes"),
        ("py__greet", json!({"name": "Ada"}), "Ahoy, Ada!"),
        ("native__add", json!({"a": 2, "b": 3}), "5"),
    ] {
        assert_contains(client.call_text(tool, arguments), expected);
    }

    for secret in [&shared, &of_python] {
        world.write(secret, world.read(secret));
        let refusal = client.call_failure("files__read_text_file", json!({"path": secret}));
        assert_contains(&refusal, r#""isolate": false"#);
    }
    // Node reports this refusal as "no such file".
    let new_folder = json!({"path": harness.join("toolkits/new/src")});
    assert_contains(
        client.call_failure("files__create_directory", new_folder),
        r#""isolate": false"#,
    );
    for name in ["settings.json", "settings.local.json"] {
        let arguments = json!({"path": harness.join(name), "content": "{}"});
        assert_contains(client.call_failure("files__write_file", arguments), r#""isolate": false"#);
    }
}

#[test]
#[ignore = "needs user namespaces, Chromium and a C compiler"]
fn real_servers_install_and_work_in_a_project() {
    all_install_and_work_in(|world| world.path(".ciri"));
}

#[test]
#[ignore = "needs user namespaces, Chromium and a C compiler"]
fn real_servers_install_and_work_in_core() {
    all_install_and_work_in(|world| world.core.clone());
}

#[test]
#[ignore = "needs user namespaces"]
fn the_git_server_agrees_with_git_and_says_so_when_a_checkout_cannot_change_the_settings() {
    let world = World::new();
    world.settings(json!({"mcpServers": {"git": uvx(json!(["mcp-server-git@2026.10.19"]))}}));
    world.scripted("other", json!({}));
    world.write(".ciri/.gitignore", ".env\n");
    world.write(".ciri/.env", format!("TOKEN={SECRET}\n"));
    git(&world, &["init", "-q", "-b", "main"]);
    git(&world, &["add", "."]);
    git(&world, &["commit", "-qm", "Start"]);
    git(&world, &["branch", "old"]);
    let client = User::Ordinary.serve(&world);
    let call = |tool: &str, mut arguments: Value| {
        arguments["repo_path"] = json!(world.project);
        client.call(&format!("git__git_{tool}"), arguments)
    };
    let agrees =
        || assert_contains(text(&call("status", json!({}))), git(&world, &["status"]).trim());

    agrees();
    world.write(".ciri/settings.json", world.read(".ciri/settings.json") + "// edited\n");
    agrees();
    world.write(world.toolkit("other").join("README.md"), "new");
    fs::remove_file(world.toolkit("other").join("server.py")).unwrap();
    world.write(".ciri/.env", "TOKEN=another\n");
    agrees();
    git(&world, &["checkout", "--", ".ciri/toolkits"]);
    assert_ne!(call("add", json!({"files": [".ciri"]}))["isError"], true);
    assert_ne!(call("commit", json!({"message": "Edit"}))["isError"], true);
    assert_contains(git(&world, &["show", "HEAD:.ciri/settings.json"]), "// edited");
    agrees();

    call("create_branch", json!({"branch_name": "same"}));
    assert_ne!(call("checkout", json!({"branch_name": "same"}))["isError"], true);
    let refused = call("checkout", json!({"branch_name": "old"}));
    assert_eq!(refused["isError"], true);
    for part in [".ciri/settings.json", "other/README.md", r#""isolate": false"#] {
        assert_contains(
            refused["content"].as_array().unwrap().last().unwrap()["text"].as_str().unwrap(),
            part,
        );
    }
    assert_contains(world.read(".ciri/settings.json"), "// edited");
    agrees();
}
