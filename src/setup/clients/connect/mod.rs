//! Registering kitbag with a client, and moving over the servers that it would then have twice.

mod admission;
pub mod entry;
mod filter;
mod hiding;
mod indirect;
pub mod own_program;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::Value;

use super::interface::ClientApp;
use super::interface::kitbag_entry::VariableForwarding;
use super::interface::section::{Section, SettingsLevel};
use super::known::ALL_CLIENTS;
use super::limits::tool_limits;
use super::record::{ConnectRecord, Replacement};
use super::rules::{
    self, AgentFile, AgentFiles, Decision, ListedTool, RuleEdits, ServerRules, ToolLists,
};
use super::servers::config::ClientConfig;
use super::servers::own_servers::{OwnServer, own_servers};
use super::servers::pairing::{ToolkitEntry, toolkit_entries};
use super::servers::policy::ServerIdentity;
use super::servers::server::ClientServer;
use super::team::warnings_about_commits;
use super::written_secrets;
use crate::Diagnostic;
use crate::harness::{Globs, Plan, Prefix, Scope, Spec, Verdict, git};
use crate::setup::edit::{self, SettingsEdit};
use crate::setup::{Editor, template};
use admission::Admission;
use entry::{ConnectRequest, KitbagEntry};
use filter::ToolFilter;
use hiding::Hiding;
use indirect::{Denials, indirect_tools};

pub struct ConnectPlan<'a> {
    pub entry: KitbagEntry,
    pub duplicates: Vec<Duplicate<'a>>,
    /// The toolkits that the client gets, and that were none of its own servers.
    pub gains: Vec<String>,
    pub warnings: Vec<String>,
    request: &'a ConnectRequest,
    plan: &'a Plan,
    config: ClientConfig,
    entries: Vec<ToolkitEntry>,
    own_servers: Vec<OwnServer>,
    agent_files: AgentFiles,
}

/// A server that the client runs itself, and would now get from kitbag too.
pub struct Duplicate<'a> {
    pub server: ClientServer,
    pub toolkit: &'a Arc<Spec>,
    pub scope: Scope,
    /// The reason why `--replace` leaves the server in the client.
    pub stays: Option<String>,
}

/// What connecting changes.
#[derive(Default)]
pub struct ConnectEdits {
    /// The filters that the toolkits need. They are written before kitbag's entry, so that no
    /// denied tool is ever served.
    pub harness: IndexMap<PathBuf, Vec<SettingsEdit>>,
    /// The files in `harness` that are one person's, and must be kept from git.
    pub private_files: Vec<PathBuf>,
    /// The files of subagents, skills and commands, with kitbag's names added.
    pub agent_files: Vec<AgentFile>,
    /// The edits to the client's own files: first to its rules, then to its lists of servers.
    pub client: IndexMap<PathBuf, Vec<SettingsEdit>>,
    /// The toolkit that replaces each removed server, by the server's name.
    pub replacements: BTreeMap<String, Replacement>,
    /// The patterns of `--hide` that are to be removed again once search mode and scripts are off.
    pub hidden_from_indirect_calls: Vec<String>,
    /// The patterns of `--hide` that are to be removed again once the client allows their servers.
    pub hidden_as_blocked: Vec<String>,
    /// The project's files that name paths of this machine, and must be kept from git.
    pub machine_files: Vec<PathBuf>,
    /// The files in `client` that hold one person's rules for the project.
    pub personal_files: Vec<PathBuf>,
    /// The edits in `client` that carry rules over to kitbag's names.
    rules: Vec<(PathBuf, SettingsEdit)>,
}

impl<'a> ConnectPlan<'a> {
    /// Reads the client's settings, and changes nothing.
    pub fn new(request: &'a ConnectRequest, plan: &'a Plan) -> Result<Self, Diagnostic> {
        let ConnectRequest { target, dirs, .. } = request;
        let project = if target.is_project() { Some(&*target.base) } else { None };
        let mut config = ClientConfig::read(request.client, dirs, project);
        if request.is_portable {
            config.sections.sort_by_key(|section| section.level != SettingsLevel::Project);
        }
        let entry = KitbagEntry::new(request, &config)?;
        config.read_rule_files(dirs, &request.here)?;
        let mut entries = toolkit_entries(&request.editors)?;
        // When two entries run the same server, the one that is served must be paired with it.
        entries.sort_by_key(|entry| served(request, plan, &entry.name, entry.scope).is_none());
        let editor = Editor { location: target.clone() };
        let mut own = own_servers(&config, &editor, &entries)?;
        if project.is_none() && own.iter().any(|own| own.toolkit.is_some()) {
            config.read_other_projects(dirs, true);
            own = own_servers(&config, &editor, &entries)?;
        }
        Ok(Self {
            entry,
            duplicates: own.iter().filter_map(|own| duplicate(request, plan, own)).collect(),
            gains: Vec::new(),
            warnings: Vec::new(),
            agent_files: AgentFiles::read(&config, dirs, &request.here)?,
            request,
            plan,
            config,
            entries,
            own_servers: own,
        })
    }

