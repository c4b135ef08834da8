//! Finds the harnesses that are in use, reads them into a plan, and chooses the one that a command
//! changes.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use super::Spec;
use super::contents::{Contents, LastRead, Obstacles};
use super::entry::context::HarnessContext;
use super::entry::guards_in_force::GuardsInForce;
use super::environment::OwnEnvironment;
use super::file_names::PROJECT_FOLDER;
use super::git_source::{Checkouts, GitPin};
use super::location::{Location, real_path};
use super::renames::RenameRecord;
use super::secrets::commands::{CommandOutputs, SecretCommands};
use super::secrets::declared;
use super::secrets::dotenv::Variables;
use super::settings::configure;
use super::surroundings::{FindPrograms, Surroundings, differing_toolkits};
use super::trust::{Standing, TrustReview};
use super::{
    ClientPermissions, Lockfile, Options, Plan, Scope, Trust, VariableUse, disabled_core, discovery,
};
use crate::Diagnostic;
use crate::util::dirs::Dirs;
use crate::util::files::digest;

/// The flags `--core`, `--project` and `--config`.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct Selection {
    /// Use this folder as the core harness, whose toolkits every project gets [default:
    /// ~/.local/share/ciri]
    #[arg(long, global = true, value_name = "DIR")]
    pub core: Option<PathBuf>,
    /// Use the project whose .ciri/ is in this folder, and trust it unless its trust record says
    /// otherwise [default: the nearest project]
    #[arg(long, global = true, value_name = "DIR")]
    pub project: Option<PathBuf>,
    /// Use this one settings file instead of the core harness and the project
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

/// The harnesses of one host or command. This remembers their last good content from one reading to
/// the next.
#[derive(Clone)]
pub struct Harnesses {
    /// Core and perhaps a project, or else one settings file.
    harnesses: Vec<Contents>,
    /// Whether the project or file was named by a flag, and so needs no trust record.
    named: bool,
    working_dir: PathBuf,
    dirs: Dirs,
    environment: OwnEnvironment,
    command_outputs: CommandOutputs,
    checkouts: Checkouts,
    /// This is true if the project is trusted, or if there is no project.
    trust: LastRead<bool>,
    /// How many changes waited for trust at the last reading.
    changes_waiting: usize,
    /// The options of the last reading at which all the settings could be read.
    last_options: Option<Arc<Options>>,
    guards: GuardsInForce,
    /// This is true if core is read as every other project has it.
    keeps_all_of_core: bool,
    /// This is true in the copy that [`Self::variable_uses`] reads.
    lists_variables: bool,
    client_permissions: ClientPermissions,
}

/// What the harnesses are read for. In every reading but [`Reading::Own`], an unset variable is
/// empty, and no toolkit is disabled or shadowed.
#[derive(Clone, Copy, PartialEq)]
enum Reading {
    /// What this person runs.
    Own,
    /// What this person would run if every variable were set.
    Lenient,
    /// What the whole team has, which leaves out the local settings.
    Shared,
    /// What the whole team has, whether or not this person trusts it.
    SharedUntrusted,
}

impl Harnesses {
    pub fn locate(selection: &Selection, dirs: &Dirs) -> Result<Self, Diagnostic> {
        let working_dir = env::current_dir().unwrap_or_else(|_| "/".into());
        Self::locate_from(selection, dirs, &working_dir, OwnEnvironment::of_process())
    }

