//! Tools whose schemas would cost a client its whole list, or a model its whole request.

use crate::support::*;

fn object_of(property: Value) -> Value {
    json!({"type": "object", "properties": {"x": property}})
}

/// Each fails in an official client when it lists or calls.
fn faulty_outputs() -> Vec<Value> {
    let mut schemas = Vec::from(
        [
            json!({"$ref": "#/$defs/Gone"}),
            json!({"$ref": "https://schemas.invalid/elsewhere.json"}),
            json!({"type": "int"}),
            json!({"type": ["string", "None"]}),
            json!({"type": "string", "pattern": "(?P<id>.)"}),
            json!({"type": "string", "pattern": "^a\\-b\\Z"}),
            json!({"type": "string", "pattern": "(?i:a)"}),
            json!({"type": "string", "pattern": "(?<n>a)|(?<n>b)"}),
            json!({"type": "string", "pattern": "a|".repeat(20_000) + "("}),
            json!({"type": "string", "pattern": "(?:a|".repeat(250) + "("}),
            json!({"patternProperties": {"[": {}}}),
            json!({"type": "array", "items": {"anyOf": [{"type": "float"}]}}),
            json!({"type": "array", "items": [{"type": "string"}]}),
            json!({"type": "string", "required": true}),
            json!({"type": "number", "exclusiveMinimum": true}),
            json!({"minLength": "3"}),
            json!({"nullable": true}),
            json!({"enum": []}),
            json!({"id": "x"}),
            json!("string"),
        ]
        .map(object_of),
    );
    schemas.extend([
        json!({"type": "object", "properties": null}),
        json!({"type": "object", "required": [1]}),
        json!({"type": "object", "$schema": "http://json-schema.org/draft-04/schema#"}),
        json!({"type": "object", "$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}}),
        json!({"type": "object", "$ref": "#/parts/a", "parts": {"a": {"type": "int"}}}),
        json!("not a schema"),
    ]);
    schemas
}

/// Each is unusual, or looks like a fault to a careless reader.
fn sound_schemas() -> Vec<Value> {
    let draft_7 = "http://json-schema.org/draft-07/schema#";
    vec![
        object_of(json!({"type": "string", "pattern": "^(?<id>\\d+)(?!x)\\p{L}$"})),
        object_of(json!({"type": ["string", "null"], "nullable": true, "format": "custom"})),
        object_of(json!({"default": {"type": "array"}, "examples": [{"$ref": "#/gone"}]})),
        object_of(json!({"anyOf": [{"$ref": "#"}, {"type": "null"}], "maximum": 1e30})),
        object_of(json!({"properties": {"id": {}, "type": {}, "pattern": {}, "$ref": {}}})),
        json!({"type": "object", "$ref": "#/$defs/a~1b%20c", "$defs": {"a/b c": {}}}),
        json!({"type": "object", "$ref": "#top", "$defs": {"a": {"$anchor": "top"}}}),
        json!({"type": "object", "$id": "https://a.invalid/s", "$ref": "t", "$defs": {"a": {"$id": "t"}}}),
        json!({"type": "object", "$schema": draft_7, "properties": {"x": {"items": [{}]}}}),
    ]
}

/// Input schemas, each with what it becomes.
fn mended_inputs() -> Vec<(Value, Value)> {
    let (text, number) = (json!({"type": "string"}), json!({"type": "number"}));
    vec![
        (
            json!({"anyOf": [
                {"type": "object", "properties": {"id": text, "v": text}, "required": ["id", "v"]},
                {"type": "object", "properties": {"url": text, "v": number}, "required": ["url", "v"]},
            ]}),
            json!({
                "type": "object",
                "properties": {"id": text, "v": {"anyOf": [text, number]}, "url": text},
                "required": ["v"],
                "description": "Give id, or url.",
            }),
        ),
        (
            json!({
                "type": "object",
                "allOf": [{"$ref": "#/$defs/Base"}, {"oneOf": [{"properties": {"b": number}}]}],
                "$defs": {"Base": {"properties": {"a": text}, "required": ["a"]}},
            }),
            json!({
                "type": "object",
                "properties": {"a": text, "b": number},
                "required": ["a"],
                "$defs": {"Base": {"properties": {"a": text}, "required": ["a"]}},
            }),
        ),
        (
            object_of(json!({"anyOf": [{"type": "array"}, {"type": ["array", "null"]}]})),
            object_of(
                json!({"anyOf": [{"type": "array", "items": {}}, {"type": ["array", "null"], "items": {}}]}),
            ),
        ),
        (
            object_of(json!({"type": "list", "required": true})),
            object_of(json!({"type": "array", "items": {}})),
        ),
        (
            object_of(json!({"$ref": "#/$defs/Gone", "title": "X"})),
            object_of(json!({"title": "X"})),
        ),
        (object_of(json!(true)), object_of(json!({}))),
        (json!({"type": "object", "properties": [], "required": null}), json!({"type": "object"})),
    ]
}

fn tools(start: &str, member: &str, schemas: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let tool = |(number, schema)| {
        let mut tool =
            json!({"name": format!("{start}{number}"), "inputSchema": {"type": "object"}});
        tool[member] = schema;
        tool
    };
    schemas.into_iter().enumerate().map(tool).collect()
}

fn faulty_tools() -> Vec<Value> {
    let hints = [json!({"readOnlyHint": "yes", "title": null, "openWorldHint": false})];
    [
        tools("output", "outputSchema", faulty_outputs()),
        tools("input", "inputSchema", mended_inputs().into_iter().map(|it| it.0)),
        tools("any", "outputSchema", [object_of(json!(true))]),
        tools("hints", "annotations", hints),
        tools("icons", "icons", [json!([{"url": "a.png"}, {"src": "b.png", "sizes": "any"}])]),
    ]
    .concat()
}

fn sound_tools() -> Vec<Value> {
    [tools("in", "inputSchema", sound_schemas()), tools("out", "outputSchema", sound_schemas())]
        .concat()
}

/// Lists with every official client, and calls each faulty tool that has no output schema left.
fn assert_official_clients_list(world: &World, count: usize) {
    for sdk in Sdk::ALL {
        let mut client = world.sdk_client(sdk);
        let mut listed = client.tool_names();
        listed.retain(|name| !name.starts_with("kitbag__"));
        assert_eq!(listed.len(), count, "{sdk:?}");
        for name in
            listed.iter().filter_map(|it| it.strip_prefix("faulty__")).filter(|it| *it != "any0")
        {
            assert_eq!(
                client.call_text(&format!("faulty__{name}"), json!({})),
                format!("faulty:{name}")
            );
        }
    }
}

#[test]
fn faulty_schemas_are_dropped_or_mended_and_status_names_each() {
    let world = World::new();
    world.scripted("faulty", json!({"tools": faulty_tools()}));
    world.scripted_with("sound", json!({"tools": sound_tools()}), json!({"prefix": false}));
    let listed = world.serve_settled(Era::Modern).tools();
    let tool = |name: &str| listed.iter().find(|it| it["name"] == name).expect(name);

    for (number, schema) in faulty_outputs().iter().enumerate() {
        assert_eq!(tool(&format!("faulty__output{number}")).get("outputSchema"), None, "{schema}");
    }
    for (number, (_, mended)) in mended_inputs().iter().enumerate() {
        assert_eq!(&tool(&format!("faulty__input{number}"))["inputSchema"], mended);
    }
    assert_eq!(tool("faulty__any0")["outputSchema"], object_of(json!({})));
    assert_eq!(tool("faulty__hints0")["annotations"], json!({"openWorldHint": false}));
    assert_eq!(tool("faulty__icons0")["icons"], json!([{"src": "b.png"}]));
    for sound in sound_tools() {
        assert_eq!(tool(sound["name"].as_str().unwrap()).to_string(), sound.to_string());
    }

    assert_eq!(world.status("sound")["warnings"], json!([]));
    let status = world.kitbag(&["status"]).all();
    for name in names(&faulty_tools()) {
        assert_contains(&status, &format!("tool `{name}`: its `"));
    }
    assert_contains(
        &status,
        "`outputSchema` was dropped: `/properties/x/$ref` is \"#/$defs/Gone\"",
    );
    assert_contains(&status, "`inputSchema` was mended: `anyOf` at its root");
    assert_official_clients_list(&world, faulty_tools().len() + sound_tools().len());
}

#[test]
fn a_reference_into_a_branch_at_the_root_still_leads_there() {
    let branches = json!([
        {"properties": {"a": {"type": "string"}}},
        {"properties": {"b": {"$ref": "#/anyOf/0/properties/a"}}},
    ]);
    let world = World::with_a(
        json!({"tools": tools("t", "inputSchema", [json!({"anyOf": branches})])}),
        json!({}),
    );
    let schema = world.serve_settled(Era::Legacy).tools()[0]["inputSchema"].take();
    let validator = jsonschema::validator_for(&schema).unwrap();
    assert!(schema.get("anyOf").is_none() && validator.is_valid(&json!({"b": "text"})));
    assert!(!validator.is_valid(&json!({"b": 1})));
}

#[test]
#[ignore = "needs ../shared/data"]
fn official_clients_list_the_real_tools_beside_the_faulty_ones() {
    let data = std::fs::read_to_string(shared("real-tools.json")).unwrap();
    let servers: serde_json::Map<String, Value> = serde_json::from_str(&data).unwrap();
    let (world, mut entries) = (World::new(), json!({}));
    for (server, tools) in &servers {
        entries[server] = world.scripted_entry(server, json!({"tools": tools}), json!({}));
    }
    world.settings(json!({"toolkits": entries}));
    world.scripted("faulty", json!({"tools": faulty_tools()}));
    world.kitbag(&["sync"]).ok();
    assert_official_clients_list(&world, 527 + faulty_tools().len());

    let listed = world.serve(Era::Legacy).tools();
    let schemas =
        |tool: &Value| [&tool["inputSchema"], &tool["outputSchema"]].map(Value::to_string);
    let listed: Vec<_> = listed.iter().map(schemas).collect();
    for tool in servers.values().flat_map(|tools| tools.as_array().unwrap()) {
        assert!(listed.contains(&schemas(tool)), "{tool}");
    }
}
