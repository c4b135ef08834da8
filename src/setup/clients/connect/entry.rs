//! The entry with which a client starts kitbag.

use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::Diagnostic;
use crate::harness::{Location, Scope, Spec};
use crate::platform::path_syntax::canonical;
use crate::setup::Editor;
use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::interface::kitbag_entry::{
    CallTimeout, CommandForm, VariableForwarding,
};
use crate::setup::clients::interface::section::SettingsLevel;
use crate::setup::clients::servers::config::ClientConfig;
use crate::setup::clients::servers::policy::ServerIdentity;
use crate::setup::clients::servers::translate::kitbag_command;
use crate::setup::clients::team::PORTABLE_COMMAND;
use crate::setup::edit::SettingsEdit;
use crate::setup::template::{self, reference};
use crate::util::dirs::Dirs;

/// The entry gets the values of these variables. A client may be started without the shell's
/// environment, and its kitbag must still find the same folders.
const XDG_VARIABLES: [&str; 4] =
    ["XDG_DATA_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "XDG_RUNTIME_DIR"];
/// `connect` writes these flags afresh each time, and keeps the other flags that the user has
/// added.
const HARNESS_FLAGS: [&str; 3] = ["--core", "--project", "--config"];
const HIDE: &str = "--hide";
const PROXY_VARIABLES: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "https_proxy", "http_proxy", "all_proxy"];
const NO_PROXY_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
];

pub struct ConnectRequest {
    pub client: &'static ClientApp,
    /// kitbag's absolute path, or its bare name in a portable entry.
    pub program: PathBuf,
    /// The harness to serve, besides core.
    pub target: Location,
    /// An editor for each harness that is served, core first.
    pub editors: Vec<Editor>,
    /// Flags of `serve`, each with its value if it takes one.
    pub flags: Vec<(&'static str, Option<String>)>,
    /// The client's servers that kitbag serves too are to be removed from the client.
    pub replace: bool,
    /// The entry is to name nothing of this machine's, so that it can be committed.
    pub is_portable: bool,
    /// The folder whose rules hold: the project's root, or the working directory.
    pub here: PathBuf,
    pub dirs: Dirs,
}

pub struct KitbagEntry {
    pub name: String,
    pub args: Vec<String>,
    /// The patterns of `--hide`, which stand last among the arguments.
    hidden: Vec<String>,
    /// In a project's portable entry, these are the only patterns that are written. The others are
    /// one person's, and the entry is everybody's.
    hidden_by_team: Option<Vec<String>>,
    /// The entry as the client has it now, or null if it has none.
    old: Value,
}

impl KitbagEntry {
    pub fn new(request: &ConnectRequest, config: &ClientConfig) -> Result<Self, Diagnostic> {
        let mut entries = config.entries(&config.sections[0])?.into_iter();
        let present = entries.find_map(|(name, it)| Some((kitbag_command(&name, &it)?, name, it)));
        let ((command, args), name, old) = present.unwrap_or_else(|| {
            let (name, args) = overridden_entry(config).unwrap_or(("kitbag".into(), Vec::new()));
            ((String::new(), args), name, Value::Null)
        });
        let hidden: Vec<_> = flag_values(&args, HIDE).map(String::from).collect();
        let mut hidden_by_team = None;
        if request.is_portable && config.sections[0].level == SettingsLevel::Project {
            let was_portable = command == PORTABLE_COMMAND;
            hidden_by_team = Some(if was_portable { hidden.clone() } else { Vec::new() });
        }
        Ok(Self { name, args: arguments(request, args), hidden, hidden_by_team, old })
    }

    /// Gives the patterns that the user needs, and that a team's entry does not get.
    pub fn hidden_for_user_alone(&self) -> Vec<String> {
        let Some(team) = &self.hidden_by_team else { return Vec::new() };
        self.hidden.iter().filter(|pattern| !team.contains(pattern)).cloned().collect()
    }

    fn hide_flags(&self) -> Vec<String> {
        let written = self.hidden_by_team.as_ref().unwrap_or(&self.hidden);
        written.iter().map(|pattern| format!("{HIDE}={pattern}")).collect()
    }

