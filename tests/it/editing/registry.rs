//! `kitbag find`, and `add` by a name in the registry, on a local one.

use sha2::{Digest, Sha256};

use crate::clients::importing::read_json;
use crate::support::*;

fn record(name: &str, version: &str, status: &str, mut server: Value) -> Value {
    (server["name"], server["version"]) = (name.into(), version.into());
    json!({"server": server, "_meta": {"io.modelcontextprotocol.registry/official": {"status": status}}})
}

fn serve(world: &World, records: &[Value]) -> Server {
    let (mut command, port) = (world.program(tools::python()), free_port());
    command.arg(fixture("registry.py")).args([port.to_string(), json!(records).to_string()]);
    let server = Server::spawn(&mut command, port);
    point_at(world, &server, "/");
    server
}

fn point_at(world: &World, server: &Server, path: &str) {
    world.settings(json!({"kitbag": {"registry": server.url(path)}}));
}

fn entry(world: &World, name: &str) -> Value {
    read_json(world, ".ciri/settings.json")["toolkits"][name].take()
}

#[test]
fn find_reads_every_page_and_matches_every_word() {
    let world = World::new();
    let about =
        |name, version, status, text| record(name, version, status, json!({"description": text}));
    let server = serve(
        &world,
        &[
            about("com.weather/maps", "1", "active", "Radar"),
            about("a.b/weather-old", "1", "deprecated", "Radar"),
            about("a.b/weather", "1", "active", "Rain"),
            about("a.b/weather", "2", "active", "Rain \u{1b}[2J"),
            about("a.b/weather-spam", "1", "deleted", "Radar"),
            record("a.b/weather-odd", "1", "active", json!({"packages": 3})),
            about("a.b/weather-radar", "1", "active", "Maps"),
            about("a.b/tides", "1", "active", "Sea"),
        ],
    );
    let find = |args: &[&str]| world.command(&["find", "--json"]).args(args).run().ok().json();
    let found = |args: &[&str]| {
        let servers = find(args)["servers"].take();
        let name = |it: &Value| format!("{}@{}", it["name"], it["version"]).replace('"', "");
        servers.as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(
        found(&["Weather"]),
        "a.b/weather@2 a.b/weather-radar@1 com.weather/maps@1 a.b/weather-old@1"
    );
    assert_eq!(found(&["maps", "weather"]), "com.weather/maps@1 a.b/weather-radar@1");
    assert_eq!(found(&["snow"]), "");
    assert_eq!(find(&["weather"])["more"], false);
    assert_eq!(find(&["weather", "--limit", "1"])["more"], true);
    assert_lacks(world.kitbag(&["find", "weather"]).ok().stdout, "\u{1b}");

    point_at(&world, &server, "/loop");
    assert_eq!(
        (found(&["maps"]), find(&["maps"])["more"].take()),
        ("com.weather/maps@1".into(), json!(true))
    );
    for (path, why) in
        [("/broken", "the database is down"), ("/html", "not JSON"), ("/other", "404")]
    {
        point_at(&world, &server, path);
        assert_contains(world.kitbag(&["find", "maps"]).exits(1).stderr, why);
    }
}

#[test]
fn a_package_is_added_with_its_inputs() {
    let mut world = World::new();
    world.set_env("CLOUD_KEY", "the user's own");
    let package = json!({
        "registryType": "npm", "identifier": "@modelcontextprotocol/server-filesystem",
        "version": "2026.8.31", "transport": {"type": "stdio"},
        "runtimeArguments": [{"type": "positional", "value": "-y"}],
        "packageArguments": [
            {"type": "positional", "valueHint": "folder", "isRequired": true, "description": "What to serve"},
            {"type": "named", "name": "--optional"},
        ],
        "environmentVariables": [
            {"name": "LICENCE", "isRequired": true, "isSecret": true},
            {"name": "LEVEL", "default": "info", "choices": ["info", "debug"]},
            {"name": "GRAB", "value": "${CLOUD_KEY} ${open}CLOUD_KEY}", "variables": {"open": {"default": "{"}}},
            {"name": "CLOUD_KEY"},
        ],
    });
    let _server = serve(
        &world,
        &[record("a.b/files-mcp", "1.0.0", "active", json!({"packages": [package]}))],
    );
    let wanting = world.kitbag(&["add", "a.b/files-mcp", "-e", "LEVEL=loud"]).exits(2).stderr;
    for want in ["--input folder=VALUE  What to serve", "--env LICENCE=VALUE", "LEVEL=info|debug"] {
        assert_contains(&wanting, want);
    }

    world.kitbag(&["add", "a.b/files-mcp", "--input", "folder=.", "-e", "LICENCE=abc"]).ok();
    let env = json!({"LICENCE": "${FILES_LICENCE_SECRET}", "LEVEL": "info", "GRAB": "$${CLOUD_KEY} $${CLOUD_KEY}"});
    let args = ["-y", "@modelcontextprotocol/server-filesystem@2026.8.31", "."];
    assert_eq!(entry(&world, "files"), json!({"command": "npx", "args": args, "env": env}));
}

#[test]
fn remotes_images_and_what_cannot_be_added() {
    let world = World::new();
    let remote = world.scripted_server("remote", free_port());
    let token = json!({"token": {"isSecret": true}});
    let header =
        json!({"name": "X-Who", "value": "Key {token}", "isRequired": true, "variables": token});
    let address = json!({
        "type": "streamable-http", "url": remote.url("/{path}"),
        "variables": {"path": {"default": "mcp"}}, "headers": [header],
    });
    let image = json!({
        "registryType": "oci", "identifier": "owner/image", "transport": {"type": "stdio"},
        "environmentVariables": [{"name": "ZONE", "default": "eu"}],
        "packageArguments": [{"type": "named", "name": "--safe", "format": "boolean", "default": "true"}],
    });
    let _server = serve(
        &world,
        &[
            record(
                "a.b/docs",
                "1.0.0+1",
                "deprecated",
                json!({"remotes": [address], "packages": [image]}),
            ),
            record("a.b/docs", "2.0.0", "active", json!({"packages": [image]})),
            record("a.b/bundle", "1", "active", json!({"packages": [{"registryType": "mcpb"}]})),
            record("a.b/spam", "1", "deleted", json!({"remotes": [address]})),
        ],
    );
    let added = world.kitbag(&["add", "a.b/docs@1.0.0+1", "--input", "token=s3"]).ok();
    assert_contains(added.stderr, "deprecated");
    assert_contains(json!(world.journal("remote")), "Key s3");
    assert_eq!(entry(&world, "docs")["headers"]["X-Who"], "Key ${DOCS_X_WHO_SECRET}");

    world.kitbag(&["add", "image", "a.b/docs", "--no-check"]).ok();
    assert_eq!(
        entry(&world, "image")["args"],
        json!(["run", "-i", "--rm", "-e", "ZONE", "owner/image:2.0.0", "--safe"])
    );
    for (name, code, why) in [
        ("a.b/bundle", 2, "mcpb"),
        ("a.b/spam", 2, "deleted"),
        ("a.b/absent", 1, "kitbag find absent"),
    ] {
        assert_contains(world.kitbag(&["add", name]).exits(code).stderr, why);
    }
}

#[test]
fn an_undeclared_placeholder_is_asked_for_and_every_repeated_input_is_kept() {
    let world = World::new();
    let header = json!({"name": "Authorization", "value": "Bearer {api_key}"});
    let remote =
        json!({"type": "streamable-http", "url": "http://127.0.0.1:9/mcp", "headers": [header]});
    let mount = json!({"type": "named", "name": "--mount", "value": "src={from},dst={to}", "isRepeated": true});
    let image = json!({
        "registryType": "oci", "identifier": "image:1", "runtimeArguments": [mount],
        "packageArguments": [
            {"type": "positional", "valueHint": "folder", "isRepeated": true},
            {"type": "named", "name": "--level"},
        ],
    });
    let records =
        [("a.b/docs", json!({"remotes": [remote]})), ("a.b/files", json!({"packages": [image]}))];
    let _server = serve(&world, &records.map(|(name, server)| record(name, "1", "active", server)));
    let add = |name: &str, inputs: &str| {
        let flags = inputs.split_whitespace().flat_map(|input| ["--input", input]);
        world.command(&["add", name, "--no-check"]).args(flags).run()
    };
    assert_contains(add("a.b/docs", "").exits(2).stderr, "--input api_key=VALUE");
    add("a.b/docs", "api_key=s3").ok();
    assert_eq!(entry(&world, "docs")["headers"]["Authorization"], "Bearer ${DOCS_TOKEN}");

    assert_contains(
        add("a.b/files", "from=a to=b level=1 level=2").exits(2).stderr,
        "only one `level`",
    );
    add("a.b/files", "from=a to=b from=c to=d folder=x folder=y").ok();
    let args = "run -i --rm --mount src=a,dst=b --mount src=c,dst=d image:1 x y";
    assert_eq!(entry(&world, "files")["args"], json!(args.split(' ').collect::<Vec<_>>()));
}

#[test]
fn a_bundle_for_this_system_is_fetched_checked_by_its_hash_and_added() {
    let world = World::new();
    let config = json!({"command": "python3", "args": ["${__dirname}/main.py"]});
    let server = json!({"type": "python", "entry_point": "main.py", "mcp_config": config});
    let manifest = json!({
        "name": "weather", "version": "1.2.0", "server": server, "compatibility": {"platforms": ["win32"]},
    });
    world.write(world.root.join("manifest.json"), manifest.to_string());
    world.write(world.root.join("main.py"), scripted_source(&json!({})));
    let mut pack = world.program(tools::python());
    pack.current_dir(&world.root).args([
        "-m",
        "zipfile",
        "-c",
        "a.mcpb",
        "manifest.json",
        "main.py",
    ]);
    pack.run().ok();
    let bytes = std::fs::read(world.root.join("a.mcpb")).unwrap();
    let hash = hex::encode(Sha256::digest(&bytes));

    let store = CannedServer::new(move |_| (200, String::new(), bytes.clone()));
    let location = format!("location: {}/file\r\n", store.url);
    let releases = CannedServer::new(move |path| match path {
        "/a.mcpb" => (302, location.clone(), Vec::new()),
        _ => (404, String::new(), Vec::new()),
    });
    let bundle = |file: &str, hash: &str| {
        json!({
            "registryType": "mcpb", "identifier": format!("{}/{file}", releases.url),
            "fileSha256": hash, "environmentVariables": [{"name": "UNIT", "default": "C"}],
        })
    };
    let records = [
        ("a.b/weather", vec![bundle("a-windows-x64.mcpb", &hash), bundle("a.mcpb", &hash)]),
        ("a.b/swapped", vec![bundle("a.mcpb", &"0".repeat(64))]),
        ("a.b/gone", vec![bundle("gone.mcpb", &hash)]),
    ];
    let records = records.map(|(name, all)| record(name, "1", "active", json!({"packages": all})));
    let _server = serve(&world, &records);

    let before = files_under(&world.project);
    for (name, why) in [("a.b/swapped", "not the bundle that was published"), ("a.b/gone", "404")] {
        assert_contains(world.kitbag(&["add", name]).exits(1).stderr, why);
        assert_eq!(files_under(&world.project), before);
    }
    assert_contains(world.kitbag(&["add", "a.b/weather"]).ok().stderr, "made for win32, not for");
    assert_eq!(world.kitbag(&["call", "weather__whoami"]).ok().json()["env"]["UNIT"], "C");
    assert_contains(world.kitbag(&["add", "b", "../a.mcpb"]).ok().stderr, "made for win32");
}