    pub fn section(&self) -> &Section {
        &self.config.sections[0]
    }

    /// Reads what earlier runs have changed for this registration.
    pub fn record(&self) -> Result<ConnectRecord, Diagnostic> {
        ConnectRecord::read(&self.config, self.section())
    }

    /// Gives the toolkits that the client will be served, in order.
    pub fn specs(&self) -> impl Iterator<Item = (&'a Spec, Scope)> + use<'a> {
        self.plan.served(self.request.target.scope).map(|(spec, scope)| (&**spec, scope))
    }

    /// Gives the toolkits whose tools must be known in order to replace a server, to translate its
    /// rules, or to count tools against the client's limit.
    pub fn toolkits_to_list(&self) -> Vec<String> {
        let is_needed = |Duplicate { server, toolkit, .. }: &&Duplicate| {
            self.request.replace
                || self.agent_files.concern(&self.rules_of(server, &[]))
                || !toolkit.exposure.rules.list.is_empty()
                || self.rules_of(server, &[]).remaining().next().is_some()
        };
        let mut names: Vec<_> = if self.tool_limit().is_some() {
            self.specs().map(|(spec, _)| spec.name.clone()).collect()
        } else {
            self.duplicates.iter().filter(is_needed).map(|it| it.toolkit.name.clone()).collect()
        };
        if let Some(denials) = self.denials() {
            let denied =
                self.specs().filter(|(spec, _)| denials.need_list(prefix_of(spec).as_deref()));
            names.extend(denied.map(|(spec, _)| spec.name.clone()));
        }
        names.sort();
        names.dedup();
        names
    }

    /// Decides which duplicates stay, and what becomes of every rule.
    pub fn edits(&mut self, lists: &ToolLists) -> Result<ConnectEdits, Diagnostic> {
        let mut edits = ConnectEdits::default();
        let mut rule_edits = RuleEdits::default();
        let mut warnings = Vec::new();
        let mut filters = IndexMap::new();
        let mut removals = Vec::new();
        let mut asked = Vec::new();
        warnings.extend(self.config.why_ignored(self.section()).map(|why| why.to_string()));
        let mut hidden = self.name_gains(lists, &mut warnings);
        let denied = self.denied_patterns(lists);
        let blocked = self.blocked_patterns(&mut warnings);
        let blocked_earlier = self.record()?.hidden_as_blocked;
        let is_ours = |it: &&String| {
            !hidden.contains(it)
                && (blocked_earlier.contains(it) || !self.entry.hidden().contains(it))
        };
        edits.hidden_as_blocked = blocked.iter().filter(is_ours).cloned().collect();
        let mut no_longer_hidden = blocked_earlier;
        no_longer_hidden.retain(|pattern| !blocked.contains(pattern));
        hidden.extend(blocked);
        let mut removes_from_project = false;
        let mut duplicates = std::mem::take(&mut self.duplicates);
        let mut agent_files = std::mem::take(&mut self.agent_files);
        for duplicate in &mut duplicates {
            let list = lists.get(&duplicate.toolkit.name);
            let tools = list.and_then(|it| it.as_deref().ok()).unwrap_or_default();
            let rules = self.rules_of(&duplicate.server, tools);
            let pattern = globset::escape(&duplicate.toolkit.name);
            if duplicate.server.is_off() {
                let title = self.request.client.title;
                duplicate.stays = Some(format!("it is switched off in {title}"));
                continue;
            }
            if let Some(why) = self.why_rules_would_lapse(&rules, &agent_files) {
                let name = &duplicate.toolkit.name;
                duplicate.stays = Some(format!("{why}; the client does not get toolkit `{name}`"));
                hidden.push(pattern);
                continue;
            }
            no_longer_hidden.push(pattern);
            let failure = list.and_then(|it| it.as_ref().err());
            let stays = self.why_it_stays(duplicate, &rules, failure, &agent_files);
            let ClientServer { section, name, .. } = &duplicate.server;
            let mut removed = None;
            if self.request.replace && stays.is_none() {
                removed = Some(section.level);
                removes_from_project |= section.level == SettingsLevel::Project
                    && !self.reaches_teammates(duplicate)?;
                removals
                    .push((section.file.clone(), SettingsEdit::remove(&section.keys_to(&[name]))));
                let limits = tool_limits(duplicate.toolkit, tools.iter().map(|tool| &*tool.own));
                let toolkit = duplicate.toolkit.name.clone();
                edits.replacements.insert(name.clone(), Replacement { toolkit, limits });
            }
            let prefix = prefix_of(duplicate.toolkit);
            self.carry_rules(&rules, prefix.as_deref(), removed, &mut rule_edits, &mut warnings);
            if !self.entry.always_searches() {
                agent_files.carry(&rules, prefix.as_deref(), &mut warnings);
            }
            let filter = filters
                .entry(&*duplicate.toolkit.name)
                .or_insert_with(|| ToolFilter::new(duplicate.toolkit, duplicate.scope));
            filter.narrow(&duplicate.server, &rules, &mut warnings);
            if removed.is_some() && self.runs_elsewhere(duplicate) {
                let name = &duplicate.toolkit.name;
                let cwd = r#""cwd": "${workspaceFolder}""#;
                warnings.push(format!("`{name}` ran in the project; its toolkit will with {cwd}"));
            }
            asked.extend(rules.asked_by_kitbag().map(String::from));
            duplicate.stays = stays;
        }
        self.leave_asking_to_kitbag(&asked, &mut rule_edits, &mut warnings);
        self.duplicates = duplicates;
        edits.hidden_from_indirect_calls =
            self.hide(hidden, no_longer_hidden, denied, &mut warnings)?;
        self.gains.retain(|toolkit| !self.entry.hides(toolkit));
        edits.agent_files = agent_files.into_changed();
        self.check_tool_limit(lists, &mut warnings);
        let admission = self.admission();
        if let Some(why) = admission.why_blocked() {
            // A list may allow the entry's old command and not its new one.
            if !removals.is_empty() {
                return Err(Diagnostic::new("nothing was changed").cause(why));
            }
            warnings.push(why);
        }
        let mut allowances = admission.approving_edits(&mut warnings);
        self.guard_indirect_calls(!allowances.is_empty(), &mut rule_edits);
        allowances.extend(admission.policy_edits(&mut warnings));
        edits.machine_files = admission.machine_files();

        for editor in &self.request.editors {
            let own = filters.values().filter(|it| it.scope == editor.location.scope);
            edits.harness.extend(ToolFilter::edits(own, editor)?);
            edits.private_files.extend(editor.location.local_settings());
        }
        let specs: Vec<_> = self.specs().map(|(spec, _)| spec).collect();
        let entry = self.entry.edits(self.request, &self.config, &specs, &mut warnings)?;
        let own_file = &self.section().file;
        let rule_edits = rule_edits.into_edits()?;
        if removes_from_project && let Some(project) = &self.config.project {
            let changed = removals.iter().chain(&rule_edits).map(|(file, edit)| (file, edit));
            warnings.extend(warnings_about_commits(changed, project));
        }
        edits.rules.clone_from(&rule_edits);
        let (within, apart): (Vec<_>, Vec<_>) =
            rule_edits.into_iter().partition(|it| it.0 == *own_file);
        let entry = entry.into_iter().map(|edit| (own_file.clone(), edit));
        for (file, edit) in
            apart.into_iter().chain(entry).chain(within).chain(allowances).chain(removals)
        {
            edits.client.entry(file).or_default().push(edit);
        }
        for file in &self.config.rule_files {
            if file.level == Some(SettingsLevel::Private) && edits.client.contains_key(&file.path) {
                edits.personal_files.push(file.path.clone());
            }
        }
        self.refuse_to_share_secret(&edits)?;
        self.warnings = warnings;
        Ok(edits)
    }

    /// Tells whether the user has rules that hold for kitbag's tools only once this plan is carried
    /// out.
    pub fn has_rules_to_carry(mut self, lists: &ToolLists) -> Result<bool, Diagnostic> {
        let hidden = self.entry.hidden().to_vec();
        let ConnectEdits { harness, rules, agent_files, .. } = self.edits(lists)?;
        let rules = rules.into_iter().map(|(file, edit)| (file, vec![edit]));
        for (file, edits) in harness.into_iter().chain(rules).filter(|it| !it.1.is_empty()) {
            if !edit::apply(&file, &edit::text_of(&file)?, &edits)?.1.is_empty() {
                return Ok(true);
            }
        }
        let mut needed = self.entry.hidden().iter();
        Ok(!agent_files.is_empty()
            || needed.any(|it| !hidden.contains(it) && !is_filtered_out(it, lists)))
    }

    /// Gives the patterns of what the user's rules keep from the client, and a team's entry would
    /// offer it.
    pub fn limits_beyond_the_team_s(
        mut self,
        lists: &ToolLists,
    ) -> Result<Vec<String>, Diagnostic> {
        self.edits(lists)?;
        let mut patterns = self.entry.hidden_for_user_alone();
        patterns.retain(|pattern| !is_filtered_out(pattern, lists));
        Ok(patterns)
    }

    /// Fails if the file that a portable entry makes one to commit would still hold a secret.
    fn refuse_to_share_secret(&self, edits: &ConnectEdits) -> Result<(), Diagnostic> {
        let Section { file, level, .. } = self.section();
        if !self.request.is_portable || *level != SettingsLevel::Project || git::is_tracked(file)? {
            return Ok(());
        }
        let own_edits = edits.client.get(file).map(Vec::as_slice).unwrap_or_default();
        let (text, _) = edit::apply(file, &edit::text_of(file)?, own_edits)?;
        let Some(name) = written_secrets::find(&self.config, file, &text)? else { return Ok(()) };
        let id = self.request.client.id;
        Err(Diagnostic::new(format!(
            "`{name}` in {} holds a secret, and --portable would have git commit that file",
            file.display()
        ))
        .hint(format!(
            "put a variable in the secret's place, or move a server out with `kitbag import {id}` \
             and connect with --replace too"
        )))
    }

    /// Sets `gains` to the toolkits that are new to the client, and gives the patterns of what the
    /// client must not get of them.
    fn name_gains(&mut self, lists: &ToolLists, warnings: &mut Vec<String>) -> Vec<String> {
        let hiding = Hiding {
            config: &self.config,
            kitbag: &self.entry.name,
            own_servers: &self.own_servers,
            entries: &self.entries,
            agent_files: &self.agent_files,
            lists,
        };
        let mut gains = Vec::new();
        let mut hidden = Vec::new();
        for entry in &self.plan.entries {
            // A toolkit that is broken now is served as soon as it is mended.
            let may_run = matches!(entry.verdict, Verdict::Run(_) | Verdict::Broken(_));
            let is_served = [Scope::Core, self.request.target.scope].contains(&entry.scope);
            if !may_run || !is_served || hiding.is_own(&entry.name) {
                continue;
            }
            hidden.extend(hiding.patterns(&entry.name, warnings));
            let tools = lists.get(&entry.name).into_iter().flatten().flatten();
            let mut exposed = tools.filter_map(|tool| tool.exposed.as_deref());
            if self.is_in_profile(&entry.name, &format!("{}__", entry.name))
                || exposed.any(|name| self.is_in_profile(&entry.name, name))
            {
                gains.push(entry.name.clone());
            }
        }
        self.gains = gains;
        hidden
    }

    /// Gives the patterns of the new toolkits whose servers the client would refuse to start.
    fn blocked_patterns(&self, warnings: &mut Vec<String>) -> Vec<String> {
        let policy = self.config.server_policy();
        let title = self.request.client.title;
        let mut patterns = Vec::new();
        for entry in self.plan.entries.iter().filter(|entry| self.gains.contains(&entry.name)) {
            let name = &entry.name;
            let identity = match &entry.verdict {
                Verdict::Run(spec) => ServerIdentity::of_toolkit(spec),
                Verdict::Broken(_) => ServerIdentity::of(name, &self.written_entry(name)),
                _ => continue,
            };
            if policy.blocks(&identity) {
                warnings.push(format!(
                    "{title} does not allow the server `{name}`, so it does not get it"
                ));
                patterns.push(globset::escape(name));
            }
        }
        patterns
    }

    /// Gives a toolkit's entry as its settings have it, or null.
    fn written_entry(&self, toolkit: &str) -> Value {
        let mut entries = self.request.editors.iter().flat_map(Editor::all_entries).flatten();
        entries.find(|(name, _)| name == toolkit).unwrap_or_default().1
    }

    /// Gives the denials that an indirect call would get around. There are none to consider while
    /// every call names its tool to the client, which then applies its own rules.
    fn denials(&self) -> Option<Denials<'_>> {
        if !self.is_indirect() {
            return None;
        }
        Some(Denials::new(&self.config, &self.agent_files, self.rules_for_kitbag()))
    }

