//! Confines one toolkit's installers, command by command.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{fs, io};

use super::indexes::{Indexes, ToolkitSecrets};
use super::links::{self, Symlink};
use super::screen::Screen;
use super::settings::{InstallerSettings, SYSTEM_FOLDERS, SettingsSources};
use super::{local, toolchains};
use crate::Diagnostic;
use crate::harness::{Spec, is_passed_on, is_secret_name, real_path};
use crate::install::node::npmrc::Npmrc;
use crate::install::paths::{children, file_name, text};
use crate::process::sandbox::{Access, Grants, support};
use crate::process::{self, Command, Confinement, Exit, Log, Watchdog};
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use crate::util::files::create_private_dir;
use crate::util::temporary::TemporaryFolder;

/// The folder in kitbag's cache that has a cache for each confined toolkit.
pub(in crate::install) const CACHES: &str = "installers";
/// The variables that say where each installer keeps its downloads, each with its folder in the
/// toolkit's cache.
const CACHE_VARIABLES: [(&str, &str); 9] = [
    ("XDG_CACHE_HOME", "other"),
    ("XDG_DATA_HOME", "data"),
    ("npm_config_cache", "npm"),
    ("UV_CACHE_DIR", "uv"),
    ("UV_PYTHON_INSTALL_DIR", PYTHONS),
    ("PIP_CACHE_DIR", "pip"),
    ("CARGO_HOME", "cargo"),
    ("CARGO_BUILD_BUILD_DIR", "cargo-build"),
    ("GOPATH", "go"),
];
const PYTHONS: &str = "python";
/// The prefixes of the variables that are not passed on. They name the user's own files, or their
/// values are in the installer's `.npmrc` instead.
const REPLACED: [&str; 9] = [
    "XDG_",
    "NPM_CONFIG_",
    "UV_CONFIG_FILE",
    "PIP_CONFIG_FILE",
    "PIP_CLIENT_CERT",
    "UV_LINK_MODE",
    "COREPACK_HOME",
    "PNPM_HOME",
    "BUN_INSTALL",
];

pub(in crate::install) struct InstallSandbox {
    dirs: Dirs,
    cache: PathBuf,
    /// The environment that the toolkit's installers would have if they were not confined.
    env: BTreeMap<String, String>,
    /// The names in `env` that `installEnv` has asked for.
    asked_for: BTreeSet<String>,
    /// The logins in `env` that the files of a downloaded folder may not use.
    not_for_folder: BTreeSet<String>,
    /// The values of those logins, for the user's own settings. It is empty if the toolkit's
    /// variables could pass its own files off as those settings.
    for_users_settings: BTreeMap<String, String>,
    secrets: ToolkitSecrets,
    folder: Option<PathBuf>,
    args: Vec<String>,
    project_npmrc: Option<PathBuf>,
    pub(super) screen: Screen,
    loaded: OnceLock<Loaded>,
}

/// The parts of a sandbox that are read only once something has to be installed.
pub(super) struct Loaded {
    pub indexes: Indexes,
    pub local_packages: Vec<PathBuf>,
    settings: InstallerSettings,
}

/// A command that is ready to run confined, and what is needed to check on it afterwards.
struct Confined {
    command: Command,
    writable: Vec<PathBuf>,
    links_before: BTreeSet<Symlink>,
    readable: Vec<PathBuf>,
    local_packages: Vec<PathBuf>,
    _home: TemporaryFolder,
}

