//! A bundle that a record of the registry points to.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use reqwest::Response;
use reqwest::header::{ACCEPT_ENCODING, LOCATION};
use sha2::{Digest, Sha256};
use url::Url;

use super::record::Package;
use crate::Diagnostic;
use crate::platform::System;
use crate::setup::source::Bundle;
use crate::util::net::{self, MAX_REDIRECTS, OnRedirect};

const MOST_BYTES: usize = 1 << 30;
/// How long the server may stay silent.
const SILENCE: Duration = Duration::from_secs(60);
/// The words by which a file's name says what it is built for. Each row is one system or processor,
/// and begins with the name that kitbag has for it.
const SYSTEMS: &[&[&str]] = &[
    &["linux"],
    &["darwin", "macos", "mac", "osx", "apple"],
    &["win32", "windows", "win", "win64"],
];
const PROCESSORS: &[&[&str]] = &[&["x86_64", "x86", "x64", "amd64"], &["aarch64", "arm64"]];

pub struct ListedBundle {
    url: Url,
    sha256: String,
}

impl ListedBundle {
    pub(super) fn of(package: &Package) -> Result<Self, &'static str> {
        if package.file_sha256.is_empty() {
            return Err("its mcpb bundle has no `fileSha256` to be checked by");
        }
        let url = Url::parse(&package.identifier).map_err(|_| "its mcpb bundle has no address")?;
        Ok(Self { url, sha256: package.file_sha256.to_lowercase() })
    }

    /// Downloads the bundle into `folder`, and opens it only if it has the record's hash.
    pub async fn fetch(&self, folder: &Path) -> Result<Bundle, Diagnostic> {
        let file = folder.join("download.mcpb");
        let shown = format!("{}{}", self.url.origin().ascii_serialization(), self.url.path());
        let hash = self.download(&file).await;
        let hash = hash.map_err(|why| why.within(format!("{shown} could not be fetched")))?;
        if hash != self.sha256 {
            return Err(Diagnostic::new(format!("{shown} is not the bundle that was published"))
                .cause(format!(
                    "its SHA-256 hash is {hash}, and the registry has {:.64}",
                    self.sha256
                ))
                .hint("try again; if it stays so, tell its publisher"));
        }
        Bundle::open(file)
    }

    /// Returns the SHA-256 hash of what was written to `file`.
    async fn download(&self, file: &Path) -> Result<String, Diagnostic> {
        let unwritable = |error| Diagnostic::new("it could not be saved").cause(error);
        let mut response = self.request().await?;
        let mut file = File::create(file).map_err(unwritable)?;
        let mut hasher = Sha256::new();
        let announced = response.content_length().unwrap_or(0);
        let mut size = 0;
        while let Some(chunk) = in_time(response.chunk()).await? {
            size += chunk.len();
            if size > MOST_BYTES || announced > MOST_BYTES as u64 {
                return Err(Diagnostic::new("it is larger than 1 GiB"));
            }
            hasher.update(&chunk);
            file.write_all(&chunk).map_err(unwritable)?;
        }
        Ok(hex::encode(hasher.finalize()))
    }

    /// Follows redirects to any server, since a release's files are served from another one. The
    /// requests carry no credential.
    async fn request(&self) -> Result<Response, Diagnostic> {
        let client = net::load_client(OnRedirect::Never).await?;
        let mut url = self.url.clone();
        for _ in 0..MAX_REDIRECTS {
            let request = client.get(url.clone()).header(ACCEPT_ENCODING, "identity");
            let response = in_time(request.send()).await?;
            let status = response.status();
            if status.is_success() {
                return Ok(response);
            }
            let location = response.headers().get(LOCATION).and_then(|it| it.to_str().ok());
            match location.and_then(|location| url.join(location).ok()) {
                Some(next) if status.is_redirection() => url = next,
                _ => return Err(Diagnostic::new(format!("it answered HTTP {status}"))),
            }
        }
        Err(Diagnostic::new("its redirects go round in a circle"))
    }
}

/// Tells whether a bundle's file is named for another system, and whether for another processor. A
/// server that is compiled has a bundle for each, and the record has no field that tells them apart.
pub(super) fn misfit(package: &Package) -> (bool, bool) {
    let name = package.identifier.rsplit('/').next().unwrap_or_default().to_lowercase();
    let words: Vec<_> = name.split(|c: char| !c.is_alphanumeric()).collect();
    let is_for_another = |rows: &[&[&str]], own: &str| {
        let named = rows.iter().filter(|row| row.iter().any(|word| words.contains(word)));
        let named: Vec<_> = named.map(|row| row[0]).collect();
        !named.is_empty() && !named.contains(&own)
    };
    let system = is_for_another(SYSTEMS, System::CURRENT.node_name());
    (system, is_for_another(PROCESSORS, std::env::consts::ARCH))
}

async fn in_time<T>(step: impl Future<Output = reqwest::Result<T>>) -> Result<T, Diagnostic> {
    let why = Diagnostic::new("the download failed").hint("try again later");
    match tokio::time::timeout(SILENCE, step).await {
        Ok(Ok(output)) => Ok(output),
        Ok(Err(error)) => Err(why.caused_by(&error.without_url())),
        Err(_) => Err(why.cause(format!("nothing came for {SILENCE:?}"))),
    }
}
