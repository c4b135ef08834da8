//! `kitbag allow`, `kitbag ask` and `kitbag deny`

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use serde_json::{Value, json};

use super::team_rules;
use crate::Diagnostic;
use crate::catalog::cache::Cached;
use crate::catalog::{Catalog, ListedToolkit, rule_for, rule_of_entry};
use crate::cli::calling::filtered;
use crate::cli::clients::tool_lists;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::host_access::hosts;
use crate::cli::terminal::output;
use crate::harness::{Entry, Globs, Origin, Plan, Policy, Prefix, Scope, Sourced, Spec, Verdict};
use crate::mcp::parts::ByPart;
use crate::setup::Editor;
use crate::setup::edit::{self, SettingsEdit, Transaction};
use crate::util::nearest::nearest;

const WAITS: &str = "a change to it waits for `kitbag trust`";

#[derive(clap::Args)]
pub struct SetPolicy {
    /// A tool as `kitbag tools` names it, or a glob of such names
    tool: String,
    /// Change only toolkits of the core harness
    #[arg(long)]
    global: bool,
    /// Make the change for yourself alone, in settings.local.json
    #[arg(long)]
    local: bool,
}

/// The tools of one toolkit that the command's glob matches.
#[derive(Clone)]
struct Match {
    spec: Arc<Spec>,
    /// The harness whose entry gets the rules.
    scope: Scope,
    /// Each tool's exposed name and its own.
    tools: Vec<(String, String)>,
    /// The patterns to write as rules, which are globs of the tools' own names.
    patterns: Vec<String>,
}

/// One rule that the command is to write.
struct NewRule<'a> {
    toolkit: &'a str,
    pattern: &'a str,
    /// The rules that now give a policy to the tools that `pattern` matches.
    deciding: Vec<Origin>,
}

impl SetPolicy {
    pub async fn run(self, context: &CommandContext, policy: Policy) -> CommandResult {
        let glob = Globs::new(vec![self.tool.clone()]).map_err(|error| {
            CommandFailure::usage(
                Diagnostic::new(format!("`{}` is no glob", self.tool)).cause(error),
            )
        })?;
        let target = TargetHarness::open_at(context, self.global, self.local)?;
        let matches = self.find(&target, &glob, policy).await?;
        let command = format!("kitbag {policy} {}", shell_words::quote(&self.tool));
        team_rules::confirm_loosening(
            context,
            &self.shared_rules_loosened(&matches, policy),
            &command,
        )?;
        let mut rules = Vec::new();
        for scope in [Scope::Core, Scope::Project] {
            let to_edit = matches.iter().filter(|found| self.edits(found, scope, policy));
            let to_edit: Vec<_> = to_edit.map(|found| Match { scope, ..found.clone() }).collect();
            if !to_edit.is_empty() {
                rules.extend(self.write(context, &to_edit, policy)?);
            }
        }
        let mut tools = Vec::new();
        for found in &matches {
            for (name, own) in &found.tools {
                let was = policy_of(&found.spec, own);
                tools.push((name, was));
                if was > policy && target.plan.pending.toolkits.contains_key(&found.spec.name) {
                    output::warning(&format!("a running {name} keeps `{was}`, since {WAITS}"));
                }
                let of_project = policy_in(&found.spec, Scope::Project, own);
                if let Some(kept) = of_project.filter(|it| self.global && it.value > policy) {
                    let Sourced { value, origin } = kept;
                    output::warning(&format!(
                        "in this project, {origin} still says `{value}` for {name}"
                    ));
                }
            }
        }
        hosts::reread(&context.dirs, &target.harnesses).await;

        if context.json {
            let tools = tools.iter().map(|(name, was)| json!({"name": name, "was": was}));
            let tools: Vec<_> = tools.collect();
            let changed = !rules.is_empty();
            let all = json!({"policy": policy, "tools": tools, "rules": rules, "changed": changed});
            output::json(&all);
            return Ok(Exit::Success);
        }
        for (name, was) in tools {
            let change = if was == policy { "already".into() } else { format!("was {was}") };
            output::line(&format!("{name}: {policy} ({change})"));
        }
        let files: BTreeSet<_> = rules.iter().filter_map(|rule| rule["file"].as_str()).collect();
        for file in files {
            output::note(&format!("Changed {file}."));
        }
        Ok(Exit::Success)
    }

