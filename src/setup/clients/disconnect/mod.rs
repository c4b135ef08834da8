//! Taking kitbag out of a client again, from a record of what `connect` changed.

mod carry_back;
pub mod everywhere;

use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::connect::entry::flag_values;
use super::git_exclusion;
use super::interface::section::{Section, SettingsLevel};
use super::limits::ToolLimits;
use super::record::{ChangedAgentFile, ChangedFile, ConnectRecord};
use super::rules::front_matter;
use super::servers::config::ClientConfig;
use super::servers::own_servers::{own_servers, paired};
use super::servers::pairing::toolkit_entries;
use super::servers::translate::kitbag_command;
use super::team::has_portable_entry;
use super::written_secrets;
use crate::Diagnostic;
use crate::harness::{Globs, Harnesses, Selection, Trust, Verdict};
use crate::setup::Editor;
use crate::setup::edit::{self, SettingsChange, SettingsEdit, Transaction};
use crate::util::files::children;
use crate::util::json::members;
use carry_back::CarryBack;

/// What `disconnect` has done.
#[derive(Default)]
pub struct Disconnection {
    pub files: Vec<PathBuf>,
    /// The servers that are back in the client.
    pub restored: Vec<String>,
    /// The toolkits that the client got from kitbag, and has no server of its own for.
    pub lost: Vec<String>,
    pub warnings: Vec<String>,
}

/// The place in a client where kitbag is registered, or was.
pub struct Registration {
    pub section: Section,
    /// The names of the section's entries that start kitbag.
    names: Vec<String>,
    pub record: ConnectRecord,
}

/// Finds the first section that has kitbag, or has had it.
pub fn find_registration(config: &ClientConfig) -> Result<Option<Registration>, Diagnostic> {
    config
        .sections
        .iter()
        .find_map(|section| registration_in(config, section).transpose())
        .transpose()
}

/// Gives `None` if the section neither has kitbag nor has had it.
pub fn registration_in(
    config: &ClientConfig,
    section: &Section,
) -> Result<Option<Registration>, Diagnostic> {
    if section.is_borrowed {
        return Ok(None);
    }
    let entries = config.entries(section)?.into_iter();
    let names: Vec<_> =
        entries.filter(|(name, it)| kitbag_command(name, it).is_some()).map(|it| it.0).collect();
    let record = ConnectRecord::read(config, section)?;
    if names.is_empty() && record.files.is_empty() {
        return Ok(None);
    }
    Ok(Some(Registration { section: section.clone(), names, record }))
}

/// Gives a warning for each record, other than the one `in_use`, that holds servers of the client's
/// and whose project is no longer where it was connected.
pub fn stranded_servers(config: &ClientConfig, in_use: Option<&ConnectRecord>) -> Vec<String> {
    let mut warnings = Vec::new();
    for record in ConnectRecord::all(config) {
        let Some(project) = record.served_project() else { continue };
        if project.exists() || in_use.is_some_and(|it| it.path == record.path) {
            continue;
        }
        let mut servers = record.replaced_servers(config);
        servers
            .retain(|it| !config.entries(&it.section).is_ok_and(|now| now.contains_key(&it.name)));
        if servers.is_empty() {
            continue;
        }
        let names: Vec<_> = servers.iter().map(|server| &*server.name).collect();
        warnings.push(format!(
            "`connect` took out `{}` for the project {}, which is no longer there: disconnect in \
             its new place, or copy the entries back from {}",
            names.join("`, `"),
            project.display(),
            record.path.display()
        ));
    }
    warnings
}

