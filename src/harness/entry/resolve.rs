//! Turns what was declared for a toolkit into its [`Spec`].

use std::path::{Path, PathBuf};

use super::candidate::{Candidate, Declaration};
use super::context::HarnessContext;
use super::expander::Expander;
use super::fields::Fields;
use super::keys::{ERAS, STARTS};
use super::network::allow_database;
use super::{examples, launch, remote, rules, source};
use crate::Diagnostic;
use crate::harness::file_names::ENV_FILE;
use crate::harness::location::toolkit_key;
use crate::harness::settings::json::{Node, Value};
use crate::harness::{
    Exposure, Launch, Lifecycle, Network, OnChange, Plan, Prefix, Rules, Sandbox, Spec,
};

pub fn is_enabled(mut values: Expander, fields: &Fields) -> Result<bool, Diagnostic> {
    // `Fields` files `disabled` under `enabled`, and the node still has the key that was written.
    let read = |node: &Node| {
        let flag = node.flag()?;
        Ok(if node.key == "disabled" { !flag } else { flag })
    };
    Ok(values.read(fields.get("enabled"), read)?.unwrap_or(true))
}

/// Makes the toolkit's spec. Any further files that are read for it are added to the plan's inputs,
/// and its secrets are masked in any fault.
pub fn spec(
    context: &HarnessContext,
    candidate: &Candidate,
    declaration: Declaration,
    plan: &mut Plan,
) -> Result<Spec, Diagnostic> {
    let mut values = Expander::new(context, candidate.folder.as_ref().map(|it| &*it.path), plan);
    values.toolkit = Some(&candidate.name);
    values.has_git_source = candidate.source.is_some();
    let spec = build(&mut values, candidate, declaration);
    let secret_commands = values.secret_commands;
    let printed = secret_commands.iter().map(|command| command.output.masked.clone());
    let secrets = values.sensitive.finish().and_later(printed);
    match spec {
        Ok(spec) => Ok(Spec { secrets, secret_commands, ..spec }),
        Err(fault) => Err(fault.map_text(|text| secrets.mask(text).into())),
    }
}

fn build(
    values: &mut Expander,
    candidate: &Candidate,
    Declaration { fields, inferred, version }: Declaration,
) -> Result<Spec, Diagnostic> {
    let HarnessContext { location, root, .. } = values.context;
    let spawned = fields.get("command").is_some() || inferred.program.is_some();
    if !spawned && fields.get("url").is_none() {
        return Err(nothing_to_run(candidate));
    }
    values.picks_port = spawned && fields.get("url").is_some();
    let known_inputs = values.plan.inputs.len();
    launch::read_variables(values, &fields)?;
    let env_files = values.plan.inputs[known_inputs..].to_vec();
    let source = source::read(values, candidate)?;
    let env_home = values.users_folder().map(|folder| folder.join(ENV_FILE));
    let mut launch = launch::read(values, &fields, inferred)?;
    let sandbox = sandbox(values, &fields, env_files, launch.as_mut())?;
    Ok(Spec {
        name: candidate.name.clone(),
        key: toolkit_key(&candidate.name, root),
        harness: (*location).clone(),
        version,
        folder: values.folder.map(Path::to_owned),
        source,
        // A harness's `.env` reaches no toolkit by itself, so a toolkit with no folder is pointed
        // to its entry.
        env_home: env_home.unwrap_or_else(|| location.settings.clone()),
        launch,
        written_launch: fields.launch_digest(),
        remote: remote::read(values, &fields)?,
        secrets: Default::default(),
        secret_commands: Vec::new(),
        exposure: exposure(values, &fields)?,
        lifecycle: lifecycle(values, &fields)?,
        protocol: values.read(fields.get("protocol"), |node| node.one_of(ERAS))?,
        capabilities: values.read(fields.get("capabilities"), capabilities)?,
        sandbox: if spawned { sandbox } else { None },
        examples: examples::read(values, fields.get("examples")),
    })
}