    /// Gives what the client's lists of servers will know the entry by. Before [`Self::hide`], it
    /// has the patterns that the old entry has.
    pub fn identity(&self, request: &ConnectRequest) -> ServerIdentity {
        let mut args = self.args.clone();
        args.retain(|arg| !arg.starts_with(HIDE));
        args.extend(self.hide_flags());
        ServerIdentity::of(
            &self.name,
            &json!({"command": path_text(&request.program), "args": args}),
        )
    }

    /// Gives the command and arguments of the entry as the client has it now.
    pub fn old_command(&self) -> Option<Vec<String>> {
        let (command, args) = kitbag_command(&self.name, &self.old)?;
        Some([vec![command], args].concat())
    }

    pub fn hidden(&self) -> &[String] {
        &self.hidden
    }

    /// Tells whether the whole of the toolkit is hidden.
    pub fn hides(&self, toolkit: &str) -> bool {
        self.hidden.contains(&globset::escape(toolkit))
    }

    /// Ends the arguments with the `--hide` flags. Their patterns are those that the entry had,
    /// less the `lifted` ones, plus the `added` ones.
    pub fn hide(&mut self, added: Vec<String>, lifted: &[String]) {
        self.hidden.retain(|pattern| !lifted.contains(pattern));
        for pattern in added {
            if !self.hidden.contains(&pattern) {
                self.hidden.push(pattern);
            }
        }
        self.args.extend(self.hide_flags());
    }

    pub fn always_searches(&self) -> bool {
        self.flag("--mode") == Some("search")
    }

    pub fn may_search(&self) -> bool {
        matches!(self.flag("--mode"), Some("search" | "auto"))
    }

    /// Gives the value of one of `serve`'s flags.
    pub fn flag(&self, name: &str) -> Option<&str> {
        flag_values(&self.args, name).next()
    }

    /// Gives the edits that write the entry. `specs` are the toolkits that kitbag will serve. Keys
    /// that the user has added are left alone.
    pub fn edits(
        &self,
        request: &ConnectRequest,
        config: &ClientConfig,
        specs: &[&Spec],
        warnings: &mut Vec<String>,
    ) -> Result<Vec<SettingsEdit>, Diagnostic> {
        let form = &request.client.kitbag_entry;
        let program = path_text(&request.program);
        let mut members = Vec::new();
        // An entry may have its command under `transport`, as Cline's command line writes it. The
        // edits keep that form, in which only `timeout` is outside.
        let nested: &[&str] = if self.old["transport"].is_object() { &["transport"] } else { &[] };
        let mut set = |keys: &[&str], value: Value| {
            let outer = if keys[0] == "timeout" { &[] } else { nested };
            let keys = config.sections[0].keys_to(&[&[&*self.name], outer, keys].concat());
            members.push(SettingsEdit::set(&keys, value));
        };
        if let Some(kind) = form.kind {
            set(&["type"], json!(kind));
        }
        match form.command {
            CommandForm::OneList => {
                set(&["command"], [&program].into_iter().chain(&self.args).cloned().collect());
            }
            CommandForm::CommandAndArgs => {
                set(&["command"], json!(program));
                set(&["args"], json!(self.args));
            }
        }
        if let Some(key) = form.tools_key
            && self.old[key].is_null()
        {
            set(&[key], json!(["*"]));
        }

        let env_key = form.env_key;
        let mut removals = Vec::new();
        for name in XDG_VARIABLES {
            if request.is_portable {
                let keys = [&[&*self.name], nested, &[env_key, name]].concat();
                removals.push(SettingsEdit::remove(&config.sections[0].keys_to(&keys)));
            } else if let Ok(value) = env::var(name) {
                set(&[env_key, name], json!(value));
            }
        }
        match form.forwarding {
            VariableForwarding::NotNeeded | VariableForwarding::Withheld => {}
            VariableForwarding::NamesUnder(key) => {
                let mut listed = self.old[key].as_array().cloned().unwrap_or_default();
                for name in forwarded_variables(&request.editors, specs)? {
                    let name = Value::String(name);
                    if !listed.contains(&name) {
                        listed.push(name);
                    }
                }
                if !listed.is_empty() {
                    set(&[key], listed.into());
                }
            }
            VariableForwarding::References => {
                // The client turns an unset variable into an empty one, which would hide its value
                // in `.env`. So a variable is named only if it is set or the client's entries use it.
                let entries =
                    config.sections.iter().filter_map(|section| config.entries(section).ok());
                let written = Value::from_iter(entries).to_string();
                for name in forwarded_variables(&request.editors, specs)? {
                    let is_expected = env::var_os(&name).is_some() || written.contains(&name);
                    if is_expected && self.old[env_key][&name].is_null() {
                        set(&[env_key, &name], json!(reference(&name)));
                    }
                }
            }
        }

        let member = config.sections[0].call_timeout_member;
        if let Some((key, value)) = self.timeout(request, specs, member, warnings)? {
            set(&Vec::from_iter([key].into_iter().chain(member)), json!(value));
        }
        members.extend(removals);
        Ok(members)
    }