    /// Lists the project's rules that the command would loosen for everyone, each with its toolkit's
    /// name.
    fn shared_rules_loosened<'a>(
        &self,
        matches: &'a [Match],
        policy: Policy,
    ) -> Vec<(&'a str, Sourced<Policy>)> {
        let mut loosened = Vec::new();
        for found in
            matches.iter().filter(|it| !self.local && self.edits(it, Scope::Project, policy))
        {
            for own in found.tools.iter().map(|(_, own)| own).chain(&found.patterns) {
                let rule = policy_in(&found.spec, Scope::Project, own);
                let stricter = rule.filter(|rule| rule.value > policy);
                loosened.extend(stricter.map(|rule| (found.spec.name.as_str(), rule)));
            }
        }
        loosened
    }

    /// Says whether the harness `scope` gets a rule.
    ///
    /// Usually only the toolkit's own harness does. If the project has an entry for a core toolkit,
    /// `ask` and `deny` go there. Either harness then also gets the rule if it has a stricter
    /// policy now, which would otherwise win.
    fn edits(&self, found: &Match, scope: Scope, policy: Policy) -> bool {
        if self.global || found.spec.exposure.project_limits.is_empty() {
            return scope == found.scope;
        }
        let is_stricter =
            |own: &str| policy_in(&found.spec, scope, own).is_some_and(|it| it.value > policy);
        let tools = found.tools.iter().map(|(_, own)| own).chain(&found.patterns);
        scope == Scope::Project && policy != Policy::Allow
            || tools.map(String::as_str).any(is_stricter)
    }

    /// Finds the tools that the glob matches. It starts the toolkits that may have a match and have
    /// never listed their tools.
    async fn find(
        &self,
        target: &TargetHarness<'_>,
        glob: &Globs,
        policy: Policy,
    ) -> Result<Vec<Match>, CommandFailure> {
        let mut specs: Vec<_> = target.plan.served(target.editor.location.scope).collect();
        let may_match =
            |spec: &Spec| !self.tool.contains("__") || self.after_prefix(spec).is_some();
        let names =
            specs.iter().filter(|(spec, _)| may_match(spec)).map(|(spec, _)| spec.name.clone());
        let mut failures = tool_lists::try_unknown(target, names.collect()).await?;

        let mut sources = tool_lists::sources(target);
        let mut left_out = Vec::new();
        for entry in target.plan.entries.iter().filter(|entry| target.is_served(entry)) {
            // A toolkit whose change waits may still be serving, and takes stricter rules at once.
            let waiting = target.plan.waiting(entry).and_then(|waiting| waiting.wanted.as_ref());
            let spec = match waiting {
                Some(spec) if policy != Policy::Allow => spec,
                _ => {
                    left_out.extend(self.why_left_out(&target.plan, entry));
                    continue;
                }
            };
            if let Some(record) = Cached::as_stored(&target.context.dirs, spec).best("") {
                sources.push(ListedToolkit { spec: spec.clone(), listing: record.listing.clone() });
            } else if may_match(spec) {
                failures.insert(spec.name.clone(), WAITS.to_owned());
            }
            specs.push((spec, entry.scope));
        }
        // The marks are dropped, so that a tool which `onChange` holds can be given its policy
        // before it is accepted.
        for source in &mut sources {
            Arc::make_mut(&mut source.listing).marks = ByPart::default();
        }
        let catalog = Catalog::new(sources.clone());
        let mut matches = Vec::new();
        let mut others = Vec::new();
        for (spec, scope) in specs {
            let source = sources.iter().find(|source| source.spec.name == spec.name);
            let served = catalog.tools_of(&spec.name).map(|it| (it.exposed.into(), &*it.item.key));
            let all = served.chain(source.into_iter().flat_map(ListedToolkit::denied_tools));
            let is_meant = |(exposed, own): &(String, &str)| {
                let mut others = source.into_iter().flat_map(|it| it.long_and_short_names(own));
                glob.matches(exposed) || others.any(|name| glob.matches(&name))
            };
            let (tools, rest): (Vec<_>, Vec<_>) = all.partition(is_meant);
            let patterns = match failures.get(&spec.name) {
                Some(why) => {
                    output::warning(&format!("the tools of `{}` are not known: {why}", spec.name));
                    self.after_prefix(spec).into_iter().map(String::from).collect()
                }
                None => patterns_for(self.after_prefix(spec), &tools, &rest),
            };
            others.extend(rest.into_iter().map(|(exposed, _)| exposed));
            if !patterns.is_empty() {
                let tools = tools.into_iter().map(|(name, own)| (name, own.into())).collect();
                matches.push(Match { spec: spec.clone(), scope, tools, patterns });
            }
        }
        if matches.is_empty() {
            return Err(CommandFailure::usage(self.explain_no_match(target, &others)));
        }
        left_out.iter().for_each(output::warning);
        Ok(matches)
    }

    /// Returns a warning if the command's glob may mean tools of an entry that can be given no rule
    /// now.
    fn why_left_out(&self, plan: &Plan, entry: &Entry) -> Option<String> {
        let reason = match entry.verdict {
            Verdict::Run(_) | Verdict::Shadowed => return None,
            Verdict::Broken(_) if plan.waiting(entry).is_some() => WAITS,
            Verdict::Broken(_) => "it has a fault, which `kitbag status` shows",
            Verdict::Disabled => "it is disabled",
            Verdict::Untrusted => "its project is untrusted",
        };
        let may_match = match self.tool.split_once("__") {
            Some((start, _)) => {
                Globs::new(vec![start.into()]).is_ok_and(|it| it.matches(&entry.name))
            }
            None => self.tool.contains(['*', '?']),
        };
        may_match.then(|| format!("`{}` gets no rule, since {reason}", entry.name))
    }

    /// Turns the command's glob of exposed names into a glob of this toolkit's own names, where
    /// that is possible.
    fn after_prefix(&self, spec: &Spec) -> Option<&str> {
        let prefix = match &spec.exposure.prefix {
            Prefix::Name => &spec.name,
            Prefix::Custom(prefix) => prefix,
            Prefix::None => return Some(&*self.tool).filter(|it| !it.contains("__")),
        };
        let starts_with =
            |start: &str| Globs::new(vec![start.into()]).is_ok_and(|it| it.matches(prefix));
        match self.tool.split_once("__") {
            Some((start, rest)) => starts_with(start).then_some(rest),
            None if self.tool.ends_with('*') && starts_with(&self.tool) => Some("*"),
            None => self.tool.starts_with('*').then_some(&self.tool),
        }
    }

    fn explain_no_match(&self, target: &TargetHarness, names: &[String]) -> Diagnostic {
        let why = Diagnostic::new(format!("no tool matches `{}`", self.tool));
        if let Some(hint) = filtered::hint_for(&self.tool, &target.plan, &target.context.dirs) {
            return why.hint(hint);
        }
        let toolkit = self.tool.split_once("__").unwrap_or_default().0;
        let entry = target.plan.entries.iter().find(|entry| entry.name == toolkit);
        let near = nearest(&self.tool, &names.iter().map(String::as_str).collect::<Vec<_>>());
        match (entry.map(|entry| (target.is_served(entry), &entry.verdict)), near) {
            (Some((false, _)), _) => why.hint("its toolkit is in the project: leave --global out"),
            (Some((_, Verdict::Broken(fault))), _) => why.cause(fault),
            (Some((_, Verdict::Disabled)), _) => why.hint(format!("`{toolkit}` is disabled")),
            (Some((_, Verdict::Untrusted)), _) => why.hint("run `kitbag trust` first"),
            (_, Some(name)) => why.hint(format!("did you mean `{name}`?")),
            _ => why.hint("`kitbag tools` lists them"),
        }
    }

    /// Edits the harness that the `matches` share, and returns the rules that it wrote. Each file
    /// is edited once, however many toolkits there are.
    fn write(
        &self,
        context: &CommandContext,
        matches: &[Match],
        policy: Policy,
    ) -> Result<Vec<Value>, CommandFailure> {
        let is_core = matches.iter().all(|found| found.scope == Scope::Core);
        let mut target = TargetHarness::open_at(context, is_core, self.local)?;
        let mut transaction = target.begin(&format!("{policy} {}", self.tool))?;
        let mut written = Vec::new();
        for (file, rules) in new_rules_by_file(&target, matches)? {
            let mut editor = Editor { location: target.editor.location.clone() };
            editor.location.settings = file;
            editor.ignore_if_local(&mut transaction)?;
            written.extend(write_rules(
                &editor.location.settings,
                &rules,
                policy,
                &mut transaction,
            )?);
        }

        // The settings are read again, to be sure that no other rule overrides the new ones.
        let plan = target.harnesses.read();
        for (found, spec) in matches.iter().zip(specs_in(&plan, matches)?) {
            let written =
                |own| policy_in(spec, found.scope, own).map(|it| it.value).unwrap_or_default();
            if let Some((name, _)) = found.tools.iter().find(|(_, own)| written(own) != policy) {
                let why = Diagnostic::new(format!("the rule for {name} would not have counted"));
                if plan.pending.changes.iter().any(|change| change.is_entry_of(&spec.name)) {
                    let why =
                        why.cause("git has changed the project's limits, and the old ones hold");
                    return Err(why.hint("run `kitbag trust` first").into());
                }
                let hint = format!("edit `tools` in the entry `{}` by hand", spec.name);
                return Err(why.hint(hint).into());
            }
        }
        transaction.commit()?;
        Ok(written)
    }
}

