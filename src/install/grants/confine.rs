//! Works out what a sandboxed toolkit may use: its code, its runtime, a home folder, and what
//! its entry lists.

use std::fs;
use std::path::{Path, PathBuf};

use super::runtime;
use crate::Diagnostic;
use crate::harness::{Network, Sandbox, real_path};
use crate::install::Prepared;
use crate::install::data::Legacy;
use crate::install::data::trial::home_for_trial;
use crate::install::job::Job;
use crate::install::paths::{cannot_keep_data, children, text};
use crate::platform::paths::PROCESS_FOLDER;
use crate::platform::programs::name_of;
use crate::process::sandbox::{Access, Grants, Unenforced, host_support};
use crate::process::{Command, Confinement};
use crate::util::blocking::unblock;
use crate::util::files::create_private_dir;

/// Folders that are left out of a grant of the home folder. Naming one grants it.
const CREDENTIALS: [&str; 3] = [".ssh", ".gnupg", ".aws"];
const CERTIFICATES: &[&str] = &[
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "AWS_CA_BUNDLE",
];

/// The commands that install packages as they start. Each row has programs, and the arguments that
/// make them install. With no arguments listed, they always do.
const SELF_INSTALLING: [(&[&str], &[&str]); 4] = [
    (&["npx", "uvx", "bunx", "pnpx"], &[]),
    (&["uv", "pipx", "pixi", "cargo", "go"], &["run"]),
    (&["npm", "bun"], &["exec", "x"]),
    (&["pnpm", "yarn"], &["dlx"]),
];

/// Fails, before anything is installed, if a required sandbox cannot be enforced here.
pub fn check(job: &Job<'_>) -> Result<(), Diagnostic> {
    let is_optional = job.spec.sandbox.as_ref().is_some_and(|wanted| wanted.optional);
    let Some(unenforced) = Unenforced::of(job.spec) else { return Ok(()) };
    if is_optional {
        return Ok(());
    }
    let remedy = match unenforced {
        Unenforced::Everything(_) => "to run it unconfined here, add",
        Unenforced::Ports | Unenforced::Hosts(_) => "set `\"network\": true`, or add",
    };
    Err(Diagnostic::new("its sandbox cannot be enforced")
        .cause(unenforced.reason())
        .hint(format!("{remedy} `\"optional\": true` to its `sandbox`")))
}

/// Fails for a command that installs as it starts, where its scripts would have the server's rights.
pub fn check_command(job: &Job<'_>, program: &str) -> Result<(), Diagnostic> {
    let Some(wanted) = job.spec.sandbox.as_ref().filter(|wanted| wanted.install) else {
        return Ok(());
    };
    let name = &*name_of(program);
    let installs = SELF_INSTALLING.iter().any(|(runners, verbs)| {
        let has_verb = job.launch.args.iter().any(|word| verbs.contains(&word.as_str()));
        runners.contains(&name) && (verbs.is_empty() || has_verb)
    });
    let why = format!("this `{name}` command installs as it starts, with the toolkit's secrets");
    if installs && !wanted.optional {
        return Err(Diagnostic::new("its `sandbox.install` cannot be enforced").cause(why).hint(
            "write it as a plain `npx PACKAGE` or `uvx PACKAGE`, make it a toolkit folder, or \
             remove `install`",
        ));
    } else if installs {
        job.note(&format!("`sandbox.install` is not enforced: {why}"));
    }
    Ok(())
}

