//! The process that runs one script in QuickJS, which has no files, network or processes.

use std::cell::Cell;
use std::io::{self, Write};
use std::process::{ExitCode, exit};
use std::sync::OnceLock;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rquickjs::context::EvalOptions;
use rquickjs::promise::MaybePromise;
use rquickjs::{Context, Ctx, Exception, Function, Module, Object, Runtime, Value};
use serde::Deserialize;
use serde_json::json;

use super::allocator::LimitedAllocator;
use crate::platform::process::Parent;

/// The file name that the script has in stack traces.
const FILE: &str = "script";
/// The stack size of the script's thread. The script may use half, and the rest is a margin for
/// QuickJS and for Rust.
const STACK_BYTES: usize = 8 << 20;
const LOG_BYTES: usize = 16 << 10;
/// A script that goes on for this long past a limit is ended from outside, with no line number.
/// QuickJS can be interrupted only between steps, and one step, such as a search in a huge string,
/// can take hours.
const GRACE: Duration = Duration::from_millis(500);
const WATCH_INTERVAL: Duration = Duration::from_millis(50);

/// The name of the limit that the script has passed, if any. From then on its calls are not sent,
/// and its result is discarded.
static EXCEEDED: OnceLock<&str> = OnceLock::new();
static CLOCK: Mutex<Clock> = Mutex::new(Clock { spent: Duration::ZERO, running_since: None });

/// Counts the script's time, but not its waits for the host.
struct Clock {
    spent: Duration,
    running_since: Option<Instant>,
}

impl Clock {
    fn total(&self) -> Duration {
        self.spent + self.running_since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    fn set_running(&mut self, is_running: bool) {
        *self = Self { spent: self.total(), running_since: is_running.then(Instant::now) };
    }
}

#[derive(Deserialize)]
struct Job {
    script: String,
    /// The JSON text of the script's `args`. The prelude parses it, so that no number is rounded.
    args: String,
    seconds: f64,
    bytes: usize,
}

/// Watches the clock and the host, while another thread runs the script and ends the process.
pub fn main() -> ExitCode {
    let host = Parent::of_this_process();
    let Ok(job) = serde_json::from_str::<Job>(&receive()) else { return ExitCode::FAILURE };
    let time = Duration::try_from_secs_f64(job.seconds).unwrap_or(Duration::MAX);
    let work =
        move || finish(run(&job).unwrap_or_else(|error| json!({"failed": error.to_string()})));
    let Ok(worker) = thread::Builder::new().stack_size(STACK_BYTES).spawn(work) else {
        return ExitCode::FAILURE;
    };
    while host.is_alive() && !worker.is_finished() {
        thread::sleep(WATCH_INTERVAL);
        if CLOCK.lock().total() > time || EXCEEDED.get().is_some() {
            let _ = EXCEEDED.set("scriptTime");
            thread::sleep(GRACE);
            finish(json!({}));
        }
    }
    ExitCode::FAILURE
}

/// Runs the script, and ends the process with its result. This returns only if QuickJS could not be
/// set up.
fn run(job: &Job) -> rquickjs::Result<serde_json::Value> {
    let allocator = LimitedAllocator::new(job.bytes, || {
        let _ = EXCEEDED.set("scriptBytes");
    });
    let runtime = Runtime::new_with_alloc(allocator)?;
    runtime.set_max_stack_size(STACK_BYTES / 2);
    runtime.set_interrupt_handler(Some(Box::new(|| EXCEEDED.get().is_some())));
    // The process exits inside this closure, since freeing a large heap first would only take time.
    Context::full(&runtime)?.with(|ctx| {
        // The wrapper starts on the script's first line, so that line numbers stay the same.
        let source = format!("(async () => {{{}\n}})()", job.script);
        if let Some(failure) = find_long_literal(&ctx, &source)? {
            finish(failure);
        }
        let prelude = install_prelude(&ctx, &job.args)?;
        let show = |value| prelude.get::<_, Function>("show")?.call::<_, String>((value,));
        finish(match evaluate(&ctx, &prelude, source).and_then(show) {
            Ok(text) => json!({"returned": text}),
            Err(rquickjs::Error::Exception) => {
                let thrown = ctx.catch();
                let line = line_of(&thrown);
                json!({"failed": show(thrown).unwrap_or("it threw".into()), "line": line})
            }
            Err(error) => json!({"failed": error.to_string()}),
        })
    })
}

/// Looks for an integer in the script that JavaScript would round, and returns the failure to
/// report for it.
fn find_long_literal(ctx: &Ctx<'_>, source: &str) -> rquickjs::Result<Option<serde_json::Value>> {
    let (module, _) =
        Module::declare(ctx.clone(), "literals", include_str!("literals.js"))?.eval()?;
    let found: Option<Object> = module.get::<_, Function>("findLongLiteral")?.call((source,))?;
    let Some(found) = found else { return Ok(None) };
    let why: String = found.get("why")?;
    let line: usize = found.get("line")?;
    Ok(Some(json!({"failed": why, "line": line})))
}

/// Evaluates `prelude.js`, which defines the script's globals, and returns the functions through
/// which Rust drives it.
fn install_prelude<'js>(ctx: &Ctx<'js>, args: &str) -> rquickjs::Result<Object<'js>> {
    let request = |line: String| {
        if EXCEEDED.get().is_none() {
            send(&line);
        }
    };
    let room = Cell::new(LOG_BYTES);
    let log = move |text: String| {
        let left = room.get();
        room.set(left.saturating_sub(text.len() + 1));
        if left > 0 {
            let ending = if room.get() == 0 { "… (the log is full)" } else { "" };
            let text = text[..text.floor_char_boundary(left)].to_owned() + ending;
            send(&json!({"log": text}).to_string());
        }
    };
    let (module, _) =
        Module::declare(ctx.clone(), "prelude", include_str!("prelude.js"))?.eval()?;
    let request = Function::new(ctx.clone(), request)?;
    let log = Function::new(ctx.clone(), log)?;
    module.get::<_, Function>("install")?.call((request, log, args))
}

