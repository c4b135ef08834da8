//! Takes the logins out of addresses, and points installers at relays that have them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use super::relay::{self, IndexRoute, Relays, USER, basic};
use super::urls::{FoundUrl, urls};
use crate::harness::{SecretCommand, Sensitive, has_placeholder, read_text_lossy};
use crate::util::secrets::Secrets;
use crate::util::signer::random_key;

/// What is needed to fill in a toolkit's secrets, and to recognise them in text.
#[derive(Clone, Default)]
pub(in crate::install) struct ToolkitSecrets {
    pub commands: Vec<SecretCommand>,
    pub known: Secrets,
}

impl ToolkitSecrets {
    pub fn fill(&self, text: String) -> String {
        self.commands.iter().fold(text, |text, command| command.fill(text))
    }
}

/// The private indexes of one install. Their relays end when this is dropped.
pub(in crate::install) struct Indexes {
    /// The installers' environment, where logins are looked up.
    env: BTreeMap<String, String>,
    /// Further logins for uv's named indexes, while only the user's own settings are being read.
    pub(super) lent: BTreeMap<String, String>,
    secrets: ToolkitSecrets,
    netrc: String,
    shared: Arc<Relays>,
    relays: Mutex<Vec<AbortOnDropHandle<()>>>,
}

impl Indexes {
    pub fn new(env: &BTreeMap<String, String>, secrets: &ToolkitSecrets, home: &Path) -> Self {
        let netrc = env.get("NETRC").map_or(home.join(".netrc"), PathBuf::from);
        Self {
            env: env
                .iter()
                .map(|(name, value)| (name.clone(), secrets.fill(value.clone())))
                .collect(),
            lent: BTreeMap::new(),
            secrets: secrets.clone(),
            netrc: read_text_lossy(&netrc).unwrap_or_default(),
            shared: Arc::new(Relays { pass: random_key(), ..Relays::default() }),
            relays: Mutex::default(),
        }
    }

    /// Returns `text` with a relay's address in place of each address whose login is in it or is
    /// known already.
    pub fn hide(&self, text: &str) -> String {
        for FoundUrl { url, .. } in urls(text) {
            if url.password().is_some() || !url.username().is_empty() {
                let decoded = |part| percent_decode_str(part).decode_utf8_lossy();
                let password = decoded(url.password().unwrap_or_default());
                self.add_login(&url, basic(&decoded(url.username()), &password));
            }
        }
        self.shared.redirect(text)
    }

    /// Does the same as [`Self::hide`] for text in which every address is one that uv or pip
    /// fetches from. Only those get the logins of `.netrc`, which has the user's other accounts
    /// too.
    pub fn hide_sources(&self, text: &str) -> String {
        let text: String =
            text.split_inclusive(char::is_whitespace).map(|it| self.expand_address(it)).collect();
        for FoundUrl { url, before, .. } in urls(&text) {
            let name = before.strip_suffix('=').and_then(|it| it.split_whitespace().next_back());
            self.add_source(&url, name.and_then(|name| name.rsplit('=').next()));
        }
        self.hide(&text)
    }

    /// Looks up the login of a Python index, by uv's `name` for it or by its host.
    pub fn add_source(&self, url: &Url, name: Option<&str>) {
        let name = name.map(|it| it.to_uppercase().replace(|c: char| !c.is_alphanumeric(), "_"));
        let part = |part| {
            let variable = format!("UV_INDEX_{}_{part}", name.as_ref()?);
            self.env.get(&variable).or(self.lent.get(&variable))
        };
        let login = match [part("USERNAME"), part("PASSWORD")].map(|it| it.map(String::as_str)) {
            [None, None] => netrc_login(&self.netrc, url.host_str().unwrap_or_default()),
            [user, password] => Some(basic(user.unwrap_or(url.username()), password.unwrap_or(""))),
        };
        if url.password().is_none()
            && let Some(login) = login
        {
            self.add_login(url, login);
        }
        self.add_tokens(url);
    }

    /// Has the relay send `login`, a value of `Authorization`, for this address. The first login
    /// for a path stays.
    pub fn add_login(&self, url: &Url, login: String) {
        self.change_route(url, |route| {
            if route.logins.iter().all(|(path, _)| path != url.path()) {
                route.logins.push((url.path().into(), login));
            }
        });
    }