    /// Gives the key and value that raise the client's limit on a call, if some toolkit is set to
    /// take longer than the client's default. `member` holds the limit if the key has an object.
    fn timeout(
        &self,
        request: &ConnectRequest,
        specs: &[&Spec],
        member: Option<&str>,
        warnings: &mut Vec<String>,
    ) -> Result<Option<(&'static str, u64)>, Diagnostic> {
        let Some(CallTimeout { key, units_per_second, default_seconds, max_seconds }) =
            request.client.kitbag_entry.call_timeout
        else {
            return Ok(None);
        };
        let mut stated = BTreeSet::new();
        for editor in &request.editors {
            let entries = editor.all_entries()?.into_iter();
            stated.extend(entries.filter(|(_, it)| it.get("callTimeout").is_some()).map(|it| it.0));
        }
        let seconds = |spec: &&Spec| spec.lifecycle.call_timeout.as_secs_f64().ceil() as u64;
        let usual = crate::harness::Lifecycle::default().call_timeout;
        let is_stated =
            |spec: &&&Spec| stated.contains(&spec.name) || spec.lifecycle.call_timeout != usual;
        if !specs.iter().filter(is_stated).any(|spec| seconds(spec) > default_seconds) {
            return Ok(None);
        }
        let longest = specs.iter().map(seconds).max().unwrap_or_default();
        if longest > max_seconds {
            let title = request.client.title;
            warnings.push(format!(
                "{title} ends a call after {max_seconds} s at most, and a toolkit may take {longest} s"
            ));
        }
        let wanted = longest.min(max_seconds).saturating_mul(units_per_second).min(i64::MAX as u64);
        let old = member.map_or(&self.old[key], |member| &self.old[key][member]);
        if old.as_f64().is_some_and(|old| old >= wanted as f64) {
            return Ok(None);
        }
        Ok(Some((key, wanted)))
    }
}

/// Gives the name of the team's entry that a new private one is to override, and those of its flags
/// that decide what the client is offered. The others may be a stranger's, and are not copied.
fn overridden_entry(config: &ClientConfig) -> Option<(String, Vec<String>)> {
    if config.sections[0].level != SettingsLevel::Private {
        return None;
    }
    let section = config.sections.iter().find(|it| it.level == SettingsLevel::Project)?;
    config.entries(section).ok()?.into_iter().find_map(|(name, entry)| {
        let (_, args) = kitbag_command(&name, &entry).filter(|it| it.0 == PORTABLE_COMMAND)?;
        let mut kept = Vec::new();
        for flag in ["--mode", "--profile", HIDE] {
            kept.extend(flag_values(&args, flag).map(|value| format!("{flag}={value}")));
        }
        Some((name, kept))
    })
}

/// Gives the values of a flag, whether it is written as `--flag VALUE` or as `--flag=VALUE`.
pub fn flag_values<'a>(args: &'a [String], flag: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let mut values = Vec::new();
    for (index, arg) in args.iter().enumerate() {
        match arg.split_once('=') {
            Some((name, value)) if name == flag => values.push(value),
            None if arg == flag => values.extend(args.get(index + 1).map(String::as_str)),
            _ => {}
        }
    }
    values.into_iter()
}

