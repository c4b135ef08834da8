//! The text of a `source`: `git+URL#REVISION:FOLDER`.
//!
//! Each part becomes an argument of git or a part of a path. So each is checked here, and none can
//! be taken for an option, name a transport that runs a program, or lead out of a checkout. No
//! error quotes the address, since a login in a malformed one could not be told from the rest.

use std::fmt;
use std::path::Path;

use crate::Diagnostic;
use crate::platform::path_syntax;

const PREFIX: &str = "git+";
const SCHEMES: [&str; 5] = ["https", "http", "ssh", "git", "file"];
const FORM: &str = "write it as git+https://HOST/PATH#REVISION, or with #REVISION:FOLDER";

#[derive(Clone, Debug, PartialEq)]
pub struct GitAddress {
    pub url: String,
    /// A tag, a branch or a commit. It is empty for the default branch.
    pub revision: String,
    /// The toolkit's folder within the repository. It is empty for the top.
    pub folder: String,
}

impl GitAddress {
    /// Tells whether a `source` is meant for kitbag. Zed has a key of this name too.
    pub fn is_meant(text: &str) -> bool {
        text.starts_with(PREFIX)
    }

    /// Reads an entry's `source`. Its URL may still hold variables, and so is checked only once
    /// they are expanded.
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        let Some(text) = text.trim().strip_prefix(PREFIX) else {
            return Err(Diagnostic::new("it does not begin with `git+`").hint(FORM));
        };
        let (url, fragment) = text.split_once('#').unwrap_or((text, ""));
        if !url.contains("${") {
            Self::check_url(url)?;
        }
        let (revision, folder) = fragment.split_once(':').unwrap_or((fragment, ""));
        if !revision.is_empty() {
            check_revision(revision)?;
        }
        let parts: Vec<_> = folder.split('/').filter(|part| !["", "."].contains(part)).collect();
        let is_forbidden = |part: &&str| part.eq_ignore_ascii_case(".git");
        if !path_syntax::stays_inside(Path::new(folder))
            || folder.contains(char::is_control)
            || parts.iter().any(is_forbidden)
        {
            return Err(Diagnostic::new("what follows the `:` is no folder inside the repository")
                .hint("write the folder's path from the top, with no `..`"));
        }
        let url = url.trim_end_matches('/').into();
        Ok(Self { url, revision: revision.into(), folder: parts.join("/") })
    }

    /// Accepts a URL of one of the [`SCHEMES`], `USER@HOST:PATH`, and a path on this machine.
    pub fn check_url(url: &str) -> Result<(), Diagnostic> {
        let refuse = |why: &str| Err(Diagnostic::new(why).hint(FORM));
        if url.contains(char::is_control) {
            return refuse("its address holds a control character");
        }
        if Self::is_local(url) {
            return Ok(());
        }
        let (scheme, parts) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme, rest.split_once('/')),
            None => ("ssh", url.split_once(':')),
        };
        let (authority, path) = parts.unwrap_or_default();
        if !SCHEMES.contains(&scheme) || path.starts_with(':') {
            return refuse("kitbag fetches only over https, http, ssh, git and file");
        }
        let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        let is_host = host.starts_with(|c: char| c.is_alphanumeric() || c == '[')
            && host.chars().all(|c| c.is_alphanumeric() || ".-_:[]".contains(c));
        let is_web = scheme.starts_with("http");
        let is_option = path.starts_with('-') || (!is_web && login.starts_with('-'));
        if !is_host || path.is_empty() || is_option || (is_web && url::Url::parse(url).is_err()) {
            return refuse("its address does not name a host and a repository on it");
        }
        if path.contains('?') || (!is_web && login.contains(':')) {
            return Err(Diagnostic::new("its address has a query or a password that is of no use")
                .hint("a login is written https://USER:TOKEN@HOST/PATH"));
        }
        Ok(())
    }

    /// Gives what the addresses of one folder of one repository have in common, over any transport
    /// and at any revision.
    pub fn identity(&self) -> String {
        let url = self.url.split_once("://").map_or(&*self.url, |(_, rest)| rest);
        let (authority, path) = url.split_once('/').unwrap_or((url, ""));
        let host = authority.rsplit('@').next().unwrap_or_default().replacen(':', "/", 1);
        let place = format!("{host}/{path}");
        format!("{}:{}", place.trim_end_matches('/').trim_end_matches(".git"), self.folder)
    }

    /// Tells whether a URL names a repository on this machine.
    pub fn is_local(url: &str) -> bool {
        url.starts_with("file:///")
            || path_syntax::is_absolute(url)
            || (path_syntax::is_explicitly_relative(url) && !url.starts_with('~'))
    }
}

impl fmt::Display for GitAddress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, revision, folder } = self;
        match (revision.is_empty(), folder.is_empty()) {
            (true, true) => write!(f, "{PREFIX}{url}"),
            (false, true) => write!(f, "{PREFIX}{url}#{revision}"),
            (_, false) => write!(f, "{PREFIX}{url}#{revision}:{folder}"),
        }
    }
}

/// Accepts the plain name of a tag, a branch or a commit, and none of git's expressions.
pub fn check_revision(revision: &str) -> Result<(), Diagnostic> {
    let is_name = revision.starts_with(|c: char| c.is_alphanumeric() || "_@".contains(c))
        && revision.chars().all(|c| c.is_alphanumeric() || "._-+/@=,".contains(c))
        && !revision.contains("..");
    if is_name {
        return Ok(());
    }
    Err(Diagnostic::new("its revision is not the name of a tag, a branch or a commit").hint(FORM))
}

/// Tells whether the text is the whole id of a commit.
pub fn is_commit(text: &str) -> bool {
    [40, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Splits a web address into the address without its login, and that login, which may be empty. The
/// user of an ssh address is no secret, and stays.
pub fn split_login(url: &str) -> (String, String) {
    if let Some((scheme, rest)) = url.split_once("://")
        && scheme.starts_with("http")
        && let Some((login, _)) = rest.split('/').next().and_then(|it| it.rsplit_once('@'))
    {
        return (format!("{scheme}://{}", &rest[login.len() + 1..]), login.into());
    }
    (url.into(), String::new())
}
