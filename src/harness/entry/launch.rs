//! Reads the keys that say what to spawn, and with which variables.

use std::path::{Path, PathBuf};

use super::expander::Expander;
use super::fields::Fields;
use crate::Diagnostic;
use crate::harness::environment::{containers, installers, usual_spelling};
use crate::harness::file_names::{ENV_FILE, LOCAL_ENV_FILE};
use crate::harness::folder::infer::Inferred;
use crate::harness::folder::manifest::Manifest;
use crate::harness::secrets::dotenv::{Dotenv, ExampleVariable, Variables};
use crate::harness::settings::json::{Node, Value};
use crate::harness::settings::values::expand_tilde;
use crate::harness::{Globs, Launch, Program};
use crate::platform::path_syntax::is_on_share;
use crate::platform::programs::{SHELL, is_path, split_words};

/// Gathers the toolkit's own variables: its `.env` and `.env.local`, then `envFile`, then `env`.
pub fn read_variables(values: &mut Expander, fields: &Fields) -> Result<(), Diagnostic> {
    read_variable_files(values, fields)?;
    let is_shipped = fields.get("env").is_some_and(|node| values.is_shipped(node));
    for (name, value) in values.read(fields.get("env"), variables)?.unwrap_or_default() {
        values.sensitive.named(&name, &value);
        let variables = if is_shipped { &mut values.shipped } else { &mut values.own };
        variables.insert(name, value);
    }
    Ok(())
}

pub fn read_variable_files(values: &mut Expander, fields: &Fields) -> Result<(), Diagnostic> {
    if let Some(folder) = values.folder {
        for file in [folder.join(ENV_FILE), folder.join(LOCAL_ENV_FILE)] {
            // A link in a repository must not bring in a file of the user's.
            if !values.has_git_source || !file.is_symlink() {
                load(values, &file)?;
            }
        }
    }
    if values.has_git_source {
        values.shipped = std::mem::take(&mut values.own);
    }
    for file in files(values, fields.get("valuesFile"))? {
        // A `valuesFile` belongs to another program, so a bad line in it costs only its own
        // variable.
        let dotenv = Dotenv::read_leniently(&file, &mut values.plan.warnings)?;
        dotenv.note_damage(&file, &mut values.damaged_in_values_file);
        values.values_file.extend(dotenv.variables);
    }
    for file in files(values, fields.get("envFile"))? {
        load(values, &file)?;
    }
    Ok(())
}

/// Adds to the toolkit's own variables those that its folder asks for, and that were stored in the
/// harness as given to it. A folder cannot get any other of the harness's secrets by naming it.
fn take_given_values(values: &mut Expander, fields: &Fields, manifest: &Manifest) {
    let (Some(toolkit), Some(folder)) = (values.toolkit, values.folder) else { return };
    let mut given = values.context.stored.values_given_to(toolkit);
    if given.is_empty() {
        return;
    }
    let example = ExampleVariable::all_in(folder);
    let inputs = manifest.variables();
    given.retain(|name, _| example.contains_key(name) || inputs.contains_key(name));
    for (name, value) in given {
        if fields.get("env").and_then(|env| env.get(&name)).is_none() {
            values.sensitive.stored(&name, &value);
            values.own.insert(name, value);
        }
    }
}

fn files(values: &mut Expander, node: Option<&Node>) -> Result<Vec<PathBuf>, Diagnostic> {
    let is_for_lock = values.context.is_shared;
    let file = |node: &Node| {
        let file = values.expand(node)?.path(values.context.home)?;
        if !values.context.trusted && is_on_share(&file) {
            return Err(node.error("a file on a network share is read only in a trusted project"));
        }
        values.plan.inputs.push(file.clone());
        if file.is_file() {
            return Ok(file);
        }
        let hint = format!("a relative `{}` starts at {}", node.key, node.origin.base.display());
        Err(node.error(format_args!("there is no file at {}", file.display())).hint(hint))
    };
    let mut found: Vec<_> = node.map_or(&[][..], Node::items).iter().map(file).collect();
    // Such a file is seldom committed, and the lock has to be read in a fresh clone too.
    found.retain(|file| file.is_ok() || !is_for_lock);
    found.into_iter().collect()
}