fn path_text(path: &Path) -> String {
    path.display().to_string()
}

/// Gives the arguments of the entry, without `--hide`. Of the `old` ones, it keeps those that this
/// run does not set.
fn arguments(request: &ConnectRequest, old: Vec<String>) -> Vec<String> {
    let mut args = vec!["serve".to_owned()];
    let dirs = &request.dirs;
    let usual_core = canonical(&dirs.core).unwrap_or_else(|_| dirs.core.clone());
    for Editor { location } in &request.editors {
        args.extend(match (location.scope, &location.folder) {
            _ if request.is_portable => continue,
            (Scope::Core, _) if location.base == usual_core || location.base == dirs.core => {
                continue;
            }
            (Scope::Core, _) => ["--core".into(), path_text(&location.base)],
            (Scope::Project, Some(_)) => ["--project".into(), path_text(&location.base)],
            (Scope::Project, None) => ["--config".into(), path_text(&location.settings)],
        });
    }
    let replaced = HARNESS_FLAGS.iter().chain([&HIDE]).map(|flag| (*flag, true));
    let replaced: Vec<_> =
        replaced.chain(request.flags.iter().map(|it| (it.0, it.1.is_some()))).collect();
    let mut old = old.into_iter();
    while let Some(arg) = old.next() {
        match replaced.iter().find(|(flag, _)| arg.split('=').next() == Some(flag)) {
            Some((_, true)) if !arg.contains('=') => {
                // The flag's value goes with it.
                old.next();
            }
            None if arg != "serve" => args.push(arg),
            _ => {}
        }
    }
    for (flag, value) in &request.flags {
        args.extend([flag.to_string()].into_iter().chain(value.clone()));
    }
    args
}

/// Gives the variables that kitbag and its toolkits take from the environment, for a client that
/// passes on only those that the entry names.
fn forwarded_variables(
    editors: &[Editor],
    specs: &[&Spec],
) -> Result<BTreeSet<String>, Diagnostic> {
    let mut names = BTreeSet::new();
    for editor in editors {
        let shared = editor.dotenv_values("");
        for (toolkit, entry) in editor.all_entries()? {
            let own = match editor.location.env() {
                Some(_) => BTreeMap::new(),
                None => editor.dotenv_values(&toolkit),
            };
            let referred = template::variables(&entry).into_iter().map(|(name, _)| name);
            let listed = serde_json::from_value::<Vec<String>>(entry["inheritEnv"].clone());
            names.extend(
                referred.filter(|name| !shared.contains_key(name) && !own.contains_key(name)),
            );
            names.extend(listed.unwrap_or_default().into_iter().filter(|it| !it.contains('*')));
        }
    }
    for launch in specs.iter().filter_map(|spec| spec.launch.as_ref()) {
        let is_for_installers = |name: &&String| {
            !launch.inherited.contains_key(*name) && !launch.env.contains_key(*name)
        };
        let further = launch.installers.env.keys().filter(is_for_installers);
        names.extend(further.filter(|name| env::var_os(name).is_some()).cloned());
    }
    // The client used the proxy and certificate variables itself to reach remote servers, and
    // installs need them behind a proxy.
    let is_set = |name: &&str| env::var_os(name).is_some();
    if PROXY_VARIABLES.iter().any(is_set) || specs.iter().any(|spec| spec.remote.is_some()) {
        let network =
            PROXY_VARIABLES.into_iter().chain(NO_PROXY_VARIABLES).chain(CERTIFICATE_VARIABLES);
        names.extend(network.filter(is_set).map(String::from));
    }
    // Every client passes on `PATH` and `HOME`, kitbag sets `PORT`, and the entry has the values of
    // the XDG variables.
    names.retain(|name| {
        !["PATH", "HOME", "PORT"].contains(&&**name) && !XDG_VARIABLES.contains(&&**name)
    });
    Ok(names)
}
