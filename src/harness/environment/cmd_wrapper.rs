//! Sees through `cmd /c`. Clients on Windows need it before `npx`, so servers' READMEs and teams'
//! shared settings have it. Where there is no `cmd`, the command behind it is what was meant.
//! On Windows, `npx` and `uvx` are taken out too, so that kitbag installs and locks their packages.

use serde_json::{Map, Value};

use crate::platform::programs::{SHELL, name_of};

const OPERATORS: &[&str] = &["&", "&&", "|", "||", "<", ">", ">>", "2>&1"];
/// On Windows, programs have these endings, which the same programs lack elsewhere.
const ENDINGS: &[&str] = &[".cmd", ".exe"];

/// The wrapped text is more than one command with its arguments, so only `cmd` could run it.
#[derive(Debug, PartialEq)]
pub struct CmdSyntax;

/// Gives the words of the command behind `cmd /c`, or `None` if there is no such wrapper. `command`
/// and `args` are each a list of words or a line, with nothing expanded.
pub fn unwrap_cmd(command: &Value, args: &Value) -> Result<Option<Vec<String>>, CmdSyntax> {
    let words = [words_of(command), words_of(args)].concat();
    let Some((program, args)) = words.split_first() else { return Ok(None) };
    let name = program.rsplit('\\').next().unwrap_or_default().to_lowercase();
    if !["cmd", "cmd.exe"].contains(&name.as_str()) {
        return Ok(None);
    }
    let is_own_shell = SHELL[0] == "cmd";
    // Under WSL there is a real `cmd.exe`, which starts a program of Windows.
    if !is_own_shell && which::which(program).is_ok() {
        return Ok(None);
    }
    // Switches such as `/d` and `/s` may come first.
    let mut switches = args.iter().take_while(|word| word.starts_with('/'));
    let starts_command = |word: &String| ["/c", "/k"].contains(&word.to_lowercase().as_str());
    let Some(position) = switches.position(starts_command) else { return Ok(None) };

    let mut wrapped = args[position + 1..].to_vec();
    if let [line] = &wrapped[..] {
        wrapped = split(line);
    }
    let has_operator = wrapped.iter().any(|word| OPERATORS.contains(&word.as_str()));
    if is_own_shell && (has_operator || !is_plain_runner(&wrapped)) {
        return Ok(None);
    }
    if wrapped.is_empty() || has_operator {
        return Err(CmdSyntax);
    }
    if let Some(bare) = ENDINGS.iter().find_map(|ending| wrapped[0].strip_suffix(ending)) {
        wrapped[0] = bare.to_owned();
    }
    Ok(Some(wrapped))
}

/// Rewrites an entry whose command is behind `cmd /c` to name that command itself.
pub fn unwrap_cmd_entry(entry: &mut Map<String, Value>) {
    let get = |key: &str| entry.get(key).unwrap_or(&Value::Null);
    if let Ok(Some(mut words)) = unwrap_cmd(get("command"), get("args")) {
        entry.insert("command".into(), words.remove(0).into());
        entry.insert("args".into(), words.into());
    }
}

/// Tells whether the words run `npx` or `uvx`, with no `%NAME%` that `cmd` would expand.
fn is_plain_runner(words: &[String]) -> bool {
    let is_set = |name: &str| !name.is_empty() && std::env::var_os(name).is_some();
    let expands = |word: &String| match word.rsplit_once('%') {
        Some((before_last, _)) => before_last.split('%').skip(1).any(is_set),
        None => false,
    };
    words.first().is_some_and(|program| ["npx", "uvx"].contains(&&*name_of(program)))
        && !words.iter().any(expands)
}

fn words_of(value: &Value) -> Vec<String> {
    let word = |item: &Value| item.as_str().map_or_else(|| item.to_string(), String::from);
    match value {
        Value::String(line) => split(line),
        Value::Array(items) => items.iter().map(word).collect(),
        _ => Vec::new(),
    }
}

/// Splits a line as Windows does: only double quotes join words, and a backslash is plain text.
fn split(line: &str) -> Vec<String> {
    let mut words = Vec::new();
    let mut word: Option<String> = None;
    let mut is_quoted = false;
    for c in line.chars() {
        if c == '"' {
            is_quoted = !is_quoted;
            word.get_or_insert_default();
        } else if c.is_whitespace() && !is_quoted {
            words.extend(word.take());
        } else {
            word.get_or_insert_default().push(c);
        }
    }
    words.extend(word);
    words
}
