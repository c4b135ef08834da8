//! Taking the secrets out of an entry, and leaving references in their place.

use serde_json::{Map, Value};

use super::template::{TemplateSegment, literal, reference, rewrite, variable_of};
use crate::harness::{Sensitive, is_secret_name, split_login};
use crate::platform::path_syntax::{is_absolute, is_explicitly_relative, is_on_share};
use crate::util::secrets::Secrets;

/// Stores a secret under a name made from its label, and returns that variable's name.
pub type StoreSecret<'a> = dyn FnMut(&str, &str) -> String + 'a;

/// Replaces the entry's secrets with references. The `known` values count as secrets, whatever they
/// look like.
pub fn extract(entry: &mut Map<String, Value>, known: &[String], store: &mut StoreSecret) {
    let mut extractor = Extractor { known, store };
    for (key, value) in entry {
        match (&**key, value) {
            ("env" | "headers" | "oauth", Value::Object(members)) => {
                for (name, value) in members {
                    extractor.named(name, value);
                }
            }
            ("args", Value::Array(args)) => {
                let mut previous = String::new();
                for arg in args {
                    let text = arg.as_str().unwrap_or_default().to_owned();
                    extractor.argument(&previous, &text, arg);
                    previous = text;
                }
            }
            ("source", Value::String(source)) => extractor.git_login(source),
            ("url" | "command" | "args", value) => {
                extractor.within("secret", value, |found, text| {
                    found.arguments(&text.split(' ').map(String::from).collect::<Vec<_>>());
                })
            }
            _ => {}
        }
    }
}

/// Tells whether any part of the text, other than its references, looks like a secret.
pub fn contains_secret(text: &str) -> bool {
    let mut found = false;
    let store = &mut |_: &str, _: &str| {
        found = true;
        String::new()
    };
    Extractor { known: &[], store }.within("", &mut text.into(), Sensitive::text);
    found
}

/// Makes a variable's name, such as `JIRA_API_TOKEN` from `jira` and `api-token`. It starts with
/// the toolkit's name, because a general name might be set for something else.
pub fn variable_name(toolkit: &str, label: &str) -> String {
    let upper = |text: &str| {
        let words = text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        words.collect::<Vec<_>>().join("_").to_ascii_uppercase()
    };
    let toolkit = upper(toolkit);
    let label = upper(label);
    let name =
        if label.starts_with(&format!("{toolkit}_")) { label } else { toolkit + "_" + &label };
    if name.starts_with(|c: char| c.is_ascii_digit()) { format!("_{name}") } else { name }
}

struct Extractor<'a> {
    known: &'a [String],
    store: &'a mut StoreSecret<'a>,
}