fn load(values: &mut Expander, file: &Path) -> Result<(), Diagnostic> {
    let dotenv = Dotenv::read(file)?;
    if let Some(fault) = dotenv.fault(file) {
        return Err(fault);
    }
    for (name, value) in &dotenv.variables {
        values.sensitive.stored(name, value);
    }
    values.own.extend(dotenv.variables);
    Ok(())
}

fn variables(node: &Node) -> Result<Variables, Diagnostic> {
    let misshapen = || node.expected("an object of names and values", r#"{"NAME": "value"}"#);
    let members = node.members().map_err(|_| misshapen())?.iter().filter(|it| !it.is_null());
    let variable = |member: &Node| {
        if member.key.is_empty() || member.key.contains(['=', '\0']) {
            return Err(misshapen());
        }
        Ok((member.key.clone(), member.text()?))
    };
    members.map(variable).collect()
}

/// Reads what to spawn. It gives `None` for a toolkit that is only reached by address.
pub fn read(
    values: &mut Expander,
    fields: &Fields,
    inferred: Inferred,
) -> Result<Option<Launch>, Diagnostic> {
    let (program, mut args) = match (fields.get("command"), inferred.program) {
        (Some(node), _) => {
            let words = command(values, node);
            let Some((program, args)) = values.unless_blank(node, words)? else { return Ok(None) };
            (Program::Command(program), args)
        }
        (None, Some(program)) => (program?, Vec::new()),
        (None, None) => return Ok(None),
    };
    if let Some(node) = fields.get("args") {
        args.extend(arguments(values, node)?);
    }

    let Expander { context, folder, .. } = *values;
    let cwd = values.read(fields.get("cwd"), |node| node.path(context.home))?;
    let inherit = values.read(fields.get("inheritEnv"), inherited_names)?;
    let manifest = inferred.manifest.unwrap_or_default();
    take_given_values(values, fields, &manifest);
    let default_cwd = || folder.unwrap_or(&context.location.base).into();
    let build = fields.get("build").map(|node| build(values, node)).transpose()?;
    let env = values.shipped.clone().into_iter().chain(values.own.clone());
    let mut launch = Launch {
        program,
        args,
        cwd: cwd.or(manifest.cwd.clone()).unwrap_or_else(default_cwd),
        inherited: context.environment.inherited(inherit.as_ref(), &mut values.sensitive),
        env: env.map(|(name, value)| (usual_spelling(name), value)).collect(),
        installers: Default::default(),
        locked: Default::default(),
        isolate: true,
        env_files: files(values, fields.get("envFile"))?,
        build: build.or(manifest.build.clone()),
    };
    apply_manifest(&manifest, &mut launch, values)?;
    let isolate = values.read(fields.get("isolate"), Node::flag)?;
    // A repository must not get out of its isolation by naming a container client.
    let is_users_command =
        !values.has_git_source || fields.get("command").is_some_and(|it| !values.is_shipped(it));
    launch.isolate = isolate.unwrap_or(!is_users_command || !containers::runs_a_container(&launch));
    values.sensitive.arguments(&launch.args);
    context.environment.add_selectors(&mut launch);
    if is_users_command {
        let all = &context.environment.all;
        containers::add_engine_variables(all, &mut launch, &mut values.sensitive);
    }
    installers::read(values, fields, &mut launch, inherit.as_ref())?;
    Ok(Some(launch))
}

/// Applies another tool's manifest. The manifest's arguments come before the entry's, and its
/// variables give way to any that are already set.
fn apply_manifest(
    manifest: &Manifest,
    launch: &mut Launch,
    values: &mut Expander,
) -> Result<(), Diagnostic> {
    let home = values.context.home.to_string_lossy();
    let fill = |text: &String| manifest.fill(text, &values.own, &home);
    if let Some(Program::Command(command)) = &manifest.program {
        let command = fill(command)?.map_or(command.clone(), |words| words.concat());
        let path = manifest.file.with_file_name("").join(&command).display().to_string();
        launch.program = Program::Command(if is_path(&command) { path } else { command });
    }
    let mut args = Vec::new();
    for group in &manifest.args {
        let words: Option<Vec<_>> = group.iter().map(fill).collect::<Result<_, _>>()?;
        args.extend(words.unwrap_or_default().concat());
    }
    launch.args.splice(..0, args);
    for (name, value) in &manifest.env {
        if !launch.env.contains_key(name)
            && !launch.inherited.contains_key(name)
            && let Some(value) = fill(value)?.map(|words| words.join(","))
        {
            values.sensitive.named(name, &value);
            launch.env.insert(name.clone(), value);
        }
    }
    Ok(())
}

pub fn inherited_names(node: &Node) -> Result<Globs, Diagnostic> {
    match node.value {
        Value::Flag(true) => node.with(Value::Text("*".into())).globs(),
        Value::Flag(false) => Ok(Globs::default()),
        _ => node.globs(),
    }
}

fn build(values: &mut Expander, node: &Node) -> Result<Vec<String>, Diagnostic> {
    if values.folder.is_none() && !values.has_git_source {
        return Err(node
            .error("`build` is only for a toolkit that has a folder")
            .hint("move the code under toolkits/, with this entry as its toolkit.json"));
    }
    let (program, mut args) = command(values, node)?;
    values.sensitive.arguments(&args);
    args.insert(0, program);
    Ok(args)
}

/// Reads a program, and any arguments that were written with it.
pub fn command(values: &mut Expander, node: &Node) -> Result<(String, Vec<String>), Diagnostic> {
    let home = values.context.home;
    let is_file = |path: &str| {
        let path = node.locate(path, home);
        !is_on_share(&path) && path.is_file()
    };
    let mut words = match &node.value {
        Value::Text(text) if !text.trim().contains(char::is_whitespace) => {
            vec![values.expand(node)?.text()?.trim().into()]
        }
        Value::Text(_) => {
            let whole = values.expand(node)?.text()?;
            // The text may be one path with a space in it, perhaps to a file that is yet to be
            // built.
            let first = whole.split_whitespace().next().unwrap_or_default();
            let cut_short = is_path(first) && !is_file(first) && !whole.contains(" -");
            let is_one_path = is_file(&whole) || (cut_short && !first.starts_with(['"', '\'']));
            if is_one_path { vec![whole] } else { arguments(values, node)? }
        }
        Value::List(_) => arguments(values, node)?,
        _ => Vec::new(),
    };
    if words.first().is_none_or(String::is_empty) {
        return Err(node.expected("a program's name or path", "\"npx\""));
    }
    let program = words.remove(0);
    if program.split_once('=').is_some_and(|(name, _)| !is_path(name)) {
        return Err(node
            .error(format_args!("`{}` starts with a variable, but no shell is involved", node.key))
            .hint(r#"set it with "env": {"NAME": "value"}"#));
    }
    if is_path(&program) {
        return Ok((node.locate(&program, home).display().to_string(), words));
    }
    Ok((program, words))
}

/// Reads a list of arguments. A string is split as a shell would split it, but before expansion, so
/// that a variable's value is never split.
fn arguments(values: &mut Expander, node: &Node) -> Result<Vec<String>, Diagnostic> {
    let mut list = node.clone();
    if let Value::Text(text) = &node.value {
        let words = split_words(text)
            .map_err(|_| node.expected("a list, or have its quotes closed", r#"["-y", "a b"]"#))?;
        if words.iter().any(|word| ["&&", "||", "|", ";", ">", "<", "2>&1"].contains(&&**word)) {
            let [shell, option] = SHELL;
            return Err(node
                .error(format_args!("`{}` is written for a shell, but none is involved", node.key))
                .hint(format!(r#"name one: "command": "{shell}", "args": ["{option}", "…"]"#)));
        }
        list.value = Value::List(words.into_iter().map(|w| node.with(Value::Text(w))).collect());
    }
    let words = values.expand(&list)?.texts()?;
    Ok(words.iter().map(|word| expand_tilde(word, values.context.home)).collect())
}
