//! Chooses the commit of a git source, and fetches it.

use super::remote::GitRemote;
use crate::Diagnostic;
use crate::harness::{Checkouts, GitPin, GitSource, Spec, check_revision, has_placeholder};
use crate::install::paths::cannot;
use crate::install::secrets::fetch_secrets;
use crate::process::Watchdog;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::write_atomically;
use crate::util::secrets::Secrets;

/// One toolkit's source, with what it takes to reach it.
pub struct SourceFetcher {
    source: GitSource,
    toolkit: String,
    dirs: Dirs,
    watchdog: Watchdog,
    secrets: Secrets,
}

pub struct FetchedRevision {
    pub pin: GitPin,
    is_tag: bool,
}

impl FetchedRevision {
    /// Names the version as `outdated` does: by its tag, or else by its commit.
    pub fn version(&self) -> &str {
        if self.is_tag { &self.pin.revision } else { &self.pin.commit }
    }
}

impl SourceFetcher {
    /// Makes a fetcher for a toolkit that is yet to be added.
    pub fn new(source: GitSource, toolkit: &str, dirs: &Dirs) -> Self {
        Self {
            source,
            toolkit: toolkit.into(),
            dirs: dirs.clone(),
            watchdog: Watchdog::new(),
            secrets: Secrets::default(),
        }
    }

    /// Makes the fetcher of a toolkit's source, and runs any command that supplies its login.
    pub async fn of(spec: &Spec, dirs: &Dirs) -> Result<Self, Diagnostic> {
        let source = spec.source.clone().ok_or_else(|| Diagnostic::new("it has no `source`"))?;
        let mut fetcher = Self::new(source, &spec.name, dirs);
        if has_placeholder(&fetcher.source.login) {
            fetch_secrets(spec, None, &dirs.home, &fetcher.watchdog).await?;
        }
        fetcher.source.login = spec.fill(&fetcher.source.login);
        fetcher.secrets = spec.secrets.clone();
        Ok(fetcher)
    }

    /// Fetches the commit that a toolkit's source has. If it has none yet, this takes the one that
    /// its revision stands for now, and records that.
    pub async fn fetch_for(spec: &Spec, dirs: &Dirs) -> Result<(), Diagnostic> {
        let fetcher = Self::of(spec, dirs).await?;
        let commit = fetcher.naming_source(fetcher.fetch_current()).await?;
        if fetcher.source.commit.is_some() {
            return Ok(());
        }
        let file = Checkouts::new(dirs).choice_file(&spec.key, &fetcher.source);
        let text = Checkouts::choice_text(&commit);
        unblock(move || write_atomically(&file, text.as_bytes()).map_err(cannot("write", &file)))
            .await
    }

    async fn fetch_current(&self) -> Result<String, Diagnostic> {
        let remote = self.remote().await?;
        let refs = remote.refs().await?;
        refs.check(&self.source, &self.toolkit)?;
        match &self.source.commit {
            Some(commit) => remote.check_out(commit).await,
            None => remote.check_out(&refs.commit_of(&self.source.written.revision)?).await,
        }
    }

    /// Fetches the commit of `pin`, unless its checkout is there.
    pub async fn fetch_pin(&self, pin: &GitPin) -> Result<(), Diagnostic> {
        if Checkouts::new(&self.dirs).top_of(&self.source, &pin.commit).is_dir() {
            return Ok(());
        }
        self.naming_source(async { self.remote().await?.check_out(&pin.commit).await }).await?;
        Ok(())
    }

    /// Fetches whatever the revision `version` stands for now, even if it is a tag that has moved.
    /// An empty one is the default branch.
    pub async fn fetch_named(&self, version: &str) -> Result<FetchedRevision, Diagnostic> {
        let fetching = async {
            let remote = self.remote().await?;
            let refs = remote.refs().await?;
            let revision = match refs.default_branch.clone() {
                _ if !version.is_empty() => refs.named(version, &self.source.written.revision),
                branch => branch.filter(|it| check_revision(it).is_ok()).unwrap_or_default(),
            };
            let commit = remote.check_out(&refs.commit_of(&revision)?).await?;
            let is_tag = refs.is_tag(&revision);
            Ok(FetchedRevision { pin: GitPin { revision, commit }, is_tag })
        };
        self.naming_source(fetching).await
    }

    /// Finds the newest version tag, or the head of the source's branch, unless the source is there.
    pub async fn successor(&self) -> Result<Option<GitPin>, Diagnostic> {
        let asking = async {
            let refs = self.remote().await?.refs().await?;
            refs.check(&self.source, &self.toolkit)?;
            let next = refs.successor(&self.source.written.revision);
            Ok(next.filter(|next| self.source.pin().as_ref() != Some(next)))
        };
        self.naming_source(asking).await
    }

    async fn remote(&self) -> Result<GitRemote<'_>, Diagnostic> {
        GitRemote::open(&self.source, &self.dirs, &self.watchdog).await
    }

    /// Names the source in any failure of `work`.
    async fn naming_source<T>(
        &self,
        work: impl Future<Output = Result<T, Diagnostic>>,
    ) -> Result<T, Diagnostic> {
        work.await.map_err(|why| {
            let why = why.map_text(|text| self.secrets.mask(text).into());
            why.within(format!("{} cannot be fetched", self.source.written))
        })
    }
}
