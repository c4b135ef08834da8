//! `kitbag add`

use std::path::{Path, PathBuf};

use serde_json::json;

use super::target::{TargetHarness, path_text, require_readable, working_dir};
use super::trial::FirstStart;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::packages::versions;
use crate::cli::permissions::argument_paths;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::harness::{check_name, is_commit, is_interpreter, toolkit_key};
use crate::setup::edit::ScratchFolder;
use crate::setup::registry::{Inputs, Registry};
use crate::setup::sandbox::SandboxAdditions;
use crate::setup::source::{Bundle, ToolkitSource, npm, pypi};
use crate::setup::template::reference;
use crate::setup::versions::choose_commit;
use crate::setup::{Draft, registry, source};
use crate::upstream::oauth::withhold_old_login;

const HELP: &str = "\
If the toolkit does not start, the settings are put back as they were.

Examples:
  kitbag add npm:@modelcontextprotocol/server-filesystem -- ~/notes
  kitbag add pypi:mcp-server-time
  kitbag add pypi:mcp-server-fetch --sandbox --allow docs.python.org '*.wikipedia.org'
  kitbag add docs https://mcp.example.com/mcp --header 'Authorization: Bearer …'
  kitbag add https://github.com/OWNER/REPOSITORY#v1.2.0
  kitbag add ./tools/weather
  kitbag add io.github.OWNER/SERVER --env API_KEY=…
  kitbag add notes -- python3 notes.py --read-only";

/// Add a toolkit at a fixed version, and check that it starts
#[derive(clap::Args)]
#[command(after_help = HELP, override_usage = "kitbag add [NAME] <SOURCE> [OPTIONS] [-- ARGUMENTS]...\n       \
    kitbag add <NAME> [OPTIONS] -- <COMMAND>...")]
pub struct Add {
    /// Where the server comes from: npm:PACKAGE, pypi:PACKAGE, the URL of a server or a git
    /// repository, a folder, an .mcpb file, or a name from `kitbag find`
    #[arg(value_name = "SOURCE")]
    first: String,
    #[arg(hide = true)]
    second: Option<String>,
    /// Give the toolkit this name [default: taken from the source]
    #[arg(long, conflicts_with = "second")]
    name: Option<String>,
    /// Set a variable; without a value, it is taken from kitbag's environment or .env at each start
    #[arg(long, short, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Send this HTTP header to a remote server
    #[arg(long, short = 'H', value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// Give an argument or placeholder that the server's record in the MCP Registry asks for
    #[arg(long, value_name = "NAME=VALUE")]
    input: Vec<String>,
    /// Use the remote server from the record in the MCP Registry, even if it has a package
    #[arg(long)]
    remote: bool,
    /// Put the toolkit and its install in a sandbox; the toolkit reaches only the hosts of --allow
    #[arg(long)]
    sandbox: bool,
    /// Let the toolkit reach these hosts: HOST (port 443), HOST:PORT, '*.DOMAIN' or ADDRESS:PORT
    #[arg(long, value_name = "HOST", num_args = 1.., value_delimiter = ',', requires = "sandbox")]
    allow: Vec<String>,
    /// Let the toolkit read these files and folders
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "sandbox")]
    read: Vec<PathBuf>,
    /// Let the toolkit read and change these files and folders
    #[arg(long, value_name = "PATH", num_args = 1.., requires = "sandbox")]
    write: Vec<PathBuf>,
    /// Add the toolkit without starting it
    #[arg(long)]
    no_check: bool,
    /// Add the toolkit to the core harness, even in a project
    #[arg(long)]
    global: bool,
    /// Add the toolkit for yourself alone, in settings.local.json
    #[arg(long)]
    local: bool,
    /// The server's arguments or, after a name with no source, its whole command
    #[arg(last = true, value_name = "ARGUMENTS")]
    rest: Vec<String>,
}

/// The `NAME=VALUE` that was given with one `--env`, `--header` or `--input`.
struct FlagValue {
    flag: &'static str,
    name: String,
    value: String,
}

impl Add {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let (name, source) = self.name_and_source().map_err(CommandFailure::usage)?;
        check_name(&name).map_err(CommandFailure::usage)?;
        if name.contains('/') {
            let why = Diagnostic::new(format!("`{name}` holds a slash"));
            return Err(CommandFailure::usage(
                why.hint("write the name first, and the source after it"),
            ));
        }
        let given = self.given(source.as_ref()).map_err(CommandFailure::usage)?;
        let mut grants =
            SandboxAdditions::parse(&self.allow, &self.read, &self.write, &context.dirs)
                .map_err(CommandFailure::usage)?;
        let mut target = TargetHarness::open_at(context, self.global, self.local)?;
        target.require_trust()?;
        target.check_free(&name)?;
        if self.sandbox {
            let base =
                if source.is_none() { working_dir() } else { target.editor.location.base.clone() };
            let arguments = self.server_arguments(source.is_none());
            argument_paths::ask_about(context, &name, &arguments, &base, &mut grants);
        }

