//! The harnesses in use: finding them, reading them, and choosing one to change.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use super::context::Context;
use super::dotenv::{Dotenv, Variables};
use super::environment::Environment;
use super::local::LayeredSettings;
use super::location::{Location, PROJECT_FOLDER, real_path};
use super::secret_commands::{CommandOutputs, SecretCommands};
use super::{Lockfile, Plan, Scope, Trust, configure, discovery, secret_settings};
use crate::Diagnostic;
use crate::util::dirs::Dirs;
use crate::util::files::digest;

/// The flags `--core`, `--project` and `--config`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// The core harness [default: ~/.local/share/ciri]
    #[arg(long, global = true, value_name = "DIR")]
    pub core: Option<PathBuf>,
    /// The folder that holds .ciri/, trusted for this run [default: the nearest one]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// One settings file, and no harness
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Harnesses {
    /// Core and perhaps a project, or else one settings file.
    harnesses: Vec<LayeredSettings>,
    /// Whether the project or file was named by a flag, and so is trusted for this run.
    named: bool,
    working_dir: PathBuf,
    dirs: Dirs,
    environment: Environment,
    command_outputs: CommandOutputs,
}

impl Harnesses {
    pub fn locate(selection: &Selection, dirs: &Dirs) -> Result<Self, Diagnostic> {
        let working_dir = env::current_dir().unwrap_or_else(|_| "/".into());
        Self::locate_from(selection, dirs, &working_dir, Environment::of_process())
    }

    pub(super) fn locate_from(
        selection: &Selection,
        dirs: &Dirs,
        working_dir: &Path,
        environment: Environment,
    ) -> Result<Self, Diagnostic> {
        // An agent's settings pass these flags through no shell.
        let absolute = |path: &PathBuf| match path.strip_prefix("~") {
            Ok(rest) => dirs.home.join(rest),
            Err(_) => working_dir.join(path),
        };
        let core = Location::core(&selection.core.as_ref().map_or(dirs.core.clone(), absolute));
        let locations = match (&selection.config, &selection.project) {
            (Some(file), _) => vec![named_config(&absolute(file))?],
            (None, Some(root)) => vec![core, named_project(&absolute(root))?],
            (None, None) => vec![core],
        };
        let mut found = Self {
            harnesses: locations.into_iter().map(LayeredSettings::at).collect(),
            named: selection.config.is_some() || selection.project.is_some(),
            working_dir: real_path(working_dir),
            dirs: dirs.clone(),
            environment,
            command_outputs: CommandOutputs::default(),
        };
        found.harnesses.dedup_by_key(|harness| harness.location.root());
        found.look_for_project();
        Ok(found)
    }

    /// Reads everything again. What cannot be read is in the plan, as a fault or a broken entry.
    pub fn read(&mut self) -> Plan {
        self.read_as(false)
    }

    /// The toolkits as everyone has them, which is what a lock covers. Local settings are left
    /// out, an unset variable is empty, and no toolkit is disabled or shadowed.
    pub fn read_shared(&self) -> Plan {
        self.clone().read_as(true)
    }

    fn read_as(&mut self, is_shared: bool) -> Plan {
        self.look_for_project();
        let mut plan = Plan::default();
        if !self.named {
            plan.inputs.push(self.working_dir.join(PROJECT_FOLDER));
            plan.inputs.extend(self.project().map(|it| Trust::new(&self.dirs).file(&it.base)));
        }
        let project_trusted = self.is_trusted();
        let trusted = |location: &Location| location.scope == Scope::Core || project_trusted;
        for settings in &mut self.harnesses {
            plan.inputs.push(settings.location.settings.clone());
            plan.inputs.extend(settings.location.local_settings());
            for (file, fault) in settings.refresh() {
                if trusted(&settings.location) {
                    plan.faults.push(fault.clone());
                    plan.unreadable.insert(file, fault);
                } else {
                    plan.warnings.push(fault.to_string());
                }
            }
        }

        let (workspace, protected) = (self.workspace(), self.protected());
        // Core is read first, so it never sees what a project adds to these.
        let (mut dotenv_values, mut secret_commands) = (Variables::new(), SecretCommands::new());
        let mut options = configure::Reader::default();
        for settings in &self.harnesses {
            let (location, trusted) = (&settings.location, trusted(&settings.location));
            let hidden_rules = settings.hidden_rules().filter(|_| !is_shared);
            let settings = if is_shared { settings.shared.clone() } else { settings.merged() };
            plan.warnings.extend_from_slice(&settings.warnings);
            if let Some(file) = location.env().filter(|_| trusted) {
                let values = Dotenv::read_leniently(&file, &mut plan.warnings);
                secret_commands.retain(|name, _| !values.contains_key(name));
                dotenv_values.extend(values);
                plan.inputs.push(file);
            }
            let context = Context {
                location,
                root: location.root(),
                trusted,
                is_shared,
                hidden_rules,
                home: &self.dirs.home,
                workspace: &workspace,
                protected: &protected,
                environment: &self.environment,
                dotenv_values: &dotenv_values,
                secret_commands: &SecretCommands::new(),
                command_outputs: &self.command_outputs,
            };
            let own = settings.options.as_ref().filter(|_| trusted);
            secret_commands.extend(secret_settings::read(own, &context, &mut plan));
            let context = Context { secret_commands: &secret_commands, ..context };
            let (first, lock) = (plan.entries.len(), Lockfile::path(location, &self.dirs));
            discovery::discover(&context, &settings.entries, &mut plan);
            if trusted {
                let fault = Lockfile::apply(&lock, &mut plan.entries[first..]);
                plan.warnings.extend(fault.map(|fault| fault.to_string()));
                plan.inputs.push(lock);
            }
            if let Some(node) = own {
                options.read(node, &context, &mut plan);
            }
        }
        plan.options = Arc::new(options.finish(&self.environment, &mut plan));
        plan.inputs.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        plan.inputs.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        plan
    }

