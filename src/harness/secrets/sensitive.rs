//! Decides which of a toolkit's values are secrets.
//!
//! Short and ordinary words are never secrets, since masking one would garble every log line that
//! holds it.
//!
//! A *credential* is a secret that is masked in results too. A wrong guess there would change the
//! user's data, so a value is a credential only if it is long, and only because of its name or
//! because a command printed it.

use std::path::{Path, is_separator};
use std::sync::Arc;

use percent_encoding::percent_decode_str;

use super::placeholder::has_placeholder;
use crate::mcp::Json;
use crate::platform::path_syntax::{is_absolute, is_explicitly_relative, is_on_share};
use crate::util::credential::{self, Credential};
use crate::util::secrets::Secrets;

const SHORTEST: usize = 6;
/// A name is a secret's if one of its words contains one of these.
const SECRET_PARTS: &[&str] =
    &["token", "secret", "password", "passwd", "passphrase", "apikey", "credential", "cookie"];
/// These are too short or too common to be sought within a word, so they count only as whole words.
#[rustfmt::skip]
const SECRET_WORDS: &[&str] = &[
    "key", "pass", "pwd", "pw", "pat", "auth", "authorization", "bearer", "dsn", "sig", "signature",
    "jwt",
];
/// A name that ends in one of these words holds no secret, though it may describe one, as
/// `TOKEN_FILE` does.
#[rustfmt::skip]
const PLAIN_ENDINGS: &[&str] = &[
    "file", "path", "dir", "folder", "root", "home", "url", "uri", "endpoint", "host", "hostname",
    "port", "region", "zone", "model", "name", "user", "username", "email", "level", "env",
    "environment", "mode", "type", "method", "format", "version", "timeout", "limit", "locale",
    "lang", "timezone", "tz", "database", "db", "schema", "bucket", "project", "id", "header",
];
#[rustfmt::skip]
const ORDINARY: &[&str] = &[
    "password", "secret", "postgres", "postgresql", "default", "example", "changeme", "localhost",
    "enabled", "disabled", "required", "optional", "bearer", "oauth2", "development", "production",
    "testing",
];
/// The schemes that may stand before the token in an `Authorization` header.
const SCHEMES: &[&str] = &["bearer", "basic", "token", "bot", "apikey"];
#[rustfmt::skip]
const TOKEN_STARTS: &[&str] = &[
    "sk-", "sk_", "rk_", "ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "xoxb-", "xoxp-",
    "xapp-", "AKIA", "AIza", "hf_", "npm_", "pypi-", "ntn_", "lin_api_", "eyJ",
];

/// Gathers the secrets of one toolkit.
#[derive(Clone, Default)]
pub struct Sensitive {
    values: Vec<String>,
    credentials: Vec<Arc<Credential>>,
}

impl Sensitive {
    /// Looks for secrets in a variable or a header.
    pub fn named(&mut self, name: &str, value: &str) {
        if is_secret_name(name) && !is_surely_path(value) {
            self.secret(value);
            self.credential(name, value);
        }
        self.look_inside(Some(name), value);
    }

    /// Adds what the command that supplies the variable `name` has printed.
    pub fn printed(&mut self, name: &str, value: &str) {
        self.secret(value);
        self.credential(name, value);
        self.look_inside(Some(name), value);
    }

    /// Looks at an argument that a rule fixes. Only credentials are added, since a change to the
    /// other secrets restarts the toolkit, and a change to a rule must not.
    pub fn fixed_argument(&mut self, name: &str, value: &Json) {
        if let Some(text) = value.as_str() {
            let mut found = Self::default();
            found.named(name, &text);
            self.credentials.extend(found.credentials);
        }
        for item in value.items().unwrap_or_default() {
            self.fixed_argument(name, &item);
        }
        for (key, member) in value.object().unwrap_or_default().iter() {
            self.fixed_argument(&key, member);
        }
    }

    /// Looks at a variable from a `.env` file, whose value is taken for a secret unless it is
    /// plainly none.
    pub fn stored(&mut self, name: &str, value: &str) {
        if !has_plain_ending(name) && !is_plain(value) {
            self.secret(value);
        }
        self.named(name, value);
    }

    pub fn arguments(&mut self, args: &[String]) {
        for (index, arg) in args.iter().enumerate() {
            let pair = arg.split_once(['=', ':']).filter(|(name, _)| !name.contains([' ', '/']));
            // The scheme of an address is no name for what the address holds.
            let pair = pair.filter(|(_, value)| !value.starts_with("//"));
            let next = args.get(index + 1).filter(|next| !next.starts_with('-'));
            match (pair, next) {
                (Some((name, value)), _) => self.named(name, value.trim()),
                (None, Some(next)) if arg.starts_with('-') => self.named(arg, next),
                _ => {}
            }
            self.text(arg);
        }
    }

    /// Looks inside an address, a connection string, a command line or a piece of JSON.
    pub fn text(&mut self, text: &str) {
        self.look_inside(None, text);
    }

