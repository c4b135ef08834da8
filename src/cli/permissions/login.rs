//! `kitbag login` and `kitbag logout`

use serde_json::json;

use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::terminal::output;
use crate::harness::{Spec, Verdict};
use crate::install::fetch_secrets;
use crate::process::Watchdog;
use crate::upstream::oauth::{self, Account, PendingLogin};
use crate::util::secrets::Secrets;

const EXAMPLES: &str = "\
Examples:
  kitbag login notes
  kitbag login notes --port 8976      for a port that is forwarded over ssh";

/// Log in to a remote toolkit, through the browser
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Login {
    /// The toolkit's name
    name: String,
    /// Have the browser come back to http://127.0.0.1:PORT/callback [default: any free port]
    #[arg(long)]
    port: Option<u16>,
}

impl Login {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let name = &self.name;
        let (account, secrets) = remote_toolkit(context, name).await?;
        let logging_in = async {
            let login = PendingLogin::begin(account, self.port).await?;
            if let Some(warning) = &login.warning {
                output::warning(warning);
            }
            let address = login.address.as_str();
            output::note(&format!("Open this address to log in to `{name}`:\n\n  {address}\n"));
            if oauth::open_browser(address) {
                output::note("Your browser should be opening it now.");
            }
            login.finish().await
        };
        let scopes = logging_in.await.map_err(|why| {
            why.map_text(|text| secrets.mask(text).into())
                .within(format!("could not log in to `{name}`"))
        })?;
        context.print(json!({"name": name, "scopes": scopes}), &format!("Logged in to `{name}`."));
        Ok(Exit::Success)
    }
}

/// Forget the login to a remote toolkit
#[derive(clap::Args)]
#[command(after_help = "Example:\n  kitbag logout notes")]
pub struct Logout {
    /// The toolkit's name
    name: String,
}

impl Logout {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let name = &self.name;
        let (account, _) = remote_toolkit(context, name).await?;
        let removed = account.log_out().await?;
        let done = if removed { "Logged out of" } else { "There was no login to" };
        context.print(json!({"name": name, "removed": removed}), &format!("{done} `{name}`."));
        Ok(Exit::Success)
    }
}

async fn remote_toolkit(
    context: &CommandContext,
    name: &str,
) -> Result<(Account, Secrets), CommandFailure> {
    let plan = context.harnesses()?.read();
    let refuse = |why: &str, hint: &str| {
        CommandFailure::usage(Diagnostic::new(format!("toolkit `{name}` {why}")).hint(hint))
    };
    let verdict =
        plan.entries.iter().find(|entry| entry.name == name).map(|entry| entry.verdict.clone());
    let spec = match verdict {
        Some(Verdict::Run(spec)) => spec,
        Some(Verdict::Broken(why)) => return Err(CommandFailure::usage(why)),
        Some(Verdict::Untrusted) => {
            return Err(refuse("is in a project that is not trusted", "run `kitbag trust`"));
        }
        Some(Verdict::Disabled) => {
            return Err(refuse("is disabled", "`kitbag enable` turns it on"));
        }
        Some(Verdict::Shadowed) | None => {
            plan.faults.iter().for_each(output::error);
            return Err(refuse("does not exist", "`kitbag status` lists those that do"));
        }
    };
    match &spec.remote {
        Some(remote) if !remote.url.contains(Spec::PORT) => {
            fetch_secrets(&spec, None, &context.dirs.home, &Watchdog::new()).await?;
            let served: Vec<_> = plan.specs().cloned().collect();
            oauth::migrate_login(&context.dirs, &spec, &served)?;
            let account = Account::new(&context.dirs, &spec, spec.fill_remote(remote));
            Ok((account, spec.secrets.clone()))
        }
        _ => Err(refuse(
            "is not a remote one",
            "a toolkit that kitbag starts takes its keys from `env` or `.env`",
        )),
    }
}
