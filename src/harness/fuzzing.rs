//! What the targets in `fuzz/` do with this module's parsers. A panic is a finding.

use std::path::Path;
use std::time::Instant;

use super::entry::context::HarnessContext;
use super::entry::expand::expand;
use super::environment::OwnEnvironment;
use super::secrets::sensitive::Sensitive;
use super::settings::SettingsFile;
use super::settings::json::{Node, Value};
use super::settings::{configure, values};
use super::text::text_from;
use super::{Dotenv, Location, Plan, discovery, script_metadata};

/// Parses a `.env` file in any encoding, and searches its values for secrets.
pub fn dotenv(bytes: &[u8]) {
    let Ok(text) = text_from(bytes) else { return };
    let Dotenv { variables, bad_lines, .. } = Dotenv::parse(&text);
    assert!(bad_lines.iter().all(|(number, _)| (1..=text.lines().count()).contains(number)));
    let mut sensitive = Sensitive::default();
    for (name, value) in &variables {
        assert!(!name.is_empty() && !name.contains(['=', '\0']) && !value.contains('\0'));
        sensitive.stored(name, value);
    }
    sensitive.finish().mask(&text);
}

/// Expands `${…}`, and checks that escaping undoes the expansion.
pub fn expansion(text: &str) {
    _ = expand(text, &mut |name| (name.len() % 2 == 0).then(|| format!("${{{name}}}")));
    assert_eq!(expand(&text.replace("${", "$${"), &mut |_| None).as_deref(), Ok(text));
}

/// Reads a settings file all the way to a plan.
pub fn settings(bytes: &[u8]) {
    let home = Path::new("/nonexistent");
    let location = Location::config(&home.join("settings.json"));
    let Ok(text) = text_from(bytes) else { return };
    let Ok(settings) = SettingsFile::parse(&text, &location.settings, &location) else { return };
    if settings.entries.iter().chain(&settings.options).any(names_a_file) {
        return;
    }
    let environment = OwnEnvironment::new([("A".into(), "a b".into())].into());
    let context = HarnessContext {
        location: &location,
        root: home.into(),
        trusted: true,
        is_shared: false,
        home,
        workspace: home,
        protected: &[],
        environment: &environment,
        stored: &Default::default(),
        dotenv_values: &[("B".into(), "a-stored-secret".into())].into(),
        damaged_in_core: &Default::default(),
        secret_commands: &Default::default(),
        command_outputs: &Default::default(),
        checkouts: &super::Checkouts::new(&crate::util::dirs::Dirs::from_env()),
        client_permissions: &Default::default(),
    };
    let mut plan = Plan::default();
    let mut options = configure::OptionsReader::default();
    discovery::discover(&context, &settings, &Default::default(), &Default::default(), &mut plan);
    assert_eq!(plan.entries.len(), settings.entries.len());
    if let Some(node) = &settings.options {
        options.read(node, &context, &mut plan);
    }
    let tokens = options.finish(&environment, None, &mut plan).http.tokens;
    assert!(tokens.iter().all(|token| !token.value.is_empty()));
}

/// A run must not read whatever file the fuzzer happens to spell.
fn names_a_file(node: &Node) -> bool {
    node.key == "file"
        || node.key.ends_with("File")
        || matches!(&node.value, Value::List(all) | Value::Object(all) if all.iter().any(names_a_file))
}

/// Reads a script's PEP 723 header.
pub fn script_header(source: &str) {
    if let Some(metadata) = script_metadata(source) {
        assert!(metadata.lines().all(|line| source.contains(line)));
    }
}

/// Parses a time as the settings spell it, and checks that it can be added to the present instant.
pub fn duration(text: &str) {
    assert!(values::parse_duration(text).is_none_or(|it| Instant::now().checked_add(it).is_some()));
}
