//! Runs the commands of `kitbag.secrets`, and hands what they print to a toolkit's processes.

use std::path::Path;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::{Instant, sleep};

use super::programs;
use crate::harness::{SecretCommand, Sensitive, Spec, own_environment};
use crate::process::{Child, Command, Log, Watchdog};
use crate::util::timeout::timeout;
use crate::{Diagnostic, process};

const MOST_BYTES: usize = 1 << 20;
/// How long to read on after the command's exit. A background agent that it has started may keep
/// stdout open.
const OUTPUT_GRACE: Duration = Duration::from_millis(200);

/// Runs the commands whose values `spec` needs, one after another since each may ask to be
/// unlocked. A command is not repeated if a run of it has ended after `since`, for whichever
/// toolkit. With no `since`, any run that has given a value will do.
pub async fn fetch_secrets(
    spec: &Spec,
    since: Option<Instant>,
    home: &Path,
    watchdog: &Watchdog,
) -> Result<(), Diagnostic> {
    for secret in spec.secret_commands.iter().filter(|it| since.is_some() || !it.output.is_set()) {
        let mut last_run = secret.output.last_run.lock().await;
        let is_recent = |(ended, _): &(Instant, _)| since.is_some_and(|since| *ended > since);
        let outcome = match last_run.clone().filter(is_recent) {
            Some((_, outcome)) => outcome,
            None => {
                let outcome = run(secret, spec.lifecycle.start_timeout, home, watchdog).await;
                *last_run = Some((Instant::now(), outcome.clone()));
                outcome
            }
        };
        outcome.map_err(|why| {
            let why = why.map_text(|text| spec.secrets.mask(text).into());
            why.within(format!("the command for the secret `{}` failed", secret.name))
        })?;
    }
    Ok(())
}

/// Returns `command` with the toolkit's secrets in place of their placeholders.
pub fn with_secrets(command: &Command, spec: &Spec) -> Command {
    let mut command = command.clone();
    for word in command.args.iter_mut().chain(command.env.values_mut()) {
        *word = spec.fill(word);
    }
    command
}

async fn run(
    secret: &SecretCommand,
    limit: Duration,
    home: &Path,
    watchdog: &Watchdog,
) -> Result<(), Diagnostic> {
    let Some((name, args)) = secret.words.split_first() else { return Ok(()) };
    let mut env = own_environment();
    let program = programs::find_program(name, env.get("PATH").map(String::as_str), home)?;
    programs::make_reachable(&mut env, &program, home);
    let args = args.to_vec();
    let cwd = secret.cwd.clone();
    let command = Command { program, args, cwd, env, ..Command::default() };
    // Nothing is logged, since the command's stderr may repeat the value, which cannot be masked
    // yet.
    let (child, stdin, stdout) = process::spawn(&command, watchdog, &Log::nowhere())?;
    drop(stdin);

    let mut printed = Vec::new();
    let reading = async {
        let mut stdout = stdout.take(MOST_BYTES as u64 + 1);
        tokio::select! {
            _ = stdout.read_to_end(&mut printed) => {}
            () = async { child.exited().await; sleep(OUTPUT_GRACE).await } => {}
        }
        drop(stdout);
        child.exited().await
    };
    let exit = timeout(limit, reading).await;
    let failed = |what: &str| failure(name, what, &child, &printed);
    match (exit, std::str::from_utf8(&printed).map(|it| it.trim_end_matches(['\r', '\n']))) {
        (Err(_), _) => {
            let limit = humantime::format_duration(limit);
            Err(failed(&format!("timed out after {limit}")).hint(
                "it has no terminal to ask on, so unlock or log in first; \
                 if it is just slow, raise the toolkit's `startTimeout`",
            ))
        }
        _ if printed.len() > MOST_BYTES => Err(failed("printed more than 1 MiB")),
        (Ok(exit), _) if !exit.status.success() => Err(failed(&exit.to_string())),
        (_, Ok("")) => Err(failed("printed nothing")),
        (_, Ok(value)) if !value.contains('\0') => {
            secret.output.set(&secret.name, value.into());
            Ok(())
        }
        _ => Err(failed("printed something other than text")),
    }
}

/// Makes the error for a failed command. It quotes stderr, with anything that was printed as the
/// value masked.
fn failure(program: &str, what: &str, child: &Child, printed: &[u8]) -> Diagnostic {
    let mut sensitive = Sensitive::default();
    sensitive.secret(&String::from_utf8_lossy(printed));
    let stderr = sensitive.finish().mask(&child.stderr()).into_owned();
    let why = Diagnostic::new(format!("`{program}` {what}"));
    let why = if stderr.trim().is_empty() { why } else { why.cause(stderr) };
    why.hint("run it in a terminal to see why; it stands under `kitbag.secrets`")
}