/// Undoes the record, removes what is left of kitbag's entries, and gives the restored servers the
/// limits that their toolkits had. With no transaction, it only finds out what that would do.
pub fn disconnect(
    config: &ClientConfig,
    Registration { section, names, record }: &Registration,
    mut transaction: Option<&mut Transaction>,
) -> Result<Disconnection, Diagnostic> {
    let entries: Vec<_> = names.iter().map(|name| section.keys_to(&[name])).collect();
    let mut done = Disconnection::default();
    let mut served = served_harnesses(config, section);
    if record.has_moved() {
        // The entry still names the place that the project has left.
        served.project.clone_from(&config.project);
    }
    // Settings that cannot be read must not keep a user from disconnecting.
    done.lost = lost_toolkits(config, section, &served, record).unwrap_or_default();
    let is_committed = config.project_of(section).is_some_and(|it| has_portable_entry(section, it));
    if is_committed {
        done.warnings.push(format!(
            "git tracks {}: committing this change takes kitbag from your teammates",
            section.file.display()
        ));
    }
    let mut texts = IndexMap::new();
    let paths = record.files.iter().rev().map(|file| &file.path);
    for path in paths.chain([&section.file]) {
        if done.files.contains(path) || !path.exists() {
            continue;
        }
        let own = if *path == section.file { &entries[..] } else { &[] };
        let undo = |text: &str| undone(record, path, text, own);
        let (text, kept) = undo(&edit::text_of(path)?)?;
        let changes = record.files.iter().filter(|it| it.path == *path).flat_map(|it| &it.changes);
        for SettingsChange { keys, after, .. } in changes {
            let is_server = config.sections.iter().any(|it| it.keys == keys[..keys.len() - 1]);
            if kept.contains(keys) {
                let keys = keys.join(".");
                let path = path.display();
                done.warnings.push(format!("`{keys}` in {path} has been edited since, and stays"));
            } else if is_server && after.is_none() {
                done.restored.extend(keys.last().cloned());
            }
        }
        match transaction.as_deref_mut() {
            // A file that `connect` made, and that is now empty again, is deleted.
            Some(transaction)
                if text.is_empty()
                    && !path.is_symlink()
                    && record.files.iter().any(|it| it.path == *path && it.backup.is_none()) =>
            {
                transaction.discard(path)?
            }
            Some(transaction) => transaction.rewrite(path, &|text| Ok(undo(text)?.0))?,
            None => {}
        }
        if git_exclusion::is_excluded(path) {
            done.warnings.extend(give_back_to_git(
                config,
                path,
                &text,
                transaction.as_deref_mut(),
            )?);
        }
        done.files.push(path.clone());
        texts.insert(path.clone(), text);
    }
    for ChangedAgentFile { path, inserted } in record.agent_files.iter().rev() {
        if let Some(transaction) = transaction.as_deref_mut()
            && path.exists()
        {
            transaction.rewrite(path, &|text| Ok(front_matter::without(text, inserted)))?;
        }
        done.note_changed(path);
    }
    if !done.restored.is_empty() {
        let carried = carry_back(config, &served, record, &texts, &mut done);
        match (carried, transaction.as_deref_mut()) {
            (Ok(edits), Some(transaction)) => {
                for (file, edits) in edits {
                    if is_personal(config, &file) {
                        git_exclusion::exclude_personal(&file, transaction)?;
                    }
                    transaction.edit(&file, &edits)?;
                }
            }
            (Ok(_), None) => {}
            // Broken settings must not keep a user from disconnecting, so this is only a warning.
            (Err(why), _) => {
                done.warnings.push(why.within("kitbag's rules were not carried back").to_string());
            }
        }
    }
    if !record.files.is_empty() {
        if let Some(transaction) = transaction {
            transaction.discard(&record.path)?;
        }
    } else if !is_committed {
        done.warnings.extend(servers_in_backups(config, section));
    }
    Ok(done)
}

/// Takes out the rule that has kept a file from git, unless its new `text` holds a secret. Gives a
/// sentence for the user if anything is left in the file.
fn give_back_to_git(
    config: &ClientConfig,
    file: &Path,
    text: &str,
    transaction: Option<&mut Transaction>,
) -> Result<Option<String>, Diagnostic> {
    if let Some(name) = written_secrets::find(config, file, text)? {
        let file = file.display();
        return Ok(Some(format!(
            "`{name}` in {file} holds a secret, so git still ignores that file"
        )));
    }
    Ok(git_exclusion::include(file, transaction)?.filter(|_| !text.is_empty()))
}