    /// Gives the patterns of the tools that the client denies under kitbag's names, but that an
    /// indirect call would run.
    fn denied_patterns(&self, lists: &ToolLists) -> Vec<String> {
        let Some(denials) = self.denials() else { return Vec::new() };
        let mut patterns = Vec::new();
        for (spec, _) in self.specs() {
            let tools = lists.get(&spec.name).and_then(|it| it.as_deref().ok()).unwrap_or_default();
            patterns.extend(denials.patterns(&spec.name, prefix_of(spec).as_deref(), tools));
        }
        patterns
    }

    /// Settles the entry's `--hide`, which gains `hidden` and `denied`, and loses `lifted`. Gives
    /// the patterns of `denied` that the entry has for no other reason, so that a later run can
    /// remove them.
    fn hide(
        &mut self,
        mut hidden: Vec<String>,
        mut lifted: Vec<String>,
        mut denied: Vec<String>,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<String>, Diagnostic> {
        let earlier = self.record()?.hidden_from_indirect_calls;
        if !denied.is_empty() {
            warnings.push(format!(
                "{} has rules for {}, which search mode and scripts would get around, so it does \
                 not get that while either is on",
                self.request.client.title,
                denied.join(", ")
            ));
        }
        lifted.extend(earlier.iter().cloned());
        lifted.retain(|pattern| !denied.contains(pattern));
        hidden.extend(denied.iter().cloned());
        // A pattern that the user wrote is never taken out.
        denied.retain(|it| earlier.contains(it) || !self.entry.hidden().contains(it));
        self.entry.hide(hidden, &lifted);
        Ok(denied)
    }

    /// Says why some rule of the client's for the server cannot be made to hold for its toolkit, if
    /// one cannot.
    fn why_rules_would_lapse(&self, rules: &ServerRules, agents: &AgentFiles) -> Option<String> {
        if rules::is_named_by_hook(&self.config, rules.server) {
            let why = "a hook matches its tools by name, and would miss them under kitbag's names";
            return Some(why.into());
        }
        agents.obstacle(rules, self.is_indirect())
    }

    fn rules_of<'r>(
        &'r self,
        server: &'r ClientServer,
        tools: &'r [ListedTool],
    ) -> ServerRules<'r> {
        rules::rules_for(&self.config, &self.entry.name, (&server.name, &server.written), tools)
    }

    /// Says why removing the server would change what the agent can do, if it would.
    fn why_it_stays(
        &self,
        duplicate: &Duplicate,
        rules: &ServerRules,
        failure: Option<&String>,
        agent_files: &AgentFiles,
    ) -> Option<String> {
        let Duplicate { server, toolkit, .. } = duplicate;
        let title = self.request.client.title;
        let translation = server.translation.as_ref().ok()?;
        let mut exposed = rules.tools.iter().filter_map(|tool| tool.exposed.as_deref());
        Some(if let Some(failure) = failure {
            format!("its toolkit did not start: {failure}")
        } else if self.config.why_ignored(self.section()).is_some()
            || self.admission().why_blocked().is_some()
        {
            format!("{title} will not start kitbag here yet")
        } else if !self.config.tools_called_by_hooks(&server.name).is_empty()
            || agent_files.has_hook_that_calls(&server.name)
        {
            "a hook calls one of its tools, and would lose it".into()
        } else if let Some(other) = self.other_runner(&server.section) {
            format!("{} runs it from the same file", other.title)
        } else if !self.config.amendments(&server.section, &server.name).is_empty() {
            "another of the client's files changes its entry, and would be left without one".into()
        } else if !translation.unsupported.is_empty() {
            format!("kitbag has no equal of {}", translation.unsupported.join(", "))
        } else if self.is_indirect() && rules.restrictions().next().is_some() {
            format!("{title} has rules for its tools, whose names search mode and scripts hide")
        } else if exposed.any(|name| !self.is_in_profile(&toolkit.name, name)) {
            "the profile leaves out some of its tools".into()
        } else if self.request.client.kitbag_entry.forwarding == VariableForwarding::Withheld {
            let variables = template::variables(&translation.entry.clone().into());
            let (name, _) = variables.iter().find(|(name, _)| std::env::var_os(name).is_some())?;
            format!("{title} would not pass {name} on to kitbag")
        } else {
            return None;
        })
    }

    /// Tells whether the client ran the server in its workspace, whereas core runs the toolkit in
    /// core's own folder.
    fn runs_elsewhere(&self, Duplicate { server, toolkit, scope, .. }: &Duplicate) -> bool {
        let core = self.request.editors.first();
        let cwd = toolkit.launch.as_ref().map(|launch| &launch.cwd);
        *scope == Scope::Core
            && core.is_some_and(|core| Some(&core.location.base) == cwd)
            && server.client.entries.has_workspace
    }

    /// Rewrites the client's remaining rules for kitbag's names. `removed` is the level from which
    /// the server is removed, if it is.
    fn carry_rules(
        &self,
        rules: &ServerRules,
        prefix: Option<&str>,
        removed: Option<SettingsLevel>,
        edits: &mut RuleEdits,
        warnings: &mut Vec<String>,
    ) {
        for rule in rules.remaining() {
            if rule.decision == Decision::Allow && rule.place.level.is_none() {
                let name = &rule.pattern;
                warnings.push(format!(
                    "`{name}` is allowed by an administrator or in another project, and that \
                     was not carried over"
                ));
            } else if rule.decision != Decision::Allow || !self.entry.always_searches() {
                edits.rewrite(rules, rule, prefix, removed);
            }
        }
        for rule in rules.taken_over() {
            edits.retire(rules, rule, removed);
        }
        let indirect = indirect_tools(&self.entry);
        for rule in rules.restrictions() {
            edits.extend_to(&indirect, rules, rule);
        }
    }

    /// Keeps the client from asking about the tools that kitbag asks about, so that the user gets
    /// only one prompt for a call.
    fn leave_asking_to_kitbag(
        &self,
        tools: &[String],
        edits: &mut RuleEdits,
        warnings: &mut Vec<String>,
    ) {
        let client = self.request.client;
        let kitbag = &*self.entry.name;
        if !self.entry.always_searches()
            && let Some(place) = rules::approval_place(&self.config, kitbag)
        {
            let mut own = self.rules_for_kitbag().rules;
            own.retain(|rule| rule.decision != Decision::Allow);
            let is_free =
                |tool: &&String| !own.iter().any(|it| it.matches(&client.tool_name(kitbag, tool)));
            for tool in tools.iter().filter(is_free) {
                edits.add(&place, tool);
            }
        }
        if !tools.is_empty() && !client.abilities.shows_forms {
            warnings.push(format!(
                "kitbag asks before {}; if {} shows no form, such a call waits for \
                 `kitbag approve` or `kitbag dashboard`",
                tools.join(", "),
                client.title
            ));
        }
    }

    /// Gives the client's rules that may concern kitbag's own names.
    fn rules_for_kitbag(&self) -> ServerRules<'_> {
        let kitbag = &*self.entry.name;
        let entries = self.config.entries(self.section()).unwrap_or_default();
        let written = entries.get(kitbag).unwrap_or(&Value::Null);
        rules::rules_for(&self.config, kitbag, (kitbag, written), &[])
    }

    /// Keeps search mode and scripts from getting past the rules that the client has for kitbag's
    /// own names, by extending those rules to the tools that call the others. An outright denial is
    /// not extended, since it would then shut off every tool. Its tools are hidden instead.
    fn guard_indirect_calls(&self, is_all_allowed: bool, edits: &mut RuleEdits) {
        let mut own = self.rules_for_kitbag();
        if is_all_allowed {
            own.rules.extend(rules::ask_despite_allowlist(&self.config, own.kitbag));
        }
        let indirect = indirect_tools(&self.entry);
        for rule in own.rules.iter().filter(|rule| rule.decision != Decision::Allow) {
            let is_hidden = own.outright_denials().any(|denial| std::ptr::eq(denial, rule));
            if own.names_some_of_kitbag(rule) && !is_hidden {
                edits.extend_to(&indirect, &own, rule);
            }
        }
    }

    fn admission(&self) -> Admission<'_> {
        Admission { request: self.request, config: &self.config, entry: &self.entry }
    }

    /// Gives another client that is installed here, and that runs the servers of this list too.
    fn other_runner(&self, section: &Section) -> Option<&'static ClientApp> {
        let dirs = &self.request.dirs;
        let root = self.config.project_of(section)?;
        ALL_CLIENTS.iter().copied().find(|other| {
            let sections = (other.files.project_sections)(dirs, root);
            *other != self.request.client
                && other.is_installed(dirs)
                && sections.iter().any(|it| it.is_run_by_client && it.is_same_as(section))
        })
    }

    /// Tells whether the toolkit is one that a teammate gets from a portable entry.
    fn reaches_teammates(&self, duplicate: &Duplicate) -> Result<bool, Diagnostic> {
        if !self.request.is_portable || duplicate.scope != Scope::Project {
            return Ok(false);
        }
        let editor = Editor { location: self.request.target.clone() };
        Ok(!editor.personal_toolkits()?.contains(&duplicate.toolkit.name))
    }

    fn check_tool_limit(&self, lists: &ToolLists, warnings: &mut Vec<String>) {
        let count = |(toolkit, list): (&String, &Result<Vec<ListedTool>, String>)| {
            let exposed = list.iter().flatten().filter_map(|tool| tool.exposed.as_deref());
            exposed.filter(|name| self.is_in_profile(toolkit, name)).count()
        };
        let count: usize = lists.iter().map(count).sum();
        if let Some(limit) = self.tool_limit()
            && count > limit
        {
            let title = self.request.client.title;
            warnings.push(format!(
                "kitbag has {count} tools, and {title} takes {limit}: connect with \
                 `--mode search`, or with a `--profile` that has fewer"
            ));
        }
    }

    /// Gives the most tools that the client accepts, unless search mode can keep their number low.
    fn tool_limit(&self) -> Option<usize> {
        if self.entry.may_search() { None } else { self.request.client.abilities.max_tools }
    }

    /// Tells whether a tool can be called without the client seeing its name.
    fn is_indirect(&self) -> bool {
        !indirect_tools(&self.entry).is_empty()
    }

    fn is_in_profile(&self, toolkit: &str, exposed: &str) -> bool {
        self.entry.flag("--profile").is_none_or(|name| {
            let matches = |globs: &Globs| globs.matches(toolkit) || globs.matches(exposed);
            let profile = self.plan.options.profiles.get(name);
            profile.is_some_and(|profile| matches(&profile.granted) && !matches(&profile.left_out))
        })
    }
}