impl Extractor<'_> {
    /// Extracts the secret in a variable, a header, or a flag's value.
    fn named(&mut self, name: &str, value: &mut Value) {
        let Some(text) = value.as_str() else { return };
        let (scheme, rest) = match text.split_once(' ') {
            Some((scheme, rest)) if is_scheme(scheme) => (&text[..=scheme.len()], rest),
            _ => ("", text),
        };
        if is_secret_name(name) && rest.contains("${") && !is_ordinary(rest) {
            let label = if scheme.is_empty() { name } else { "token" };
            *value = format!("{scheme}{}", self.around_references(label, rest)).into();
            return;
        }
        let is_whole = !rest.contains("${")
            && if is_secret_name(name) { !is_ordinary(rest) } else { is_opaque(name, rest) };
        if is_whole {
            let label = if scheme.is_empty() { name } else { "token" };
            *value = format!("{scheme}{}", reference(&(self.store)(label, rest))).into();
        } else {
            let label = if is_secret_name(name) { name.into() } else { format!("{name} secret") };
            self.within(&label, value, |found, text| found.named(name, text));
        }
    }

    /// Extracts the whole login of a git source, since even a user's name may be a token. Its
    /// default is empty, so that a teammate's own credential helper can stand in for it.
    fn git_login(&mut self, source: &mut String) {
        let (_, login) = split_login(source.trim_start_matches("git+"));
        if !login.is_empty() && !login.contains("${") {
            let variable = (self.store)("git login", &login);
            *source = source.replacen(&format!("//{login}@"), &format!("//${{{variable}:-}}@"), 1);
        }
    }

    /// Stores the text around the references in a secret, since any piece of it may be the secret.
    fn around_references(&mut self, label: &str, secret: &str) -> String {
        rewrite(secret, |segment| match segment {
            TemplateSegment::Text(text) if !is_separator(text) => {
                reference(&(self.store)(label, text))
            }
            _ => segment.written(),
        })
    }

    /// Extracts the secret in the argument `arg`, whose text is `text`. The `previous` argument may
    /// be a flag that takes a secret.
    fn argument(&mut self, previous: &str, text: &str, arg: &mut Value) {
        let is_flag = previous.starts_with('-') && !previous.contains('=');
        let takes_secret = is_flag && is_secret_name(previous) && !previous.starts_with("--no-");
        if takes_secret && !text.starts_with('-') {
            return self.named(previous, arg);
        }
        let name = text.split_once(['=', ':']).map(|pair| pair.0).filter(|it| is_secret_name(it));
        if let Some(name) = name.filter(|name| !name.contains(['$', ' '])) {
            let value = text[name.len() + 1..].trim_start();
            // Several words may be a script that only begins by setting a variable.
            let is_one_value = value.split_once(' ').is_none_or(|(first, _)| is_scheme(first));
            if is_one_value && value.contains("${") {
                let start = &text[..text.len() - value.len()];
                let mut value = Value::from(value);
                self.named(name, &mut value);
                *arg = format!("{start}{}", value.as_str().unwrap_or_default()).into();
                return;
            }
        }
        self.within(name.unwrap_or("secret"), arg, |found, text| found.arguments(&[text.into()]));
    }

    /// Replaces the secret part of `value` with a reference. `find` looks for secrets in the text,
    /// in which each existing reference is blanked out.
    fn within(&mut self, label: &str, value: &mut Value, find: impl FnOnce(&mut Sensitive, &str)) {
        let Value::String(text) = value else { return };
        let visible = rewrite(text, |segment| match segment {
            TemplateSegment::Text(text) => text.into(),
            TemplateSegment::Reference(_) => "\0".into(),
        });
        let mut found = Sensitive::default();
        find(&mut found, &visible);
        let found = found.finish();
        let known = Secrets::new(self.known.to_vec());
        *text = rewrite(text, |segment| {
            let TemplateSegment::Text(text) = segment else { return segment.written() };
            let masked = without_password(&found.mask(&known.mask(text)));
            match differing(text, &masked) {
                (before, secret, after) if !secret.is_empty() => {
                    let name = (self.store)(label, secret);
                    [literal(before), reference(&name), literal(after)].concat()
                }
                _ => segment.written(),
            }
        });
    }
}

/// Masks an address's password, however short or ordinary it is.
fn without_password(text: &str) -> String {
    let password = || {
        let (_, rest) = text.split_once("://")?;
        let (user, _) = rest.split(['/', ' ']).next()?.rsplit_once('@')?;
        Some(text.replacen(&format!("{user}@"), &format!("{}:***@", user.split_once(':')?.0), 1))
    };
    password().unwrap_or_else(|| text.into())
}

/// Splits `text` into three: the start that it shares with `masked`, the part that differs, and the
/// end that they share.
fn differing<'a>(text: &'a str, masked: &str) -> (&'a str, &'a str, &'a str) {
    fn shared(pairs: impl Iterator<Item = (char, char)>) -> usize {
        pairs.take_while(|(a, b)| a == b).map(|(a, _)| a.len_utf8()).sum()
    }
    let start = shared(text.chars().zip(masked.chars()));
    let end = text.len() - shared(text[start..].chars().rev().zip(masked[start..].chars().rev()));
    // A `$` just before the reference would escape it.
    let start = if start < end { text[..start].trim_end_matches('$').len() } else { start };
    (&text[..start], &text[start..end], &text[end..])
}

fn is_scheme(word: &str) -> bool {
    ["bearer", "basic", "token"].iter().any(|scheme| word.eq_ignore_ascii_case(scheme))
}

/// Tells whether the text only joins or introduces references, as in `${USER}:${PASS}` or `Bot
/// ${TOKEN}`.
fn is_separator(text: &str) -> bool {
    let rarer_schemes = ["bot ", "key ", "apikey ", "api-key "];
    text.chars().all(|c| " :;,.=/_-".contains(c))
        || rarer_schemes.iter().any(|scheme| text.eq_ignore_ascii_case(scheme))
}

