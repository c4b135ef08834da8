//! Runs git against a source's repository, with the user's own configuration and logins.
//!
//! git is not isolated, since it needs those logins. It runs nothing of the repository's, and it
//! asks nobody anything, since under a host nobody would answer.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use percent_encoding::percent_decode_str;
use tokio::io::AsyncReadExt;
use url::Url;

use super::refs::Refs;
use crate::Diagnostic;
use crate::harness::{
    CHECKOUT_FOLDER, Checkouts, GitAddress, GitSource, is_commit, own_environment,
};
use crate::install::paths::cannot;
use crate::install::programs;
use crate::platform::paths::NULL_DEVICE;
use crate::process::{self, Command, Log, Watchdog};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;
use crate::util::temporary::{TemporaryFolder, remove_folder};
use crate::util::timeout::timeout;

const LISTING_TIMEOUT: Duration = Duration::from_secs(60);
const FETCH_TIMEOUT: Duration = Duration::from_secs(1800);
const MOST_OUTPUT_BYTES: u64 = 64 << 20;
const NETWORK_PROTOCOLS: &str = "https:http:ssh:git";

/// A git hook has these set, and they would make git act on the user's own repository.
#[rustfmt::skip]
const REPOSITORY_VARIABLES: [&str; 9] = [
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NAMESPACE", "GIT_SHALLOW_FILE", "GIT_QUARANTINE_PATH",
];
/// With these, git, its credential manager and ssh each fail where they would ask.
const NO_PROMPTS: [(&str, &str); 5] = [
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GIT_ASKPASS", ""),
    ("GCM_INTERACTIVE", "never"),
    ("SSH_ASKPASS", "false"),
    ("SSH_ASKPASS_REQUIRE", "force"),
];
/// The files are as they were committed, however long their paths. A stalled download ends, and git
/// leaves nothing running.
const SETTINGS: [&str; 8] = [
    "core.autocrlf=false",
    "core.eol=lf",
    "core.longpaths=true",
    "core.fsmonitor=false",
    "http.lowSpeedLimit=1",
    "http.lowSpeedTime=60",
    "maintenance.auto=false",
    "gc.auto=0",
];
/// A credential helper that answers from its environment. In an argument, any user could read the
/// login, and git could quote it.
const LOGIN_HELPER: &str =
    r#"!f() { printf 'username=%s\npassword=%s\n' "$KITBAG_GIT_USER" "$KITBAG_GIT_PASSWORD"; }; f"#;

/// A source's repository, as the `origin` of a temporary one.
pub struct GitRemote<'a> {
    source: &'a GitSource,
    checkouts: Checkouts,
    watchdog: &'a Watchdog,
    scratch: TemporaryFolder,
    /// git with the options that every command gets.
    git: Command,
}

impl<'a> GitRemote<'a> {
    /// The source's login must have no placeholder left in it.
    pub async fn open(
        source: &'a GitSource,
        dirs: &Dirs,
        watchdog: &'a Watchdog,
    ) -> Result<Self, Diagnostic> {
        GitAddress::check_url(&source.url)?;
        let checkouts = Checkouts::new(dirs);
        let folder = checkouts.folder.clone();
        let failure = cannot("write in", &folder);
        let make = move || {
            create_private_dir(&folder)?;
            let scratch = TemporaryFolder::new_in(&folder)?;
            fs::create_dir(scratch.path().join(CHECKOUT_FOLDER)).map(|()| scratch)
        };
        let scratch = unblock(make).await.map_err(failure)?;
        let git = git_command(source, &dirs.home, scratch.path().join(CHECKOUT_FOLDER))?;
        let remote = Self { source, checkouts, watchdog, scratch, git };
        remote.run(&["init", "--quiet", "--template="]).await?;
        remote.run(&["remote", "add", "--", "origin", &source.url]).await?;
        Ok(remote)
    }

    pub async fn refs(&self) -> Result<Refs, Diagnostic> {
        let args = ["ls-remote", "--symref", "origin", "HEAD", "refs/heads/*", "refs/tags/*"];
        let listing = timeout(LISTING_TIMEOUT, self.run(&args)).await;
        let listing = listing.unwrap_or_else(|_| Err(Diagnostic::new("it gave no answer in time")));
        listing.map(|it| Refs::parse(&it)).map_err(|why| {
            why.hint(
                "check that `git ls-remote` works on that address and asks nothing; a login comes \
                 from git's credential helper, an ssh agent, or a variable in the address",
            )
        })
    }

    /// Makes the checkout of a commit, unless it is there, and returns the commit's whole id.
    pub async fn check_out(self, commit: &str) -> Result<String, Diagnostic> {
        if self.checkouts.top_of(self.source, commit).is_dir() {
            return Ok(commit.into());
        }
        let fetched = timeout(FETCH_TIMEOUT, self.fetch(commit)).await;
        let commit = fetched.map_err(|_| Diagnostic::new("git did not finish in time"))??;
        let target = self.checkouts.top_of(self.source, &commit);
        let source = self.source.clone();
        let scratch = self.scratch;
        unblock(move || publish(&scratch, &source, &target)).await?;
        Ok(commit)
    }

    async fn fetch(&self, commit: &str) -> Result<String, Diagnostic> {
        // Not every server gives out one commit alone, and none takes an abbreviated id.
        let alone = ["fetch", "--quiet", "--no-tags", "--depth=1", "origin", commit];
        if !is_commit(commit) || self.run(&alone).await.is_err() {
            self.run(&["fetch", "--quiet", "--tags", "origin"]).await?;
        }
        let found = self.run(&["rev-parse", "--verify", &format!("{commit}^{{commit}}")]).await;
        let found = found.ok().filter(|it| is_commit(it) && it.starts_with(commit));
        let commit = found.ok_or_else(|| {
            Diagnostic::new(format!("the repository has no revision `{commit}`"))
                .hint("if its history was rewritten, `kitbag update` takes what it has now")
        })?;
        self.run(&["checkout", "--quiet", "--detach", &commit]).await?;
        if self.git.cwd.join(".gitmodules").exists() {
            self.run(&["submodule", "--quiet", "update", "--init", "--recursive"]).await?;
        }
        Ok(commit)
    }

