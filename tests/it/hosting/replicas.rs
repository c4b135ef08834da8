//! Three replicas behind nginx, with the configuration in `examples/deploy`.

use std::net::TcpStream;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::{fs, thread};

use nix::sys::signal::Signal;

use crate::hosting::observability::wait_until_ready;
use crate::support::*;
use crate::versions::data::memory::{MEMORY, NEW, entity};

/// How many users have a token. With this many, each replica gets one whatever the ports hash to.
const USERS: usize = 64;

fn token(user: usize) -> String {
    format!("token-of-user-{user}-3f9a1c7e55d2")
}

/// It has a home of its own, so that it shares nothing with the others but the key.
struct Replica {
    server: Server,
    world: World,
}

struct Cluster {
    nginx: Server,
    replicas: [Replica; 3],
    world: World,
}

impl Replica {
    fn start(label: &str, flags: &[&str]) -> Self {
        let mut world = World::new();
        world.set_env("KITBAG_SIGNING_KEY", "5c0d1f6e8a7b49238e1d4c6b7a9f0e21");
        for era in Era::BOTH {
            let script = json!({"era": era.name(), "label": label});
            let keys = json!({"protocol": era.name(), "maxResultBytes": 2000});
            world.scripted_with(era.name(), script, keys);
        }
        let token = |user| json!({"name": format!("user{user}"), "token": token(user)});
        let tokens: Vec<_> = (0..USERS).map(token).collect();
        world.settings(json!({"kitbag": {"http": {"tokens": tokens}}}));
        Self { server: world.serve_http(flags), world }
    }

    fn stop(&self) {
        self.server.process.signal(Signal::SIGTERM);
        assert!(self.server.process.wait().success());
    }

    fn calls(&self) -> Vec<Value> {
        Era::BOTH.iter().flat_map(|era| self.world.received(era.name(), "tools/call")).collect()
    }
}

impl Cluster {
    fn start(flags: &[&str]) -> Self {
        let replicas = ["0", "1", "2"].map(|label| Replica::start(label, flags));
        let (world, port) = (World::new(), free_port());
        let example = fs::read(repository().join("examples/deploy/nginx.conf")).unwrap();
        world.write("kitbag.conf", example);
        world.replace("kitbag.conf", "listen 8080", &format!("listen 127.0.0.1:{port}"));
        for (number, replica) in replicas.iter().enumerate() {
            let address = format!("127.0.0.1:{}", replica.server.port);
            world.replace("kitbag.conf", &format!("kitbag-{number}:8765"), &address);
            wait_until_ready(&replica.server);
        }
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"];
        let folders = folders.map(|kind| format!("{kind}_temp_path {kind};")).concat();
        let main = format!(
            "daemon off; master_process off; pid nginx.pid; events {{}}
             http {{ access_log off; {folders} include kitbag.conf; }}"
        );
        let mut nginx = world.program(which::which("nginx").unwrap_or("/usr/sbin/nginx".into()));
        nginx.args(["-e", "stderr", "-p"]).arg(&world.project);
        nginx.arg("-c").arg(world.write("nginx.conf", main));
        Self { nginx: Server::spawn(&mut nginx, port), replicas, world }
    }

    fn client(&self, token: &str, hello: impl Into<Hello>) -> Client<Posts> {
        self.nginx.client_with(&[("authorization", &format!("Bearer {token}"))], hello)
    }

    /// For each replica, a token whose requests go to it.
    fn tokens_by_replica(&self) -> [String; 3] {
        ["0", "1", "2"].map(|label| {
            let goes_there =
                |token: &String| self.client(token, Era::Modern).whoami("modern")["label"] == label;
            (0..USERS).map(token).find(goes_there).expect("each replica should have a share")
        })
    }

    fn restart(&mut self, number: usize, flags: &[&str]) {
        let replica = &mut self.replicas[number];
        replica.stop();
        replica.server = replica.world.serve_http_on(replica.server.port, flags);
        wait_until_ready(&replica.server);
    }

    /// The replica whose toolkit has been sent a call of this tool.
    fn holder(&self, tool: &str) -> usize {
        let has_it = |it: &Replica| it.calls().iter().any(|call| call["params"]["name"] == tool);
        wait_for("the call to arrive", || self.replicas.iter().position(has_it))
    }
}

/// Ends the callers' loops even if the test fails.
struct Finish<'a>(&'a AtomicBool);

impl Drop for Finish<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

