//! The `kitbag` command. Each subcommand has a file, which parses its arguments, asks and prints.

mod calling;
mod clients;
mod context;
mod editing;
mod host_access;
mod inspecting;
mod packages;
mod permissions;
mod reference;
mod serving;
mod sharing;
mod terminal;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::Diagnostic;
use crate::harness::Policy;
use calling::{call, prompts, resources, run, tools};
use clients::{connect, disconnect, import};
use context::{CommandContext, CommandFailure, CommandResult};
use editing::{add, find, new, remove, rename, switch};
use inspecting::{check, doctor, history, logs, status, sync, trace};
use packages::{lock, outdated, prune, rollback, update};
use permissions::{approve, login, policy, review, sandbox, trust};
use reference::{completions, help, schema};
use serving::{dashboard, serve, stop};
use sharing::{secret, setup};
use terminal::{output, stderr};

/// Runs your MCP servers, and serves them to every agent as one.
#[derive(Parser)]
#[command(name = "kitbag", version, after_help = EXAMPLES)]
struct Cli {
    #[command(flatten)]
    context: CommandContext,
    #[command(subcommand)]
    command: Option<Command>,
}

const EXAMPLES: &str = "\
Examples:
  kitbag status                       see what runs, and why something does not
  kitbag call git__log limit=3        try a tool
  kitbag serve                        what an agent is pointed at";

#[derive(Subcommand)]
enum Command {
    Serve(serve::Serve),
    Status(status::Status),
    Tools(tools::Tools),
    Call(call::Call),
    Prompts(prompts::Prompts),
    Resources(resources::Resources),
    Run(run::Run),
    Logs(logs::Logs),
    Trace(trace::Trace),
    Check(check::Check),
    History(history::History),
    Dashboard(dashboard::Dashboard),
    Sync(sync::Sync),
    Review(review::Review),
    New(new::New),
    Setup(setup::Setup),
    Secret(secret::Secret),
    Trust(trust::Trust),
    Doctor(doctor::Doctor),
    Login(login::Login),
    Logout(login::Logout),
    Add(add::Add),
    Remove(remove::Remove),
    Rename(rename::Rename),
    /// Let a disabled toolkit run again
    #[command(after_help = "Examples:\n  kitbag enable slack\n  kitbag enable time --global")]
    Enable(switch::Switch),
    /// Keep a toolkit, but do not run it
    #[command(after_help = "Examples:\n  kitbag disable slack\n  kitbag disable time --global")]
    Disable(switch::Switch),
    /// Let agents call a tool without asking
    #[command(
        after_help = "Examples:\n  kitbag allow files__write_file\n  kitbag allow 'git__*' --local"
    )]
    Allow(policy::SetPolicy),
    /// Have a person approve each call of a tool
    #[command(
        after_help = "Examples:\n  kitbag ask files__write_file\n  kitbag ask 'github__create_*'"
    )]
    Ask(policy::SetPolicy),
    /// Hide a tool, and refuse its calls
    #[command(
        after_help = "Examples:\n  kitbag deny files__move_file\n  kitbag deny '*__delete_*'"
    )]
    Deny(policy::SetPolicy),
    Approve(approve::Approve),
    Sandbox(sandbox::SandboxCommand),
    Lock(lock::Lock),
    Outdated(outdated::Outdated),
    Update(update::Update),
    Rollback(rollback::Rollback),
    Prune(prune::Prune),
    Find(find::Find),
    Import(import::Import),
    Connect(connect::Connect),
    Disconnect(disconnect::Disconnect),
    Stop(stop::Stop),
    Completions(completions::Completions),
    Schema(schema::Schema),
}

