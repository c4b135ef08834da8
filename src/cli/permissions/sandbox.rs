//! `kitbag sandbox`

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::editing::target::{TargetHarness, path_text};
use crate::cli::host_access::hosts;
use crate::cli::inspecting::sync;
use crate::cli::terminal::output;
use crate::harness::{Network, Sandbox, Scope, Spec, Verdict};
use crate::process::sandbox::{Unenforced, allowing_command, refused_hosts};
use crate::setup::sandbox::SandboxAdditions;

const HELP: &str = "\
The flags only add to a sandbox. To take something away, edit the toolkit's entry.

Examples:
  kitbag sandbox fetch                            what it may use, and what was refused
  kitbag sandbox fetch --allow docs.python.org '*.wikipedia.org'
  kitbag sandbox files --read ~/notes --write ./out --local";

/// Show a toolkit's sandbox and the hosts that it has refused, or widen it
#[derive(clap::Args)]
#[command(after_help = HELP)]
pub struct SandboxCommand {
    /// The toolkit's name
    name: String,
    /// Let the toolkit reach these hosts: HOST (port 443), HOST:PORT, '*.DOMAIN' or ADDRESS:PORT
    #[arg(long, value_name = "HOST", num_args = 1.., value_delimiter = ',')]
    allow: Vec<String>,
    /// Let the toolkit read these files and folders
    #[arg(long, value_name = "PATH", num_args = 1..)]
    read: Vec<PathBuf>,
    /// Let the toolkit read and change these files and folders
    #[arg(long, value_name = "PATH", num_args = 1..)]
    write: Vec<PathBuf>,
    /// Use the core harness's toolkit, even if the project's runs in its place
    #[arg(long)]
    global: bool,
    /// Make the change for yourself alone, in settings.local.json
    #[arg(long)]
    local: bool,
}

impl SandboxCommand {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let additions =
            SandboxAdditions::parse(&self.allow, &self.read, &self.write, &context.dirs)
                .map_err(CommandFailure::usage)?;
        let mut target = TargetHarness::open_at(context, self.is_in_core(context)?, self.local)?;
        let was_asked = !additions.is_empty();
        let changed = was_asked && self.add(additions, &mut target)?;
        let spec = self.spec(&target)?;

        let mut exit = Exit::Success;
        if changed {
            output::note(&format!("Changed {}.", path_text(&target.editor.location.settings)));
            // The hosts are waited for, so that the next call finds the new sandbox.
            hosts::reread(&context.dirs, &target.harnesses).await;
            if !hosts::find(&context.dirs, &target.harnesses.roots()).await.is_empty() {
                let report = sync::sync(context, Some(&self.name), None).await?;
                output::failures(&report);
                if !report.failed.is_empty() {
                    exit = Exit::Failed;
                }
            }
        } else if was_asked {
            output::note("Its sandbox allows that already.");
        }

