//! `kitbag new`.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::support::*;

fn answers_and_passes_its_test(language: &str) {
    let world = World::new();
    let client = world.serve(Era::Modern);
    assert!(!client.has_tool("My_kit__greet"));

    let made = world.kitbag(&["new", "My_kit", language, "--json"]).ok().json();
    assert_eq!(made["path"], json!(world.toolkit("My_kit")));
    client.wait_for_tool("My_kit__greet");
    let greet = || client.call_text("My_kit__greet", json!({"name": "Ada"}));
    assert_eq!(greet(), "Hello, Ada!");

    let folder = world.toolkit("My_kit");
    world.write(
        folder.join(".env"),
        world.read(folder.join(".env.example")).replace("=Hello", "=Hi"),
    );
    wait_until("the new greeting", || greet() == "Hi, Ada!");
    assert_contains(world.read(folder.join(".gitignore")), ".env\n");

    assert_contains(world.kitbag(&["check"]).ok().stdout, "1 example passed");
    let test = made["test"].as_str().unwrap();
    let tested = world.program("sh").args(["-c", test]).current_dir(folder).run().ok().stdout;
    assert!(tested.contains("1 passed") || tested.contains("pass 1"), "{tested}");
    // The test has given the folder a lock of its own.
    world.kitbag(&["sync", "--locked"]).ok();
}

#[test]
fn a_new_python_toolkit_works() {
    answers_and_passes_its_test("--python");
}

#[test]
fn a_new_node_toolkit_works() {
    answers_and_passes_its_test("--node");
}

#[test]
fn a_new_typescript_toolkit_works() {
    answers_and_passes_its_test("--typescript");
}

#[test]
fn it_goes_to_the_project_if_there_is_one_and_else_to_core() {
    let world = World::without_harness();
    let new = |args: &[&str]| world.bare(&["new", "--node"]).args(args).run();
    new(&["first"]).ok();
    world.settings(json!({}));
    assert_contains(new(&["second"]).ok().stderr, "kitbag trust");
    new(&["third", "--global"]).ok();

    let in_core = |name| world.core.join("toolkits").join(name).exists();
    assert!(in_core("first") && world.toolkit("second").exists() && in_core("third"));
    assert_contains(new(&["first"]).exits(2).stderr, "already");
    assert_contains(new(&["../x"]).exits(2).stderr, "cannot be called");
    assert_contains(new(&["x", "--config", ".ciri/settings.json"]).exits(2).stderr, "--config");
}

#[test]
fn a_harness_that_it_makes_is_trusted() {
    let world = World::without_harness();
    world.kitbag(&["new", "a", "--node"]).ok();
    let trusted = world.bare(&["trust", "--list"]).run().ok().stdout;
    assert_eq!(trusted.trim(), world.project.to_str().unwrap());
}

#[test]
fn a_rest_api_goes_from_its_description_to_a_call_in_two_commands() {
    let (world, port) = (World::new(), free_port());
    let mut api = world.program(tools::python());
    let api = Server::spawn(api.arg(fixture("rest/api.py")).arg(port.to_string()), port);
    let source = api.url("/docs/openapi.yaml");
    let new = ["new", "pets", "--openapi", &source, "--env", "PETS_TOKEN=t0ken-t0ken", "--json"];
    let made = world.kitbag(&new).ok().json();
    let sent = world.kitbag(&["call", "pets__getPet", "id=7", "country=NO"]).ok().json();
    assert_eq!(sent["path"], "/v1/pets/7?country=NO");
    assert_eq!(sent["headers"]["Authorization"], "Bearer t0ken-t0ken");

    let folder = world.toolkit("pets");
    let has_token = |file: &PathBuf| world.read(file).contains("t0ken");
    let files = made["files"].as_array().unwrap().iter().map(|it| it.as_str().unwrap().into());
    assert_eq!(files.filter(has_token).collect::<Vec<PathBuf>>(), [folder.join(".env")]);
    assert_eq!(folder.join(".env").metadata().unwrap().mode() & 0o777, 0o600);

    let others = ["USERNAME=me", "PASSWORD=pw", "X_KEY=h", "KEY=q", "SESSION=c"];
    let dotenv = others.iter().fold(world.read(folder.join(".env.example")), |text, line| {
        let unset = format!("\nPETS_{}=\n", line.split_once('=').unwrap().0);
        text.replace(&unset, &format!("\nPETS_{line}\n"))
    });
    world.write(folder.join(".env"), dotenv);
    let client = world.serve(Era::Modern);
    let sent = &client.call("pets__addPet", json!({"name": "Rex"}))["structuredContent"];
    assert_eq!([&sent["path"], &sent["body"]["name"]], ["/v1/pets?key=q", "Rex"]);
    let headers = ["Authorization", "X-Key", "Cookie"].map(|name| &sent["headers"][name]);
    assert_eq!(headers, ["Basic bWU6cHc=", "h", "session=c"]);
    let is_read_only = |tool: &&Value| tool["annotations"]["readOnlyHint"] == true;
    let read_only = names(client.tools().iter().filter(is_read_only));
    assert!(
        read_only.contains(&"pets__getPet".into()) && !read_only.contains(&"pets__addPet".into())
    );

    let mut test = world.program("sh");
    let tested = test.args(["-c", made["test"].as_str().unwrap()]).current_dir(folder).run().ok();
    assert_contains(tested.stdout, "1 passed");
}

#[test]
fn the_example_of_a_rest_api_only_reads_and_needs_no_argument() {
    let world = World::new();
    let needed = json!([{"name": "q", "in": "query", "required": true}]);
    let paths = json!({
        "/reset": {"post": {"operationId": "reset"}},
        "/pets/{id}": {"get": {"operationId": "getPet"}},
        "/search": {"get": {"operationId": "search", "parameters": needed}},
        "/pets": {"get": {"operationId": "listPets"}},
    });
    world.write("api.json", json!({"openapi": "3.1.0", "paths": paths}).to_string());
    world.kitbag(&["new", "pets", "--openapi", "api.json"]).ok();
    let manifest = world.read(world.toolkit("pets").join("toolkit.json"));
    let manifest: Value = serde_json::from_str(&manifest).unwrap();
    assert_eq!(manifest["examples"], json!([{"tool": "listPets", "arguments": {}}]));
}

#[test]
fn what_is_no_usable_openapi_description_makes_nothing() {
    let world = World::new();
    let outside = "openapi: 3.1.0\npaths: {/a: {$ref: ./a.yaml}}";
    for (text, said) in [
        ("swagger: '2.0'", "Swagger 2"),
        (r#"{"name": "a-package"}"#, "not an OpenAPI description"),
        ("", "not an OpenAPI description"),
        ("<!doctype html>", "a web page"),
        ("{\n\"openapi\": ", "line 2"),
        ("openapi: [", "neither JSON nor YAML"),
        ("openapi: 4.0.0", "not 3.0 or 3.1"),
        ("openapi: 3.0.3\npaths: {}", "no operation"),
        (outside, "another file, ./a.yaml"),
    ] {
        world.write("api.yaml", text);
        assert_contains(world.kitbag(&["new", "a", "--openapi", "api.yaml"]).exits(2).stderr, said);
    }
    assert_contains(world.kitbag(&["new", "a", "--openapi", "gone"]).exits(2).stderr, "gone");
    let mut misnamed = world.command(&["new", "a", "--env", "TOKEN=1", "--openapi"]);
    assert_contains(misnamed.arg(fixture("rest/openapi.yaml")).run().exits(2).stderr, "A_TOKEN");
    assert!(!world.toolkit("a").exists());
}
