//! Reads what stands under `kitbag` into [`Options`].
//!
//! An option that cannot be read is a fault. A faulty profile then allows nothing, and a faulty
//! token admits nobody. A limit has no such safe value, so its fault holds back the toolkits.

use std::collections::{HashMap, HashSet};

use super::json::Node;
use super::keys::{DISABLED_CORE, GROUPS, OPTION_KEYS, TOKEN_KEYS};
use super::values::MAY_BE_A_LIMIT;
use crate::Diagnostic;
use crate::harness::entry::context::HarnessContext;
use crate::harness::entry::expander::Expander;
use crate::harness::entry::remote;
use crate::harness::environment::{OwnEnvironment, SIGNING_KEY, TOKEN};
use crate::harness::text::unreadable;
use crate::harness::{Options, Plan, Profile, SearchModel, Token, read_text};
use crate::util::files::digest;
use crate::util::nearest::nearest;

/// A fault in one of these options holds back the toolkits, since the default may be looser than
/// what was meant.
const LIMITING: &[&str] = &["limits", "audit", "history", "approvalTimeout", "minimumReleaseAge"];
/// The options that are a single value, and not an object.
const SINGLE: &[&str] =
    &[DISABLED_CORE, "history", "registry", "approvalTimeout", "minimumReleaseAge"];
/// The options that can do no harm by being ignored.
const HARMLESS: &[&str] = &["search", "shared"];

/// Refuses the options of one file if a key that restricts something would be ignored, because it
/// is repeated, misplaced or misspelt.
pub fn check_keys(root: &Node) -> Result<(), Diagnostic> {
    root.members()?;
    root.check_no_repeats()?;
    for member in unknown_members(root, &OPTION_KEYS) {
        let owner = GROUPS.iter().find(|(_, keys)| keys.contains(&&*member.key));
        match owner {
            Some((group, _)) if !HARMLESS.contains(group) => {
                return Err(member.misspelling_of(&format!("{group}.{}", member.key)));
            }
            _ => check_near_miss(member, &OPTION_KEYS)?,
        }
    }
    for (name, keys) in GROUPS.iter().filter(|(name, _)| LIMITING.contains(name)) {
        let Some(group) = root.get(name) else { continue };
        for member in unknown_members(group, keys) {
            check_near_miss(member, keys)?;
        }
    }
    Ok(())
}

pub fn unknown_members<'a>(node: &'a Node, known: &'a [&str]) -> impl Iterator<Item = &'a Node> {
    let members = node.members().unwrap_or_default().iter();
    members.filter(|it| !known.contains(&&*it.key) && !it.is_note() && !it.is_null())
}

fn check_near_miss(member: &Node, known: &[&str]) -> Result<(), Diagnostic> {
    match nearest(&member.key, known) {
        Some(meant) if !HARMLESS.contains(&meant) => Err(member.misspelling_of(meant)),
        _ => Ok(()),
    }
}

/// Gathers the options of core and then of the project.
#[derive(Default)]
pub struct OptionsReader {
    options: Options,
    /// The groups and keys that an earlier harness has set.
    decided: HashSet<(String, String)>,
    /// This is true if the settings may have meant a token that could not be read.
    lost_a_token: bool,
    /// The first fault of one of the `LIMITING` options.
    pub limit_fault: Option<Diagnostic>,
}

