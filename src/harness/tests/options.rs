use super::*;

fn options(core: &str, project: &str) -> Home {
    Home::with(&[
        ("core/settings.json", &format!(r#"{{"kitbag": {core}}}"#)),
        ("app/.ciri/settings.json", &format!(r#"{{"kitbag": {project}}}"#)),
    ])
}

#[test]
fn core_wins_key_by_key() {
    let plan = options(
        r#"{"limits": {"nesting": 1}, "profiles": {"p": ["a"]}}"#,
        r#"{"limits": {"nesting": 2, "sessions": 3}, "profiles": {"p": ["*"], "q": ["b*"]}}"#,
    )
    .plan();
    let Options { limits, profiles, .. } = &*plan.options;
    assert_eq!(*limits, Limits { nesting: 1, sessions: 3, ..Limits::default() });
    assert!(!profiles["p"].granted.matches("b") && profiles["q"].granted.matches("b"));
}

#[test]
fn tokens_come_from_the_environment_files_and_settings() {
    let http =
        r#"{"tokenFile": "one", "tokens": [{"name": "ci", "token": "${CI}", "profile": "p"}]}"#;
    let mut home = options(&format!(r#"{{"http": {http}}}"#), r#"{"profiles": {"p": []}}"#);
    home.variables = vec![("KITBAG_TOKEN", "0"), ("CI", "2")];
    home.write("core/one", "1\r\n");
    let plan = home.plan();
    let mut tokens: Vec<_> =
        plan.options.http.tokens.iter().map(|it| (&*it.value, it.profile.as_deref())).collect();
    tokens.sort();
    assert_eq!(tokens, [("0", None), ("1", None), ("2", Some("p"))]);
    assert!(plan.faults.is_empty() && plan.inputs.contains(&home.path("core/one")));
}

#[test]
fn a_token_that_cannot_be_read_shuts_the_endpoint() {
    for http in [
        r#"{"tokenFile": "gone"}"#,
        r#"{"tokenfile": "misspelt"}"#,
        r#"{"tokens": [{"token": "${UNSET}"}]}"#,
        r#"{"tokens": [{"token": ""}]}"#,
        r#"{"tokens": ["bare"]}"#,
        r#"{"tokens": [{"token": "a", "profil": "p"}]}"#,
        r#"{"tokens": [{"token": "a", "profile": "unknown"}]}"#,
        "[]",
    ] {
        let plan = options(&format!(r#"{{"http": {http}}}"#), "{}").plan();
        let [token] = &plan.options.http.tokens[..] else { panic!("{http}") };
        assert!(reqwest::header::HeaderValue::try_from(&token.value).is_err(), "{http}");
        assert_eq!(plan.faults.len(), 1, "{http}");
    }
}

#[test]
fn a_profile_that_cannot_be_read_allows_nothing() {
    let plan =
        options(r#"{"profiles": {"p": ["a", "["]}}"#, r#"{"profiles": {"p": ["*"]}}"#).plan();
    assert!(!plan.options.profiles["p"].granted.matches("a"));
    assert_eq!(plan.faults.len(), 1);
}
