//! Deciding what becomes of each server in the clients' settings.

mod connected;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::interface::ClientApp;
use super::interface::section::{Section, SettingsLevel};
use super::known::ALL_CLIENTS;
use super::rules::rules_for;
use super::servers::config::ClientConfig;
use super::servers::pairing::{Pairing, ToolkitEntry, toolkit_entries};
use super::servers::server::{self, ClientServer};
use super::servers::translate::Translation;
use super::team::{own_changes, staged_settings};
use crate::Diagnostic;
use crate::harness::{Harnesses, Plan, Scope, check_name};
use crate::setup::{Draft, Editor, Fingerprint};
use crate::util::dirs::Dirs;
use connected::{ConnectedClient, known_tools};

#[derive(Default)]
pub struct ImportPlan {
    pub drafts: Vec<Draft>,
    pub rows: Vec<ImportRow>,
    /// The files that could not be read.
    pub faults: Vec<Diagnostic>,
    /// The files that name no server.
    pub empty_files: Vec<PathBuf>,
    /// Some draft comes from the project's own files.
    pub from_project: bool,
}

/// What became of one server.
#[derive(Serialize)]
pub struct ImportRow {
    pub client: &'static ClientApp,
    pub file: String,
    pub name: String,
    pub outcome: ImportOutcome,
    pub toolkit: Option<String>,
    /// The settings file that gets the server's entry, if the server is imported or merged.
    pub settings: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ImportOutcome {
    Imported,
    /// The server is the same as another one that this run imports.
    Merged,
    /// The server is the same as a toolkit that the harness has already.
    Present,
    Skipped,
}

impl ImportPlan {
    /// Decides what to import, and changes nothing. `here` is the project's root, or with no
    /// project the working directory.
    pub fn new(
        clients: &[&'static ClientApp],
        editor: &Editor,
        harnesses: &Harnesses,
        plan: &Plan,
        (dirs, here): (&Dirs, &Path),
    ) -> Result<Self, Diagnostic> {
        let target = &editor.location;
        let visible =
            plan.entries.iter().filter(|it| [Scope::Core, target.scope].contains(&it.scope));
        let mut importer = Importer {
            import: Self::default(),
            editor,
            fingerprinter: &editor.fingerprinter(),
            pairing: Pairing::new(&toolkit_entries(&Editor::all_for(harnesses, target))?),
            taken: visible.map(|entry| entry.name.clone()).collect(),
            team_entries: HashMap::new(),
        };
        // The plan lacks a toolkit that the local settings set to `null`, but its name is taken
        // too.
        for editor in [Some(Editor { location: target.shared() }), editor.local()].iter().flatten()
        {
            importer.taken.extend(editor.entries()?.into_iter().map(|(name, _)| name));
        }
        let has_team = target.is_project() && !target.is_local();
        let is_project = target.is_project();
        let mut found = Vec::new();
        let mut elsewhere = Vec::new();
        for client in clients {
            let mut config = ClientConfig::read(client, dirs, Some(here));
            // Without its rules, a client's servers would come with more rights than they had.
            let rules = config.read_rule_files(dirs, here);
            config.read_other_projects(dirs, !is_project);
            let committed = config
                .with_contents(|file| if has_team { staged_settings(file, here) } else { None });
            for section in &config.sections {
                if is_left_to_another(client, section, clients, (dirs, here)) {
                    continue;
                }
                match server::read(&config, section).and_then(|it| rules.clone().map(|()| it)) {
                    Ok(servers) => {
                        let mut by_team = team_servers(&committed, section);
                        for server in servers {
                            // An entry is the team's only if the user has not changed it, here or
                            // in another file.
                            let team = by_team.remove(&server.name);
                            let team = team.filter(|team| team.written == server.written);
                            let team_entry = team.and_then(|it| Some(it.translation.ok()?.entry));
                            found.push((with_rules(server, &config), team_entry));
                        }
                    }
                    Err(fault) => importer.note_fault(fault),
                }
            }
            for file in config.empty_files() {
                if !importer.import.empty_files.contains(&file) {
                    importer.import.empty_files.push(file);
                }
            }
            elsewhere.extend(of_other_projects(&config));
        }
        // A server that lacks a value comes last, so that it merges into one that has the value.
        // The team's come first, so that they keep their names and the user's merge into them.
        found.sort_by_cached_key(|(server, team_entry)| {
            let comes_first = team_entry.is_some() && !server.lacks_a_value();
            (!comes_first, importer.has_missing_variable(server))
        });

        for (server, _) in &found {
            if let Ok(translation) = &server.translation {
                let fingerprint = importer.fingerprint(&server.name, translation);
                importer.pairing.reserve(server, &fingerprint);
            }
        }
        for (server, team_entry) in found {
            let refusal = match server.section.level {
                SettingsLevel::User if is_project && !harnesses.is_trusted() => {
                    Some(UNTRUSTED.into())
                }
                SettingsLevel::Private | SettingsLevel::Project if !is_project => {
                    Some(belongs_to(here))
                }
                _ => None,
            };
            importer.take(&server, team_entry, refusal);
        }
        if !importer.import.drafts.is_empty() {
            let known_tools = known_tools(plan, dirs);
            for client in ALL_CLIENTS {
                match ConnectedClient::read(client, editor, &known_tools, dirs, here) {
                    Ok(Some(connected)) => importer.narrow_for(&connected),
                    Ok(None) => {}
                    Err(fault) => importer.note_fault(fault),
                }
            }
        }
        if has_team {
            importer.separate_personal_parts();
        }
        importer.note_settings_files();
        importer.import.rows.extend(elsewhere);
        Ok(importer.import)
    }
}

/// Tells whether a list that several of the `clients` read is imported for another of them. A client
/// that is not installed has no switches, and must not turn on what the installed one has off.
fn is_left_to_another(
    client: &ClientApp,
    section: &Section,
    clients: &[&ClientApp],
    (dirs, here): (&Dirs, &Path),
) -> bool {
    if section.level != SettingsLevel::Project || client.is_installed(dirs) {
        return false;
    }
    let mut readers = clients.to_vec();
    readers.retain(|reader| {
        (reader.files.project_sections)(dirs, here).iter().any(|it| it.is_same_as(section))
    });
    readers.iter().any(|reader| reader.is_installed(dirs)) || readers.first() != Some(&client)
}

const UNTRUSTED: &str =
    "it is yours, and this project is not trusted: use --global, or `kitbag trust`";

fn belongs_to(project: &Path) -> String {
    let project = shell_words::quote(&project.to_string_lossy()).into_owned();
    format!("it belongs to a project: run `kitbag import --project {project}`")
}

type Entry = Map<String, Value>;

struct Importer<'a> {
    import: ImportPlan,
    editor: &'a Editor,
    fingerprinter: &'a dyn Fn(&str, &Value) -> Fingerprint,
    /// The pairing knows the harnesses' toolkits, and learns of each draft as it is made.
    pairing: Pairing,
    taken: HashSet<String>,
    /// The entry that the committed files alone give, for each draft that is the team's.
    team_entries: HashMap<String, Entry>,
}

impl Importer<'_> {
    fn fingerprint(&self, name: &str, translation: &Translation) -> Fingerprint {
        (self.fingerprinter)(name, &translation.entry.clone().into())
    }

