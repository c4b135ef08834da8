use bytes::Bytes;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::headers::{self, MirroredArgument};
use super::*;

fn parse(text: &str) -> Result<Message, Malformed> {
    Message::parse(&Bytes::copy_from_slice(text.as_bytes()), 16)
}

#[test]
fn a_relayed_message_keeps_every_token() {
    let text =
        r#"{"jsonrpc":"2.0","id":"a","result":{"z":"\ud83d","a":[9007199254740993,1.10,1E+2]}}"#;
    assert_eq!(parse(text).unwrap().to_bytes(), text);
}

#[test]
fn a_pretty_message_is_put_on_one_line() {
    let message = parse("{\"jsonrpc\":\"2.0\",\"id\":1,\"result\":{\"a\":[\r\n1]}}").unwrap();
    assert_eq!(message.to_bytes(), r#"{"jsonrpc":"2.0","id":1,"result":{"a":[  1]}}"#);
}

#[test]
fn what_could_be_routed_two_ways_is_refused() {
    for members in [
        r#""id":1,"id":2,"method":"m""#,
        r#""id":1,"method":"m","m\u0065thod":"n""#,
        r#""id":1,"method":"m","params":{"name":"a","n\u0061me":"b"}"#,
        r#""id":null,"method":"m""#,
        r#""id":1,"result":{},"error":{}"#,
    ] {
        let refused = parse(&format!(r#"{{"jsonrpc":"2.0",{members}}}"#));
        assert!(matches!(refused, Err(Malformed::NotRpc { .. })), "{members}");
    }
}

#[test]
fn depth_is_bounded_and_needs_no_stack() {
    let deep = "[".repeat(100_000) + &"]".repeat(100_000);
    assert_eq!(Json::parse(deep.clone(), 16), Err(Malformed::TooDeep(16)));
    assert!(Json::parse(deep, 100_000).is_ok());
}

#[test]
fn the_limit_on_depth_counts_only_what_is_open() {
    let text = r#"[{"a":[],"b":[[1],{}]},[[[2]]],[]]"#;
    assert_eq!(Json::parse(text, 4).unwrap().text(), text);
    assert_eq!(Json::parse(text, 3), Err(Malformed::TooDeep(3)));
}

#[test]
fn any_character_at_any_place_of_a_string_is_judged_as_serde_does() {
    for (character, place) in ('\0'..='\u{ff}').flat_map(|it| (0..26).map(move |at| (it, at))) {
        let text = format!("{}{character}{}", "n".repeat(place), "t".repeat(place % 3));
        let quoted = format!("\"{text}\"");
        let parsed = Json::parse(quoted.clone(), 1).ok();
        let decoded = parsed.as_ref().and_then(Json::as_str).map(String::from);
        assert_eq!(decoded, serde_json::from_str(&quoted).ok(), "{quoted:?}");
        assert_eq!(Json::from(&*text), Json::of(&text));
    }
}

#[test]
fn an_envelope_may_be_spelled_with_escapes() {
    let escaped = parse(r#"{"jsonrpc":"2\u002e0","id":1,"method":"tools\/call"}"#).unwrap();
    assert_eq!(escaped.to_bytes(), r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#);
}

#[test]
fn an_id_is_salvaged_from_either_end_but_never_from_inside() {
    let id = |ends: &str| Salvage::of(ends.as_bytes()).id.and_then(|id| id.as_u64());
    assert_eq!(id(r#"{"jsonrpc":"2.0","id":7,"result":{"id":8,"x":"aaa"#), Some(7));
    assert_eq!(id(r#"{"result":{"x":"aaa"},"jsonrpc":"2.0","id":7}"#), Some(7));
    assert_eq!(id(r#"{"result":{"id":8,"x":"aaa"#), None);
    assert_eq!(id(r#"{"result":{"x":"aaa","id":8}}"#), None);
    assert_eq!(id(r#"sending {"result":{},"jsonrpc":"2.0","id":7}"#), None);
}

#[test]
fn the_kind_of_a_message_is_salvaged_from_its_own_members_alone() {
    let kind = |ends: &str| Salvage::of(ends.as_bytes()).kind;
    assert_eq!(kind(r#"{"id":7,"result":{"method":"GET","x":"aaa"#), Some(MessageKind::Response));
    assert_eq!(kind(r#"{"params":{"result":1,"x":"aaa"#), Some(MessageKind::Request));
    assert_eq!(kind(r#"{"log":{"result":1,"x":"aaa"#), None);
}

#[test]
fn only_plain_properties_can_be_mirrored() {
    let mirrors = |schema: Value| MirroredArgument::all_of(&json!({"inputSchema": schema}).into());
    let region = json!({"type": "string", "x-mcp-header": "Region"});
    let found = mirrors(json!({"properties": {"at": {"properties": {"r": region}}}})).unwrap();
    let call = Object::of(&json!({"arguments": {"at": {"r": "west"}}}));
    assert_eq!(found[0].header, "Mcp-Param-Region");
    assert_eq!(found[0].value(&call).as_deref(), Some("west"));
    assert!(mirrors(json!({"properties": {"all": {"items": region}}})).is_err());
    assert!(mirrors(json!({"properties": {"a": region, "b": region}})).is_err());
}

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        (-1000..1000).prop_map(|n| Value::from(f64::from(n) / 8.0)),
        any::<String>().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 6, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..6).prop_map(Value::from),
            prop::collection::btree_map(any::<String>(), inner, 0..6).prop_map(|map| json!(map)),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_result_survives_a_relay(value in values()) {
        let sent = json!({"jsonrpc": "2.0", "id": 1, "result": {"value": value}});
        let relayed = parse(&format!("{sent:#}")).unwrap().to_bytes();
        prop_assert!(!relayed.contains(&b'\n'));
        prop_assert_eq!(serde_json::from_slice::<Value>(&relayed).unwrap(), sent);
    }

    #[test]
    fn the_scanner_agrees_with_serde_on_damaged_text(
        value in values(),
        at in any::<prop::sample::Index>(),
        byte in prop::sample::select(&b"{}[],:\"\\ \n01-+.eEux\x01"[..]),
    ) {
        let mut text = value.to_string().into_bytes();
        let at = at.index(text.len());
        text[at] = byte;
        let valid = serde_json::from_slice::<&serde_json::value::RawValue>(&text).is_ok();
        prop_assert_eq!(Json::parse(text, 64).is_ok(), valid);
    }

    #[test]
    fn any_text_survives_a_header(text in any::<String>()) {
        let encoded = headers::encode(&text);
        prop_assert!(encoded.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        prop_assert_eq!(headers::decode(&encoded), Some(text));
    }
}