        let mut interrupts = Interrupts::all()?;
        let pinning = self.pin(&name, source, &given, &target);
        let mut draft = interrupts.unless(pinning).await??;
        let version = draft.version.clone();
        draft.name.clone_from(&name);
        for FlagValue { flag, name: key, value } in given {
            match flag {
                "--env" => draft.set("env", &key, value),
                "--header" => draft.set("headers", &key, value),
                _ => {}
            }
        }
        if self.sandbox {
            draft.confine(&grants.hosts).map_err(CommandFailure::usage)?;
            for (key, paths) in grants.written_paths(&target.editor.location, &context.dirs.home) {
                draft.set("sandbox", key, paths);
            }
        }
        if target.is_project() {
            draft.make_portable(&target.editor.location.base);
        }
        let mut transaction = target.begin(&format!("add {name}"))?;
        // A signal may have come while this waited for the lock. Yielding lets it be noticed before
        // anything is written.
        interrupts.unless(tokio::task::yield_now()).await?;
        target.check_free(&name)?;
        target.trust_if_new(&mut transaction)?;
        if let Some(url) = draft.entry.get("url").and_then(|url| url.as_str()) {
            let key = toolkit_key(&name, &target.editor.location.root());
            withhold_old_login(&context.dirs, &name, &key, url)?;
        }
        if let Some(source) = draft.git_source() {
            let key = toolkit_key(&name, &target.editor.location.root());
            choose_commit(&context.dirs, &key, &source, &mut transaction)?;
        }
        let secrets =
            target.editor.add(vec![draft], &mut transaction).map_err(CommandFailure::usage)?;
        transaction.unlock();
        let locking = versions::lock_new(&target, &name, &mut transaction);
        let locked = interrupts.unless(locking).await?;
        let trial = if self.no_check {
            FirstStart::Skipped
        } else {
            versions::start_new(&target, &name, locked, &mut transaction, &mut interrupts).await?
        };
        transaction.commit()?;