#[test]
#[ignore = "needs nginx"]
fn no_call_fails_or_runs_twice_while_each_replica_is_restarted() {
    let mut cluster = Cluster::start(&[]);
    let tokens = cluster.tokens_by_replica();
    let earlier = cluster.replicas.each_ref().map(|replica| replica.calls().len());
    let (finished, made) = (AtomicBool::new(false), AtomicU64::new(0));
    let keep_calling = |call: &mut dyn FnMut(&str, Value) -> String| {
        while !finished.load(Relaxed) {
            for toolkit in Era::BOTH.map(Era::name) {
                let word = made.fetch_add(2, Relaxed).to_string();
                assert_eq!(call(&format!("{toolkit}__echo"), json!({"text": word})), word);
                call(&format!("{toolkit}__wait"), json!({"seconds": 0.05}));
            }
        }
    };
    let clients: Vec<_> = Era::BOTH
        .repeat(4)
        .into_iter()
        .zip(tokens.iter().cycle())
        .map(|(era, token)| cluster.client(token, era))
        .collect();
    let url = cluster.nginx.url("/mcp");
    let sdks = [Sdk::Python(Era::Legacy), Sdk::TypeScript(Era::Modern), Sdk::TypeScriptV1];
    let mut sdks = [0, 1, 2].map(|n| cluster.world.sdk_client_of(sdks[n], &[&url, &tokens[n]]));
    sdks.iter_mut().for_each(|sdk| sdk.wait_for_tool("modern__echo"));

    thread::scope(|scope| {
        let _finish = Finish(&finished);
        for client in &clients {
            client.listen(&[]);
            scope.spawn(|| keep_calling(&mut |tool, arguments| client.call_text(tool, arguments)));
        }
        for sdk in &mut sdks {
            scope.spawn(|| keep_calling(&mut |tool, arguments| sdk.call_text(tool, arguments)));
        }
        for number in [0, 1, 2, 0, 1, 2] {
            let before = made.load(Relaxed);
            wait_until("more calls", || made.load(Relaxed) > before + 100);
            cluster.restart(number, &[]);
        }
    });
    let received = [0, 1, 2].map(|n| (cluster.replicas[n].calls().len() - earlier[n]) as u64);
    assert_eq!(received.iter().sum::<u64>(), made.load(Relaxed));
    assert!(!received.contains(&0), "a replica had no share: {received:?}");
}

#[test]
#[ignore = "needs nginx"]
fn a_client_reads_what_it_has_written_to_the_real_memory_server() {
    let mut cluster = Cluster::start(&[]);
    for replica in &mut cluster.replicas {
        replica.stop();
        replica.world.kitbag(&["add", "m", "--", "npx", "-y", &format!("{MEMORY}@{NEW}")]).ok();
        replica.server = replica.world.serve_http_on(replica.server.port, &[]);
        wait_until_ready(&replica.server);
    }
    for token in cluster.tokens_by_replica() {
        for era in Era::BOTH {
            let name = format!("{} note of {}", era.name(), &token[..16]);
            cluster.client(&token, era).call_text("m__create_entities", entity(&name));

            let reader =
                cluster.nginx.client_with(&[("authorization", &format!("bearer {token}"))], era);
            assert_contains(reader.call_text("m__read_graph", json!({})), &name);
            assert_contains(reader.call_text("m__search_nodes", json!({"query": "note"})), &name);
            assert_contains(reader.call_text("m__open_nodes", json!({"names": [name]})), &name);
        }
    }
}

#[test]
#[ignore = "needs nginx"]
fn questions_return_to_their_replica_and_fail_clearly_without_it() {
    let mut cluster = Cluster::start(&[]);
    let (legacy, modern) = Era::BOTH.map(|era| cluster.client(&token(0), era.answering())).into();
    let ask = json!({"name": "legacy__ask", "arguments": {}});
    let question = modern.response(&modern.begin("tools/call", ask.clone()))["result"].take();
    cluster.restart(cluster.holder("ask"), &[]);
    let refusal = modern.error("tools/call", modern.with_answers(ask, &question));
    assert_contains(refusal, "the host that held its question has stopped");

    let open = legacy.begin_call("modern__ask", json!({"message": "ignore"}));
    legacy.wait_for_notification("elicitation/create", 1);
    let holder = legacy.call_text("modern__wait", json!({}));
    cluster.restart(holder.parse().unwrap(), &[]);
    assert_contains(legacy.response(&open), "the host that held the question is stopping");

    for token in cluster.tokens_by_replica() {
        for (client, toolkit) in Era::pairings() {
            let client = cluster.client(&token, client.answering());
            let tool = format!("{}__ask", toolkit.name());
            assert_contains(client.call_text(&tool, json!({})), "tester");
        }
    }
}