impl OptionsReader {
    /// Reads one harness's options. The options that were read earlier win, key by key.
    pub fn read(&mut self, root: &Node, context: &HarnessContext, plan: &mut Plan) {
        plan.warnings.extend(root.unknown_keys(&OPTION_KEYS));
        for group in OPTION_KEYS.iter().filter_map(|key| root.get(key)) {
            let is_single = SINGLE.contains(&group.key.as_str());
            let members = if is_single { Ok(group.items()) } else { group.members() };
            let members = members.unwrap_or_else(|fault| {
                self.fail(&group.key, "tokens", fault, plan);
                &[]
            });
            if let Some((_, known)) = GROUPS.iter().find(|(name, _)| *name == group.key) {
                for remark in group.unknown_keys(known) {
                    match &*group.key {
                        "http" => self.fail("http", "tokens", misspelt(remark), plan),
                        _ => plan.warnings.push(remark),
                    }
                }
            }
            for node in members.iter().rev().filter(|node| !node.is_null() && !node.is_note()) {
                if self.decided.insert((group.key.clone(), node.key.clone()))
                    && let Err(fault) =
                        self.set(&group.key, node, &mut Expander::new(context, None, plan))
                {
                    self.fail(&group.key, &node.key, fault, plan);
                }
            }
        }
    }

    /// Adds the credentials from the environment, and gives the options. While some settings cannot
    /// be read, a running host passes its last good options as `kept`, and those stay in force.
    pub fn finish(
        mut self,
        environment: &OwnEnvironment,
        kept: Option<&Options>,
        plan: &mut Plan,
    ) -> Options {
        let given =
            |name| environment.all.get(name).map(|it| it.trim()).filter(|it| !it.is_empty());
        let Options { http, profiles, .. } = &mut self.options;
        if let Some(value) = given(TOKEN) {
            http.tokens.insert(0, Token { name: TOKEN.into(), value: value.into(), profile: None });
        }
        if let Some(key) = given(SIGNING_KEY) {
            http.signing_key = Some(key.into());
        }
        http.tokens.retain(|token| {
            let Some(profile) = &token.profile else { return true };
            if profiles.contains_key(profile) {
                return true;
            }
            let fault = Diagnostic::new(format!("token `{}` names no known profile", token.name));
            plan.faults.push(fault.hint(format!("define `{profile}` under kitbag.profiles")));
            self.lost_a_token = true;
            false
        });
        self.lost_a_token |= drop_ambiguous(&mut http.tokens, plan);
        let mut needs_a_token = self.lost_a_token;
        if let Some(kept) = kept {
            // Access can still be taken away, through the files that can be read.
            let read = std::mem::replace(&mut self.options, kept.clone());
            self.options.profiles = read.profiles;
            if !self.lost_a_token {
                self.options.http.tokens.retain(|token| read.http.tokens.contains(token));
            }
            needs_a_token |= !kept.http.tokens.is_empty() || !read.http.tokens.is_empty();
        }
        let http = &mut self.options.http;
        if needs_a_token && http.tokens.is_empty() {
            // With no token at all the endpoint would be open, so it gets one that no header can
            // carry.
            http.tokens.push(Token { name: "nobody".into(), value: "\0\n".into(), profile: None });
        }
        self.options
    }

    fn fail(&mut self, group: &str, key: &str, fault: Diagnostic, plan: &mut Plan) {
        self.lost_a_token |= group == "http" && key.starts_with("token");
        if LIMITING.contains(&group) {
            self.limit_fault.get_or_insert(fault.clone());
        }
        plan.faults.push(fault);
    }