    /// Several sections may be in one file that cannot be read, which is reported only once.
    fn note_fault(&mut self, fault: Diagnostic) {
        if !self.import.faults.contains(&fault) {
            self.import.faults.push(fault);
        }
    }

    fn has_missing_variable(&self, server: &ClientServer) -> bool {
        let missing_variables = |translation| {
            !self.fingerprint(&server.name, translation).missing_variables().is_empty()
        };
        server.translation.as_ref().is_ok_and(missing_variables)
    }

    fn take(&mut self, server: &ClientServer, team_entry: Option<Entry>, refusal: Option<String>) {
        let section = &server.section;
        let mut row = ImportRow::skipped(server.client, section, server.name.clone(), Vec::new());
        if let Err(why) = self.place(server, team_entry, refusal, &mut row) {
            row.notes.push(why);
        }
        let is_new = matches!(row.outcome, ImportOutcome::Imported | ImportOutcome::Merged);
        self.import.from_project |= is_new && section.level == SettingsLevel::Project;
        self.import.rows.push(row);
    }

    /// Makes a draft of the server or merges it into one, and notes that in `row`. The error says
    /// why the server is skipped. A `refusal` counts only if the harness lacks the server.
    fn place(
        &mut self,
        server: &ClientServer,
        mut team_entry: Option<Entry>,
        refusal: Option<String>,
        row: &mut ImportRow,
    ) -> Result<(), String> {
        let translation = server.translation.clone()?;
        let fingerprint = self.fingerprint(&row.name, &translation);
        let same = self.pairing.find(server, &fingerprint).map(|(toolkit, _)| toolkit);
        let drafted = self.import.drafts.iter().position(|it| Some(&it.name) == same.as_ref());
        let borrows_a_value = drafted.is_some() && server.lacks_a_value();
        if borrows_a_value && let Some(toolkit) = &same {
            row.notes.push(format!(
                "kitbag cannot see one of its values, so it gets that of `{toolkit}`"
            ));
        }
        if same.is_some() && drafted.is_none() {
            row.outcome = ImportOutcome::Present;
            row.toolkit = same;
            return Ok(());
        }
        if let Some(refusal) = refusal {
            return Err(refusal);
        }
        let Translation { mut entry, approvals, ignored, unsupported } = translation;
        if !approvals.is_empty() {
            let keys = approvals.join(", ");
            row.notes.push(format!("{keys} is for the client, and `connect` carries it over"));
        }
        let rules = entry.get("tools").and_then(Value::as_object).into_iter().flatten();
        let asked: Vec<_> = rules.filter(|it| it.1["policy"] == "ask").map(|it| &**it.0).collect();
        if !asked.is_empty() {
            row.notes
                .push(format!("kitbag asks before `{}`, for every client", asked.join("`, `")));
        }
        if entry.contains_key("enabled") {
            row.notes.push("it is switched off in the client, in at least one project".into());
        }
        if !ignored.is_empty() {
            row.notes.push(format!("left out {}", ignored.join(", ")));
        }
        if !unsupported.is_empty() {
            for entry in [&mut entry].into_iter().chain(&mut team_entry) {
                entry.insert("enabled".into(), json!(false));
            }
            row.notes.push(format!("disabled: kitbag has no equal of {}", unsupported.join(", ")));
        }
        if let Some(index) = drafted {
            let first = &mut self.import.drafts[index];
            // A second client that reads the same list does not switch on what its owner has off.
            if server.section.is_borrowed && first.entry.contains_key("enabled") {
                for entry in [&mut entry].into_iter().chain(&mut team_entry) {
                    entry.insert("enabled".into(), json!(false));
                }
            }
            merge(&mut first.entry, entry, &mut row.notes);
            if let (Some(first), Some(later)) = (self.team_entries.get_mut(&first.name), team_entry)
            {
                merge(first, later, &mut Vec::new());
            }
            row.outcome = ImportOutcome::Merged;
            row.toolkit = Some(first.name.clone());
            return Ok(());
        }
        let name = self.free_name(row)?;
        for variable in fingerprint.missing_variables() {
            let file = self.editor.secrets_file(&name);
            row.notes.push(format!("needs {variable}: set it in {}", file.display()));
        }
        row.outcome = ImportOutcome::Imported;
        row.toolkit = Some(name.clone());
        let scope = self.editor.location.scope;
        self.pairing.add(server, ToolkitEntry { name: name.clone(), scope, fingerprint });
        self.team_entries.extend(team_entry.map(|entry| (name.clone(), entry)));
        self.import.drafts.push(Draft { name, entry, ..Draft::default() });
        Ok(())
    }

