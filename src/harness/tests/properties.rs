use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::*;
use crate::harness::entry::expand::expand;
use crate::harness::entry::keys::ENTRY_KEYS;
use crate::harness::settings::values;

fn any_value() -> impl Strategy<Value = Value> {
    let text = r"(\$\{|\}|:-|PORT|~|/| |'|\[|http://|a|é|\x00|-1|1e400){0,5}";
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text.prop_map(Value::from),
    ];
    leaf.prop_recursive(2, 8, 3, |inner| {
        let member = ("read|network|scopes|A|", inner.clone());
        prop_oneof![
            prop::collection::vec(inner, 0..3).prop_map(Value::from),
            prop::collection::vec(member, 0..3).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_value_survives_a_dotenv(value in "[^\0]*") {
        let escaped = value.replace('\\', r"\\").replace('"', "\\\"").replace('\r', r"\r");
        let saved = format!("\u{feff}A=\"{escaped}\" # note\nB=1\n").replace('\n', "\r\n");
        let dotenv = Dotenv::parse(&text::text_from(saved.as_bytes()).unwrap());
        prop_assert_eq!(dotenv.variables, [("A".into(), value), ("B".into(), "1".into())].into());
    }

    #[test]
    fn a_dotenv_blames_only_lines_that_it_has(text in "(A|=|\"|'|\\\\|#| |\n|é|export ){0,30}") {
        let lines = 1..=text.lines().count();
        prop_assert!(Dotenv::parse(&text).bad_lines.iter().all(|bad| lines.contains(&bad.0)));
    }

    #[test]
    fn escaping_undoes_expansion(text in "[$a{}:é-]{0,20}") {
        prop_assert_eq!(expand(&text.replace("${", "$${"), &mut |_| None), Ok(text));
    }

    #[test]
    fn a_script_block_is_read_back(lines in prop::collection::vec("([ -~]{0,9}[a-z])?", 0..5)) {
        let block: String = lines.iter().map(|line| format!("# {line}\n")).collect();
        let source = format!("#!/bin/python\n# /// script\n{block}# ///\nimport mcp\n");
        let content = lines.iter().map(|line| format!("{line}\n")).collect();
        prop_assert_eq!(script_metadata(&source), Some(content));
    }

    #[test]
    fn a_duration_is_the_same_in_any_unit(minutes in 0..100_000_u64) {
        let meant = Some(std::time::Duration::from_secs(minutes * 60));
        prop_assert_eq!(values::parse_duration(&format!("{minutes}m")), meant);
        prop_assert_eq!(values::parse_duration(&(minutes * 60).to_string()), meant);
    }

    #[test]
    fn no_entry_harms_its_neighbour(
        members in prop::collection::vec((select(ENTRY_KEYS.clone()), any_value()), 0..4),
    ) {
        let entry = Value::from_iter([("command", json!("a"))].into_iter().chain(members));
        let settings = json!({"toolkits": {"odd": entry, "fine": {"command": "a"}}});
        let home = Home::with(&[]);
        std::fs::create_dir(home.path("core")).unwrap();
        std::fs::write(home.path("core/settings.json"), settings.to_string()).unwrap();
        let plan = home.plan();
        prop_assert!(plan.faults.is_empty() && verdicts(&plan).ends_with(" fine:run"));
        prop_assert_eq!(plan.entries, home.plan().entries);
    }
}