/// Tells whether a pattern of `--hide` names one tool that kitbag's own rules keep from all clients.
fn is_filtered_out(pattern: &str, lists: &ToolLists) -> bool {
    lists.iter().any(|(toolkit, list)| {
        let mut left_out = list.iter().flatten().filter(|tool| tool.exposed.is_none());
        left_out.any(|tool| pattern == globset::escape(&format!("{toolkit}__{}", tool.own)))
    })
}

/// Gives the server as a duplicate if the client would also be served its toolkit. A toolkit that
/// is off, or that lacks a variable, is not served.
fn duplicate<'a>(
    request: &ConnectRequest,
    plan: &'a Plan,
    own: &OwnServer,
) -> Option<Duplicate<'a>> {
    if own.is_replaced {
        return None;
    }
    let (name, scope) = own.toolkit.as_ref()?;
    let toolkit = served(request, plan, name, *scope)?;
    Some(Duplicate { server: own.server.clone(), toolkit, scope: *scope, stays: None })
}

/// Gives the toolkit of that name and harness, if the client will be served it.
fn served<'a>(
    request: &ConnectRequest,
    plan: &'a Plan,
    name: &str,
    scope: Scope,
) -> Option<&'a Arc<Spec>> {
    let mut served = plan.served(request.target.scope);
    served.find(|(spec, its_scope)| spec.name == name && *its_scope == scope).map(|(spec, _)| spec)
}

/// Gives the text that starts most of the toolkit's exposed names, as `notes__` does.
fn prefix_of(toolkit: &Spec) -> Option<String> {
    let prefix = match &toolkit.exposure.prefix {
        Prefix::Name => &toolkit.name,
        Prefix::Custom(prefix) => prefix,
        Prefix::None => return None,
    };
    // A glob for the prefix `kitbag` would cover the built-in tools.
    if prefix == "kitbag" { None } else { Some(format!("{prefix}__")) }
}