/// Sorts the new rules by the file that gets them. That is the target's settings, or the local
/// settings if the toolkit is only there, or if a rule there would override the new one.
fn new_rules_by_file<'a>(
    target: &TargetHarness,
    matches: &'a [Match],
) -> Result<IndexMap<PathBuf, Vec<NewRule<'a>>>, Diagnostic> {
    let location = &target.editor.location;
    let personal = target.editor.personal_toolkits()?;
    let mut by_file: IndexMap<_, Vec<_>> = IndexMap::new();
    for (found, spec) in matches.iter().zip(specs_in(&target.plan, matches)?) {
        for pattern in &found.patterns {
            let deciding = found.deciding(spec, pattern);
            let file = match location.local_settings() {
                Some(local) if personal.contains(&spec.name) => local,
                Some(local) if deciding.iter().any(|origin| origin.file == local) => local,
                _ => location.settings.clone(),
            };
            let rule = NewRule { toolkit: &found.spec.name, pattern, deciding };
            by_file.entry(file).or_default().push(rule);
        }
    }
    Ok(by_file)
}

/// Writes `rules` to `file`, and returns those that it did not have already, as `--json` shows
/// them.
fn write_rules(
    file: &Path,
    rules: &[NewRule<'_>],
    policy: Policy,
    transaction: &mut Transaction,
) -> Result<Vec<Value>, Diagnostic> {
    let settings = edit::read(file)?;
    let edit_for = |rule: &NewRule<'_>| {
        Editor::policy_edit((file, &settings), rule.toolkit, (rule.pattern, policy), &rule.deciding)
    };
    let edits: Vec<SettingsEdit> = rules.iter().map(edit_for).collect();
    let toolkits: BTreeSet<_> = rules.iter().map(|rule| rule.toolkit).collect();
    let moves = toolkits.into_iter().flat_map(|it| Editor::edits_to_move_tool_list(&settings, it));
    let changes = transaction.edit(file, &moves.chain(edits.clone()).collect::<Vec<_>>())?;
    let changed: HashSet<_> = changes.iter().map(|change| &change.keys[..]).collect();
    let mut written = Vec::new();
    for (NewRule { toolkit, pattern, .. }, edit) in rules.iter().zip(&edits) {
        if changed.contains(edit.keys()) {
            written.push(json!({"toolkit": toolkit, "pattern": pattern, "file": path_text(file)}));
        }
    }
    Ok(written)
}

