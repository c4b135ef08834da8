//! Search by meaning, and fetching its model.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, Mutex};

use super::search::{library, recall_at_5, search, searching, tool};
use crate::support::*;

const WEIGHTS: &str = "onnx/model_quantized.onnx";
const IN_CACHE: &str = "hub/models--Xenova--all-MiniLM-L6-v2";
/// Shares no word with `a__fine`, which answers it.
const BY_MEANING: &str = "overdue penalty";

fn set_model(world: &World, model: impl Into<Value>) {
    world.settings(json!({"kitbag": {"search": {"model": model.into()}}}));
}

fn warnings(world: &World) -> String {
    world.kitbag(&["status", "--json"]).ok().json()["warnings"].to_string()
}

fn found(world: &World, query: &str) -> Vec<String> {
    names(world.kitbag(&["tools", "--json", query]).ok().json()["tools"].as_array().unwrap())
}

/// An `HF_HOME` into which `kitbag sync` has fetched the default model, once for all tests.
fn hub_home() -> PathBuf {
    static HOME: LazyLock<PathBuf> = LazyLock::new(|| {
        let home = tools::cache("huggingface");
        let mut world = World::new();
        world.env.extend(
            std::env::vars_os()
                .filter(|(name, _)| name == "HF_ENDPOINT" || name == "HF_HUB_DOWNLOAD_TIMEOUT"),
        );
        world.set_env("HF_HOME", &home);
        set_model(&world, true);
        world.kitbag(&["sync"]).ok();
        home
    });
    HOME.clone()
}

fn snapshot() -> PathBuf {
    let cached = hub_home().join(IN_CACHE);
    let commit = fs::read_to_string(cached.join("refs/main")).unwrap();
    assert_eq!(commit.len(), 40, "{commit}");
    cached.join("snapshots").join(commit)
}

/// A server on loopback that answers each path with a status, headers and a body.
struct Mock {
    url: String,
    /// The head of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn new(answer: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let (status, headers, body) = answer(head.split(' ').nth(1).unwrap_or_default());
                seen.lock().unwrap().push(head);
                let size = body.len();
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {size}\r\n\r\n"
                );
                _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        Self { url, requests }
    }

    fn seen(&self) -> String {
        self.requests.lock().unwrap().join("\n\n")
    }
}

#[test]
fn without_its_model_search_goes_by_words_and_says_why() {
    let mut world = library(json!({}));
    let hub = Mock::new(|path| match path.starts_with("/Xenova/") {
        true => (200, String::new(), b"<html>Sign in to this network</html>".to_vec()),
        false => (404, String::new(), Vec::new()),
    });
    world.set_env("HF_ENDPOINT", &hub.url);
    assert_contains(world.kitbag(&["doctor"]).stdout, "{\"model\": true}");
    let connect = ["connect", "cursor", "--mode", "search"];
    assert_contains(world.kitbag(&connect).ok().stderr, "{\"model\": true}");

    set_model(&world, true);
    let client = searching(&world, Era::Legacy);
    assert_eq!(names(&search(&client, json!({"query": "late fees"}))), ["a__fine"]);
    assert_contains(warnings(&world), "has not been fetched");
    assert_contains(client.call_text("kitbag__status", json!({})), "search goes by words");
    assert_contains(world.kitbag(&["doctor"]).stdout, "run `kitbag sync`");
    assert_eq!(hub.seen(), "");

    world.write(".ciri/junk/tokenizer.json", "{}");
    world.write(".ciri/junk/model.onnx", "junk");
    for (model, expected) in [
        (json!(true), "tokenizer.json has the SHA-256 hash"),
        (json!("nobody/nothing"), "404 Not Found"),
        (json!("./nowhere"), "there is no model in"),
        (json!(world.path(".ciri/junk")), "cannot be run"),
    ] {
        set_model(&world, model);
        assert_contains(world.kitbag(&["sync"]).exits(1).stderr, expected);
        assert_contains(warnings(&world), "search goes by words");
        assert_eq!(found(&world, "late fees"), ["a__fine"]);
    }
    assert_eq!(files_under(&world.home.join(".cache/huggingface")), [] as [PathBuf; 0]);

    let asked = hub.seen();
    set_model(&world, true);
    world.set_env("HF_HUB_OFFLINE", "yes");
    assert_contains(world.kitbag(&["sync"]).exits(1).stderr, "HF_HUB_OFFLINE is set");
    assert_eq!(hub.seen(), asked);
    set_model(&world, json!([]));
    assert_contains(world.kitbag(&["sync"]).exits(2).stderr, "a name on Hugging Face");
}

