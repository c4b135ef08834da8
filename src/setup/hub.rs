//! Fetching the search model from Hugging Face, into the cache that its other clients use too.

use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use reqwest::header::{ACCEPT_ENCODING, LOCATION};
use reqwest::{Method, Response, StatusCode};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use url::Url;

use crate::Diagnostic;
use crate::catalog::search::{HubModel, ModelFiles, external_files};
use crate::platform::links::symlink;
use crate::platform::owner::inherit_owner;
use crate::platform::permissions::Visibility;
use crate::util::dirs::Dirs;
use crate::util::files::{
    TEMPORARY_PREFIX, create_dir_inheriting_owner, persist, write_atomically,
};
use crate::util::net::{self, MAX_REDIRECTS, OnRedirect};
use crate::util::temporary::draft_in;

const MAIN: &str = "main";
/// How long the hub may stay silent, unless `HF_HUB_DOWNLOAD_TIMEOUT` says otherwise.
const SILENCE: Duration = Duration::from_secs(30);

/// A callback that gets a file's name, the number of its bytes that have arrived, and its size.
pub type Progress<'a> = &'a (dyn Fn(&str, u64, Option<u64>) + Sync);

/// Fetches the model `name`, unless the cache has it whole.
pub async fn fetch(name: &str, dirs: &Dirs, progress: Progress<'_>) -> Result<(), Diagnostic> {
    let model = HubModel::new(name, dirs);
    if let Some(files) = model.files().filter(|files| files.verify().is_ok()) {
        // Another client may have fetched it, into a cache that this user cannot write.
        if let Some(commit) = files.commit() {
            let _ = model.stay_at(commit);
        }
        return Ok(());
    }
    let fetch = async {
        let hub = Hub::new(&model, dirs, progress)?;
        match (hub.fetch(MAIN).await, model.known_commit()) {
            // The model's main branch may have changed since kitbag noted its hashes. The noted
            // commit is tried only now, because not all mirrors keep old commits.
            (Err(Failure::WrongHash(why)), Some(commit)) => hub.fetch(commit).await.or(Err(why)),
            (fetched, _) => fetched.map_err(Diagnostic::from),
        }
    };
    fetch.await.map_err(|why| why.within(format!("the model {name} could not be fetched")))
}

/// Tells whether one of Hugging Face's boolean variables is on.
pub fn is_set(variable_name: &str) -> bool {
    let is_yes = |value: String| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase());
    variable(variable_name).is_some_and(is_yes)
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|it| !it.is_empty())
}

enum Failure {
    NotFound(Diagnostic),
    WrongHash(Diagnostic),
    Other(Diagnostic),
}

impl From<Failure> for Diagnostic {
    fn from(failure: Failure) -> Self {
        let (Failure::NotFound(why) | Failure::WrongHash(why) | Failure::Other(why)) = failure;
        why
    }
}

struct Hub<'a> {
    model: &'a HubModel,
    endpoint: Url,
    token: Option<String>,
    silence: Duration,
    progress: Progress<'a>,
}

/// A file that is about to be read, with what the hub said of it before any redirect.
struct Download {
    response: Response,
    commit: Option<String>,
    etag: Option<String>,
}

impl<'a> Hub<'a> {
    fn new(model: &'a HubModel, dirs: &Dirs, progress: Progress<'a>) -> Result<Self, Diagnostic> {
        let switches = ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"];
        if let Some(switch) = switches.into_iter().find(|name| is_set(name)) {
            let folder = model.folder.display();
            let why = format!("{switch} is set, and {folder} does not hold it whole");
            let hint = "unset that, or set `kitbag.search.model` to a folder that holds the model";
            return Err(Diagnostic::new(why).hint(hint));
        }
        let endpoint = variable("HF_ENDPOINT").unwrap_or("https://huggingface.co".into());
        let endpoint = Url::parse(&format!("{}/", endpoint.trim_end_matches('/')))
            .map_err(|error| Diagnostic::new("HF_ENDPOINT is not an address").cause(error))?;
        let stored = || {
            let file = HubModel::path_variable("HF_TOKEN_PATH", dirs);
            let token = fs::read_to_string(file.unwrap_or(model.home.join("token"))).ok()?;
            Some(token.trim().to_owned()).filter(|token| !token.is_empty())
        };
        let token = if is_set("HF_HUB_DISABLE_IMPLICIT_TOKEN") {
            None
        } else {
            variable("HF_TOKEN").or(variable("HUGGING_FACE_HUB_TOKEN")).or_else(stored)
        };
        let seconds = variable("HF_HUB_DOWNLOAD_TIMEOUT").and_then(|it| it.parse().ok());
        let silence = seconds.filter(|it| *it > 0).map_or(SILENCE, Duration::from_secs);
        Ok(Self { model, endpoint, token, silence, progress })
    }