impl Command {
    async fn run(self, context: &CommandContext) -> CommandResult {
        match self {
            Self::Serve(command) => command.run(context).await,
            Self::Status(command) => command.run(context).await,
            Self::Tools(command) => command.run(context).await,
            Self::Call(command) => command.run(context).await,
            Self::Prompts(command) => command.run(context).await,
            Self::Resources(command) => command.run(context).await,
            Self::Run(command) => command.run(context).await,
            Self::Logs(command) => command.run(context).await,
            Self::Trace(command) => command.run(context).await,
            Self::Check(command) => command.run(context).await,
            Self::History(command) => command.run(context).await,
            Self::Dashboard(command) => command.run(context).await,
            Self::Sync(command) => command.run(context).await,
            Self::Review(command) => command.run(context).await,
            Self::New(command) => command.run(context).await,
            Self::Setup(command) => command.run(context).await,
            Self::Secret(command) => command.run(context).await,
            Self::Trust(command) => command.run(context).await,
            Self::Doctor(command) => command.run(context).await,
            Self::Login(command) => command.run(context).await,
            Self::Logout(command) => command.run(context).await,
            Self::Add(command) => command.run(context).await,
            Self::Remove(command) => command.run(context).await,
            Self::Rename(command) => command.run(context).await,
            Self::Enable(command) => command.run(context, true).await,
            Self::Disable(command) => command.run(context, false).await,
            Self::Allow(command) => command.run(context, Policy::Allow).await,
            Self::Ask(command) => command.run(context, Policy::Ask).await,
            Self::Deny(command) => command.run(context, Policy::Deny).await,
            Self::Approve(command) => command.run(context).await,
            Self::Sandbox(command) => command.run(context).await,
            Self::Lock(command) => command.run(context).await,
            Self::Outdated(command) => command.run(context).await,
            Self::Update(command) => command.run(context).await,
            Self::Rollback(command) => command.run(context).await,
            Self::Prune(command) => command.run(context),
            Self::Find(command) => command.run(context).await,
            Self::Import(command) => command.run(context).await,
            Self::Connect(command) => command.run(context).await,
            Self::Disconnect(command) => command.run(context),
            Self::Stop(command) => command.run(context).await,
            Self::Completions(command) => command.run(context, Cli::command()),
            Self::Schema(command) => command.run(),
        }
    }
}

/// Runs the command that this process was given. `program` is its own path.
pub fn main(program: PathBuf) -> ExitCode {
    crate::platform::process::run_with_full_stack(|| run(program))
}

fn run(program: PathBuf) -> ExitCode {
    #[cfg(feature = "scripts")]
    if std::env::args_os().nth(1).is_some_and(|it| it == crate::engine::ENGINE_FLAG) {
        return crate::engine::main();
    }
    if let Some(exit) = crate::process::isolation::run_guard_if_asked() {
        return exit;
    }
    completions::complete_if_asked(Cli::command);
    let matches = help::with_groups(Cli::command()).get_matches();
    let Cli { mut context, command } =
        Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let Some(command) = command else {
        output::verbatim(help::WHERE_TO_START);
        return ExitCode::SUCCESS;
    };
    context.program = program;
    let stderr = stderr::Logger::install();
    crate::setup::edit::recover(&context.dirs);
    crate::util::temporary::sweep_temporary_folders();
    let has_many_clients = matches!(&command, Command::Serve(serve) if serve.has_many_clients());
    let runtime = if has_many_clients {
        crate::util::large::shared_runtime()
    } else {
        tokio::runtime::Builder::new_current_thread().enable_all().build()
    };
    let outcome = match runtime {
        Ok(runtime) => {
            let outcome = runtime.block_on(command.run(&context));
            if has_many_clients {
                // The serving thread drops the remaining tasks, and some clean up as they go.
                runtime.shutdown_timeout(std::time::Duration::from_secs(1));
            } else {
                // No thread is waited for, since one may be blocked on a terminal's input for ever.
                runtime.shutdown_background();
            }
            outcome
        }
        Err(error) => Err(Diagnostic::new("kitbag could not start").cause(error).into()),
    };
    crate::platform::terminal::abandon_prompt();
    stderr.flush();
    let exit = outcome.unwrap_or_else(|CommandFailure(exit, why)| {
        output::error(&why);
        exit
    });
    ExitCode::from(exit as u8)
}