/// Gives the prepared command its sandbox, if the toolkit asks for one that can be enforced.
pub async fn apply(job: &Job<'_>, prepared: &mut Prepared) -> Result<(), Diagnostic> {
    let asked = job.spec.sandbox.as_ref().zip(Confinement::asked_by(job.spec));
    let Some((wanted, mut confinement)) = asked else { return Ok(()) };
    match Unenforced::of(job.spec) {
        Some(Unenforced::Everything(_)) => return Ok(()),
        Some(Unenforced::Ports | Unenforced::Hosts(_)) => confinement.network = Network::Any,
        // An empty list of hosts reaches nothing either, and lets kitbag name what was refused.
        None if confinement.network == Network::None && host_support().is_ok() => {
            confinement.network = Network::Hosts(Vec::new());
        }
        None => {}
    }

    let home = home_folder(job, prepared).await?;
    let limits = GrantLimits::of(job, wanted);
    let withheld = limits.withheld(job);
    let mut allowed = vec![(home.clone(), Access::Write)];
    let environments = prepared.environments.iter().map(|environment| &environment.root);
    for own in job.spec.folder.iter().chain(environments) {
        allowed.push((own.clone(), Access::Read));
    }
    if let Some(installers) = &job.sandbox {
        allowed.push((installers.pythons(), Access::Read));
    }

    let command = &prepared.command;
    let mut needed = runtime::files(command);
    let mut env = &job.env;
    if job.spec.source.is_some() {
        // A repository chooses its own arguments and variables, so those grant it nothing.
        needed.retain(|path| command.args.iter().all(|arg| command.cwd.join(arg) != *path));
        env = &job.launch.inherited;
    }
    let certificates = CERTIFICATES.iter().filter_map(|name| env.get(*name)).map(PathBuf::from);
    let needed = needed.into_iter().chain(certificates);
    for path in needed.filter(|path| limits.reason_to_refuse(path, Access::Read).is_none()) {
        allowed.push((path, Access::Read));
    }
    for (paths, access) in [(&wanted.read, Access::Read), (&wanted.write, Access::Write)] {
        for path in paths {
            match limits.reason_to_refuse(path, access).or_else(|| make_if_missing(path, access)) {
                Some(why) => job.note(&format!("the sandbox leaves out {}: {why}", path.display())),
                None => allowed.push((path.clone(), access)),
            }
        }
    }
    // A folder that holds a withheld path is granted child by child, so this lists folders.
    let grants = unblock(move || {
        let mut grants = Grants::new(withheld);
        for (path, access) in allowed {
            grants.allow(&path, access);
        }
        grants
    })
    .await;
    redirect_to_home(&home, &mut prepared.command, &grants, job);
    confinement.grants = grants.finish();
    confinement.home = Some(home);
    prepared.command.confinement = Some(confinement);
    Ok(())
}

/// Returns the folder that stands for the toolkit's home. What the server saves there is its data,
/// so a trial gets a copy.
async fn home_folder(job: &Job<'_>, prepared: &mut Prepared) -> Result<PathBuf, Diagnostic> {
    let store = job.claim_store().await?;
    let failure = cannot_keep_data(&store.home());
    let is_trial = job.host.is_none();
    let find = move || {
        let home = store.home();
        if is_trial {
            let old =
                if home.exists() { None } else { store.legacy.as_ref().and_then(Legacy::home) };
            let (copy, home) = home_for_trial(&store, old.unwrap_or(&home))?;
            return Ok((Some(copy), home));
        }
        let home = match &store.legacy {
            Some(legacy) => legacy.hand_over_home(&home)?,
            None => home,
        };
        create_private_dir(&home).map(|()| (None, home))
    };
    let (copy, home) = unblock(find).await.map_err(failure)?;
    prepared.home_copy = copy;
    Ok(home)
}

/// The places that no grant may give, by their real paths.
struct GrantLimits<'a> {
    /// kitbag's own folders, and everything in them.
    private: Vec<PathBuf>,
    /// The harnesses and their parts. A data folder inside one can be granted by name.
    harnesses: Vec<PathBuf>,
    own_folder: Option<PathBuf>,
    writable: &'a [PathBuf],
}