    async fn fetch(&self, revision: &str) -> Result<(), Failure> {
        self.fetch_file(revision, ModelFiles::TOKENIZER).await?;
        for file in self.model.weights_files() {
            match self.fetch_file(revision, file).await {
                Err(Failure::NotFound(_)) => {}
                Err(failure) => return Err(failure),
                Ok(commit) => {
                    self.fetch_external_files(revision, &commit, file).await?;
                    return self.model.stay_at(&commit).map_err(|error| self.unwritable(error));
                }
            }
        }
        let files = self.model.weights_files().join(", ");
        let why = Diagnostic::new(format!("it has none of {files}"));
        Err(Failure::Other(why.hint("name a model in ONNX format")))
    }

    /// Fetches the files in which the ONNX file `weights` keeps its tensors.
    async fn fetch_external_files(
        &self,
        revision: &str,
        commit: &str,
        weights: &str,
    ) -> Result<(), Failure> {
        let fetched = self.model.folder.join("snapshots").join(commit).join(weights);
        let names = external_files(&fetched).map_err(|error| {
            Failure::Other(Diagnostic::new(format!("{weights} cannot be used")).cause(error))
        })?;
        for name in names {
            let file = Path::new(weights).with_file_name(name).display().to_string();
            self.fetch_file(revision, &file).await?;
        }
        Ok(())
    }

    fn unwritable(&self, error: io::Error) -> Failure {
        let why = Diagnostic::new(format!("{} cannot be written", self.model.folder.display()));
        Failure::Other(why.cause(error).hint("set HF_HOME to another folder"))
    }

    /// Returns the commit under which the file is kept.
    async fn fetch_file(&self, revision: &str, file: &str) -> Result<String, Failure> {
        let Download { mut response, mut commit, mut etag } =
            self.request(Method::GET, revision, file).await?;
        // Some mirrors give the commit and the ETag only in answer to HEAD, which is what Hugging
        // Face's own clients send.
        if commit.is_none()
            && let Ok(head) = self.request(Method::HEAD, revision, file).await
        {
            commit = head.commit;
            etag = head.etag.or(etag);
        }
        let unwritable = |error| self.unwritable(error);
        let mut draft = self.new_draft().map_err(unwritable)?;
        let size = response.content_length();
        let mut hasher = Sha256::new();
        let mut received = 0;
        while let Some(chunk) = self.in_time(response.chunk()).await? {
            hasher.update(&chunk);
            draft.write_all(&chunk).map_err(unwritable)?;
            received += chunk.len() as u64;
            (self.progress)(file, received, size);
        }

        let hash = hex::encode(hasher.finalize());
        // A large file's ETag is its SHA-256 hash.
        let expected = self.model.known_hash(file).or(etag.as_deref().filter(|it| it.len() == 64));
        if let Some(expected) = expected.filter(|expected| *expected != hash) {
            return Err(Failure::WrongHash(
                Diagnostic::new(format!("{file} has the SHA-256 hash {hash}, and not {expected}"))
                    .hint("try again; if it stays so, check HF_ENDPOINT and any proxy"),
            ));
        }
        let commit = commit.as_deref().unwrap_or(revision);
        self.keep(draft, &etag.unwrap_or(hash), commit, file).map_err(unwritable)?;
        if revision == MAIN {
            write_atomically(&self.model.folder.join("refs/main"), commit.as_bytes())
                .map_err(unwritable)?;
        }
        Ok(commit.to_owned())
    }

