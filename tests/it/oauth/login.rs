//! `kitbag login` and `logout`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Scene;
use crate::support::*;

#[test]
fn a_login_is_kept_for_its_owner_alone_until_logout() {
    let scene = Scene::new();
    scene.log_in();
    assert_eq!(scene.call("read").ok().stdout.trim(), "read done");
    let folder = scene.login_file().unwrap().parent().unwrap().to_owned();
    for path in scene.stored_files().into_iter().chain([folder]) {
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o077, 0, "{path:?}");
    }

    let logout = || scene.world.kitbag(&["logout", "notes", "--json"]).ok().json();
    assert_eq!(logout(), json!({"name": "notes", "removed": true}));
    assert_eq!(logout(), json!({"name": "notes", "removed": false}));
    assert_eq!(scene.login_file(), None);
    assert_contains(scene.call("read").exits(1).all(), "kitbag login notes");
}

#[test]
fn the_browser_gets_the_address_as_one_argument() {
    let scene = Scene::new();
    let script = "import sys, urllib.request as r\n\
        assert len(sys.argv) == 2\n\
        r.build_opener(r.ProxyHandler({})).open(sys.argv[1])";
    let browser = format!("python3 '{}'", scene.world.write("my browser.py", script).display());
    let mut login = scene.world.command(&["login", "notes", "--json"]);
    // Loopback is never sent to a proxy, so one that is not there does no harm.
    login.env("HTTP_PROXY", format!("http://127.0.0.1:{}", free_port()));
    let output =
        login.env_remove("NO_PROXY").env_remove("no_proxy").env("BROWSER", browser).run().ok();
    assert_eq!(output.json(), json!({"name": "notes", "scopes": ["read"]}));
    assert_contains(&output.stderr, "/first/authorize?");
    assert_lacks(output.all(), "access-1");
}

#[test]
fn a_client_from_the_settings_is_used_on_a_fixed_port_and_its_secret_is_not_stored() {
    let scene = Scene::new();
    scene.mock.books().clients.insert(("first".into(), "mine".into()), Some("my-secret".into()));
    scene.configure(json!({"clientId": "mine", "clientSecret": "my-secret", "scopes": ["write"]}));
    let port = free_port().to_string();
    let (login, address) = scene.begin_login(&["--port", &port]);
    http().get(address.unwrap()).send().unwrap();
    assert!(login.wait().success());
    assert_lacks(scene.world.read(scene.login_file().unwrap()), "my-secret");

    scene.expire_token();
    scene.call("write").ok();
    let books = scene.mock.books();
    assert_eq!(
        books.authorizations[0]["redirect_uri"],
        format!("http://127.0.0.1:{port}/callback")
    );
    assert_eq!((books.registrations, books.last_scopes()), (0, ["write"].into()));
}

#[test]
fn a_metadata_document_is_the_client_only_where_the_issuer_takes_one() {
    const DOCUMENT: &str = "https://client.example/kitbag.json";
    let scene = Scene::new();
    scene.configure(json!({"clientMetadataUrl": DOCUMENT}));
    scene.log_in();
    scene.mock.books().metadata = json!({"client_id_metadata_document_supported": true});
    scene.mock.books().clients.insert(("first".into(), DOCUMENT.into()), None);
    scene.log_in();
    scene.expire_token();
    scene.call("read").ok();
    let books = scene.mock.books();
    let clients: Vec<_> = books.authorizations.iter().map(|asked| &asked["client_id"]).collect();
    assert_eq!(clients, ["client-1", DOCUMENT]);
}

#[test]
fn an_answer_from_another_issuer_is_neither_redeemed_nor_shown() {
    let scene = Scene::new();
    let elsewhere = ("iss", "https://elsewhere.example");
    for (answer, words) in [
        (vec![elsewhere], "issuer mismatch"),
        (vec![("iss", "")], "missing required issuer"),
        (vec![elsewhere, ("code", ""), ("error", "call_this_number")], "did not come from"),
    ] {
        scene.mock.books().answer = answer;
        assert_lacks(scene.fail_to_log_in(words), "call_this_number");
    }
    assert_eq!(scene.mock.books().token_requests.len(), 0);
}

#[test]
fn a_refused_login_says_why_and_leaves_the_earlier_one() {
    let scene = Scene::new();
    scene.log_in();
    scene.mock.books().answer = vec![("code", ""), ("error", "access_denied\x1b[2J")];
    assert_lacks(scene.fail_to_log_in("access_denied"), "\x1b");
    scene.call("read").ok();
}

#[test]
fn a_visit_with_the_wrong_state_does_not_end_the_wait() {
    let scene = Scene::new();
    let (login, address) = scene.begin_login(&[]);
    let address = address.unwrap();
    scene.mock.books().answer = vec![("state", "from-an-old-tab")];
    assert_eq!(http().get(&address).send().unwrap().status(), 400);
    scene.mock.books().answer.clear();
    assert_eq!(http().get(&address).send().unwrap().status(), 200);
    assert!(login.wait().success());
}

#[test]
fn an_issuer_that_cannot_be_used_is_explained_before_any_browser() {
    let scene = Scene::new();
    for (metadata, words) in [
        (json!({"registration_endpoint": null}), "oauth.clientId"),
        (json!({"code_challenge_methods_supported": ["plain"]}), "S256"),
        (json!({"issuer": "https://elsewhere.example"}), "issuer mismatch"),
        (json!({"authorization_endpoint": "file:///page"}), "not an https address"),
    ] {
        scene.mock.books().metadata = metadata;
        assert_lacks(scene.fail_to_log_in(words), "Open this address");
    }
}

#[test]
fn only_a_remote_toolkit_can_be_logged_in_to() {
    let scene = Scene::new();
    let url = scene.mock.url();
    scene.world.settings(json!({"toolkits": {
        "local": {"command": "true"},
        "keyed": {"url": url, "headers": {"Authorization": "Bearer mine"}},
        "open": {"url": url.replace("/mcp", "/not/guarded")},
    }}));
    for (name, code, words) in [
        ("local", 2, "not a remote"),
        ("locl", 2, "locl"),
        ("keyed", 1, "Authorization"),
        ("open", 1, "does not ask for a login"),
    ] {
        assert_contains(scene.world.kitbag(&["login", name]).exits(code).stderr, words);
    }
    assert_contains(scene.world.bare(&["login", "open"]).run().exits(2).stderr, "kitbag trust");
}

#[test]
fn setup_runs_a_login_at_a_terminal_and_only_names_it_elsewhere() {
    let scene = Scene::new();
    let world = &scene.world;
    assert_eq!(world.kitbag(&["setup", "--json"]).exits(1).json()["logins"], json!(["notes"]));

    let mut setup = world.command(&["setup"]);
    // No agent of this machine's may be found.
    setup.env("PATH", &world.root);
    let mut terminal = Terminal::run(setup);
    terminal.answer("Trust this project?", "y").answer("Log in to `notes` now? [Y/n]", "");
    let screen = terminal.expect("code_challenge=").expect("\n").screen();
    let address = screen.split_whitespace().find(|word| word.contains("code_challenge="));
    http().get(address.unwrap()).send().unwrap();
    assert_contains(terminal.finish().ok().stdout, "kitbag is set up");
    assert_eq!(scene.call("read").ok().stdout.trim(), "read done");
}