    /// Equal for every host and command on the same harnesses.
    pub fn identity(&self) -> String {
        digest(self.roots().iter().map(|root| root.as_os_str().as_encoded_bytes()))[..16].into()
    }

    /// The real paths of the harnesses, core first, or of the lone settings file.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.locations().map(Location::root).collect()
    }

    /// Core first.
    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.harnesses.iter().map(|harness| &harness.location)
    }

    pub fn project(&self) -> Option<&Location> {
        self.locations().find(|it| it.is_project())
    }

    /// False only for a project that was merely found and that nobody has trusted.
    pub fn is_trusted(&self) -> bool {
        self.named || self.project().is_none_or(|it| Trust::new(&self.dirs).covers(&it.base))
    }

    /// Where changes go: the lone settings file or the project, else core, which `global` forces.
    ///
    /// A `--project` that has no `.ciri/` yet gets one, which is trusted.
    pub fn target(&self, global: bool) -> Result<Location, Diagnostic> {
        let location = self.peek_target(global)?;
        if self.named && location.is_project() {
            self.create(&location)?;
        }
        Ok(location)
    }

    /// As [`Self::target`], but makes nothing.
    pub fn peek_target(&self, global: bool) -> Result<Location, Diagnostic> {
        let wanted = |it: &&Location| !global || it.scope == Scope::Core;
        self.locations().filter(wanted).last().cloned().ok_or_else(|| {
            Diagnostic::new("--global and --config name different places").hint("leave one out")
        })
    }

    /// Trusts the project only if its folder is new: one that is there may be a stranger's.
    fn create(&self, project: &Location) -> Result<(), Diagnostic> {
        let folder = project.base.join(PROJECT_FOLDER);
        match fs::create_dir(&folder) {
            Ok(()) => Trust::new(&self.dirs).grant(&project.base),
            Err(_) if folder.is_dir() => Ok(()),
            Err(error) => Err(Diagnostic::new(format!("{} cannot be made", folder.display()))
                .cause(error)
                .hint("use --global to change the core harness instead")),
        }
    }

    /// A project stays when its folder goes, so that it is noticed when it comes back.
    fn look_for_project(&mut self) {
        if self.named {
            return;
        }
        let current = self.project().map(|project| &*project.base);
        let mut nearer = self.working_dir.ancestors().take_while(|root| Some(*root) != current);
        let found = nearer.find(|root| root.join(PROJECT_FOLDER).is_dir()).map(Location::project);
        if let Some(project) = found.filter(|it| it.root() != self.harnesses[0].location.root()) {
            self.harnesses.truncate(1);
            self.harnesses.push(LayeredSettings::at(project));
        }
    }

    /// What `${workspaceFolder}` stands for.
    fn workspace(&self) -> PathBuf {
        let Some(Location { base, folder, .. }) =
            self.locations().find(|location| location.scope == Scope::Project)
        else {
            return self.working_dir.clone();
        };
        let editors = [".vscode", ".cursor", PROJECT_FOLDER];
        let in_editor_folder = folder.is_none() && editors.iter().any(|name| base.ends_with(name));
        base.parent().filter(|_| in_editor_folder).unwrap_or(base).into()
    }

    /// What a sandbox keeps from its toolkit. The user's core counts even when it is not in use.
    fn protected(&self) -> Vec<PathBuf> {
        let mut roots = self.roots();
        roots.extend(Some(real_path(&self.dirs.core)).filter(|core| !roots.contains(core)));
        roots
    }
}

fn named_config(file: &Path) -> Result<Location, Diagnostic> {
    if file.is_file() {
        return Ok(Location::config(file));
    }
    Err(Diagnostic::new(format!("there is no settings file at {}", file.display()))
        .hint("--config takes a JSON file; --project takes a folder"))
}

fn named_project(root: &Path) -> Result<Location, Diagnostic> {
    if !root.is_dir() {
        return Err(Diagnostic::new(format!("there is no folder at {}", root.display()))
            .hint("--project takes the folder that holds .ciri/"));
    }
    Ok(Location::project(root.parent().filter(|_| root.ends_with(PROJECT_FOLDER)).unwrap_or(root)))
}