    /// Finds the secrets within `text`. They are named after the `variable` that holds the text, if
    /// there is one.
    fn look_inside(&mut self, variable: Option<&str>, text: &str) {
        let words = text.split(|c: char| c.is_whitespace() || "\"'".contains(c));
        for (_, rest) in words.filter_map(|word| word.split_once("://")) {
            self.address(variable.unwrap_or("password"), rest);
        }

        // This is the previous word, if that says that the next one is a secret.
        let mut announcer = None;
        for word in text.split(|c: char| c.is_whitespace() || "\"';,&?{}".contains(c)) {
            if ["", ":", "=", "Bearer", "Basic"].contains(&word) {
                if matches!(word, "Bearer" | "Basic") {
                    announcer.get_or_insert("Authorization");
                }
                continue;
            }
            if announcer.is_some() || is_token(word) {
                self.secret(word);
            }
            if let Some(name) = announcer.take() {
                self.inner_credential(variable, name, word);
            }
            match word.split_once(['=', ':']) {
                Some((name, "")) if is_secret_name(name) => announcer = Some(name),
                Some((name, value)) if is_secret_name(name) && !is_surely_path(value) => {
                    self.encoded(value);
                    self.inner_credential(variable, name, value);
                }
                _ if is_secret_name(word) && text.contains(&format!("\"{word}\":")) => {
                    announcer = Some(word);
                }
                _ => {}
            }
        }
    }

    pub fn secret(&mut self, value: &str) {
        // A log is masked line by line, so each line of a secret is a secret too.
        let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
        let parts = lines.filter(|line| !line.starts_with("-----")).chain([value]);
        let worth_masking = |part: &&str| {
            part.len() >= SHORTEST
                && !has_placeholder(part)
                && !ORDINARY.contains(&part.to_ascii_lowercase().as_str())
        };
        self.values.extend(parts.filter(worth_masking).map(String::from));
    }

    pub fn include(&mut self, other: &Self) {
        self.values.extend_from_slice(&other.values);
        self.credentials.extend_from_slice(&other.credentials);
    }

    pub fn finish(self) -> Secrets {
        Secrets::new(self.values).and_credentials(self.credentials)
    }

    fn credential(&mut self, name: &str, value: &str) {
        if !is_public_name(name) && !is_path(value) {
            self.add_credential(name, value);
        }
    }

    /// Adds a value that stands under the secret's name `name` within a longer text.
    fn inner_credential(&mut self, variable: Option<&str>, name: &str, value: &str) {
        let is_public = is_public_name(name) || variable.is_some_and(is_public_name);
        if !is_public && !is_path(value) {
            self.add_encoded_credential(variable.unwrap_or(name), value);
        }
    }

    fn add_encoded_credential(&mut self, name: &str, value: &str) {
        self.add_credential(name, value);
        self.add_credential(name, &percent_decode_str(value).decode_utf8_lossy());
    }

    fn add_credential(&mut self, name: &str, value: &str) {
        let is_long = |part: &&str| part.chars().count() >= credential::SHORTEST;
        let value = value.trim();
        // A server may repeat a header's token without its scheme, or a key line by line.
        let token = match value.split_once(' ') {
            Some((scheme, token)) if SCHEMES.contains(&scheme.to_ascii_lowercase().as_str()) => {
                Some(token.trim())
            }
            _ => None,
        };
        let lines = value.lines().flat_map(|line| line.split("\\n")).map(str::trim);
        let key_lines = lines.filter(|line| !line.contains([' ', '"']));
        for part in [token.filter(is_long).unwrap_or(value)].into_iter().chain(key_lines) {
            if is_long(&part) && !has_placeholder(part) {
                self.credentials.push(Credential::new(name, part));
            }
        }
    }

    /// Finds the secrets in an address, of which `rest` is what follows `://`.
    fn address(&mut self, name: &str, rest: &str) {
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let login = authority.rsplit_once('@').map_or("", |(login, _host)| login);
        let password = match login.split_once(':') {
            Some((_user, password)) => Some(password),
            // A token often stands in the user's place.
            None if is_random(login) => Some(login),
            None => None,
        };
        if let Some(password) = password {
            self.encoded(password);
            // The address may be public, as in `DATABASE_PUBLIC_URL`, but its password never is.
            self.add_encoded_credential(name, password);
        }
        // Webhooks and many hosted servers carry their key in the path.
        for part in path.split(['/', '?', '&', '=']).filter(|part| is_random(part)) {
            self.secret(part);
        }
    }

    fn encoded(&mut self, value: &str) {
        self.secret(value);
        self.secret(&percent_decode_str(value).decode_utf8_lossy());
    }
}

/// Tells whether a variable, header, flag or parameter of this name is likely to hold a secret.
pub fn is_secret_name(name: &str) -> bool {
    let words = words(name);
    let telling = |word: &String| {
        SECRET_WORDS.contains(&word.as_str())
            || SECRET_PARTS.iter().any(|part| word.contains(part) && !word.contains("tokeniz"))
    };
    !name.contains('/') && words.iter().any(telling) && !has_plain_ending(name)
}

/// Tells whether a secret is found within the text, such as the password in an address.
pub fn holds_secret(text: &str) -> bool {
    let mut found = Sensitive::default();
    found.text(text);
    found.finish().mask(text) != text
}