    pub(super) fn locate_from(
        selection: &Selection,
        dirs: &Dirs,
        working_dir: &Path,
        environment: OwnEnvironment,
    ) -> Result<Self, Diagnostic> {
        // An agent starts kitbag with no shell, so nothing else would expand a `~` in these flags.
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
            harnesses: locations.into_iter().map(Contents::at).collect(),
            named: selection.config.is_some() || selection.project.is_some(),
            working_dir: real_path(working_dir),
            dirs: dirs.clone(),
            environment,
            command_outputs: CommandOutputs::default(),
            checkouts: Checkouts::new(dirs),
            trust: LastRead::default(),
            changes_waiting: 0,
            last_options: None,
            guards: GuardsInForce::default(),
            keeps_all_of_core: false,
            lists_variables: false,
            client_permissions: ClientPermissions::default(),
        };
        found.harnesses.dedup_by_key(|harness| harness.location.root());
        found.look_for_project();
        Ok(found)
    }

    /// Has the toolkits keep the names that clients' permissions use. `find` lists the clients'
    /// files that hold in a folder, and is called only if a name is to be shortened.
    pub fn with_client_files(mut self, find: fn(&Dirs, &Path) -> Vec<PathBuf>) -> Self {
        let dirs = self.dirs.clone();
        let folders = BTreeSet::from([self.workspace(), self.working_dir.clone()]);
        self.client_permissions = ClientPermissions::in_files(move || {
            folders.iter().flat_map(|folder| find(&dirs, folder)).collect()
        });
        self
    }

    /// Reads everything again. What cannot be read is in the plan, as a fault or a broken entry.
    pub fn read(&mut self) -> Plan {
        loop {
            let renames = self.renames();
            let mut plan = self.read_judged();
            // If a rename has begun or ended meanwhile, the plan may hold a part of it.
            if renames == self.renames() {
                for (scope, record) in &renames {
                    record.apply(*scope, &mut plan);
                }
                return plan;
            }
        }
    }

    fn renames(&self) -> Vec<(Scope, RenameRecord)> {
        self.locations().map(|it| (it.scope, RenameRecord::read(&self.dirs, it))).collect()
    }

    fn read_judged(&mut self) -> Plan {
        let mut plan = self.read_as(Reading::Own);
        // git may have undone a change after it was read into the plan and before it was judged.
        // That plan would hold the change unchecked, so the files are read once more.
        if plan.pending.changes.len() < self.changes_waiting {
            plan = self.read_as(Reading::Own);
        }
        self.changes_waiting = plan.pending.changes.len();
        plan
    }

    /// Reads the toolkits as the whole team has them, which is what a lock covers. Local settings
    /// are left out, an unset variable is empty, and no toolkit is disabled or shadowed.
    pub fn read_shared(&self) -> Plan {
        self.clone().read_as(Reading::Shared)
    }

    /// Does the same as [`Self::read_shared`], even for a project that is untrusted or has changes
    /// that wait. The plan is only to be compared with the lock: nothing in it may be run.
    pub fn read_shared_untrusted(&self) -> Plan {
        self.clone().read_as(Reading::SharedUntrusted)
    }

    /// Does the same as [`Self::read_shared`], but with the local settings. It serves to look up
    /// the versions of a toolkit that lacks a secret.
    pub fn read_leniently(&self) -> Plan {
        self.clone().read_as(Reading::Lenient)
    }

    /// Lists the variables of every toolkit. This runs nothing and gives no value, so it reads an
    /// untrusted project too.
    pub fn variable_uses(&self) -> Vec<VariableUse> {
        let mut copy = Self { lists_variables: true, ..self.clone() };
        copy.read().variable_uses.unwrap_or_default()
    }

    /// Makes later readings overlook which core toolkits are disabled in the project, for a command
    /// that changes core itself.
    pub fn keep_all_of_core(&mut self) {
        self.keeps_all_of_core = true;
    }

    /// Gives these harnesses as they would be if a toolkit's git source were at `pin`.
    pub fn with_pin(&self, scope: Scope, name: &str, pin: &GitPin) -> Self {
        let mut changed = self.clone();
        changed.checkouts.try_pin(scope, name, pin);
        changed
    }

    fn read_as(&mut self, reading: Reading) -> Plan {
        let mut plan = Plan::default();
        let standing = self.refresh(&mut plan);
        let is_shared = reading != Reading::Own;
        let ignores_trust = reading == Reading::SharedUntrusted;

        let workspace = self.workspace();
        let protected = self.protected();
        // Core is read first, so it never sees what a project adds to these.
        let mut dotenv_values = Variables::new();
        let mut secret_commands = SecretCommands::new();
        let mut obstacles = Obstacles::default();
        let mut options = configure::OptionsReader::default();
        let mut reviewed = None;
        for contents in &self.harnesses {
            let location = &contents.location;
            let mut review = match standing {
                Some(standing) if location.is_project() && !ignores_trust => {
                    TrustReview::begin(location, standing, &self.dirs)
                }
                _ => None,
            };
            let usable = review.as_mut().map(|review| review.hold_back(contents, &mut plan));
            let contents = usable.as_ref().unwrap_or(contents);
            let trusted = location.scope == Scope::Core || self.trust.content || ignores_trust;
            let settings = match reading {
                Reading::Own | Reading::Lenient => contents.settings(),
                Reading::Shared | Reading::SharedUntrusted => contents.shared.content.clone(),
            };
            plan.warnings.extend_from_slice(&settings.warnings);
            let stored = contents.stored_values();
            let values = &stored.variables;
            secret_commands.retain(|name, _| !values.contains_key(name));
            dotenv_values.extend(values.clone());
            let context = HarnessContext {
                location,
                root: location.root(),
                trusted,
                is_shared,
                home: &self.dirs.home,
                workspace: &workspace,
                protected: &protected,
                environment: &self.environment,
                stored: &stored,
                dotenv_values: &dotenv_values,
                damaged_in_core: &obstacles.damaged_variables.clone(),
                secret_commands: &SecretCommands::new(),
                command_outputs: &self.command_outputs,
                checkouts: &self.checkouts,
                client_permissions: &self.client_permissions,
            };
            let own = if trusted { settings.options.as_ref() } else { None };
            secret_commands.extend(declared::read(own, &context, &mut plan));
            let context = HarnessContext { secret_commands: &secret_commands, ..context };
            if let Some(node) = own {
                options.read(node, &context, &mut plan);
            }
            if trusted {
                obstacles.add_those_of(contents);
                obstacles.add(options.limit_fault.clone());
                if location.is_project() {
                    obstacles.add(self.trust.fault.clone());
                }
            }
            if !is_shared && !self.keeps_all_of_core {
                disabled_core::disable(&context, &settings, &mut plan);
            }
            let first = plan.entries.len();
            let folder_names = &contents.folder_names.content;
            discovery::discover(&context, &settings, folder_names, &obstacles, &mut plan);
            if trusted {
                let lock = Lockfile::path(location, &self.dirs);
                let fault = Lockfile::apply(&lock, &mut plan.entries[first..]);
                plan.warnings.extend(fault.map(|fault| fault.to_string()));
                plan.inputs.push(lock);
            }
            if let Some(review) = review {
                reviewed = Some((review, settings, folder_names.clone()));
            }
        }
        disabled_core::give_way(&mut plan);
        let is_whole = obstacles.settings.is_none();
        let kept = if is_whole { None } else { self.last_options.as_deref() };
        plan.options = Arc::new(options.finish(&self.environment, kept, &mut plan));
        if is_whole {
            self.last_options = Some(plan.options.clone());
        }
        self.guards.update(&mut plan);
        // This must follow the update of the guards. That update would take a toolkit that waits
        // for trust for one whose new rules cannot be read.
        if let Some((review, settings, folder_names)) = reviewed {
            review.finish(&settings, &folder_names, &mut plan);
        }
        plan.inputs.sort_unstable_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        plan.inputs.dedup_by(|a, b| a.as_os_str() == b.as_os_str());
        plan
    }

    /// Reads the trust record and each harness's own files again, and notes their faults.
    /// Returns what the record says of the project, if it is trusted.
    fn refresh(&mut self, plan: &mut Plan) -> Option<Standing> {
        self.look_for_project();
        let trust = Trust::new(&self.dirs);
        if !self.named {
            plan.inputs.push(self.working_dir.join(PROJECT_FOLDER));
        }
        let root = self.project().map(|project| project.base.clone());
        plan.inputs.extend(root.as_ref().map(|root| trust.file(root)));
        let standing = root.map(|root| trust.standing(&root)).transpose();
        let is_trusted = |it: Option<Standing>| it.is_none_or(|it| it.allows_run(self.named));
        self.trust.update(standing.clone().map(is_trusted));
        if self.lists_variables {
            self.trust.update(Ok(true));
            plan.variable_uses = Some(Vec::new());
        }
        if self.trust.content || self.named {
            plan.faults.extend(self.trust.fault.clone());
        }

        for contents in &mut self.harnesses {
            let trusted = contents.location.scope == Scope::Core || self.trust.content;
            contents.refresh();
            contents.refresh_dotenv(trusted);
            plan.inputs.push(contents.location.settings.clone());
            plan.inputs.extend(contents.location.local_settings());
            if trusted {
                for (file, dotenv) in contents.dotenv_files() {
                    let bad_line = dotenv.content.fault(&file);
                    plan.warnings.extend(bad_line.map(|fault| fault.to_string()));
                    plan.inputs.push(file);
                }
            }
            for (path, fault) in contents.faults() {
                if trusted {
                    plan.faults.push(fault.clone());
                    plan.unreadable.insert(path, fault);
                } else {
                    plan.warnings.push(fault.to_string());
                }
            }
        }
        if self.trust.content && !self.lists_variables { standing.ok().flatten() } else { None }
    }

    /// Fails unless the last reading could read all of this harness and of core. A command asks
    /// this before it edits, since a name that seems free or gone may be in a file that cannot be
    /// read.
    pub fn check_readable(&self, location: &Location) -> Result<(), Diagnostic> {
        let counts = |it: &&Contents| it.location.scope == Scope::Core || it.location == *location;
        self.harnesses.iter().filter(counts).try_for_each(Contents::check_readable)
    }

    /// Gives a short digest that is equal for every host and command on the same harnesses.
    pub fn identity(&self) -> String {
        digest(self.roots().iter().map(|root| root.as_os_str().as_encoded_bytes()))[..16].into()
    }

    pub fn surroundings(&self) -> Surroundings {
        Surroundings {
            working_dir: self.working_dir.clone().into(),
            home: self.dirs.home.clone().into(),
            state: self.dirs.state.clone().into(),
            variables: self.environment.all.clone(),
            is_named: self.named,
        }
    }

    /// Lists the toolkits that a process in `other` surroundings would not run as this one does.
    /// Both plans are read now, so that an edit which has yet to be applied makes no difference.
    pub fn differing_in(mut self, other: &Surroundings, find: FindPrograms) -> Vec<Arc<Spec>> {
        let mut theirs = Self {
            named: other.is_named,
            working_dir: other.working_dir.clone().into(),
            environment: OwnEnvironment::new(other.variables.clone()),
            dirs: Dirs { home: other.home.clone().into(), ..self.dirs.clone() },
            ..self.clone()
        };
        // This process may have found a project since it started, which the other would not find.
        let is_outside = |project: &Location| !theirs.working_dir.starts_with(&project.base);
        if !theirs.named && theirs.project().is_some_and(is_outside) {
            theirs.harnesses.truncate(1);
        }
        differing_toolkits((&self.read(), &self.surroundings()), (&theirs.read(), other), find)
    }

    /// Gives the real paths of the harnesses, core first, or of the lone settings file.
    pub fn roots(&self) -> Vec<PathBuf> {
        self.locations().map(Location::root).collect()
    }

    /// Lists the harnesses, core first.
    pub fn locations(&self) -> impl Iterator<Item = &Location> {
        self.harnesses.iter().map(|harness| &harness.location)
    }

    pub fn project(&self) -> Option<&Location> {
        self.locations().find(|it| it.is_project())
    }

    /// A project is untrusted if it was merely found and nobody has trusted it, or if its trust was
    /// revoked. Some changes to a trusted project may still wait.
    pub fn is_trusted(&self) -> bool {
        let Some(project) = self.project() else { return true };
        Trust::new(&self.dirs).standing(&project.base).is_ok_and(|it| it.allows_run(self.named))
    }

    /// Chooses the harness that a command changes: the lone settings file or the project if there
    /// is one, and otherwise core. `global` forces core.
    ///
    /// A `--project` that has no `.ciri/` yet gets one, which is trusted.
    pub fn target(&self, global: bool) -> Result<Location, Diagnostic> {
        let location = self.peek_target(global)?;
        if self.named && location.is_project() {
            self.create(&location)?;
        }
        Ok(location)
    }

    /// Chooses the same harness as [`Self::target`], but creates nothing.
    pub fn peek_target(&self, global: bool) -> Result<Location, Diagnostic> {
        let wanted = |it: &&Location| !global || it.scope == Scope::Core;
        self.locations().filter(wanted).last().cloned().ok_or_else(|| {
            Diagnostic::new("--global and --config name different places").hint("leave one out")
        })
    }

    /// Creates the project's `.ciri/`. The project is trusted only if that folder is new, since one
    /// that is already there may be a stranger's.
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

    /// Switches to a project that is nearer to the working directory than the present one. A
    /// project is kept when its folder goes, so that the folder is noticed when it comes back.
    fn look_for_project(&mut self) {
        if self.named {
            return;
        }
        let current = self.project().map(|project| &*project.base);
        let mut nearer = self.working_dir.ancestors().take_while(|root| Some(*root) != current);
        // A link that leads nowhere is a project that cannot be read.
        let is_harness = |path: PathBuf| path.is_dir() || (path.is_symlink() && !path.exists());
        let found =
            nearer.find(|root| is_harness(root.join(PROJECT_FOLDER))).map(Location::project);
        if let Some(project) = found.filter(|it| it.root() != self.harnesses[0].location.root()) {
            self.harnesses.truncate(1);
            self.harnesses.push(Contents::at(project));
            self.trust = LastRead::default();
        }
    }

    /// Gives the folder that `${workspaceFolder}` stands for.
    fn workspace(&self) -> PathBuf {
        let Some(Location { base, folder, .. }) =
            self.locations().find(|location| location.scope == Scope::Project)
        else {
            return self.working_dir.clone();
        };
        let editors = [".vscode", ".cursor", PROJECT_FOLDER];
        let in_editor_folder = folder.is_none() && editors.iter().any(|name| base.ends_with(name));
        match base.parent() {
            Some(parent) if in_editor_folder => parent.into(),
            _ => base.clone(),
        }
    }

    /// Lists the harnesses that a sandbox keeps from its toolkit. The user's core counts even when
    /// it is not in use.
    fn protected(&self) -> Vec<PathBuf> {
        let mut roots = self.roots();
        let core = real_path(&self.dirs.core);
        if !roots.contains(&core) {
            roots.push(core);
        }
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
    // The flag may name `.ciri` itself.
    match root.parent() {
        Some(parent) if root.ends_with(PROJECT_FOLDER) => Ok(Location::project(parent)),
        _ => Ok(Location::project(root)),
    }
}
