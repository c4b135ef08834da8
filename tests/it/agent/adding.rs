//! `kitbag__add`, and requests in the prompt `sync`.

use super::builder::notified_first;
use crate::clients::importing::read_json;
use crate::support::*;

const SECRET: &str = "hunter2-of-the-project";

/// A call of `kitbag__add` that has stopped at its form.
pub struct AwaitingApproval<'a> {
    client: &'a Client,
    params: Value,
    required: Value,
}

impl<'a> AwaitingApproval<'a> {
    #[track_caller]
    pub fn begin(client: &'a Client, arguments: Value) -> Self {
        let params = json!({"name": "kitbag__add", "arguments": arguments});
        let required =
            client.response(&client.begin("tools/call", params.clone()))["result"].take();
        assert_eq!(required["resultType"], "input_required", "{required}");
        Self { client, params, required }
    }

    pub fn message(&self) -> &str {
        self.required["inputRequests"]["q1"]["params"]["message"].as_str().unwrap()
    }

    pub fn answer(mut self, approve: bool) -> Value {
        let answer = json!({"action": "accept", "content": {"approve": approve}});
        self.params["inputResponses"] = json!({"q1": answer});
        self.params["requestState"] = self.required["requestState"].take();
        self.client.result("tools/call", self.params)
    }
}

pub fn builder(world: &World) -> Client {
    world.serve_with(&["--builder"], Era::Modern.answering())
}

fn waiting_call(world: &World) -> Value {
    wait_for("the call to wait", || {
        world.kitbag(&["approve", "--json"]).ok().json()["waiting"].get(0).cloned()
    })
}

fn prompted(client: &Client<impl Link>, name: &str, arguments: Value) -> String {
    let result = client.result("prompts/get", json!({"name": name, "arguments": arguments}));
    result["messages"][0]["content"]["text"].as_str().unwrap().into()
}

#[test]
fn a_server_is_added_only_with_an_approval_and_only_if_it_starts() {
    let world = World::new();
    let server = world.scripted_server("docs", free_port());
    let arguments = json!({"source": server.url("/mcp"), "name": "docs"});
    let settings = world.path(".ciri/settings.json");
    let client = builder(&world);

    let declined = AwaitingApproval::begin(&client, arguments.clone());
    assert_contains(declined.message(), &format!("entry: {}", json!({"url": server.url("/mcp")})));
    assert_contains(declined.message(), settings.to_str().unwrap());
    assert_contains(text(&declined.answer(false)), "did not approve");
    assert!(!settings.exists());
    assert_eq!(world.received("docs", "tools/list").len(), 0);

    let nowhere =
        json!({"source": server.url("/mcp").replace("http:", "https:"), "name": "broken"});
    let failed = AwaitingApproval::begin(&client, nowhere).answer(true);
    assert_contains(text(&failed), "`broken` was not added");
    assert_eq!(world.status("broken"), Value::Null);

    let overtaken = AwaitingApproval::begin(&client, arguments.clone());
    let twin = json!({"source": server.url("/mcp"), "name": "twin"});
    let twin = AwaitingApproval::begin(&client, twin);
    client.listen(&[]);
    let approved = AwaitingApproval::begin(&client, arguments);
    let added = notified_first(&client, || approved.answer(true));
    assert_contains(text(&twin.answer(true)), "`docs` has this server already");
    assert_contains(&added["structuredContent"]["tools"], "docs__echo");
    assert_eq!(client.call_text("docs__echo", json!({"text": "hello"})), "hello");
    assert_contains(text(&overtaken.answer(true)), "already");
    let toolkits = read_json(&world, ".ciri/settings.json")["toolkits"].take();
    assert_eq!(toolkits, json!({"docs": {"url": server.url("/mcp")}}));
}