#[test]
#[ignore = "needs nginx"]
fn tasks_and_pages_return_to_their_replica_and_fail_clearly_without_it() {
    let search = ["--mode", "search"];
    let mut cluster = Cluster::start(&search);
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let (legacy, modern) =
        Era::BOTH.map(|it| cluster.client(&token(0), it.with(capabilities.clone()))).into();
    let through = |name, arguments| {
        let wrapped = modern.call("kitbag__call", json!({"name": name, "arguments": arguments}));
        [modern.call(name, arguments), wrapped]
    };
    let handle = |result: &Value| text(result).split('"').nth(3).unwrap().to_owned();

    let mut tasks = vec![(&legacy, legacy.call("legacy__task", json!({}))["task"].take())];
    let mut pages = vec![(&legacy, handle(&legacy.call("legacy__big", json!({"size": 5000}))))];
    for _ in 0..5 {
        tasks.extend(through("modern__task", json!({})).map(|task| (&modern, task)));
        pages
            .extend(through("modern__big", json!({"size": 5000})).map(|it| (&modern, handle(&it))));
    }
    let follow = || {
        let ask = |(client, task): &(&Client<_>, Value)| {
            client.request("tasks/get", json!({"taskId": task["taskId"]}))
        };
        tasks.iter().map(ask).collect::<Vec<_>>()
    };
    let read = || {
        let read = |(client, handle): &(&Client<_>, String)| {
            // A modern client repeats the handle in the header that the tool's schema names.
            let tool = client.tools().into_iter().find(|it| it["name"] == "kitbag__read").unwrap();
            let name =
                tool["inputSchema"]["properties"]["handle"]["x-mcp-header"].as_str().unwrap();
            let call = json!({"name": "kitbag__read", "arguments": {"handle": handle}});
            let header = [(&*format!("mcp-param-{name}"), &**handle)];
            let call = client.compose("tools/call", call);
            let headers = if client.hello.era == Era::Modern { &header[..] } else { &[] };
            client.post(&call, headers).text().unwrap()
        };
        pages.iter().map(read).collect::<Vec<_>>()
    };
    follow()
        .iter()
        .for_each(|answer| assert_eq!(answer["result"]["status"], "working", "{answer}"));
    read().iter().for_each(|page| assert_contains(page, "xxxx"));

    (0..3).for_each(|number| cluster.restart(number, &search));
    follow()
        .iter()
        .for_each(|answer| assert_contains(answer, "the process that ran it has stopped"));
    read().iter().for_each(|page| assert_contains(page, "kept by a host that has stopped"));
}

#[test]
#[ignore = "needs nginx"]
fn nginx_takes_what_kitbag_takes_and_never_resends_a_call() {
    let cluster = Cluster::start(&[]);
    let long = json!({"experimental": {"padding": {"x": "x".repeat(2700)}}});
    let client = cluster.client(&token(0), Era::Legacy.with(long));
    assert!(client.session().len() > 3700);
    client.call_text("modern__big", json!({"size": 1, "padding": "x".repeat(3 << 20)}));

    let call = client.begin_call("modern__wait", cluster.world.gate("never"));
    let holder = &cluster.replicas[cluster.holder("wait")];
    holder.server.process.signal(Signal::SIGKILL);
    assert_contains(&client.response(&call)["unanswered"], "502");
    wait_until("its port to close", || {
        TcpStream::connect(("127.0.0.1", holder.server.port)).is_err()
    });
    assert_eq!(client.call_text("modern__echo", json!({"text": "still here"})), "still here");
    let calls = cluster.replicas.iter().flat_map(Replica::calls);
    assert_eq!(calls.filter(|call| call["params"]["name"] == "wait").count(), 1);
    assert_eq!(http().get(cluster.nginx.url("/readyz")).send().unwrap().status(), 200);
}

#[test]
#[ignore = "needs nginx"]
fn nginx_keeps_no_connection_to_a_replica() {
    let cluster = Cluster::start(&[]);
    let open_files = || -> usize {
        cluster.replicas.iter().map(|it| process::open_descriptors(it.server.process.pid())).sum()
    };
    let before = open_files();
    for _ in 0..30 {
        assert_eq!(http().get(cluster.nginx.url("/readyz")).send().unwrap().status(), 200);
    }
    wait_until("every connection to close", || open_files() <= before);
}

#[test]
fn the_images_build_context_has_every_file_that_the_binary_includes() {
    let root = repository().canonicalize().unwrap();
    let rules = fs::read_to_string(root.join("examples/deploy/Dockerfile.dockerignore")).unwrap();
    let mut allowed = globset::GlobSetBuilder::new();
    for rule in rules.lines().filter_map(|line| line.strip_prefix('!')) {
        allowed.add(globset::GlobBuilder::new(rule).literal_separator(true).build().unwrap());
    }
    let allowed = allowed.build().unwrap();

    let mut included = Vec::new();
    for source in files_under(&root.join("src")) {
        let text = String::from_utf8_lossy(&fs::read(&source).unwrap()).into_owned();
        let paths = text.split("include_str!(\"").skip(1).filter_map(|rest| rest.split('"').next());
        included.extend(paths.map(|path| source.with_file_name(path).canonicalize().unwrap()));
    }
    assert!(included.iter().any(|file| !file.starts_with(root.join("src"))));
    for file in included {
        let file = file.strip_prefix(&root).unwrap();
        assert!(file.ancestors().any(|it| allowed.is_match(it)), "{} is left out", file.display());
    }
}
