//! A toolkit for one of the registry's records.

use serde_json::json;

use super::Inputs;
use super::bundle::{ListedBundle, misfit};
use super::record::{Package, RegistryInput, RegistryRecord, RegistryTransport};
use crate::Diagnostic;
use crate::setup::Draft;
use crate::setup::source::{Programs, npm, pypi};
use crate::setup::template::literal;

/// One way to run a server, with all of its values filled in.
pub struct RegistryLaunch<'a> {
    record: &'a RegistryRecord,
    /// A remote server has no package.
    package: Option<&'a Package>,
    /// If the package is a bundle, it has to be fetched, and then goes to [`Self::complete`].
    pub bundle: Option<ListedBundle>,
    /// The arguments for the package's runtime. Those in `args` are for the package itself.
    options: Vec<String>,
    args: Vec<String>,
    /// The entry's variables, address and headers.
    keys: Draft,
}

impl<'a> RegistryLaunch<'a> {
    /// Prefers a package that this machine can run, then an address, then any other package, and
    /// last a container image or a bundle.
    pub fn choose(
        record: &'a RegistryRecord,
        remote_only: bool,
        inputs: &mut Inputs,
        programs: &Programs,
    ) -> Result<Self, Diagnostic> {
        let has = |program| programs.find(program).is_ok();
        let mut packages: Vec<_> =
            if remote_only { Vec::new() } else { record.packages.iter().collect() };
        packages.retain(|it| ["npm", "pypi", "oci", "mcpb"].contains(&&*it.registry_type));
        packages.sort_by_cached_key(|package| {
            let (rank, misfit) = match &*package.registry_type {
                "oci" if has("docker") => (1, (false, false)),
                "oci" => (3, (false, false)),
                "mcpb" => (2, misfit(package)),
                _ => (0, (false, false)),
            };
            (misfit, rank, package.transport.url.is_some())
        });
        let runnable = packages.iter().find(|package| match &*package.registry_type {
            "npm" => has("npx"),
            "pypi" => has("uvx") || has("python3"),
            _ => false,
        });
        let remote = record.remotes.iter().min_by_key(|it| it.kind == "sse");
        let package =
            if remote.is_some() { runnable } else { runnable.or(packages.first()) }.copied();
        let transport = match package.map(|it| &it.transport).or(remote) {
            Some(transport) if record.status != "deleted" => transport,
            _ => return Err(unusable(record)),
        };

        let bundle = package.filter(|it| it.registry_type == "mcpb").map(ListedBundle::of);
        let bundle = bundle.transpose().map_err(|why| unusable(record).cause(why))?;

        let mut launch = Self {
            record,
            package,
            bundle,
            options: Vec::new(),
            args: Vec::new(),
            keys: Draft::default(),
        };
        if let Some(package) = package {
            launch.options = arguments(&package.runtime_arguments, true, inputs);
            launch.args = arguments(&package.package_arguments, false, inputs);
            for input in &package.environment_variables {
                if let Some(value) = inputs.value("--env", &input.name, input) {
                    launch.keys.set("env", &input.name, value);
                }
            }
        }
        set_address(&mut launch.keys, transport, inputs);
        inputs.check()?;
        launch.keys.secrets = std::mem::take(&mut inputs.secrets);
        Ok(launch)
    }

    pub async fn pin(self, programs: &Programs) -> Result<Draft, Diagnostic> {
        let Self { record, options, keys, .. } = &self;
        let Some(Package { registry_type, identifier, version, .. }) = self.package else {
            return Ok(self.keys);
        };
        let wanted = version.as_ref().map_or(identifier.clone(), |it| format!("{identifier}@{it}"));
        let draft = match &**registry_type {
            "npm" => npm::pin(programs, &wanted, options).await?,
            "pypi" => pypi::pin(programs, &wanted, options).await?,
            _ => image(
                identifier,
                version.as_ref().unwrap_or(&record.version),
                options.clone(),
                keys,
            ),
        };
        Ok(self.complete(draft))
    }

    /// Adds the record's arguments and variables to the draft of its package.
    pub fn complete(self, mut draft: Draft) -> Draft {
        draft.add_arguments(self.args);
        draft.entry.extend(self.keys.entry);
        draft.secrets.extend(self.keys.secrets);
        draft
    }
}

fn unusable(record: &RegistryRecord) -> Diagnostic {
    let failure = Diagnostic::new(format!("`{}` cannot be added from the registry", record.name));
    if record.status == "deleted" {
        return failure.cause("it was deleted there").hint("look for another with `kitbag find`");
    }
    let distributions = record.distributions().join(", ");
    let offered = if distributions.is_empty() { "nothing" } else { &distributions };
    failure
        .cause(format!("it is offered as: {offered}"))
        .hint("install it as its publisher says, then run `kitbag add NAME -- COMMAND…`")
}

fn image(identifier: &str, version: &str, mut options: Vec<String>, keys: &Draft) -> Draft {
    let mut draft = Draft::new("", json!({"command": "docker", "args": ["run", "-i", "--rm"]}));
    options.retain(|option| !["run", "-i", "--rm"].contains(&&**option));
    draft.add_arguments(options);
    let variables = keys.entry.get("env").and_then(|env| env.as_object()).into_iter().flatten();
    draft.add_arguments(variables.flat_map(|(name, _)| ["-e".into(), literal(name)]));
    let tag = identifier.rsplit('/').next().and_then(|it| it.split_once(':')).map(|it| it.1);
    let image = if tag.is_some() { identifier.into() } else { format!("{identifier}:{version}") };
    draft.add_arguments([literal(&image)]);
    Draft { version: Some(tag.unwrap_or(version).into()), ..draft }
}

fn arguments(described: &[RegistryInput], for_runtime: bool, inputs: &mut Inputs) -> Vec<String> {
    let mut args = Vec::new();
    for input in described {
        if input.kind != "named" {
            args.extend(inputs.values(&input.value_hint, input));
            continue;
        }
        let is_switch = input.format == "boolean";
        let is_bare = input.value.is_none() && input.default.is_none();
        let optional =
            RegistryInput { is_required: input.is_required && !is_switch, ..input.clone() };
        let name = literal(&input.name);
        let values = inputs.values(&input.name, &optional);
        // A flag with no value, such as `--rm`, is always passed to the runtime. For the package
        // itself it is an option that is left out unless it is required.
        if values.is_empty() && is_bare && (for_runtime || input.is_required) {
            args.push(name.clone());
        }
        for value in values {
            if !is_switch {
                args.extend([name.clone(), value]);
            } else if value == "true" {
                args.push(name.clone());
            }
        }
    }
    args
}

/// Sets the entry's address and headers. A package's address refers to the package's arguments and
/// variables, whereas a remote server's address has variables of its own.
fn set_address(draft: &mut Draft, transport: &RegistryTransport, inputs: &mut Inputs) {
    let Some(url) = &transport.url else { return };
    let mut variables = transport.variables.clone();
    for (name, value) in &inputs.resolved {
        let input = RegistryInput { default: Some(value.clone()), ..RegistryInput::default() };
        for name in [name, name.trim_start_matches('-')] {
            variables.entry(name.into()).or_insert_with(|| input.clone());
        }
    }
    let url = inputs
        .filled(url, &RegistryInput { is_required: true, variables, ..RegistryInput::default() });
    draft.entry.insert("url".into(), json!(url));
    if transport.kind == "sse" {
        draft.entry.insert("transport".into(), json!("sse"));
    }
    for input in &transport.headers {
        if let Some(value) = inputs.value("--header", &input.name, input) {
            draft.set("headers", &input.name, value);
        }
    }
}