impl InstallSandbox {
    /// Returns `None` if the toolkit does not ask for confined installs, or if they are optional
    /// and this system cannot enforce them. If they are required and cannot be enforced, each
    /// command fails.
    pub fn of(dirs: &Dirs, spec: &Spec) -> Option<Self> {
        let wanted = spec.sandbox.as_ref().filter(|wanted| wanted.install)?;
        let launch = spec.launch.as_ref()?;
        if wanted.optional && support().is_err() {
            return None;
        }
        let folder = spec.folder.as_deref().map(real_path);
        let project = folder.clone().filter(|folder| folder.join("package.json").exists());
        // The working directory's `.npmrc` is used only if the server cannot have written it.
        let project = project.or(wanted.write.is_empty().then(|| launch.cwd.clone()));
        let key_files = launch.env.iter().filter(|(name, _)| name.split('_').any(is_secret_name));
        let key_files = key_files.map(|(_, path)| launch.cwd.join(path)).filter(|it| it.is_file());
        let private = key_files.chain(wanted.env_files.clone()).chain(wanted.harnesses.clone());
        let mut for_users_settings = launch.installers.env.clone();
        let redirects = launch.env.keys().any(|name| is_passed_on(name));
        for_users_settings
            .retain(|name, _| !redirects && launch.installers.not_for_folder.contains(name));
        Some(Self {
            secrets: ToolkitSecrets {
                commands: spec.secret_commands.clone(),
                known: spec.secrets.clone(),
            },
            asked_for: launch.installers.asked_for.clone(),
            not_for_folder: launch.installers.not_for_folder.clone(),
            for_users_settings,
            folder,
            args: launch.args.clone(),
            project_npmrc: project.map(|project| project.join(".npmrc")),
            screen: Screen { private: private.map(|path| real_path(&path)).collect() },
            ..Self::new(dirs, dirs.cache.join(CACHES).join(&spec.key), &launch.installers.env)
        })
    }

    /// Makes a sandbox with no toolkit's settings, as for a package that is not a toolkit yet.
    pub fn new(dirs: &Dirs, cache: PathBuf, env: &BTreeMap<String, String>) -> Self {
        Self {
            dirs: dirs.clone(),
            cache,
            env: env.clone(),
            asked_for: BTreeSet::new(),
            not_for_folder: BTreeSet::new(),
            for_users_settings: BTreeMap::new(),
            secrets: ToolkitSecrets::default(),
            folder: None,
            args: Vec::new(),
            project_npmrc: None,
            screen: Screen { private: Vec::new() },
            loaded: OnceLock::new(),
        }
    }

    /// Returns the folder of the Pythons that uv has downloaded for this toolkit, which its server
    /// needs too.
    pub fn pythons(&self) -> PathBuf {
        self.cache.join(PYTHONS)
    }

    pub(super) fn loaded(&self) -> &Loaded {
        self.loaded.get_or_init(|| {
            let env = &self.env;
            let home = self.dirs.home.as_path();
            let mut open = env.clone();
            open.retain(|name, _| !self.not_for_folder.contains(name));
            let mut reserved = self.for_users_settings.clone();
            for value in reserved.values_mut() {
                *value = self.secrets.fill(value.clone());
            }
            let npmrc = Npmrc::read(env, home, self.project_npmrc.as_deref(), &reserved);
            let mut indexes = Indexes::new(&open, &self.secrets, home);
            indexes.lent = reserved;
            let settings = InstallerSettings::read(&SettingsSources { env, home, npmrc }, &indexes);
            // The result is not needed. Hiding an address looks up its login, which is only
            // possible while the logins are lent.
            for named in ["UV_INDEX", "UV_DEFAULT_INDEX"].iter().filter_map(|name| env.get(*name)) {
                indexes.hide_sources(named);
            }
            indexes.lent.clear();
            let local_packages =
                local::packages(self.folder.as_deref(), &self.args, &real_path(home));
            Loaded { indexes, local_packages, settings }
        })
    }

    pub fn indexes(&self) -> &Indexes {
        &self.loaded().indexes
    }

    /// Takes the toolkit's secrets out of a fresh `copy` of its `folder`.
    pub fn clean(&self, copy: &Path, folder: &Path) -> io::Result<()> {
        self.screen.clean((copy, folder), self.indexes(), &str::to_owned)
    }