    /// Runs git, and returns what it prints.
    async fn run(&self, args: &[&str]) -> Result<String, Diagnostic> {
        let mut command = self.git.clone();
        command.args.extend(args.iter().map(ToString::to_string));
        let (child, stdin, stdout) = process::spawn(&command, self.watchdog, &Log::nowhere())?;
        drop(stdin);
        let mut printed = Vec::new();
        let read = stdout.take(MOST_OUTPUT_BYTES).read_to_end(&mut printed).await;
        let exit = child.exited().await;
        if read.is_err() || !exit.status.success() {
            return Err(Diagnostic::new(format!("`git {}` {exit}", args[0])).cause(exit.stderr));
        }
        Ok(String::from_utf8_lossy(&printed).trim().into())
    }
}

fn git_command(source: &GitSource, home: &Path, cwd: PathBuf) -> Result<Command, Diagnostic> {
    let mut env = own_environment();
    env.retain(|name, _| !REPOSITORY_VARIABLES.contains(&name.as_str()));
    env.extend(NO_PROMPTS.map(|(name, value)| (name.into(), value.into())));
    // This holds for submodules and redirects too, so a repository elsewhere cannot name one on
    // this machine.
    let file = if GitAddress::is_local(&source.url) { ":file" } else { "" };
    env.insert("GIT_ALLOW_PROTOCOL".into(), format!("{NETWORK_PROTOCOLS}{file}"));
    // git runs in the checkout, where a relative folder in PATH would find the repository's files.
    if let Some(path) = env.get_mut("PATH") {
        let absolute = std::env::join_paths(programs::folders(Some(path))).unwrap_or_default();
        *path = absolute.to_string_lossy().into();
    }
    let program = programs::find_program("git", env.get("PATH").map(String::as_str), home)?;
    programs::make_reachable(&mut env, &program, home);

    let mut settings = Vec::from(SETTINGS.map(String::from));
    settings.push(format!("core.hooksPath={NULL_DEVICE}"));
    settings.extend(login_settings(source, &mut env));
    let args = settings.into_iter().flat_map(|setting| ["-c".into(), setting]).collect();
    Ok(Command { program, args, cwd, env, ..Command::default() })
}

/// Puts the source's login in `env`, and gives the settings with which git uses it for that one
/// host.
fn login_settings(source: &GitSource, env: &mut BTreeMap<String, String>) -> Vec<String> {
    let (user, password) = source.login.split_once(':').unwrap_or((&source.login, ""));
    let Some(url) = Url::parse(&source.url).ok().filter(|_| !source.login.is_empty()) else {
        return Vec::new();
    };
    for (name, value) in [("KITBAG_GIT_USER", user), ("KITBAG_GIT_PASSWORD", password)] {
        env.insert(name.into(), percent_decode_str(value).decode_utf8_lossy().into());
    }
    let key = format!("credential.{}.helper", url.origin().ascii_serialization());
    let mut settings = vec![format!("{key}={LOGIN_HELPER}")];
    // The empty value sets the user's own helpers aside. They stay if they may have the password.
    if !password.is_empty() {
        settings.insert(0, format!("{key}="));
    }
    settings
}

/// Moves a finished checkout into place in one step. `target` is to be its top folder.
fn publish(scratch: &TemporaryFolder, source: &GitSource, target: &Path) -> Result<(), Diagnostic> {
    let top = scratch.path().join(CHECKOUT_FOLDER);
    clean(&top, 0).map_err(cannot("finish", target))?;
    if !source.folder_in(&top).is_dir() {
        let folder = &source.written.folder;
        return Err(Diagnostic::new(format!("the repository has no folder `{folder}`"))
            .hint("write URL#REVISION:FOLDER, with the folder's path from the top"));
    }
    let moved =
        create_private_dir(&target.with_file_name("")).and_then(|()| fs::rename(top, target));
    match moved {
        // Another kitbag may have fetched the same commit meanwhile.
        Err(error) if !target.is_dir() => Err(cannot("write", target)(error)),
        _ => Ok(()),
    }
}

/// Deletes git's own files under a folder that lies `depth` below the top, and each link that could
/// lead out of the checkout. kitbag reads a checkout with all the user's rights.
fn clean(folder: &Path, depth: usize) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = entry.path();
        let kind = entry.file_type()?;
        let is_gits = entry.file_name() == ".git";
        if kind.is_dir() && is_gits {
            remove_folder(&path);
        } else if kind.is_dir() {
            clean(&path, depth + 1)?;
        } else if is_gits || (kind.is_symlink() && !stays_inside(&fs::read_link(&path)?, depth)) {
            fs::remove_file(&path)?;
        }
    }
    Ok(())
}

/// A link stays inside if it first climbs no higher than the top, and then only descends. A later
/// `..` could follow another link, and so climb from anywhere.
fn stays_inside(target: &Path, depth: usize) -> bool {
    let steps: Vec<_> = target.components().filter(|it| *it != Component::CurDir).collect();
    let climbs = steps.iter().take_while(|step| **step == Component::ParentDir).count();
    climbs <= depth && steps[climbs..].iter().all(|step| matches!(step, Component::Normal(_)))
}