#[test]
#[ignore = "needs the model from Hugging Face"]
fn sync_fetches_and_mends_the_model_for_a_running_host() {
    let (mut world, snapshot, commit) = (library(json!({})), snapshot(), "c".repeat(40));
    let store =
        Mock::new(move |path| (200, String::new(), fs::read(snapshot.join(&path[1..])).unwrap()));
    let headers = format!("x-repo-commit: {commit}\r\nlocation: {}", store.url);
    let hub = Mock::new(move |path| {
        (302, format!("{headers}/{}\r\n", path.split_once("/resolve/main/").unwrap().1), Vec::new())
    });
    world.set_env("HF_ENDPOINT", &hub.url);
    world.write(world.home.join(".cache/huggingface/token"), "hf_secret\n");
    set_model(&world, true);
    let client = searching(&world, Era::Legacy);
    assert_eq!(search(&client, json!({"query": BY_MEANING})).len(), 0);

    world.kitbag(&["sync"]).ok();
    assert_eq!(warnings(&world), "null");
    assert_eq!(search(&client, json!({"query": BY_MEANING}))[0]["name"], "a__fine");
    assert_contains(hub.seen(), "Bearer hf_secret");
    assert_lacks(store.seen(), "hf_secret");
    for odd in ["xqzkj", "", "搜索网页", "\u{0}İ\u{301}", &"long ".repeat(9000)] {
        search(&client, json!({"query": odd}));
    }
    assert_eq!(search(&client, json!({"query": BY_MEANING}))[0]["name"], "a__fine");
    drop(client);

    let cached = world.home.join(".cache/huggingface").join(IN_CACHE);
    let weights = cached.join("snapshots").join(commit).join(WEIGHTS);
    fs::OpenOptions::new().write(true).open(weights).unwrap().set_len(1000).unwrap();
    assert_contains(warnings(&world), "is damaged");
    world.kitbag(&["sync"]).ok();
    assert_eq!(found(&world, BY_MEANING)[0], "a__fine");
    let asked = hub.seen();
    world.kitbag(&["sync"]).ok();
    assert_eq!(hub.seen(), asked);
}

#[test]
#[ignore = "needs the model from Hugging Face"]
fn vectors_are_cached_by_their_text_and_computed_in_the_background() {
    let world = library(json!({}));
    set_model(&world, json!(snapshot()));
    world.kitbag(&["sync"]).ok();
    let file = files_under(&world.home.join(".cache/kitbag/vectors")).remove(0);
    let written = fs::metadata(&file).unwrap().modified().unwrap();
    assert_eq!(found(&world, BY_MEANING)[0], "a__fine");
    world.kitbag(&["sync"]).ok();
    assert_eq!(fs::metadata(&file).unwrap().modified().unwrap(), written);

    fs::write(&file, "{\"format\": 1, \"vec").unwrap();
    let server = world.serve_http(&["--mode", "search"]);
    let client = server.client(Era::Modern);
    let best = |query: &str| {
        let found = client.call("kitbag__search", json!({"query": query}));
        found["structuredContent"]["tools"][0]["name"].clone()
    };
    wait_until("the vectors", || best(BY_MEANING) == "a__fine");
    let tools =
        json!([tool("fine", "Tell whether it will rain."), tool("fines", "Fine, fine, fine.")]);
    world.release("a", "2", json!({"tools": tools}));
    wait_until("the new vectors", || best("weather forecast") == "a__fine");
    assert_eq!([best("a__fine"), best("fine")], ["a__fine", "a__fine"]);
}

#[test]
#[ignore = "needs ../shared/data, and the model from Hugging Face"]
fn recall_at_5_on_labelled_requests_is_at_least_80_percent() {
    let mut world = World::new();
    world.set_env("HF_HOME", hub_home());
    set_model(&world, true);
    assert!(recall_at_5(&world) >= 0.80);
}
