//! A git repository, cloned at one commit.

use std::fs;
use std::path::Path;

use super::Programs;
use super::programs::masked;
use crate::Diagnostic;
use crate::harness::DOWNLOAD_MARK;
use crate::setup::edit::ScratchFolder;
use crate::setup::{Draft, DraftFolder};

const MARK_TEXT: &str =
    "While this file is here, the folder's index settings cannot name your variables.\n";
/// Hosts whose `OWNER/NAME` addresses are repositories, not MCP servers.
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"];

#[derive(Debug, PartialEq)]
pub struct GitSource {
    url: String,
    /// A branch, a tag or a commit. It is empty for the default branch.
    revision: String,
    /// The toolkit's folder within the repository. It is empty for the top.
    subfolder: String,
}

impl GitSource {
    /// Accepts `URL`, `URL#REVISION`, `URL#REVISION:SUBFOLDER`, and the address of a folder's page
    /// on a forge. Gives `None` for text that names no repository.
    pub fn parse(text: &str) -> Option<Self> {
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = url.trim_end_matches('/');
        let (revision, subfolder) = fragment.split_once(':').unwrap_or((fragment, ""));
        let new = |url: &str, revision: &str, subfolder: &str| {
            Some(Self { url: url.into(), revision: revision.into(), subfolder: subfolder.into() })
        };
        let parts: Vec<_> = url.splitn(8, '/').collect();
        let is_scp =
            !url.contains("://") && url.split_once(':').is_some_and(|it| it.0.contains('@'));
        match parts[..] {
            ["https:", "", host, _, _] if FORGES.contains(&host) => new(url, revision, subfolder),
            ["https:", "", host, _, _, "tree", revision, ..] if FORGES.contains(&host) => {
                new(&parts[..5].join("/"), revision, parts.get(7).unwrap_or(&""))
            }
            ["git:" | "ssh:" | "file:", ..] => new(url, revision, subfolder),
            _ if is_scp || url.starts_with("git+") || url.ends_with(".git") => {
                new(url.trim_start_matches("git+"), revision, subfolder)
            }
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        let path = if self.subfolder.is_empty() { &self.url } else { &self.subfolder };
        let path = path.trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(['/', ':']).next().unwrap_or_default().into()
    }

    /// Clones the repository into `scratch`, and checks out the commit that the revision names.
    pub async fn pin(
        &self,
        programs: &Programs,
        scratch: ScratchFolder,
    ) -> Result<Draft, Diagnostic> {
        let failed = |why: Diagnostic| {
            why.within(format!("{} cannot be cloned", masked(&self.url)))
                .also_hint("check the address, and that `git clone` works on it")
        };
        let clone = scratch.path().join("clone");
        let at = clone.to_string_lossy();
        let local = Path::new(&self.url).canonicalize().map(|path| path.display().to_string());
        let url = local.as_ref().unwrap_or(&self.url);
        programs.run("git", &["clone", "--quiet", "--", url, &at]).await.map_err(failed)?;

        let commit = self.commit(programs, &at).await?;
        let checkout = ["-C", &at, "checkout", "--detach", &commit, "--quiet"];
        programs.run("git", &checkout).await.map_err(failed)?;
        let submodules = ["-C", &at, "submodule", "update", "--init", "--quiet"];
        programs.run("git", &submodules).await.map_err(failed)?;
        let inside = |folder: &std::path::PathBuf| {
            folder.is_dir() && clone.canonicalize().is_ok_and(|top| folder.starts_with(top))
        };
        let folder = clone.join(&self.subfolder).canonicalize().ok().filter(inside);
        let folder = folder.ok_or_else(|| {
            Diagnostic::new(format!("the repository has no folder `{}`", self.subfolder))
                .hint("write URL#REVISION:FOLDER, with the folder's path from the top")
        })?;
        if !folder.join(".git").exists() {
            // The repository may have a link of this name, which must not be followed.
            let mark = folder.join(DOWNLOAD_MARK);
            let _ = fs::remove_file(&mark);
            fs::write(&mark, MARK_TEXT).map_err(|error| {
                Diagnostic::new(format!("could not write {}", mark.display())).caused_by(&error)
            })?;
        }
        let folder = Some(DraftFolder::Staged(scratch, folder));
        Ok(Draft { version: Some(commit), folder, ..Draft::default() })
    }

    async fn commit(&self, programs: &Programs, clone: &str) -> Result<String, Diagnostic> {
        let revision = if self.revision.is_empty() { "HEAD" } else { &self.revision };
        for remote in ["", "refs/remotes/origin/"] {
            let name = format!("{remote}{revision}^{{commit}}");
            let args = ["-C", clone, "rev-parse", "--verify", "--end-of-options", &name];
            if let Ok(commit) = programs.run("git", &args).await {
                return Ok(commit);
            }
        }
        Err(Diagnostic::new(format!("the repository has no revision `{revision}`"))
            .hint("after `#`, name a branch, a tag or a commit"))
    }
}