    /// Follows redirects by hand, since the first answer names the commit, and the token must not
    /// go on to the server that holds the bytes.
    async fn request(
        &self,
        method: Method,
        revision: &str,
        file: &str,
    ) -> Result<Download, Failure> {
        let client = net::load_client(OnRedirect::Never).await.map_err(Failure::Other)?;
        let path = format!("{}/resolve/{revision}/{file}", self.model.name);
        let mut next = self.endpoint.join(&path).ok();
        let mut commit = None;
        let mut etag = None;
        for _ in 0..MAX_REDIRECTS {
            let Some(url) = next else { break };
            let is_hub = url.origin() == self.endpoint.origin();
            let mut request =
                client.request(method.clone(), url.clone()).header(ACCEPT_ENCODING, "identity");
            if is_hub && let Some(token) = &self.token {
                request = request.bearer_auth(token);
            }
            let response = self.in_time(request.send()).await?;
            commit = commit.or_else(|| hash_header(&response, "x-repo-commit"));
            etag = etag.or_else(|| hash_header(&response, "x-linked-etag"));
            match response.status() {
                StatusCode::OK => {
                    if is_hub && etag.is_none() {
                        etag = hash_header(&response, "etag");
                    }
                    return Ok(Download { response, commit, etag });
                }
                status if !status.is_redirection() => return Err(self.refusal(status, file)),
                _ => {}
            }
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            next = location.and_then(|location| url.join(location).ok());
        }
        Err(Failure::Other(Diagnostic::new(format!("the redirects for {file} lead nowhere"))))
    }

    fn refusal(&self, status: StatusCode, file: &str) -> Failure {
        let why = Diagnostic::new(format!("{} answered {status} for {file}", self.origin()));
        let hint = "check the name, and HF_TOKEN if the model is private; a folder begins with ./";
        match status {
            StatusCode::NOT_FOUND => Failure::NotFound(why.hint(hint)),
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => Failure::Other(why.hint(hint)),
            _ => Failure::Other(why.hint("try again later")),
        }
    }

    async fn in_time<T>(
        &self,
        step: impl Future<Output = reqwest::Result<T>>,
    ) -> Result<T, Failure> {
        let why = Diagnostic::new(format!("the download from {} failed", self.origin())).hint(
            "try again; with no network, set `kitbag.search.model` to a folder that holds it",
        );
        match tokio::time::timeout(self.silence, step).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(Failure::Other(why.caused_by(&error.without_url()))),
            Err(_) => {
                Err(Failure::Other(why.cause(format!("nothing came for {:?}", self.silence))))
            }
        }
    }

    fn origin(&self) -> String {
        self.endpoint.origin().ascii_serialization()
    }

    fn new_draft(&self) -> io::Result<NamedTempFile> {
        let blobs = self.model.folder.join("blobs");
        create_dir_inheriting_owner(&blobs, Visibility::Ordinary)?;
        let draft = draft_in(&blobs, Visibility::Ordinary)?;
        inherit_owner(draft.path(), &blobs)?;
        Ok(draft)
    }

    /// Stores the bytes as `blobs/BLOB`, with a link to them at `snapshots/COMMIT/FILE`.
    fn keep(&self, draft: NamedTempFile, blob: &str, commit: &str, file: &str) -> io::Result<()> {
        draft.as_file().sync_data()?;
        let stored = self.model.folder.join("blobs").join(blob);
        persist(draft, &stored)?;
        let link = self.model.folder.join("snapshots").join(commit).join(file);
        let folder = link.parent().unwrap_or(&link);
        create_dir_inheriting_owner(folder, Visibility::Ordinary)?;
        let target = format!("{}../blobs/{blob}", "../".repeat(file.split('/').count()));
        let mut builder = tempfile::Builder::new();
        // Not every system lets a user make a symbolic link.
        let make = |it: &Path| symlink(&target, it).or_else(|_| fs::hard_link(&stored, it));
        let draft = builder.prefix(TEMPORARY_PREFIX).make_in(folder, make)?;
        persist(draft, &link)
    }
}

/// Gives a header's value only if it is a hash, which makes it safe to use in a path.
fn hash_header(response: &Response, name: &str) -> Option<String> {
    let value = response.headers().get(name)?.to_str().ok()?;
    let hash = value.trim_start_matches("W/").trim_matches('"');
    let is_hash = [40, 64].contains(&hash.len()) && hex::decode(hash).is_ok();
    if is_hash { Some(hash.to_owned()) } else { None }
}
