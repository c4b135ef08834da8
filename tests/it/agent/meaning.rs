//! Search by meaning, and fetching its model.

use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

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

#[test]
fn without_its_model_search_goes_by_words_and_says_why() {
    let mut world = library(json!({}));
    let hub = CannedServer::new(|path| match path.starts_with("/Xenova/") {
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
    let store = CannedServer::new(move |path| {
        (200, String::new(), fs::read(snapshot.join(&path[1..])).unwrap())
    });
    let headers = format!("x-repo-commit: {commit}\r\nlocation: {}", store.url);
    let hub = CannedServer::new(move |path| {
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

/// One field of a protobuf message that holds bytes. They must be fewer than 16,384.
fn field(number: u8, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    let length = match bytes.len() {
        short @ ..128 => vec![short as u8],
        long => vec![long as u8 | 0x80, (long >> 7) as u8],
    };
    [&[number << 3 | 2], &length[..], bytes].concat()
}

/// An ONNX model that looks each token up in a table of 5 by 2 numbers, kept in `model.onnx_data`.
fn model_with_external_data() -> Vec<u8> {
    let entry = |key: &str, value: &str| field(13, [field(1, key), field(2, value)].concat());
    // The numbers are the table's dimensions, its type, and that its data is elsewhere.
    let table = [
        vec![1 << 3, 5, 1 << 3, 2, 2 << 3, 1, 14 << 3, 1],
        field(8, "table"),
        entry("location", "model.onnx_data"),
        entry("offset", "0"),
        entry("length", "40"),
    ];
    let gather = [field(1, "table"), field(1, "input_ids"), field(2, "out"), field(4, "Gather")];
    let graph = [
        field(1, gather.concat()),
        field(5, table.concat()),
        field(11, field(1, "input_ids")),
        field(12, field(1, "out")),
    ];
    [vec![1 << 3, 8], field(7, graph.concat()), field(8, [2 << 3, 14])].concat()
}

#[test]
fn a_named_model_brings_its_data_file_and_its_own_tokens_and_stays_when_main_moves() {
    // The table has no rows for `[CLS]` and `[SEP]`, so the model fails if it is given those.
    let vocab =
        json!({"<s>": 0, "</s>": 1, "[UNK]": 2, "overdue": 3, "fine": 4, "[CLS]": 5, "[SEP]": 6});
    let table = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 1.0, 0.0].map(f32::to_le_bytes).concat();
    let mut tokenizer = json!({
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "RobertaProcessing", "cls": ["<s>", 0], "sep": ["</s>", 1]},
        "model": {"type": "WordPiece", "vocab": vocab},
    });
    let served = tokenizer.to_string();
    let hub = CannedServer::new(move |path| {
        let body = match path.split_once("/resolve/main/").unwrap().1 {
            "tokenizer.json" => served.clone().into_bytes(),
            "onnx/model.onnx" => model_with_external_data(),
            "onnx/model.onnx_data" => table.clone(),
            _ => return (404, String::new(), Vec::new()),
        };
        (200, format!("x-repo-commit: {}\r\n", "c".repeat(40)), body)
    });
    let mut world = library(json!({}));
    world.set_env("HF_ENDPOINT", &hub.url);
    set_model(&world, "some/model");
    world.kitbag(&["sync"]).ok();
    assert_eq!(found(&world, BY_MEANING)[0], "a__fine");

    let cached = world.home.join(".cache/huggingface/hub/models--some--model");
    let [ours, newer] = ["c", "a"].map(|it| cached.join("snapshots").join(it.repeat(40)));
    world.write(cached.join("refs/main"), "a".repeat(40));
    for file in ["tokenizer.json", "onnx/model.onnx"] {
        world.write(newer.join(file), "another client's");
        assert_eq!(found(&world, BY_MEANING)[0], "a__fine");
    }
    fs::remove_file(ours.join("onnx/model.onnx_data")).unwrap();
    assert_contains(warnings(&world), "model.onnx_data");
    world.kitbag(&["sync"]).ok();
    assert_eq!(warnings(&world), "null");

    let folder = world.root.join("model");
    world.copy_folder(&ours, &folder);
    set_model(&world, json!(folder));
    tokenizer["model"]["type"] = json!("BPE");
    world.write(folder.join("tokenizer.json"), tokenizer.to_string());
    assert_contains(world.kitbag(&["sync"]).exits(1).stderr, "BPE, not WordPiece");
}