    /// Hides the tokens that some indexes take in their path. An address of a file or a commit is
    /// passed over, since its hash only looks like a token.
    pub fn add_tokens(&self, url: &Url) {
        let last = url.path().rsplit('/').next().unwrap_or_default();
        let mut found = Sensitive::default();
        if !last.contains(['.', '@']) {
            found.text(&format!("https://host{}", url.path()));
        }
        for token in found.finish().values().iter() {
            self.add_token(url, token);
        }
    }

    fn add_token(&self, url: &Url, token: &str) {
        self.change_route(url, |route| {
            let word = format!("kitbag-{}-{}-token", route.port, route.tokens.len());
            if route.tokens.iter().all(|(known, _)| known != token) {
                route.tokens.push((token.into(), word));
            }
        });
    }

    /// Expands `word` only if that makes an address, whose secrets [`Self::hide`] then takes out.
    pub fn expand_address(&self, word: &str) -> String {
        if !word.contains("${") && !has_placeholder(word) {
            return word.into();
        }
        let expanded = self.expand(word);
        let found = urls(&expanded).next().filter(|it| word.starts_with(it.before));
        let Some(FoundUrl { url, origin, .. }) = found else { return word.into() };
        let rest = expanded[origin.end..].trim_end();
        let named = self.env.iter().filter(|(name, _)| word.contains(*name));
        for part in named.map(|(_, value)| value.as_str()).chain(rest.split(['/', '?', '&', '='])) {
            if rest.contains(part) && self.secrets.known.mask(part) != part {
                self.add_token(&url, part);
            }
        }
        expanded
    }

    /// Changes the route to this address's index, and first starts its relay if it has none.
    fn change_route(&self, url: &Url, change: impl FnOnce(&mut IndexRoute)) {
        let origin = url.origin().ascii_serialization();
        let mut routes = self.shared.routes.lock();
        if routes.iter().all(|route| route.origin != origin) {
            // With no relay the address becomes one that nothing answers, and the install fails.
            let port = match relay::listen(&self.shared) {
                Ok((port, relay)) => {
                    self.relays.lock().push(relay);
                    port
                }
                Err(error) => {
                    tracing::warn!("could not relay {origin}: {error}");
                    0
                }
            };
            routes.push(IndexRoute { origin: origin.clone(), port, ..IndexRoute::default() });
        }
        if let Some(route) = routes.iter_mut().find(|route| route.origin == origin) {
            change(route);
        }
    }

    /// Puts the indexes' own addresses, without their secrets, back into text that an installer
    /// wrote.
    pub fn reveal(&self, text: &str) -> String {
        self.shared.routes.lock().iter().fold(text.to_owned(), |text, route| {
            text.replace(&(route.local() + "/"), &(route.origin.clone() + "/"))
        })
    }

    /// Fills in `${NAME}`, as npm, uv and pip would if they had the toolkit's variables.
    pub fn expand(&self, text: &str) -> String {
        self.env.iter().fold(self.secrets.fill(text.into()), |text, (name, value)| {
            text.replace(&format!("${{{name}}}"), value).replace(&format!("${{{name}?}}"), value)
        })
    }

    pub fn trust(&self, authorities: &[PathBuf]) {
        self.shared.authorities.lock().extend_from_slice(authorities);
    }

    /// Returns the lines of an `.npmrc` that let npm, pnpm and Bun use the relays.
    pub fn npm_passes(&self) -> String {
        let line =
            |it: &IndexRoute| format!("//127.0.0.1:{}/:_authToken={}\n", it.port, self.shared.pass);
        self.shared.routes.lock().iter().map(line).collect()
    }

    /// Returns the `.netrc` that lets uv, pip and git use the relays.
    pub fn netrc_pass(&self) -> String {
        format!("machine 127.0.0.1 login {USER} password {}\n", self.shared.pass)
    }
}

fn netrc_login(netrc: &str, host: &str) -> Option<String> {
    let lines = netrc.lines().filter(|line| !line.trim_start().starts_with('#'));
    let words: Vec<_> = lines.flat_map(str::split_whitespace).collect();
    let mut entries = words.split(|word| ["machine", "default"].contains(word));
    let entry = entries.find(|entry| entry.first() == Some(&host))?;
    let value = |key| Some(entry.windows(2).find(|pair| pair[0] == key)?[1].trim_matches('"'));
    Some(basic(value("login").unwrap_or_default(), value("password")?))
}