fn nothing_to_run(candidate: &Candidate) -> Diagnostic {
    if let Some(Ok(source)) = &candidate.source {
        let why = format!("{} has no manifest or code that says how to run it", source.written);
        return Diagnostic::new(why).hint(
            "name the toolkit's folder, as in #REVISION:FOLDER, or give the entry a `command`",
        );
    }
    match (&candidate.folder, candidate.entry) {
        (None, Some(entry)) => entry
            .error(format_args!("`{}` has no `command` or `url`", entry.key))
            .cause("nor is there a folder of that name in the same harness for it to configure")
            .hint(r#"add one, such as "command": "npx", "args": ["-y", "some-server"]"#),
        (folder, _) => {
            let path = folder.as_ref().map_or(Path::new(""), |folder| &folder.path).display();
            Diagnostic::new(format!("nothing in {path} says how to run it")).hint(
                "add a pyproject.toml, requirements.txt or package.json, \
                 or a toolkit.json with a `command` or `url`",
            )
        }
    }
}

fn exposure(values: &mut Expander, fields: &Fields) -> Result<Exposure, Diagnostic> {
    let prefix = |node: &Node| match &node.value {
        Value::Flag(true) => Ok(Prefix::Name),
        Value::Flag(false) => Ok(Prefix::None),
        Value::Text(text) if text.is_empty() => Ok(Prefix::None),
        Value::Text(text) if text != "kitbag" => Ok(Prefix::Custom(node.text()?)),
        _ => Err(node.expected("false, or any text but \"kitbag\"", "\"db\"")),
    };
    let home = values.context.home;
    let list =
        values.read(fields.get("tools"), |node| rules::read(node, home))?.unwrap_or_default();
    let on_change = |node: &Node| node.one_of(&OnChange::CHOICES);
    for (name, value) in list.iter().flat_map(|rule| rule.says.fixed()) {
        values.sensitive.fixed_argument(name, value);
    }
    Ok(Exposure {
        rules: Rules::new(list),
        prefix: values.read(fields.get("prefix"), prefix)?.unwrap_or_default(),
        include: values.read(fields.get("includeTools"), Node::globs)?,
        exclude: values.read(fields.get("excludeTools"), Node::globs)?.unwrap_or_default(),
        pin: values.read(fields.get("pinTools"), Node::globs)?.unwrap_or_default(),
        max_result_bytes: values.read(fields.get("maxResultBytes"), Node::count)?,
        shows_credentials: values.read(fields.get("maskResults"), Node::flag)? == Some(false),
        on_change: values.read(fields.get("onChange"), on_change)?.unwrap_or_default(),
        project_limits: Vec::new(),
        client_permissions: values.context.client_permissions.clone(),
    })
}

fn lifecycle(values: &mut Expander, fields: &Fields) -> Result<Lifecycle, Diagnostic> {
    let usual = Lifecycle::default();
    let start = |node: &Node| node.one_of(STARTS);
    let idle = |node: &Node| match node.text().as_deref() {
        Ok("never" | "false") => Ok(None),
        _ => Ok(Some(node.duration()?).filter(|timeout| !timeout.is_zero())),
    };
    let mut timeout = |key| values.read(fields.get(key), Node::timeout);
    Ok(Lifecycle {
        start_timeout: timeout("startTimeout")?.unwrap_or(usual.start_timeout),
        call_timeout: timeout("callTimeout")?.unwrap_or(usual.call_timeout),
        idle_timeout: values.read(fields.get("idleTimeout"), idle)?.flatten(),
        eager: values.read(fields.get("start"), start)?.unwrap_or(usual.eager),
        exclusive: values.read(fields.get("exclusive"), Node::flag)?.unwrap_or(usual.exclusive),
        concurrency: values.read(fields.get("concurrency"), Node::count)?,
        per_client: values.read(fields.get("perClient"), Node::flag)?.unwrap_or(usual.per_client),
    })
}

fn capabilities(node: &Node) -> Result<serde_json::Map<String, serde_json::Value>, Diagnostic> {
    let is_valid = |value: &serde_json::Value| value.is_object() || value.is_null();
    match node.to_json() {
        serde_json::Value::Object(map) if map.values().all(is_valid) => {
            Ok(map.into_iter().filter(|(_, value)| !value.is_null()).collect())
        }
        _ => Err(node.expected("an object of objects", r#"{"elicitation": {}, "roots": {}}"#)),
    }
}

fn sandbox(
    values: &mut Expander,
    fields: &Fields,
    env_files: Vec<PathBuf>,
    launch: Option<&mut Launch>,
) -> Result<Option<Sandbox>, Diagnostic> {
    let Some(written) = fields.get("sandbox") else { return Ok(None) };
    let node = values.expand(written)?;
    let paths = |key| -> Result<Vec<PathBuf>, Diagnostic> {
        let items = node.get(key).map_or(&[][..], Node::items);
        let paths = items.iter().map(|item| item.path(values.context.home)).collect();
        Ok(values.unless_blank(written, paths)?.unwrap_or_default())
    };
    let network = match (node.members(), node.flag()) {
        (Ok(_), _) => {
            let network = node.get("network").map_or(Ok(Network::None), Network::read);
            values.unless_blank(written, network)?.unwrap_or(Network::None)
        }
        (_, Ok(true)) => Network::Any,
        (_, Ok(false)) => return Ok(None),
        _ => return Err(node.expected("true, false or an object", r#"{"read": ["./data"]}"#)),
    };
    let sandbox = Sandbox {
        read: paths("read")?,
        write: paths("write")?,
        network,
        install: node.get("install").map_or(Ok(false), Node::flag)?,
        optional: node.get("optional").map_or(Ok(false), Node::flag)?,
        harnesses: values.context.protected.to_vec(),
        env_files,
    };
    match (node.get("database"), launch) {
        (Some(database), Some(launch)) => allow_database(values, database, sandbox, launch),
        _ => Ok(Some(sandbox)),
    }
}