#[test]
fn a_server_that_a_toolkit_has_is_not_added_again_without_its_rules() {
    let world = World::new();
    let address = |path: &str| format!("http://127.0.0.1:1/{path}");
    let off = |url: &str| json!({"url": url, "enabled": false});
    let core = json!({"toolkits": {"in-core": off(&address("core"))}});
    world.write(world.core.join("settings.json"), core.to_string());
    world.write(world.toolkit("folder").join("toolkit.json"), off(&address("folder")).to_string());
    world.write(".ciri/.env", format!("ADDRESS={}\n", address("stored")));
    world.settings(json!({"toolkits": {"web": off(&address("mcp")), "stored": off("${ADDRESS}")}}));
    let client = builder(&world);

    for (source, toolkit) in [
        (address("mcp"), "web"),
        ("http://LOCALHOST:1/mcp/?again#x".into(), "web"),
        (address("core"), "in-core"),
        (address("folder"), "folder"),
        (address("stored"), "stored"),
    ] {
        let refusal = client.call_failure("kitbag__add", json!({"source": source, "name": "new"}));
        assert_contains(refusal, &format!("`{toolkit}` has this server already"));
    }
    AwaitingApproval::begin(&client, json!({"source": address("other"), "name": "new"}));
}

#[test]
fn no_rule_script_indirect_call_or_profile_gets_round_the_approval() {
    let world = World::new();
    let server = world.scripted_server("docs", free_port());
    let arguments = json!({"source": server.url("/mcp"), "name": "docs"});
    let tokens = json!([{"name": "ann", "token": "ann-token", "profile": "all"}]);
    let options = json!({"profiles": {"all": ["*"]}, "http": {"tokens": tokens}});
    let allowing = json!({"tools": {"*": {"policy": "allow"}}});
    let allowing = world.scripted_entry("a", json!({}), allowing);
    world.settings(json!({"kitbag": options, "toolkits": {"a": allowing}}));
    world.write(".env", format!("JIRA_API_TOKEN={SECRET}\n"));
    let before = world.read(".ciri/settings.json");

    let call = json!({"name": "kitbag__add", "arguments": arguments});
    assert_contains(world.serve(Era::Legacy).error("tools/call", call.clone()), "--builder");

    let host = world.serve_http(&["--builder"]);
    let ann = host.client_with(&[("authorization", "Bearer ann-token")], Era::Modern.answering());
    assert!(!ann.has_tool("kitbag__add"));
    assert_contains(ann.error("tools/call", call.clone()), "no profile");
    assert_lacks(prompted(&ann, "sync", json!({"name": "add my stack"})), "JIRA");
    drop(host);

    let client = world.serve_with(&["--builder", "--scripts", "--mode", "search"], Era::Legacy);
    assert_contains(client.call_failure("kitbag__call", call), "call it directly");
    let script = format!("return await call('kitbag__add', {arguments})");
    let running = client.begin_call("kitbag__run", json!({"script": script}));
    let waiting = waiting_call(&world);
    assert_eq!(waiting["arguments"]["entry"], json!({"url": server.url("/mcp")}));
    world.kitbag(&["approve", waiting["id"].as_str().unwrap(), "--deny"]).ok();
    assert_contains(client.response(&running), "did not approve");
    assert_eq!(world.read(".ciri/settings.json"), before);
}

#[test]
fn what_a_person_could_not_judge_is_refused_unasked() {
    let world = World::with_a(json!({}), json!({}));
    let client = builder(&world);
    for (arguments, why) in [
        (json!({"source": "http://127.0.0.1:1/${HOME}"}), "refer to a variable"),
        (json!({"source": "./.ciri/toolkits/a", "name": "b"}), "a folder"),
        (json!({"source": "npm:tool@git+file:///nowhere"}), "not the name of a package"),
        (json!({"source": "npm:tool", "name": "../b"}), "cannot be called"),
        (json!({"source": "npm:tool", "name": "a"}), "already"),
        (json!({"source": "sql"}), "no toolkit `sql` is detected"),
        (json!({}), "source"),
    ] {
        assert_contains(client.call_failure("kitbag__add", arguments), why);
    }

    let untrusted = Client::spawn(&mut world.bare(&["serve", "--builder"]), Era::Legacy);
    let refusal = untrusted.call_failure("kitbag__add", json!({"source": "npm:tool"}));
    assert_contains(refusal, "kitbag trust");
}

