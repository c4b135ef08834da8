//! A login's tokens are credentials of its toolkit.

use super::Scene;
use crate::support::*;

#[test]
fn a_token_that_the_server_repeats_is_masked_also_after_its_renewal() {
    const FIRST: &str = "a-long-access-token-1";
    const RENEWED: &str = "a-long-access-token-2";
    let scene = Scene::new();
    scene.log_in();
    // The tool `read` answers with the person of its token's grant.
    let accept = |token: &str| {
        let mut books = scene.mock.books();
        let mut grant = books.refresh_tokens.values().next().unwrap().clone();
        grant.insert("person".into(), format!("you sent {token}"));
        books.access_tokens.insert(token.into(), grant);
    };
    accept(FIRST);
    scene.edit_login(|login| login["tokens"]["access"] = json!(FIRST));
    let client = scene.world.serve_settled(Era::Modern);
    let masked = "you sent [masked by kitbag: access_token]";
    assert_eq!(client.call_text("notes__read", json!({})), masked);

    scene.expire_token();
    accept(RENEWED);
    scene.mock.books().token_body = Some(|mut tokens| {
        tokens["access_token"] = json!(RENEWED);
        tokens.to_string()
    });
    assert_eq!(client.call_text("notes__read", json!({})), masked);
    assert_contains(scene.call("read").ok().stdout, RENEWED);
}