    fn narrow_for(&mut self, client: &ConnectedClient) {
        for Draft { name, entry, .. } in &mut self.import.drafts {
            let fingerprint = (self.fingerprinter)(name, &entry.clone().into());
            let notes = client.narrow(name, &fingerprint, entry);
            let mut rows = self.import.rows.iter_mut();
            if let Some(row) = rows.find(|row| row.toolkit.as_ref() == Some(name)) {
                row.notes.extend(notes);
            }
        }
    }

    /// Leaves in each draft's shared entry only what the project has committed already.
    fn separate_personal_parts(&mut self) {
        for draft in &mut self.import.drafts {
            let own = std::mem::take(&mut draft.entry);
            match self.team_entries.remove(&draft.name) {
                Some(team) => {
                    draft.local_entry = own_changes(&team, &own);
                    draft.entry = team;
                }
                None => draft.local_entry = own,
            }
        }
    }

    fn note_settings_files(&mut self) {
        let location = &self.editor.location;
        let drafts: HashMap<_, _> = self.import.drafts.iter().map(|it| (&it.name, it)).collect();
        for row in &mut self.import.rows {
            let Some(draft) = row.toolkit.as_ref().and_then(|name| drafts.get(name)) else {
                continue;
            };
            let local = if draft.entry.is_empty() { location.local_settings() } else { None };
            row.settings = Some(local.as_ref().unwrap_or(&location.settings).display().to_string());
        }
    }

