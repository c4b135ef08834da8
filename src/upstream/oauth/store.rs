//! The owner-only files that hold a login, shared by every kitbag process of one user.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Diagnostic;
use crate::harness::{Remote, Spec};
use crate::platform::LockedFile;
use crate::platform::permissions::{Writing, open_private};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::{children, create_private_dir, digest, link_target, write_atomically};

const VERSION: u32 = 1;
/// The content of the login file of a toolkit that has no login.
pub(super) const LOGGED_OUT: &[u8] = br#"{"version": 1, "loggedOut": true}"#;
pub const LOCK_WAIT: Duration = Duration::from_secs(60);
const REFRESH_MARGIN_SECONDS: u64 = 30;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StoredLogin {
    /// The authorization server. No other may be shown the client or its tokens.
    pub issuer: String,
    pub client_id: String,
    /// The secret of a client that kitbag has registered itself. A secret from the settings is not
    /// copied here.
    pub client_secret: Option<String>,
    /// The `WWW-Authenticate` header that led to the issuer.
    pub challenge: Option<String>,
    /// The scopes that were asked for, which may be more than were granted.
    pub scopes: BTreeSet<String>,
    /// How many logins in a row have asked for these scopes without satisfying the server.
    pub attempts: u32,
    /// The tokens, or `None` once the issuer has refused to renew them.
    pub tokens: Option<Tokens>,
}

/// The tokens of a login. Their times are in seconds since 1970.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    pub received_at: u64,
    pub expires_at: Option<u64>,
    /// Whether these replace tokens that the server turned down before they expired. If it turns
    /// these down too, they are not renewed again at once.
    pub after_rejection: bool,
}

impl Tokens {
    pub fn age(&self) -> Duration {
        Duration::from_secs(now().saturating_sub(self.received_at))
    }

    pub fn is_expired(&self) -> bool {
        self.expires_at.is_some_and(|end| now() >= end)
    }

    /// Tells whether the tokens should be renewed now: they can be, and a request might arrive
    /// after they expire.
    pub fn is_due(&self) -> bool {
        let near = |end: u64| {
            let margin = REFRESH_MARGIN_SECONDS.min(end.saturating_sub(self.received_at) / 2);
            now() + margin >= end
        };
        self.refresh.is_some() && self.expires_at.is_some_and(near)
    }
}

/// What a server has asked of a host since the last login.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Challenge {
    /// The latest `WWW-Authenticate` header.
    #[serde(rename = "challenge")]
    pub header: Option<String>,
    /// The scopes that the server said a token lacked.
    pub missing_scopes: BTreeSet<String>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The files of one toolkit's login.
pub struct LoginStore {
    /// The login's file. It is a symbolic link if the toolkit has taken over a login from release
    /// 0.1.0.
    file: PathBuf,
}

pub(super) fn tokens_folder(dirs: &Dirs) -> PathBuf {
    dirs.state.join("tokens")
}

/// Returns the file of a login. A login belongs to one toolkit of one harness, which `key` names,
/// and to its address and client. So no toolkit acts as another's account, and no token follows a
/// name to another server.
pub(super) fn login_file(dirs: &Dirs, key: &str, url: &str, client_id: &str) -> PathBuf {
    tokens_folder(dirs).join(format!("{key}-{:.16}.json", digest([url, client_id])))
}

/// Tells whether any toolkit has a link to the old login in this file.
pub(super) fn is_taken_over(old: &Path) -> bool {
    children(&old.with_file_name("")).any(|file| links_to(&file, old))
}

pub(super) fn links_to(link: &Path, old: &Path) -> bool {
    link.read_link().is_ok_and(|target| target.file_name() == old.file_name())
}

impl LoginStore {
    /// `remote` is that of `spec`, with its port and secrets filled in.
    pub fn new(dirs: &Dirs, spec: &Spec, remote: &Remote) -> Self {
        let client_id = remote.oauth.client_id.as_deref().unwrap_or_default();
        Self { file: login_file(dirs, &spec.key, &remote.url, client_id) }
    }

    pub fn into_file(self) -> PathBuf {
        self.file
    }

