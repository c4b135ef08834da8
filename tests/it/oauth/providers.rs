//! Authorization servers as they are.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::Scene;
use crate::support::*;

#[test]
fn a_redirect_uri_from_the_settings_is_used_exactly() {
    let scene = Scene::new();
    scene.mock.books().clients.insert(("first".into(), "mine".into()), None);
    let port = free_port();
    for path in ["/callback", "/oauth/:back", ""] {
        let uri = format!("http://localhost:{port}{path}");
        scene.configure(json!({"clientId": "mine", "redirectUri": uri}));
        scene.log_in();
        let books = scene.mock.books();
        assert_eq!(books.authorizations.last().unwrap()["redirect_uri"], uri);
        assert_eq!(books.token_requests.last().unwrap()["redirect_uri"], uri);
    }
    scene.call("read").ok();

    let login = |flags: &[&str]| scene.world.command(&["login", "notes"]).args(flags).run();
    assert_contains(login(&["--port", "1"]).exits(1).stderr, "leave out --port");
    let _taken = std::net::TcpListener::bind(("127.0.0.1", port)).unwrap();
    assert_contains(login(&[]).exits(1).stderr, "change `oauth.redirectUri`");
    for uri in ["https://app.example/callback", "http://localhost.example/", "cursor://back"] {
        scene.configure(json!({"redirectUri": uri}));
        assert_contains(login(&[]).exits(2).stderr, "on this machine");
    }
}

#[test]
fn tokens_are_taken_however_they_are_written() {
    fn with(mut tokens: Value, key: &str, value: Value) -> String {
        tokens[key] = value;
        tokens.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        tokens.to_string()
    }
    let ways: [fn(Value) -> String; 5] = [
        |tokens| with(tokens, "expires_in", json!("3600")),
        |tokens| with(tokens, "expires_in", json!(3600.5)),
        |tokens| with(tokens, "token_type", Value::Null),
        |tokens| with(tokens, "scope", json!(["read"])),
        |tokens| {
            let [access, refresh] =
                ["access_token", "refresh_token"].map(|key| tokens[key].as_str().unwrap());
            format!(
                "access_token={access}&expires_in=3600&refresh_token={refresh}&token_type=bearer"
            )
        },
    ];
    let scene = Scene::new();
    for way in ways {
        scene.mock.books().token_body = Some(way);
        scene.log_in();
        scene.edit_login(|login| {
            let [start, end] =
                ["receivedAt", "expiresAt"].map(|key| login["tokens"][key].as_u64().unwrap());
            assert_eq!(end - start, 3600);
        });
        scene.expire_token();
        scene.call("read").ok();
    }
}

#[test]
fn a_refusal_with_status_200_is_shown_by_its_reason() {
    let scene = Scene::new();
    scene.mock.books().token_body =
        Some(|_| json!({"ok": false, "error": "team_not_allowed"}).to_string());
    scene.fail_to_log_in("team_not_allowed");
    scene.mock.books().token_body =
        Some(|_| "error=bad_code&error_description=It+is+too+old".into());
    scene.fail_to_log_in("It is too old");
}

#[test]
fn a_refresh_is_tried_again_without_the_resource() {
    let scene = Scene::new();
    scene.mock.books().refuses_resource_in_refresh = true;
    scene.log_in();
    scene.expire_token();
    scene.call("read").ok();
    let books = scene.mock.books();
    let had_resource = books.token_requests.iter().map(|form| form.contains_key("resource"));
    assert_eq!(had_resource.collect::<Vec<_>>(), [true, true, false]);
}

#[test]
fn a_multi_tenant_issuer_is_taken_only_at_its_own_origin() {
    let scene = Scene::new();
    let origin = scene.mock.url().replace("/mcp", "");
    let set = |issuer: String, iss: String| {
        let mut books = scene.mock.books();
        (books.tenant, books.metadata) = ("common", json!({"issuer": issuer}));
        books.answer = vec![("iss", iss.leak())];
    };
    set(format!("{origin}/{{tenantid}}"), format!("{origin}/72f988bf-86f1"));
    scene.log_in();
    scene.expire_token();
    scene.call("read").ok();

    for (issuer, iss) in [
        ("https://elsewhere.example/{tenantid}".into(), format!("{origin}/common")),
        (format!("{origin}/other/{{tenantid}}"), format!("{origin}/common")),
        (format!("{origin}/{{tenantid}}"), "https://elsewhere.example/72f988bf".into()),
        (format!("{origin}/{{tenantid}}"), format!("{origin}/a/b")),
    ] {
        set(issuer, iss);
        scene.fail_to_log_in("issuer mismatch");
    }
}

#[test]
fn metadata_that_is_silent_on_pkce_gets_a_warning_and_still_a_challenge() {
    let scene = Scene::new();
    assert_lacks(scene.log_in_to("notes"), "PKCE");
    scene.mock.books().metadata = json!({"code_challenge_methods_supported": null});
    assert_eq!(scene.log_in_to("notes").matches("PKCE").count(), 1);
    assert_eq!(scene.mock.books().authorizations[1]["code_challenge_method"], "S256");
}

#[test]
fn a_dead_refresh_token_leads_to_a_login_whatever_its_error() {
    let scene = Scene::new();
    for (error, said) in [("invalid_request", "it needs a login"), ("token_gone", "token_gone")] {
        scene.log_in();
        scene.expire_token();
        scene.mock.books().refresh_tokens.clear();
        scene.mock.books().dead_token_error = Some(error);
        let failure = scene.call("read").exits(1).all();
        assert_contains(&failure, said);
        assert_contains(&failure, "kitbag login notes");
    }
}

#[test]
fn a_stale_token_that_gets_403_is_renewed_and_any_other_403_is_shown() {
    let ways: [fn() -> Response; 2] = [
        || {
            let challenge = [(header::WWW_AUTHENTICATE, "Bearer error=\"invalid_token\"")];
            (StatusCode::FORBIDDEN, challenge).into_response()
        },
        || (StatusCode::FORBIDDEN, Json(json!({"error": "invalid_token"}))).into_response(),
    ];
    for way in ways {
        let scene = Scene::new();
        scene.log_in();
        scene.mock.books().stale_token_answer = Some(way);
        scene.mock.books().access_tokens.clear();
        scene.call("read").ok();
        assert_eq!(scene.mock.books().refreshes(), 1);

        scene.mock.books().access_tokens.clear();
        scene.mock.books().stale_token_answer = Some(|| {
            (StatusCode::FORBIDDEN, Json(json!({"error": "seat_required"}))).into_response()
        });
        assert_contains(scene.call("read").exits(1).all(), "seat_required");
        assert_eq!(scene.mock.books().refreshes(), 1);

        scene.mock.books().stale_token_answer = Some(way);
        scene.mock.books().refresh_tokens.clear();
        assert_contains(scene.call("read").exits(1).all(), "kitbag login notes");
    }
}
