//! Judges a toolkit as strict clients would, for `kitbag check`. kitbag itself makes allowances for
//! most of what this reports. The toolkit runs as a trial, on throw-away copies of its data.
//!
//! Start at [`check_toolkit`] below. `lists.rs` judges the lists, `strays.rs` the output that is no
//! proper message, `examples.rs` makes the entry's calls, and `result.rs` judges their results.

mod examples;
mod lists;
mod report;
mod result;
mod strays;

use std::sync::Arc;
use std::time::Duration;

pub use report::{CheckFinding, CheckReport};

use crate::Diagnostic;
use crate::audit::Mask;
use crate::harness::{Entry, Plan, Spec, Verdict, check_start};
use crate::supervisor::{Trial, is_exclusive};
use crate::upstream::Stray;
use crate::util::blocking::unblock;
use crate::util::dirs::Dirs;
use examples::ExampleRunner;

/// How long a server may take to exit once its input has ended.
const EXIT_WAIT: Duration = Duration::from_secs(5);

/// Checks the toolkit of one of the plan's entries. `has_host` says whether a running host may
/// start it too.
pub async fn check_toolkit(dirs: &Dirs, plan: &Plan, entry: &Entry, has_host: bool) -> CheckReport {
    let mut report = CheckReport::new(&entry.name, Mask::of_plan(plan));
    for warning in &entry.warnings {
        report.warning(Diagnostic::new(warning));
    }
    let checked = match runnable_spec(entry, has_host) {
        Ok(spec) => install_and_judge(dirs, plan, spec, &mut report).await,
        Err(why) => Err(why),
    };
    if let Err(why) = checked {
        report.error(why);
    }
    report
}

fn runnable_spec(entry: &Entry, has_host: bool) -> Result<&Arc<Spec>, Diagnostic> {
    let not_started = |why: &str| Diagnostic::new(format!("it was not started, since {why}"));
    match &entry.verdict {
        // On a fixed port, the examples would even reach the host's own process.
        Verdict::Run(spec) if has_host && is_exclusive(spec) => {
            Err(not_started("it cannot run twice, and a host is running")
                .hint("close the agents that use it, or run `kitbag stop`"))
        }
        Verdict::Run(spec) => Ok(spec),
        Verdict::Broken(why) => Err(why.clone().within("it cannot be used")),
        Verdict::Untrusted => {
            Err(not_started("its project is untrusted").hint("run `kitbag trust`"))
        }
        Verdict::Disabled => Err(not_started("it is disabled")
            .hint(format!("run `kitbag enable {}`", shell_words::quote(&entry.name)))),
        Verdict::Shadowed => Err(not_started("another toolkit has its name")),
    }
}

async fn install_and_judge(
    dirs: &Dirs,
    plan: &Plan,
    spec: &Arc<Spec>,
    report: &mut CheckReport,
) -> Result<(), Diagnostic> {
    check_trust(dirs, spec).await?;
    let trial = Trial::install(dirs, plan, spec.clone()).await?;
    // An install takes long enough for a `git pull` to come in between.
    let mut judged = check_trust(dirs, spec).await;
    if judged.is_ok() {
        let strays = strays::watch(trial.tap());
        judged = judge(&trial, spec, report).await;
        trial.wait_for_exit().await;
        strays::judge(&strays, spec, report);
    }
    unblock(move || trial.discard()).await;
    judged
}

async fn check_trust(dirs: &Dirs, spec: &Arc<Spec>) -> Result<(), Diagnostic> {
    let dirs = dirs.clone();
    let spec = spec.clone();
    unblock(move || check_start(&spec, &dirs)).await.map_err(|why| why.within("it waits for trust"))
}

async fn judge(
    trial: &Trial,
    spec: &Arc<Spec>,
    report: &mut CheckReport,
) -> Result<(), Diagnostic> {
    let pages = lists::watch(trial.tap());
    // An error with no id is no such sign yet, since a legacy server may refuse `server/discover` so.
    let signs = &[Stray::WrongId];
    let run = strays::unless_misanswered(trial.tap(), signs, "its start", trial.run()).await?;
    lists::judge(spec, run.listing(), &pages, report);
    report.tools = run.listing().tools.len();
    match &spec.examples {
        Ok(examples) => {
            report.hide(&examples.secrets);
            let runner = ExampleRunner::new(trial, &run, spec);
            runner.run_all(&examples.list, report).await;
        }
        Err(why) => report.error(why.clone()),
    }
    if run.outlives_its_input(EXIT_WAIT).await {
        let seconds = EXIT_WAIT.as_secs();
        let why = format!("it did not exit within {seconds} s of the end of its input");
        report.error(Diagnostic::new(why).hint(
            "stop its timers and threads when stdin closes, or it outlives the clients that start it",
        ));
    }
    Ok(())
}
