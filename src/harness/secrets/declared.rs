//! Reads the commands that are declared under `kitbag.secrets`.

use super::commands::{SecretCommand, SecretCommands};
use super::dotenv::Variables;
use super::placeholder::placeholder;
use crate::Diagnostic;
use crate::harness::contents::Contents;
use crate::harness::entry::context::HarnessContext;
use crate::harness::entry::expander::Expander;
use crate::harness::entry::launch;
use crate::harness::settings::json::Node;
use crate::harness::settings::keys::SECRET_KEYS;
use crate::harness::{Location, Plan};

const EXAMPLE: &str = r#"{"command": ["gh", "auth", "token"]}"#;

/// Reads the commands in `options`, which is what stands under `kitbag`. A secret that cannot be
/// read fails only the toolkits that need it.
pub fn read(options: Option<&Node>, context: &HarnessContext, plan: &mut Plan) -> SecretCommands {
    let mut commands = SecretCommands::new();
    for node in declared(options) {
        plan.warnings.extend(node.unknown_keys(&SECRET_KEYS));
        commands.insert(node.key.clone(), command(node, Expander::new(context, None, plan)));
    }
    commands
}

/// Gives the names that a harness's commands supply, each with its placeholder.
pub fn secret_placeholders(location: &Location) -> Variables {
    declared_at(location).into_iter().map(|it| (it.key.clone(), placeholder(&it.key))).collect()
}

pub fn declared_at(location: &Location) -> Vec<Node> {
    declared(Contents::read(location).settings().options.as_ref()).cloned().collect()
}

fn declared(options: Option<&Node>) -> impl Iterator<Item = &Node> {
    let members = options.and_then(|options| options.get("secrets")?.members().ok());
    members.unwrap_or_default().iter().filter(|it| !it.is_null() && !it.is_note())
}

fn command(node: &Node, mut values: Expander) -> Result<SecretCommand, Diagnostic> {
    // The error does not quote what stands there instead, since that may be the secret itself.
    let written = node.get("command").ok_or_else(|| {
        let why = node.error(format_args!("the secret `{}` has no `command`", node.key));
        why.hint(format!("write it as {EXAMPLE}; a value itself belongs in .env"))
    })?;
    let (program, mut words) = launch::command(&mut values, written)?;
    words.insert(0, program);
    let cwd = written.origin.base.clone();
    Ok(SecretCommand::new(&node.key, words, cwd, values.context.command_outputs))
}