impl Match {
    /// Returns where the rules are written that now give a policy to the tools that `pattern`
    /// matches.
    fn deciding(&self, spec: &Spec, pattern: &str) -> Vec<Origin> {
        let glob = Globs::new(vec![pattern.into()]).unwrap_or_default();
        let tools = self.tools.iter().map(|(_, own)| own.as_str()).filter(|own| glob.matches(own));
        // The pattern itself is looked up too, and stands for the tools that are not known yet.
        let policies = tools.chain([pattern]).filter_map(|own| policy_in(spec, self.scope, own));
        policies.map(|policy| policy.origin).collect()
    }
}

/// Returns patterns that match `tools` and none of the `others`.
///
/// The user's glob is kept, since it also covers later tools. It is given up for single names if it
/// matches one of the `others`, whose own name may be unlike its exposed one.
fn patterns_for(
    glob: Option<&str>,
    tools: &[(String, &str)],
    others: &[(String, &str)],
) -> Vec<String> {
    let mut kept = Globs::default();
    if let Some(text) = glob
        && !tools.is_empty()
        && text.contains(['*', '?'])
        && let Ok(glob) = Globs::new(vec![text.into()])
        && !others.iter().any(|(_, own)| glob.matches(own))
    {
        kept = glob;
    }
    let uncovered =
        tools.iter().filter(|(_, own)| !kept.matches(own)).map(|(_, own)| globset::escape(own));
    kept.patterns().iter().cloned().chain(uncovered).collect()
}