fn is_personal(config: &ClientConfig, file: &Path) -> bool {
    let Some(project) = &config.project else { return false };
    let files = config.client.rule_files(&config.dirs, project);
    files.contains(&(file.into(), Some(SettingsLevel::Private)))
}

/// Gives a warning if a backup has servers that the section now lacks. With no record, nothing else
/// tells of what `connect` has replaced.
fn servers_in_backups(config: &ClientConfig, section: &Section) -> Option<String> {
    let now = config.entries(section).ok()?;
    let ending = format!("-{}.bak", section.file.file_name()?.to_string_lossy());
    let mut backups: Vec<_> = children(&config.dirs.state.join("backups")).collect();
    backups.retain(|backup| backup.to_string_lossy().ends_with(&ending));
    backups.sort();
    backups.iter().rev().find_map(|backup| {
        let document = edit::parse(&section.file, &edit::text_of(backup).ok()?).ok()?;
        let mut gone = Vec::new();
        for (name, entry) in members(edit::at(&document, &section.keys)?) {
            if !now.contains_key(name) && kitbag_command(name, entry).is_none() {
                gone.push(name.as_str());
            }
        }
        (!gone.is_empty()).then(|| {
            format!(
                "`connect` left no record; if it replaced `{}`, copy that back from {}",
                gone.join("`, `"),
                backup.display()
            )
        })
    })
}

impl Disconnection {
    fn note_changed(&mut self, file: &Path) {
        if !self.files.iter().any(|noted| noted == file) {
            self.files.push(file.into());
        }
    }
}

/// Gives the arguments of the section's entry for kitbag.
fn kitbag_args(config: &ClientConfig, section: &Section) -> Vec<String> {
    let entries = config.entries(section).unwrap_or_default();
    entries.iter().find_map(|(name, entry)| kitbag_command(name, entry)).unwrap_or_default().1
}

/// Gives the harnesses that kitbag's entry serves, which need not be those of the working
/// directory.
fn served_harnesses(config: &ClientConfig, section: &Section) -> Selection {
    let args = kitbag_args(config, section);
    let path = |flag| flag_values(&args, flag).next().map(PathBuf::from);
    // A portable entry names no project, and serves the one that it is in if that is trusted.
    let around = config.project_of(section).filter(|root| Trust::new(&config.dirs).covers(root));
    let project = path("--project").or(around.map(Path::to_owned));
    Selection { core: path("--core"), project, config: path("--config") }
}

/// Gives the toolkits that the entry offers the client, and that stand for none of its own servers.
fn lost_toolkits(
    config: &ClientConfig,
    section: &Section,
    selection: &Selection,
    record: &ConnectRecord,
) -> Result<Vec<String>, Diagnostic> {
    let mut harnesses = Harnesses::locate(selection, &config.dirs)?;
    let plan = harnesses.read();
    let target = harnesses.peek_target(false)?;
    let entries = toolkit_entries(&Editor::all_for(&harnesses, &target))?;
    let own = own_servers(config, &Editor { location: target }, &entries)?;
    let args = kitbag_args(config, section);
    let hidden = Globs::new(flag_values(&args, "--hide").map(String::from).collect());
    let hidden = hidden.unwrap_or_default();
    let is_kept = |name: &String| {
        own.iter().any(|own| own.has_toolkit(name))
            || record.replacements.values().any(|it| it.toolkit == *name)
    };
    let served =
        plan.entries.iter().filter(|it| matches!(it.verdict, Verdict::Run(_) | Verdict::Broken(_)));
    let names = served.map(|entry| entry.name.clone());
    Ok(names.filter(|name| !is_kept(name) && !hidden.matches(name)).collect())
}