    pub async fn login(&self) -> Result<Option<StoredLogin>, Diagnostic> {
        read(&self.file).await
    }

    /// Saves a login that has been renewed, for every toolkit that has a link to it too.
    pub async fn save_login(&self, login: StoredLogin) -> Result<(), Diagnostic> {
        write(&self.file, login).await
    }

    /// Saves a new login, which may be another account's, for this toolkit alone.
    pub async fn replace_login(&self, login: StoredLogin) -> Result<(), Diagnostic> {
        if self.file.is_symlink() {
            remove(&self.file).await?;
        }
        self.save_login(login).await
    }

    pub async fn challenge(&self) -> Option<Challenge> {
        read(&self.challenge_file()).await.ok().flatten()
    }

    pub async fn save_challenge(&self, challenge: Challenge) -> Result<(), Diagnostic> {
        write(&self.challenge_file(), challenge).await
    }

    pub async fn clear_challenge(&self) -> Result<(), Diagnostic> {
        remove(&self.challenge_file()).await
    }

    /// Forgets the login, and tells whether there was one. The file stays and says that there is
    /// none, so that the toolkit does not take over an old login next.
    pub async fn clear_login(&self) -> Result<bool, Diagnostic> {
        let had_login = !matches!(self.login().await, Ok(None));
        if self.file.is_symlink() {
            let old_file = link_target(&self.file);
            remove(&self.file).await?;
            if !is_taken_over(&old_file) {
                remove(&old_file).await?;
            }
        }
        write_bytes(&self.file, LOGGED_OUT.into()).await?;
        Ok(had_login)
    }

    /// Takes the lock that whoever changes the login must hold, in this process or another.
    pub async fn lock(&self, wait: Duration) -> Result<LockedFile, Diagnostic> {
        let path = link_target(&self.file).with_extension("lock");
        let acquire = async {
            let path = path.clone();
            let file = unblock(move || open_lock_file(&path)).await?;
            // Without a real lock, two hosts could spend one refresh token, which ends the login.
            LockedFile::acquire_async(|| file.try_clone(), wait, || {}).await?.enforced()
        };
        acquire.await.map_err(|error| failure("lock", &path, &error))
    }

    /// Returns the file of the server's challenge. It is kept apart from the login's file, which
    /// hosts watch, so that noting a refusal does not look like a new login.
    fn challenge_file(&self) -> PathBuf {
        self.file.with_extension("demand.json")
    }
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn open_lock_file(path: &Path) -> io::Result<File> {
    if let Some(folder) = path.parent() {
        create_private_dir(folder)?;
    }
    open_private(path, Writing::Append)
}

/// Reads a stored file. A damaged one counts as absent, so that logging in again mends it.
async fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>, Diagnostic> {
    let bytes = match tokio::fs::read(path).await {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(failure("read", path, &error)),
    };
    match serde_json::from_slice::<Versioned<serde_json::Value>>(&bytes) {
        Ok(Versioned { version: VERSION, content }) => Ok(serde_json::from_value(content).ok()),
        Ok(_) => Err(Diagnostic::new(format!("{} was written by a newer kitbag", path.display()))
            .hint("upgrade kitbag, or log out and in again")),
        Err(_) => Ok(None),
    }
}

async fn write(path: &Path, content: impl Serialize) -> Result<(), Diagnostic> {
    let bytes = serde_json::to_vec_pretty(&Versioned { version: VERSION, content });
    write_bytes(path, bytes.map_err(|error| failure("write", path, &error.into()))?).await
}

async fn write_bytes(path: &Path, bytes: Vec<u8>) -> Result<(), Diagnostic> {
    let target = path.to_owned();
    let write = move || write_atomically(&target, &bytes);
    unblock(write).await.map_err(|error| failure("write", path, &error))
}

async fn remove(path: &Path) -> Result<(), Diagnostic> {
    match tokio::fs::remove_file(path).await {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(failure("remove", path, &error)),
        _ => Ok(()),
    }
}

fn failure(verb: &str, path: &Path, error: &io::Error) -> Diagnostic {
    Diagnostic::new(format!("could not {verb} {}", path.display())).caused_by(error)
}