    /// Tells whether what a build made may move to this `path` in the toolkit's `folder`.
    pub fn admits(&self, folder: &Path, path: &Path) -> bool {
        self.screen.admits(folder, path)
    }

    /// Runs an installer to its end. It may write only in `writable` and in its caches.
    pub async fn run(
        self: &Arc<Self>,
        command: &Command,
        writable: &[PathBuf],
        watchdog: &Watchdog,
        log: &Log,
    ) -> Result<Exit, Diagnostic> {
        support().map_err(|why| Diagnostic::new("its sandbox cannot be enforced").cause(why))?;
        let failure =
            |what: &str, error| Diagnostic::new(format!("could not {what}")).caused_by(&error);
        let sandbox = self.clone();
        let command = command.clone();
        let writable = writable.to_vec();
        let confined = unblock(move || sandbox.confine(command, &writable)).await;
        let confined =
            confined.map_err(|error: io::Error| failure("confine its installer", error))?;
        let mut exit = process::run(&confined.command, watchdog, log).await?;
        let was_refused = Confinement::may_have_denied(&exit.stderr);
        let removed = unblock(move || confined.remove_new_links()).await;
        for link in removed.map_err(|error| failure("check what its installer wrote", error))? {
            log.line(
                format!("kitbag: removed {}, which leads out of the install", link.display())
                    .as_bytes(),
            );
        }
        exit.stderr = self.indexes().reveal(&exit.stderr);
        if !exit.status.success() && was_refused {
            exit.stderr += "\nkitbag: `sandbox.install` keeps installers to their own files";
        }
        Ok(exit)
    }

    /// Confines `command`: it gets a home folder of its own, and may write only in `writable` and
    /// its caches.
    fn confine(&self, mut command: Command, writable: &[PathBuf]) -> io::Result<Confined> {
        let Loaded { indexes, local_packages, settings } = self.loaded();
        // Each cache is granted by itself, so that none can be replaced by a link.
        let caches = CACHE_VARIABLES.map(|(_, folder)| self.cache.join(folder));
        for folder in &caches {
            create_private_dir(folder)?;
        }
        let home = TemporaryFolder::new()?;
        let toolchains = toolchains::files(&command, &self.dirs.home);
        toolchains::keep_reachable(&mut command.env, &self.dirs.home);
        for arg in &mut command.args {
            *arg = indexes.hide_sources(arg);
        }
        self.replace_variables(&mut command.env, home.path());
        self.furnish(home.path())?;

        let writable: Vec<_> = writable.iter().map(|folder| real_path(folder)).collect();
        let mut grants = Grants::new(self.withheld());
        let own = writable.iter().chain(&caches).map(PathBuf::as_path).chain([home.path()]);
        for folder in own {
            grants.allow(folder, Access::Write);
        }
        let needed = toolchains.iter().chain(&settings.readable).chain(local_packages);
        for path in needed {
            grants.allow(path, Access::Read);
        }
        let grants = grants.finish();
        let readable = grants.iter().filter(|grant| grant.access != Access::List);
        let readable = readable.map(|grant| grant.path.clone()).collect();
        command.confinement = Some(Confinement::of_installer(grants));
        let links_before = links::leading_out(&writable)?;
        let local_packages = local_packages.clone();
        Ok(Confined { command, writable, links_before, readable, local_packages, _home: home })
    }

    /// Returns the paths to leave out of any readable folder that holds them.
    fn withheld(&self) -> Vec<PathBuf> {
        let Dirs { core, state, cache, sockets, .. } = &self.dirs;
        let in_packages = self.loaded().local_packages.iter().flat_map(|package| children(package));
        // The folder of a git source has none of the user's secrets, and lies in the install that
        // is being filled.
        let folder = self.folder.iter().filter(|folder| !folder.starts_with(real_path(state)));
        (in_packages.filter(|path| self.screen.withholds(path) && !path.ends_with(".git")))
            .chain([core, state, cache].into_iter().chain(sockets).cloned())
            .chain(self.screen.private.iter().chain(folder).cloned())
            .collect()
    }