/// Returns the spec that `plan` has for each of the `matches`.
fn specs_in<'a>(plan: &'a Plan, matches: &[Match]) -> Result<Vec<&'a Spec>, Diagnostic> {
    let mut entries = HashMap::new();
    for entry in &plan.entries {
        entries.entry(&entry.name).or_insert(entry);
    }
    let spec_of = |found: &Match| match entries.get(&found.spec.name).copied() {
        Some(Entry { verdict: Verdict::Run(spec), .. }) => Ok(&**spec),
        Some(entry @ Entry { verdict: Verdict::Broken(why), .. }) => {
            plan.waiting(entry).and_then(|it| it.wanted.as_deref()).ok_or_else(|| why.clone())
        }
        _ => {
            let toolkit = &found.spec.name;
            Err(Diagnostic::new(format!("`{toolkit}` has been removed or disabled meanwhile")))
        }
    };
    matches.iter().map(spec_of).collect()
}

fn policy_of(spec: &Spec, tool: &str) -> Policy {
    rule_for(spec, tool).map(|rule| rule.policy()).unwrap_or_default()
}

/// Returns the policy that the entries of one harness give a tool.
fn policy_in(spec: &Spec, scope: Scope, tool: &str) -> Option<Sourced<Policy>> {
    let policy_by = |rules| rule_of_entry(spec, rules, tool)?.policy;
    if scope == spec.harness.scope {
        return policy_by(&spec.exposure.rules);
    }
    let limits = spec.exposure.project_limits.iter();
    limits.filter_map(|limits| policy_by(&limits.rules)).max_by_key(|policy| policy.value)
}
