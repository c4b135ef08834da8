//! A git repository as `add` is given it, and the entry that names it.

use std::env;
use std::path::is_separator;

use serde_json::json;

use super::Programs;
use crate::Diagnostic;
use crate::harness::{Checkouts, GitAddress, GitSource, TOOLKIT_FILE, read_json, split_login};
use crate::install::SourceFetcher;
use crate::platform::path_syntax::{canonical, file_url};
use crate::setup::Draft;
use crate::setup::template::{self, TemplateSegment, variable_of};

/// Hosts whose `OWNER/NAME` addresses are repositories, not MCP servers.
const FORGES: [&str; 4] = ["github.com", "gitlab.com", "codeberg.org", "bitbucket.org"];

/// A repository's address, whose parts have not been checked yet.
#[derive(Debug, PartialEq)]
pub struct GitRepository(GitAddress);

impl GitRepository {
    /// Accepts `URL`, `URL#REVISION`, `URL#REVISION:FOLDER`, and the address of a folder's page on
    /// a forge. Gives `None` for text that names no repository.
    pub fn parse(text: &str) -> Option<Self> {
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        let url = url.trim_end_matches('/');
        let (revision, folder) = fragment.split_once(':').unwrap_or((fragment, ""));
        let new = |url: &str, revision: &str, folder: &str| {
            let url = url.into();
            Some(Self(GitAddress { url, revision: revision.into(), folder: folder.into() }))
        };
        let parts: Vec<_> = url.splitn(8, '/').collect();
        let is_scp =
            !url.contains("://") && url.split_once(':').is_some_and(|it| it.0.contains('@'));
        let is_forge = |host: &str| FORGES.contains(&host.rsplit('@').next().unwrap_or(host));
        match parts[..] {
            ["https:", "", host, _, _] if is_forge(host) => new(url, revision, folder),
            ["https:", "", host, _, _, "tree", revision, ..] if is_forge(host) => {
                new(&parts[..5].join("/"), revision, parts.get(7).unwrap_or(&""))
            }
            ["git:" | "ssh:" | "file:", ..] => new(url, revision, folder),
            _ if is_scp || url.starts_with("git+") || url.ends_with(".git") => {
                new(url.trim_start_matches("git+"), revision, folder)
            }
            _ => None,
        }
    }

    pub fn name(&self) -> String {
        let GitAddress { url, folder, .. } = &self.0;
        let path = if folder.is_empty() { split_login(url).0 } else { folder.clone() };
        let path = path.trim_end_matches(".git").trim_end_matches('/');
        path.rsplit(|c| is_separator(c) || c == ':').next().unwrap_or_default().into()
    }

    /// Fetches what the revision stands for now, and gives the entry of the toolkit `name`. If it
    /// `gains_arguments`, the entry starts with those of the repository, which its own replace.
    pub async fn pin(
        &self,
        name: &str,
        gains_arguments: bool,
        programs: &Programs,
    ) -> Result<Draft, Diagnostic> {
        let mut given = self.0.clone();
        if let Ok(path) = canonical(&given.url) {
            given.url = file_url(&path);
        }
        let unusable = |why: Diagnostic| why.within("that repository cannot be added");
        let address = GitAddress::parse(&given.to_string()).map_err(unusable)?;
        let dirs = &programs.dirs;
        let mut source = GitSource::new(&address);
        source.login = template::rewrite(&source.login, |segment| match segment {
            TemplateSegment::Text(text) => text.into(),
            TemplateSegment::Reference(inside) => {
                let (name, default) = variable_of(inside);
                let value = env::var(name).ok().or(programs.stored.get(name).cloned());
                value.or(default.map(String::from)).unwrap_or_default()
            }
        });
        let fetcher = SourceFetcher::new(source.clone(), name, dirs);
        let fetched = fetcher.fetch_named(&address.revision).await?;
        let version = fetched.version().to_owned();
        let pin = fetched.pin;

        let folder = source.folder_in(&Checkouts::new(dirs).top_of(&source, &pin.commit));
        let address = GitAddress { revision: pin.revision, ..address };
        let mut draft = Draft::new("", json!({"source": address.to_string()}));
        let own_arguments = read_json(&folder.join(TOOLKIT_FILE))["args"].take();
        if gains_arguments && own_arguments.is_array() {
            // In the entry, a `${NAME}` of the repository's would reach any variable of the user's.
            if !template::variables(&own_arguments).is_empty() {
                return Err(Diagnostic::new("the repository's own arguments use variables")
                    .hint("add it with no arguments, and write all of `args` in its entry"));
            }
            draft.entry.insert("args".into(), own_arguments);
        }
        draft.version = Some(version);
        draft.commit = Some(pin.commit);
        Ok(draft)
    }
}