/// Runs the script, and feeds it the host's answers until it has returned or thrown.
fn evaluate<'js>(
    ctx: &Ctx<'js>,
    prelude: &Object<'js>,
    source: String,
) -> rquickjs::Result<Value<'js>> {
    let mut options = EvalOptions::default();
    options.strict = false;
    options.filename = Some(FILE.into());
    let result: MaybePromise = ctx.eval_with_options(source, options)?;
    loop {
        if let Err(failed) = ctx.drain_jobs() {
            return Err(ctx.throw(failed.into_value(ctx)?));
        }
        if let Some(result) = result.result() {
            return result;
        }
        let is_waiting = || prelude.get::<_, Function>("isWaiting")?.call::<_, bool>(());
        if EXCEEDED.get().is_some() || !is_waiting()? {
            let why = "it awaits a promise that nothing will settle";
            return Err(Exception::throw_message(ctx, why));
        }
        prelude.get::<_, Function>("settle")?.call::<_, ()>((receive(),))?;
    }
}

/// Returns the innermost line of the script that is in an error's stack trace.
fn line_of(thrown: &Value<'_>) -> Option<usize> {
    let stack = thrown.as_exception()?.stack()?;
    let (_, place) = stack.split_once(&format!("{FILE}:"))?;
    place.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

/// Reads a line from the host, with the script's clock stopped. Exits if the host has gone.
fn receive() -> String {
    let mut line = String::new();
    CLOCK.lock().set_running(false);
    if !matches!(io::stdin().read_line(&mut line), Ok(1..)) {
        exit(1);
    }
    CLOCK.lock().set_running(true);
    line
}

fn send(line: &str) {
    if writeln!(io::stdout().lock(), "{line}").is_err() {
        exit(1);
    }
}

/// Sends the last line and exits. If a limit has been passed, that is reported instead of `last`.
fn finish(last: serde_json::Value) -> ! {
    let exceeded = EXCEEDED.get().map(|limit| json!({"exceeded": limit, "line": last["line"]}));
    send(&exceeded.unwrap_or(last).to_string());
    exit(0)
}