    fn set(&mut self, group: &str, node: &Node, values: &mut Expander) -> Result<(), Diagnostic> {
        // The secrets have been read already, since the other options and the toolkits use them.
        if group == "secrets" {
            return Ok(());
        }
        if (group, &*node.key) == ("http", "tokens") {
            for item in node.items() {
                match values.expand(item).and_then(|item| token(&item, values)) {
                    Ok(token) => self.options.http.tokens.push(token),
                    Err(fault) => self.fail(group, &node.key, fault, values.plan),
                }
            }
            return Ok(());
        }
        let home = values.context.home;
        let options = &mut self.options;
        let Options { profiles, limits, http, audit, registry, .. } = options;
        if group == "profiles" {
            // A profile that cannot be read is left empty, and so allows nothing.
            profiles.insert(node.key.clone(), Profile::default());
        }
        let node = &values.expand(node)?;
        match (group, &*node.key) {
            ("profiles", name) => {
                profiles.insert(name.into(), node.profile()?);
            }
            ("limits", _) => limits.set(node)?,
            ("http", "allowedOrigins") => http.allowed_origins = node.globs()?,
            ("http", "allowedHosts") => http.allowed_hosts = node.globs()?,
            ("http", "drainTimeout") => http.drain_timeout = node.duration()?,
            ("http", "signingKeyFile") => http.signing_key = Some(secret(node, values)?),
            ("http", "tokenFile") => {
                let value = secret(node, values)?;
                http.tokens.push(Token { name: node.key.clone(), value, profile: None });
            }
            ("audit", "file") => {
                audit.file = Some(node.path(home)?);
                values.plan.private_files.extend(audit.file.clone());
            }
            ("audit", "arguments") => audit.arguments = node.flag()?,
            ("history", _) => options.history = node.flag()?,
            ("search", "model") => options.search_model = SearchModel::read(node, home)?,
            ("shared", "linger") => options.linger = node.duration()?,
            ("approvalTimeout", _) => options.approval_timeout = node.duration()?,
            ("minimumReleaseAge", _) => options.minimum_release_age = Some(node.duration()?),
            ("registry", _) => *registry = remote::address(node)?.trim_end_matches('/').into(),
            _ => {}
        }
        Ok(())
    }
}

/// Takes out the tokens that share their value with one that has another profile, since nobody can
/// tell what their holder may do. Returns whether there were any.
fn drop_ambiguous(tokens: &mut Vec<Token>, plan: &mut Plan) -> bool {
    let mut first_with_value = HashMap::new();
    let mut ambiguous = HashSet::new();
    for token in tokens.iter() {
        let first: &Token = first_with_value.entry(&token.value).or_insert(token);
        if first.profile != token.profile {
            ambiguous.insert(token.value.clone());
            let fault = Diagnostic::new(format!(
                "the tokens `{}` and `{}` have one value but different profiles, so neither works",
                first.name, token.name
            ));
            plan.faults.push(fault.hint("give each token a value of its own"));
        }
    }
    tokens.retain(|token| !ambiguous.contains(&token.value));
    !ambiguous.is_empty()
}

fn token(node: &Node, values: &mut Expander) -> Result<Token, Diagnostic> {
    // A misspelt `profile` would grant everything.
    if let Some(remark) = node.unknown_keys(&TOKEN_KEYS).pop() {
        return Err(misspelt(remark));
    }
    let value = match (node.get("token"), node.get("file")) {
        (Some(inline), None) => inline.text()?.trim().to_owned(),
        (None, Some(file)) => secret(file, values)?,
        _ => String::new(),
    };
    if value.is_empty() {
        let example = r#"[{"name": "ci", "token": "${CI_TOKEN}"}]"#;
        return Err(node.expected("objects that each have either a `token` or a `file`", example));
    }
    let text = |key| node.get(key).map(Node::text).transpose();
    // A name that came from the token's place in the list would pass to another token when the list
    // is edited, and so revoke both.
    let name = text("name")?.unwrap_or_else(|| format!("token {:.4}", digest([&value])));
    Ok(Token { name, value, profile: text("profile")? })
}

/// Reads the secret in the file that `node` names, and marks that file as private.
fn secret(node: &Node, values: &mut Expander) -> Result<String, Diagnostic> {
    let file = node.path(values.context.home)?;
    values.plan.inputs.push(file.clone());
    values.plan.private_files.push(file.clone());
    let within = node.remark(format_args!("`{}` cannot be used", node.key));
    let text = read_text(&file).map_err(|error| unreadable(&file, &error).within(&within))?;
    match text.trim() {
        "" => Err(Diagnostic::new(within)
            .cause(format!("{} is empty", file.display()))
            .hint("fill it from `openssl rand -hex 32`")),
        secret => Ok(secret.into()),
    }
}

fn misspelt(remark: String) -> Diagnostic {
    Diagnostic::new(remark).hint(MAY_BE_A_LIMIT)
}