#[test]
fn a_request_names_the_stack_but_no_secret_and_what_is_added_is_what_was_shown() {
    let world = World::without_harness();
    world.write(".env", format!("JIRA_API_TOKEN={SECRET}\nSTRIPE_SECRET_KEY={SECRET}\n"));
    let compose = "services:\n  db:\n    image: redis\n    ports: ['6380:6379']\n    \
                   environment: {REDIS_PASSWORD: SECRET}\n";
    world.write("compose.yaml", compose.replace("SECRET", SECRET));
    let serve =
        |flags: &[&str]| Client::spawn(world.bare(&["serve"]).args(flags), Era::Modern.answering());
    let request = json!({"name": "add toolkits for the services in my stack"});

    let plain = prompted(&serve(&[]), "sync", request.clone());
    assert_contains(&plain, "kitbag sync --detect --yes");
    assert_lacks(&plain, "kitbag__add");
    assert_lacks(&plain, "kitbag__new");

    let client = serve(&["--builder"]);
    let steps = prompted(&client, "sync", request);
    for part in ["source `redis`", "kitbag__add", "kitbag find jira", "kitbag new stripe"] {
        assert_contains(&steps, part);
    }
    assert_lacks(&steps, SECRET);

    let asked = AwaitingApproval::begin(&client, json!({"source": "redis", "name": "cache"}));
    let message = asked.message().to_owned();
    world.replace("compose.yaml", "6380", "6381");
    let added = asked.answer(true);
    assert_contains(text(&added), "DB_PASSWORD");
    let entry = read_json(&world, ".ciri/settings.json")["toolkits"]["cache"].take();
    assert_contains(&entry, "6380");
    assert_contains(&message, &format!("entry: {entry}"));
    assert_lacks(format!("{message}{added}{entry}"), SECRET);
    world.replace("compose.yaml", "6381", "6380");
    let again = client.call_failure("kitbag__add", json!({"source": "redis", "name": "second"}));
    assert_contains(again, "`cache` has this server already");
    // The project is new, and so is trusted.
    assert_eq!(
        world.bare(&["status", "--json"]).run().ok().json()["toolkits"][0]["state"],
        "disabled"
    );
}

#[test]
fn a_toolkit_s_name_alone_reloads_it_and_with_more_words_is_a_request() {
    let world = World::with_a(json!({}), json!({}));
    let client = world.serve_settled(Era::Legacy);
    let request = prompted(&client, "sync", json!({"name": "a", "request": "toolkit"}));
    assert_contains(request, "I have a request");
    assert_eq!(world.starts("a").len(), 1);
    assert_contains(prompted(&client, "sync", json!({"name": "a", "request": ""})), "reloaded");
    assert_eq!(world.starts("a").len(), 2);

    let steps = prompted(&client, "build_toolkit", json!({"need": "Jira tickets"}));
    assert_contains(&steps, "`kitbag new NAME`");
    assert_lacks(&steps, "kitbag__new");
}

#[test]
fn a_call_that_is_cancelled_while_its_toolkit_starts_leaves_nothing() {
    let world = World::new();
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let source = format!("http://{}/mcp", silent.local_addr().unwrap());
    let client = world.serve_with(&["--builder"], Era::Legacy);
    let call = client.begin_call("kitbag__add", json!({"source": source, "name": "slow"}));
    world.kitbag(&["approve", waiting_call(&world)["id"].as_str().unwrap()]).ok();
    world.wait_for_state("slow", "starting");

    client.cancel(&call);
    wait_until("the toolkit to be gone", || world.status("slow").is_null());
    assert!(!world.path(".ciri/settings.json").exists());
}