/// Gives the edits that give the restored servers kitbag's limits. `texts` are the client's files
/// as they are without kitbag.
fn carry_back(
    connected: &ClientConfig,
    selection: &Selection,
    record: &ConnectRecord,
    texts: &IndexMap<PathBuf, String>,
    done: &mut Disconnection,
) -> Result<Vec<(PathBuf, Vec<SettingsEdit>)>, Diagnostic> {
    let dirs = &connected.dirs;
    let mut config = ClientConfig::read(connected.client, dirs, connected.project.as_deref());
    // With no project, only the user's own rules count, and the home folder has no others.
    config.read_rule_files(dirs, connected.project.as_deref().unwrap_or(&dirs.home))?;
    config.replace_rule_files(texts)?;
    let mut harnesses = Harnesses::locate(selection, dirs)?;
    let plan = harnesses.read();
    if let Some(fault) = plan.faults.first() {
        return Err(fault.clone());
    }
    let target = harnesses.peek_target(false)?;
    let entries = toolkit_entries(&Editor::all_for(&harnesses, &target))?;

    let mut servers = record.replaced_servers(&config);
    servers.retain(|server| done.restored.contains(&server.name));
    let servers = servers.into_iter().map(|server| (server, true)).collect();
    let mut carry_back = CarryBack::new(&config, dirs);
    for own in paired(servers, &Editor { location: target }, &entries) {
        let replacement = record.replacements.get(&own.server.name);
        // The toolkit may have been updated or renamed since it replaced the server, so each way to
        // find it is tried in turn.
        let names = [
            replacement.map(|replacement| &replacement.toolkit),
            own.toolkit.as_ref().map(|(name, _)| name),
            Some(&own.server.name),
        ];
        let mut names = names.into_iter().flatten();
        let entry = names.find_map(|name| plan.entries.iter().find(|entry| entry.name == *name));
        let earlier = replacement.map_or(ToolLimits::new(), |it| it.limits.clone());
        carry_back.add(&own.server, entry.map(|entry| &entry.verdict), &earlier);
    }

    let edits = carry_back.edits();
    // The edits are tried out here, where a failure gives a warning. In the transaction it would
    // undo the whole command.
    for (file, edits) in &edits {
        let text = texts.get(*file).cloned().map_or_else(|| edit::text_of(file), Ok)?;
        edit::apply(file, &text, edits)?;
    }
    for file in edits.keys() {
        done.note_changed(file);
    }
    let edits = edits.into_iter().map(|(file, edits)| (file.to_owned(), edits)).collect();
    done.warnings.extend(carry_back.warnings);
    Ok(edits)
}

/// Gives one file's text without the record's changes and without kitbag's `entries`. It also gives
/// the keys of the changes that stay because they have been edited since.
fn undone(
    record: &ConnectRecord,
    path: &Path,
    text: &str,
    entries: &[Vec<String>],
) -> Result<(String, Vec<Vec<String>>), Diagnostic> {
    let mut text = text.to_owned();
    let mut kept = Vec::new();
    for ChangedFile { backup, changes, .. } in
        record.files.iter().rev().filter(|it| it.path == path)
    {
        // If nothing else has changed, the backup gives back every comment and the order too.
        let original = backup.as_deref().map(edit::text_of).transpose()?.unwrap_or_default();
        let edits: Vec<_> = changes.iter().map(SettingsChange::edit).collect();
        if edit::apply(path, &original, &edits).is_ok_and(|(redone, _)| redone == text) {
            text = original;
            continue;
        }
        let (changed, conflicts) = edit::undo(path, &text, &original, changes)?;
        kept.extend(conflicts.into_iter().map(|change| change.keys.clone()));
        text = changed;
    }
    kept.retain(|keys| !entries.iter().any(|entry| keys.starts_with(entry)));
    let removals: Vec<_> = entries.iter().map(|keys| SettingsEdit::remove(keys)).collect();
    Ok((edit::apply(path, &text, &removals)?.0, kept))
}