        let refused = refused_hosts(&context.dirs, &spec);
        if context.json {
            output::json(&json!({
                "name": self.name, "harness": target.editor.location.scope,
                "sandbox": spec.sandbox.as_ref().map(to_json), "refused": refused, "changed": changed,
            }));
        } else {
            print(&spec, &refused);
        }
        if let Some(unenforced) = Unenforced::of(&spec) {
            output::warning(&unenforced);
        }
        Ok(exit)
    }

    /// Tells whether the toolkit that runs under this name is core's. The command that a call's
    /// error names then works without `--global`.
    fn is_in_core(&self, context: &CommandContext) -> Result<bool, CommandFailure> {
        let plan = context.harnesses()?.read();
        let named = || plan.entries.iter().filter(|entry| entry.name == self.name);
        let running = named().find(|entry| matches!(entry.verdict, Verdict::Run(_)));
        let entry = running.or_else(|| named().next());
        Ok(self.global || entry.is_some_and(|entry| entry.scope == Scope::Core))
    }

    fn spec(&self, target: &TargetHarness) -> Result<Arc<Spec>, CommandFailure> {
        let name = &self.name;
        let unknown = format!("the sandbox of `{name}` is not known");
        let why = match &target.toolkit(name)?[0].verdict {
            Verdict::Run(spec) if spec.launch.is_some() => return Ok(spec.clone()),
            Verdict::Run(_) => {
                Diagnostic::new(format!("`{name}` is a remote server, so it has no sandbox"))
            }
            Verdict::Broken(why) => why.clone().within(unknown),
            Verdict::Disabled => {
                Diagnostic::new(unknown).cause("it is disabled").hint("run `kitbag enable` first")
            }
            Verdict::Shadowed => Diagnostic::new(unknown).cause("another toolkit has its name"),
            Verdict::Untrusted => Diagnostic::new(unknown)
                .cause("this project is not trusted")
                .hint("look at what it holds with `kitbag trust`"),
        };
        Err(CommandFailure::usage(why))
    }

    /// Edits the settings, and tells whether there was anything to add.
    fn add(
        &self,
        mut additions: SandboxAdditions,
        target: &mut TargetHarness,
    ) -> Result<bool, CommandFailure> {
        let name = &self.name;
        let refuse = |cause: &str, hint: &str| {
            let why = Diagnostic::new(format!("the sandbox of `{name}` was not changed"));
            Err(CommandFailure::usage(why.cause(cause).hint(hint)))
        };
        let mut transaction = target.begin(&format!("sandbox {name}"))?;
        target.follow_toolkit(name)?;
        let before = self.spec(target)?;
        if let Some(sandbox) = &before.sandbox {
            additions.drop_those_in(sandbox);
            if matches!(sandbox.network, Network::Ports(_)) && !additions.hosts.is_empty() {
                let hint = "add the port to its `network`, or list hosts there in place of ports";
                return refuse("it lists ports, and a host cannot stand among those", hint);
            }
        }
        if additions.is_empty() {
            return Ok(false);
        }
        let edits = additions.edits(&target.editor, &before, &target.context.dirs.home);
        let edits = edits.map_err(CommandFailure::usage)?;
        target.editor.ignore_if_local(&mut transaction)?;
        transaction
            .edit(&target.editor.location.settings, &edits)
            .map_err(CommandFailure::usage)?;

        target.plan = target.harnesses.read();
        let after = self.spec(target)?;
        if let Some(sandbox) = &after.sandbox {
            additions.drop_those_in(sandbox);
        }
        if !additions.is_empty() {
            return refuse("settings.local.json decides it", "add --local");
        }
        let is_optional = after.sandbox.as_ref().is_some_and(|sandbox| sandbox.optional);
        if let (None, Some(unenforced)) = (Unenforced::of(&before), Unenforced::of(&after))
            && !is_optional
        {
            return refuse(unenforced.reason(), "the toolkit would no longer start here");
        }
        transaction.commit()?;
        if before.sandbox.is_none() {
            output::warning(&format!(
                "`{name}` had no sandbox. It now has only what is listed, and a home folder of its own"
            ));
        }
        Ok(true)
    }
}

fn to_json(sandbox: &Sandbox) -> Value {
    let network = match &sandbox.network {
        Network::None => json!(false),
        Network::Any => json!(true),
        Network::Ports(ports) => json!(ports),
        Network::Hosts(hosts) => json!(texts(hosts)),
    };
    json!({
        "network": network, "read": paths(&sandbox.read), "write": paths(&sandbox.write),
        "install": sandbox.install, "optional": sandbox.optional,
    })
}

fn print(spec: &Spec, refused: &[String]) {
    let Some(sandbox) = &spec.sandbox else {
        output::line(&format!("`{}` has no sandbox.", spec.name));
        output::note("--allow, --read or --write gives it one, with nothing but what they list.");
        return;
    };
    let network = match &sandbox.network {
        Network::None => "none".to_owned(),
        Network::Any => "any host".to_owned(),
        Network::Ports(ports) => format!("any host, on the ports {}", texts(ports).join(", ")),
        Network::Hosts(hosts) => texts(hosts).join(", "),
    };
    let readable = [vec!["its own files".to_owned()], paths(&sandbox.read)].concat();
    let writable = [vec!["its own home folder".to_owned()], paths(&sandbox.write)].concat();
    output::line(&format!("network  {network}"));
    output::line(&format!("read     {}", readable.join(", ")));
    output::line(&format!("write    {}", writable.join(", ")));
    output::line(if sandbox.install { "install  confined" } else { "install  not confined" });
    if !refused.is_empty() {
        output::line(&format!("refused  {}", refused.join(", ")));
        let command = allowing_command(&spec.name, refused);
        output::note(&format!("The toolkit chose those names. To allow them: {command}"));
    }
}

fn texts(items: &[impl ToString]) -> Vec<String> {
    items.iter().map(ToString::to_string).collect()
}

fn paths(paths: &[PathBuf]) -> Vec<String> {
    paths.iter().map(|path| path_text(path)).collect()
}