        let location = &target.editor.location;
        if context.json {
            output::json(&json!({
                "name": name, "harness": location.scope, "version": version, "secrets": secrets,
                "tools": trial.tools(), "needsLogin": trial == FirstStart::NeedsLogin,
            }));
        } else {
            let version = match version {
                Some(commit) if is_commit(&commit) => format!(" {commit:.12}"),
                Some(version) => format!(" {version}"),
                None => String::new(),
            };
            let tools = match trial.tools() {
                Some(1) => ", with 1 tool".to_owned(),
                Some(count) => format!(", with {count} tools"),
                None => String::new(),
            };
            let root = path_text(&location.root());
            output::line(&format!("Added `{name}`{version} to {root}{tools}."));
            if !secrets.is_empty() {
                let file = path_text(&target.editor.secrets_file(&name));
                output::note(&format!("Kept {} in {file}.", secrets.join(", ")));
            }
        }
        if trial == FirstStart::NeedsLogin {
            output::note(&format!("It needs a login: run `kitbag login {name}`."));
        }
        Ok(Exit::Success)
    }

    /// Returns the toolkit's name and its source. There is no source if the words after `--` are a
    /// whole command.
    fn name_and_source(&self) -> Result<(String, Option<ToolkitSource>), Diagnostic> {
        let is_name = !self.first.contains(['/', '\\', ':'])
            && !self.first.starts_with('.')
            && !self.first.ends_with(".mcpb");
        let (name, source) = match (&self.second, &self.name) {
            (Some(source), _) => (Some(&self.first), source),
            (None, None) if is_name && !self.rest.is_empty() => {
                return Ok((self.first.clone(), None));
            }
            (None, name) => (name.as_ref(), &self.first),
        };
        let source = ToolkitSource::parse(source, &working_dir())?;
        Ok((name.cloned().unwrap_or_else(|| source.name()), Some(source)))
    }

    /// Parses the values of `--env`, `--header` and `--input`, and refuses the flags that do not
    /// suit the source.
    fn given(&self, source: Option<&ToolkitSource>) -> Result<Vec<FlagValue>, Diagnostic> {
        let is_listed = matches!(source, Some(ToolkitSource::Registry(..)));
        let is_address = matches!(source, Some(ToolkitSource::Address(_)));
        let misplaced = |what| Err(Diagnostic::new(what).hint("see `kitbag add --help`"));
        if !is_listed && (self.remote || !self.input.is_empty()) {
            return misplaced("--input and --remote are for a name in the registry");
        } else if !is_listed && !is_address && !self.header.is_empty() {
            return misplaced("--header is for a remote server");
        } else if (is_address || self.remote) && !self.rest.is_empty() {
            return misplaced("a remote server takes no arguments");
        }
        let flags = [("--env", &self.env), ("--header", &self.header), ("--input", &self.input)];
        let mut given = Vec::new();
        for (flag, texts) in flags {
            for text in texts {
                given.push(pair(flag, text)?);
            }
        }
        Ok(given)
    }

    /// Gives what the user has typed for the server. A whole command's program is left out, and so
    /// is a script that it is given first, since every sandbox grants those.
    fn server_arguments(&self, is_command: bool) -> Vec<String> {
        let mut arguments = self.rest.clone();
        if is_command {
            let program = arguments.remove(0);
            let first = arguments.iter().position(|word| !word.starts_with('-'));
            if let Some(first) = first
                && is_interpreter(&program)
                && Path::new(&arguments[first]).is_file()
            {
                arguments.remove(first);
            }
        }
        [arguments, self.input.clone()].concat()
    }

    /// Resolves the source to a fixed version, and returns a draft of the toolkit's entry.
    async fn pin(
        &self,
        name: &str,
        source: Option<ToolkitSource>,
        given: &[FlagValue],
        target: &TargetHarness<'_>,
    ) -> Result<Draft, CommandFailure> {
        let mut programs = target.programs();
        programs.confines = self.sandbox;
        let toolkits = || target.editor.toolkits().map_err(CommandFailure::usage);
        let scratch = || target.editor.scratch().map_err(CommandFailure::usage);
        let mut draft = match source {
            None => return Ok(source::from_command(&programs, &self.rest, &working_dir()).await),
            Some(ToolkitSource::Address(url)) => Draft::remote(&url),
            Some(ToolkitSource::Npm(package)) => npm::pin(&programs, &package, &[]).await?,
            Some(ToolkitSource::Pypi(package)) => pypi::pin(&programs, &package, &[]).await?,
            Some(ToolkitSource::Folder(path)) => Draft::link(&path, &toolkits()?, &programs.base),
            Some(ToolkitSource::Git(repository)) => {
                repository.pin(name, !self.rest.is_empty(), &programs).await?
            }
            Some(ToolkitSource::Bundle(bundle)) => unpack(&bundle, scratch()?, given)?,
            Some(ToolkitSource::Registry(name, version)) => {
                let record = registry_of(&target.plan)?.record(&name, &version).await?;
                if record.status == "deprecated" {
                    output::warning(&format!("the registry marks `{name}` as deprecated"));
                }
                let mut inputs = Inputs::default();
                for FlagValue { flag, name, value } in given {
                    inputs.give(flag, name, value);
                }
                let launch =
                    registry::RegistryLaunch::choose(&record, self.remote, &mut inputs, &programs);
                let launch = launch.map_err(CommandFailure::usage)?;
                if let Some(listed) = &launch.bundle {
                    let scratch = scratch()?;
                    let bundle = listed.fetch(scratch.path()).await?;
                    launch.complete(unpack(&bundle, scratch, given)?)
                } else {
                    launch.pin(&programs).await?
                }
            }
        };
        draft.add_arguments(self.rest.clone());
        Ok(draft)
    }
}

fn unpack(
    bundle: &Bundle,
    scratch: ScratchFolder,
    given: &[FlagValue],
) -> Result<Draft, CommandFailure> {
    if let Some(warning) = bundle.platform_warning() {
        output::warning(&warning);
    }
    let mut draft = bundle.unpack(scratch).map_err(CommandFailure::usage)?;
    let sensitive = given.iter().filter(|it| bundle.is_sensitive(&it.name));
    draft.secrets.extend(sensitive.map(|it| it.value.clone()));
    Ok(draft)
}

/// Returns the configured registry. Unreadable settings are an error, since they may name another
/// registry.
pub fn registry_of(plan: &crate::harness::Plan) -> Result<Registry, CommandFailure> {
    require_readable(plan)?;
    Registry::new(&plan.options.registry).map_err(CommandFailure::usage)
}

/// Parses a flag's `NAME=VALUE`. The error never quotes the text, which may be a secret.
fn pair(flag: &'static str, text: &str) -> Result<FlagValue, Diagnostic> {
    let separators: &[char] = if flag == "--header" { &[':', '='] } else { &['='] };
    let (name, value) = match text.split_once(separators) {
        Some((name, value)) if flag == "--header" => (name.trim(), value.trim().into()),
        Some((name, value)) => (name, value.into()),
        None if flag == "--env" => (text, reference(text)),
        None => ("", String::new()),
    };
    if name.is_empty() || (flag != "--input" && name.contains(char::is_whitespace)) {
        let form = if flag == "--header" { "'Name: value'" } else { "NAME=VALUE" };
        let why = Diagnostic::new(format!("a {flag} has no name"));
        return Err(why.hint(format!("write {flag} {form}")));
    }
    Ok(FlagValue { flag, name: name.into(), value })
}