    fn free_name(&mut self, row: &mut ImportRow) -> Result<String, String> {
        let own = format!("{}-{}", row.name, row.client.id);
        check_name(&own).map_err(|_| "a toolkit cannot have that name")?;
        let numbered = (2..).map(|number| format!("{own}-{number}"));
        let mut names = [row.name.clone(), own.clone()].into_iter().chain(numbered);
        let is_free = |name: &String| check_name(name).is_ok() && self.taken.insert(name.clone());
        let name = names.by_ref().take(100).find(is_free).ok_or("its name is taken")?;
        if name != row.name {
            row.notes.push(format!("renamed: `{}` is another toolkit", row.name));
        }
        Ok(name)
    }
}

/// Merges two entries for one server. The result runs if either did, and excludes or asks about
/// every tool that either did.
fn merge(first: &mut Entry, later: Entry, notes: &mut Vec<String>) {
    if !later.contains_key("enabled") {
        first.shift_remove("enabled");
    }
    for (key, value) in later {
        match (&*key, first.get_mut(&key), value) {
            ("enabled" | "command" | "args" | "url" | "env" | "headers" | "oauth", ..) => {}
            (_, None, value) => {
                first.insert(key, value);
            }
            ("excludeTools" | "inheritEnv", Some(Value::Array(all)), Value::Array(mut more)) => {
                more.retain(|item| !all.contains(item));
                all.extend(more);
            }
            ("tools", Some(Value::Object(all)), Value::Object(mut more)) if *all != more => {
                // Only the ask rules are kept, since one client's exception could lift a rule of
                // the other.
                all.retain(|_, rule| rule["policy"] == "ask");
                more.retain(|_, rule| rule["policy"] == "ask");
                all.extend(more);
            }
            (_, Some(kept), value) if *kept != value => {
                notes.push(format!("left out `{key}`, which the first has otherwise"));
            }
            _ => {}
        }
    }
}

impl ImportRow {
    fn skipped(
        client: &'static ClientApp,
        section: &Section,
        name: String,
        notes: Vec<String>,
    ) -> Self {
        Self {
            client,
            file: section.file.display().to_string(),
            name,
            outcome: ImportOutcome::Skipped,
            toolkit: None,
            settings: None,
            notes,
        }
    }
}

/// Gives the section's servers by name, with the rules of the `committed` files alone.
fn team_servers(committed: &ClientConfig, section: &Section) -> HashMap<String, ClientServer> {
    if section.level != SettingsLevel::Project {
        return HashMap::new();
    }
    // A section that cannot be read is reported when the file itself is read.
    let servers = server::read(committed, section).unwrap_or_default();
    servers.into_iter().map(|it| (it.name.clone(), with_rules(it, committed))).collect()
}

/// Adds to `excludeTools` what the client's rules deny, and to `tools` what they ask about.
/// `connect` carries over the other rules, for which the server's tools must be known.
fn with_rules(mut server: ClientServer, config: &ClientConfig) -> ClientServer {
    let Ok(Translation { entry, .. }) = &mut server.translation else { return server };
    let rules = rules_for(config, "kitbag", (&server.name, &server.written), &[]);
    let denied = rules.denied();
    let policies = rules.policies();
    if !policies.is_empty() {
        entry.insert("tools".into(), policies.into());
    }
    if !denied.is_empty()
        && let Value::Array(excluded) = entry.entry("excludeTools").or_insert(json!([]))
    {
        let more: Vec<_> =
            denied.into_iter().map(Value::String).filter(|it| !excluded.contains(it)).collect();
        excluded.extend(more);
    }
    server
}

/// Gives a skipped row for each server that the client keeps for another project.
fn of_other_projects(config: &ClientConfig) -> Vec<ImportRow> {
    let Some(user) = config.sections.last() else { return Vec::new() };
    let mut rows = Vec::new();
    for (root, project) in &config.other_projects {
        for name in project.servers.iter().filter(|name| *name != "kitbag") {
            let notes = vec![belongs_to(root.as_ref())];
            rows.push(ImportRow::skipped(config.client, user, name.clone(), notes));
        }
    }
    rows
}