    /// Tells whether installers get a variable. They get those of `installEnv`, and those on the
    /// allow-list that hold no login.
    pub fn passes_on(&self, name: &str) -> bool {
        let is_replaced = REPLACED.iter().any(|start| name.to_uppercase().starts_with(start));
        let is_login = is_secret_name(name) || name.ends_with("_USERNAME");
        self.asked_for.contains(name) || (is_passed_on(name) && !is_replaced && !is_login)
    }

    fn replace_variables(&self, env: &mut BTreeMap<String, String>, home: &Path) {
        env.retain(|name, value| {
            let is_set_by_kitbag = self.env.get(name) != Some(value);
            is_set_by_kitbag || self.passes_on(name)
        });
        for (name, value) in env.iter_mut() {
            if self.asked_for.contains(name) {
                *value = self.secrets.fill(value.clone());
            } else if !name.to_uppercase().ends_with("_PROXY") {
                *value = self.indexes().hide_sources(value);
            }
        }
        let exempt = env.get("no_proxy").or(env.get("NO_PROXY"));
        let exempt = exempt.map_or("127.0.0.1".into(), |hosts| format!("{hosts},127.0.0.1"));
        let system = SYSTEM_FOLDERS.map(|folder| text(&home.join(folder))).join(":");
        let own = [
            ("HOME", text(home)),
            ("XDG_CONFIG_DIRS", system),
            ("npm_config_globalconfig", text(&home.join("etc/npmrc"))),
            ("NO_PROXY", exempt.clone()),
            ("no_proxy", exempt),
            // Go makes its downloads read-only otherwise, and then nothing could delete them.
            ("GOFLAGS", "-modcacherw".into()),
        ];
        let temporary = ["TMPDIR", "TMP", "TEMP"].map(|name| (name, text(&home.join("tmp"))));
        let caches = CACHE_VARIABLES.map(|(name, folder)| (name, text(&self.cache.join(folder))));
        let all = own.into_iter().chain(temporary).chain(caches);
        env.extend(all.map(|(name, value)| (name.into(), value)));
    }

    /// Writes the user's settings and the relays' password into the installer's home folder.
    fn furnish(&self, home: &Path) -> io::Result<()> {
        let Loaded { indexes, settings, .. } = self.loaded();
        let npmrc = settings.npmrc.clone() + &indexes.npm_passes();
        let passes = [(".npmrc", npmrc), (".netrc", indexes.netrc_pass())];
        for (name, content) in settings.files.iter().chain(&passes) {
            fs::create_dir_all(home.join(name).with_file_name(""))?;
            fs::write(home.join(name), content)?;
        }
        fs::create_dir(home.join("tmp"))
    }
}

impl Confined {
    /// Removes the links that the command has made to places outside, and returns them. Only those
    /// to an interpreter and to a local dependency stay.
    fn remove_new_links(self) -> io::Result<Vec<PathBuf>> {
        let is_expected = |(link, target): &Symlink| {
            let is_python = link.with_file_name("").ends_with("bin")
                && !file_name(link).contains("kitbag")
                && target.is_file()
                && self.readable.iter().any(|readable| target.starts_with(readable));
            let is_module = link.ancestors().skip(1).any(|it| it.ends_with("node_modules"))
                && !file_name(link).contains("kitbag")
                && self.local_packages.iter().any(|package| target.starts_with(package));
            is_python || is_module
        };
        let links = links::leading_out(&self.writable)?;
        let new = links.difference(&self.links_before).filter(|link| !is_expected(link));
        let mut removed = Vec::new();
        for (link, _) in new {
            fs::remove_file(link)?;
            removed.push(link.clone());
        }
        Ok(removed)
    }
}