/// Tells whether the value is a path below a folder that a reference names, as `${HOME}/key.json`
/// is.
fn starts_with_folder(value: &str) -> bool {
    let Some((inside, _)) = value.strip_prefix("${").and_then(|it| it.split_once("}/")) else {
        return false;
    };
    let name = variable_of(inside).0.to_ascii_uppercase();
    ["HOME", "FOLDER", "DIR", "ROOT"].iter().any(|end| name.ends_with(end)) || name == "PWD"
}

/// Tells whether a value is no secret, despite a name like `AUTH` or `MAX_TOKENS`.
fn is_ordinary(value: &str) -> bool {
    ["", "true", "false", "none", "yes", "no", "on", "off"].contains(&&*value.to_lowercase())
        || (value.len() < 6 && value.parse::<u32>().is_ok())
        || is_explicitly_relative(value)
        || starts_with_folder(value)
        || (is_absolute(value) && !is_on_share(value) && std::path::Path::new(value).exists())
}

/// Tells whether a value is a long run of letters and digits, which counts as a token under any
/// name.
fn is_opaque(name: &str, value: &str) -> bool {
    let mut found = Sensitive::default();
    found.stored(name, value);
    let is_mixed = value.contains(char::is_numeric) && value.contains(char::is_alphabetic);
    let is_token = value.len() >= 20 && is_mixed && !value.contains([' ', ':', ',']);
    is_token && found.finish().mask(value) != value
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn extracted(mut entry: Value) -> (Value, Vec<String>) {
        let mut stored = Vec::new();
        extract(entry.as_object_mut().unwrap(), &["told".into()], &mut |label, secret| {
            stored.push(secret.to_owned());
            variable_name("db", label)
        });
        (entry, stored)
    }

    #[test]
    fn only_the_secret_part_of_a_value_moves() {
        let opaque = "9f86d081884c7d659a2feaa0c55ad015";
        for (written, left, secret) in [
            (json!({"env": {"DB_PASS": "pw"}}), json!({"env": {"DB_PASS": "${DB_PASS}"}}), "pw"),
            (json!({"env": {"X": opaque}}), json!({"env": {"X": "${DB_X}"}}), opaque),
            (json!({"env": {"X": "told"}}), json!({"env": {"X": "${DB_X_SECRET}"}}), "told"),
            (
                json!({"env": {"KEY": "ab$${c}def"}}),
                json!({"env": {"KEY": "${DB_KEY}"}}),
                "ab${c}def",
            ),
            (
                json!({"headers": {"Authorization": "Bearer abc"}}),
                json!({"headers": {"Authorization": "Bearer ${DB_TOKEN}"}}),
                "abc",
            ),
            (
                json!({"args": ["--api-key", "abc", "x"]}),
                json!({"args": ["--api-key", "${DB_API_KEY}", "x"]}),
                "abc",
            ),
            (
                json!({"args": ["--token=s3cr3t!"]}),
                json!({"args": ["--token=${DB_TOKEN}"]}),
                "s3cr3t!",
            ),
            (
                json!({"args": ["pg://me:me@db/app"]}),
                json!({"args": ["pg://me:${DB_SECRET}@db/app"]}),
                "me",
            ),
            (
                json!({"url": "https://${HOST}/mcp?api_key=s3cr3t%21&a=1"}),
                json!({"url": "https://${HOST}/mcp?api_key=${DB_SECRET}&a=1"}),
                "s3cr3t%21",
            ),
            (
                json!({"command": "serve --token s3cr3t! -v"}),
                json!({"command": "serve --token ${DB_SECRET} -v"}),
                "s3cr3t!",
            ),
        ] {
            assert_eq!(extracted(written), (left, vec![secret.into()]));
        }
    }

    #[test]
    fn references_and_plain_values_stay() {
        let entry = json!({
            "args": ["-y", "@scope/auth-server@1.0.0", "--no-auth", "serve", "pg://me:${PW}@db/app"],
            "env": {"MAX_TOKENS": "4096", "AUTH": "false", "KEY": "${A_LONG_NAME}", "MODE": "fast"},
            "headers": {"Authorization": "Bearer ${TOKEN}", "Accept": "application/json"},
        });
        assert_eq!(extracted(entry.clone()), (entry, vec![]));
    }
}