/// Identifiers and public keys stand in ordinary results, and agents need them.
fn is_public_name(name: &str) -> bool {
    name.to_lowercase().contains("public") || words(name).last().is_some_and(|last| last == "id")
}

fn has_plain_ending(name: &str) -> bool {
    words(name).last().is_some_and(|last| PLAIN_ENDINGS.contains(&last.as_str()))
}

/// Splits `API_KEY`, `--api-key` or `apiKey` into lower-case words.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(if c.is_alphanumeric() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Tells whether a value is a word, a number, a phrase, a path or an address. The secret parts of
/// an address are found separately.
fn is_plain(value: &str) -> bool {
    let is_word = |word: &str| word.len() <= 12 && word.chars().skip(1).all(char::is_lowercase);
    value.len() < 8
        || value.split([' ', ',']).all(is_word)
        || (value.len() < 16 && value.chars().all(|c| c.is_ascii_digit() || ".:-".contains(c)))
        || value.contains("://")
        || is_explicitly_relative(value)
        || is_existing_path(value)
        || (is_absolute(value) && !value.split(is_separator).any(is_random))
}

/// Whether the value is a path beyond doubt, even under a secret's name. A relative one cannot be
/// looked up from here, so it must not look like a password that happens to begin as a path does.
fn is_surely_path(value: &str) -> bool {
    let is_relative = is_explicitly_relative(value);
    let is_ordinary_name = |part: &str| {
        !is_random(part) && part.chars().all(|c| c.is_alphanumeric() || "._- ".contains(c))
    };
    is_existing_path(value)
        || (is_relative && value.split(is_separator).skip(1).all(is_ordinary_name))
}

fn is_existing_path(value: &str) -> bool {
    is_local_path(value) && Path::new(value).exists()
}

fn is_local_path(value: &str) -> bool {
    is_absolute(value) && !is_on_share(value)
}

/// Tells whether the value is a path, which only says where a credential is kept or is to be kept.
fn is_path(value: &str) -> bool {
    let folder = Path::new(value).parent().filter(|folder| folder.parent().is_some());
    is_explicitly_relative(value)
        || is_existing_path(value)
        || (is_local_path(value) && folder.is_some_and(Path::is_dir))
}

fn is_token(word: &str) -> bool {
    word.len() >= 20 && TOKEN_STARTS.iter().any(|start| word.starts_with(start))
}

/// Tells whether a text looks generated: it is a known kind of token, or is long and often changes
/// between letters and digits.
fn is_random(part: &str) -> bool {
    let alternations = part.as_bytes().windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    is_token(part) || (part.len() >= 20 && alternations.count() >= 4)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(text: &str, gather: impl FnOnce(&mut Sensitive)) -> String {
        let mut sensitive = Sensitive::default();
        gather(&mut sensitive);
        sensitive.finish().mask(text).into()
    }

    #[test]
    fn secrets_are_found_in_arguments() {
        for args in [
            &["--token", "s3cr3t!x"][..],
            &["--apiKey=s3cr3t!x"],
            &["-e", "DB_PASS=s3cr3t!x"],
            &["--header", "Authorization: Bearer s3cr3t!x"],
            &["postgres://me:s3cr3t%21x@db/app"],
            &["https://host/mcp?a=1&access_token=s3cr3t%21x&b=2"],
            &["Server=db;Password=s3cr3t!x;Pooling=true"],
            &[r#"{"apiKey": "s3cr3t!x"}"#],
        ] {
            let args: Vec<_> = args.iter().map(ToString::to_string).collect();
            assert_eq!(masked("<s3cr3t!x>", |found| found.arguments(&args)), "<***>", "{args:?}");
        }
    }

    #[test]
    fn each_line_of_a_key_is_a_secret() {
        let key = "-----BEGIN KEY-----\nMIIEvQIBADAN\nBgkqhkiG9w0B\n-----END KEY-----";
        assert_eq!(masked("got BgkqhkiG9w0B", |found| found.named("PRIVATE_KEY", key)), "got ***");
    }

    #[test]
    fn a_stored_value_is_secret_unless_plainly_not() {
        assert_eq!(masked("horse-staple", |found| found.stored("X", "horse-staple")), "***");
        assert_eq!(masked("./k3!x$Pw", |found| found.stored("DB_PASS", "./k3!x$Pw")), "***");
        let hook = "https://host/services/a1B2c3D4e5F6g7H8i9J0k1";
        assert_eq!(masked(hook, |found| found.stored("HOOK", hook)), "https://host/services/***");
        for (name, value) in [
            ("AWS_REGION", "eu-central-1"),
            ("GREETING", "Hello there"),
            ("MAX_TOKENS", "4096"),
            ("DB_PASSWORD", "postgres"),
            ("TOKEN_FILE", "/run/secrets/token"),
            ("API", "https://host/v1"),
            ("BIND", "127.0.0.1:8080"),
        ] {
            assert_eq!(masked(value, |found| found.stored(name, value)), value);
        }
    }
}
