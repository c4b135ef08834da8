//! Installing, reloading, renaming and removing toolkits' folders under a running host. These need
//! npm's and Python's registries.

use std::fs;

use crate::support::*;

/// A Python server with no `__main__` block, whose tool `say` gives the version of `six`.
const PYTHON_SERVER: &str = r#"
import json, sys
import six

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": "2025-06-18",
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "tiny", "version": "1"},
        },
        "tools/list": {"tools": [{"name": "say", "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"één 世界 {six.__version__}"}]},
    }
    if "id" in request:
        result = results.get(request["method"])
        outcome = {"result": result} if result else {"error": {"code": -32601, "message": "no"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **outcome}, ensure_ascii=False))
"#;

#[test]
fn a_node_folder_is_reloaded_under_load_and_can_be_renamed_and_removed() {
    let world = World::new();
    let manifest = |version: &str| {
        let build = "node build.cjs && chmod 755 dist/index.js";
        let manifest = json!({"dependencies": {"ms": version}, "scripts": {"build": build}});
        world.write(".ciri/toolkits/a/package.json", manifest.to_string());
    };
    // A child process works in the dependency's folder, which Windows then refuses to move.
    let source = |word: &str| {
        let start = format!(
            "const {{ version }} = require('ms/package.json');
             const cwd = require('node:path').dirname(require.resolve('ms'));
             require('node:child_process').spawn(process.execPath, ['-e', 'process.stdin.resume()'], {{ cwd }});
             process.stdin.on('end', () => process.exit());
             const words = `{word} ${{version}}`;\n"
        );
        world.write(".ciri/toolkits/a/src/server.js", start + &saying("words"));
    };
    let build = "require('node:fs').cpSync('src/server.js', 'dist/index.js')";
    world.write(".ciri/toolkits/a/build.cjs", build);
    manifest("2.1.2");
    source("first");

    let client = world.serve();
    assert_eq!(client.call("a__say", json!({})), "first 2.1.2");
    client.under_load("a__say", || {
        source("second");
        client.wait_for_answer("a__say", "second 2.1.2");
        manifest("2.1.3");
        client.wait_for_answer("a__say", "second 2.1.3");
    });

    world.kitbag(&["rename", "a", "b"]).ok();
    assert_eq!(client.call("b__say", json!({})), "second 2.1.3");
    world.kitbag(&["remove", "b", "--yes"]).ok();
    assert!(!world.path(".ciri/toolkits/b").exists());
    assert_eq!(world.status("b"), Value::Null);
}

#[test]
fn a_python_folder_is_reloaded_under_load_and_its_old_install_goes() {
    let world = World::new();
    world.write(".ciri/toolkits/a/server.py", PYTHON_SERVER);
    world.write(".ciri/toolkits/a/requirements.txt", "six==1.16.0\n");

    let client = world.serve();
    assert_eq!(client.call("a__say", json!({})), "één 世界 1.16.0");
    client.under_load("a__say", || {
        world.write(".ciri/toolkits/a/requirements.txt", "six==1.17.0\n");
        client.wait_for_answer("a__say", "één 世界 1.17.0");
    });
    wait_until("the old install to go", || environments_under(&world.home) == 1);
    world.kitbag(&["prune"]).ok();
    assert_eq!(client.call("a__say", json!({})), "één 世界 1.17.0");

    world.kitbag(&["remove", "a", "--yes"]).ok();
    wait_until("the last install to be pruned", || {
        world.kitbag(&["prune"]).ok();
        environments_under(&world.home) == 0
    });
}

fn environments_under(folder: &std::path::Path) -> usize {
    if folder.join("pyvenv.cfg").exists() {
        return 1;
    }
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| environments_under(&entry.path())).sum()
}