impl<'a> GrantLimits<'a> {
    fn of(job: &Job<'_>, wanted: &'a Sandbox) -> Self {
        let dirs = job.dirs;
        let roots = wanted.harnesses.iter().chain([&dirs.core]);
        let parts = roots.flat_map(|root| {
            let is_config = root.is_file();
            [
                root.clone(),
                if is_config { root.with_file_name(".env") } else { root.join("toolkits") },
            ]
        });
        Self {
            private: dirs
                .sockets
                .iter()
                .chain([&dirs.state, &dirs.cache])
                .map(|it| real_path(it))
                .collect(),
            harnesses: parts.map(|part| real_path(&part)).collect(),
            own_folder: job.spec.folder.as_deref().map(real_path),
            writable: &wanted.write,
        }
    }

    /// Returns the paths to leave out of any granted folder that holds them. The targets of a
    /// harness's links are among them, since they are just as much a part of it.
    fn withheld(&self, job: &Job<'_>) -> Vec<PathBuf> {
        let linked =
            self.harnesses.iter().flat_map(|part| children(part)).filter(|it| it.is_symlink());
        let credentials = CREDENTIALS.map(|name| job.home().join(name));
        let fixed = self.private.iter().chain(&self.harnesses).chain(&self.own_folder).cloned();
        fixed.chain(linked).chain(credentials).chain([PROCESS_FOLDER.into()]).collect()
    }

    fn reason_to_refuse(&self, path: &Path, access: Access) -> Option<&'static str> {
        let target = real_path(path);
        // A link out of a writable folder is refused, or the toolkit could choose what it is
        // granted at its next start.
        let is_redirected = |writable: &PathBuf| {
            path.starts_with(writable) && !target.starts_with(real_path(writable))
        };
        // The folder of a git source lies in the state folder.
        let is_own = self.own_folder.as_ref().is_some_and(|own| target.starts_with(own));
        if !is_own && self.private.iter().any(|private| target.starts_with(private)) {
            Some("it is kitbag's own")
        } else if self.harnesses.contains(&target) {
            Some("it is a harness")
        } else if access == Access::Write && self.own_folder.as_ref() == Some(&target) {
            Some("a toolkit may not write its own folder")
        } else if self.writable.iter().any(is_redirected) {
            Some("it is a link that the toolkit could have made")
        } else {
            None
        }
    }
}

/// Creates a missing writable folder. Returns a reason if the path still does not exist.
fn make_if_missing(path: &Path, access: Access) -> Option<&'static str> {
    if access == Access::Write && path.extension().is_none() {
        let _ = fs::create_dir_all(path);
    }
    (!path.exists()).then_some("it does not exist")
}

/// Sends whatever a program keeps in its home, caches or temporary folder to its own `home`.
fn redirect_to_home(home: &Path, command: &mut Command, grants: &Grants, job: &Job<'_>) {
    let env = &mut command.env;
    env.retain(|name, _| {
        let names_a_place = name.starts_with("XDG_") || name.to_uppercase().contains("CACHE");
        !names_a_place || job.launch.env.contains_key(name)
    });
    let defaults = ["HOME", "TMPDIR", "TMP", "TEMP"].map(|name| (name, text(home)));
    // python-dotenv would climb from the toolkit's folder to the harness's `.env`, and fail when it
    // may not read that.
    let dotenv = ("PYTHON_DOTENV_DISABLED", "1".to_owned());
    for (name, value) in defaults.into_iter().chain([dotenv]) {
        if !job.launch.env.contains_key(name) {
            env.insert(name.into(), value);
        }
    }
    // Settings libraries fail in the same way on a `.env` in the working directory. So the server
    // runs in its home folder instead, unless an argument is a relative path.
    let nearby = command.cwd.join(".env");
    let is_relative_path = |arg: &String| !arg.starts_with('/') && command.cwd.join(arg).exists();
    if nearby.exists() && !grants.can_read(&nearby) && !command.args.iter().any(is_relative_path) {
        command.cwd = home.into();
    }
}
