//! Judges the output that strays from the protocol: lines that are no messages, and wrong ids.

use std::sync::Arc;
use std::time::Duration;

use super::CheckReport;
use crate::Diagnostic;
use crate::harness::Spec;
use crate::mcp::Malformed;
use crate::upstream::{Passage, Stray, Tap, TapWatcher};
use crate::util::timeout::sleep_until_expired;

/// Only the first line of each kind is quoted, so few need to be kept.
const KEPT_BYTES: usize = 1 << 20;
/// After an answer that belongs to no request, the proper one gets this long to come.
const ANSWER_WAIT: Duration = Duration::from_secs(3);
const ID_HINT: &str = "answer each request once, with its `id` exactly as it came";

/// Watches for each kind of fault separately, so that a flood of one kind hides no other.
pub fn watch(tap: &Tap) -> Vec<Arc<TapWatcher>> {
    let kinds: [fn(&Stray) -> bool; 4] = [
        |stray| matches!(stray, Stray::Unreadable(_) | Stray::TextBeforeMessage),
        |stray| *stray == Stray::WrongId,
        |stray| *stray == Stray::IdAsText,
        |stray| *stray == Stray::ErrorWithoutId,
    ];
    let watch_for = |is_of_kind: fn(&Stray) -> bool| {
        tap.watch(KEPT_BYTES, move |passage| passage.stray.as_ref().is_some_and(is_of_kind))
    };
    kinds.map(watch_for).into()
}

/// Reports the first line that each watcher has seen.
pub fn judge(watchers: &[Arc<TapWatcher>], spec: &Spec, report: &mut CheckReport) {
    report.hide(&spec.secrets);
    for watcher in watchers {
        let backlog = watcher.take();
        if let Some(first) = backlog.passages.front() {
            let count = backlog.passages.len() as u64 + backlog.lost;
            judge_line(first, count, report);
        }
    }
}

fn judge_line(line: &Passage, count: u64, report: &mut CheckReport) {
    let Some(stray) = &line.stray else { return };
    let quote = report.quote(&String::from_utf8_lossy(&line.bytes));
    let times = if count > 1 { format!(" ({count} times)") } else { String::new() };
    let finding =
        |what: &str, hint: &str| Diagnostic::new(format!("{what}{times}: {quote}")).hint(hint);
    match stray {
        Stray::Unreadable(why @ (Malformed::TooLarge(_) | Malformed::TooDeep(_))) => {
            report.error(Diagnostic::new(format!("a message was refused: {why}")));
        }
        Stray::Unreadable(Malformed::NotRpc { why, .. }) if quote.contains("\"id\"") => {
            report.error(finding("it sent a message that is not valid JSON-RPC", why));
        }
        Stray::Unreadable(_) | Stray::TextBeforeMessage if line.spec.remote.is_some() => {
            let hint = "each answer and each event must hold one JSON-RPC message";
            report.error(finding("it sent stray output that is no message", hint));
        }
        Stray::Unreadable(_) | Stray::TextBeforeMessage => {
            let hint = "stdout carries the protocol, so write everything else to stderr";
            report.error(finding("it wrote stray output to stdout that is no message", hint));
        }
        Stray::WrongId => report.error(finding("it answered with a wrong id", ID_HINT)),
        Stray::IdAsText => {
            report.error(finding("it answered with a wrong id, a text for a number", ID_HINT));
        }
        Stray::ErrorWithoutId => report.warning(finding("it sent an error with no id", ID_HINT)),
    }
}

/// Runs `work`, but gives it up soon after one of the `signs` that its answer has gone astray. It
/// would otherwise wait for its whole time limit, which is minutes. `subject` names it in the error.
pub async fn unless_misanswered<T>(
    tap: &Tap,
    signs: &'static [Stray],
    subject: &str,
    work: impl Future<Output = Result<T, Diagnostic>>,
) -> Result<T, Diagnostic> {
    let wrong_ids =
        tap.watch(1, move |passage| passage.stray.as_ref().is_some_and(|it| signs.contains(it)));
    let misanswered = async {
        wrong_ids.next().await;
        sleep_until_expired(tokio::time::Instant::now() + ANSWER_WAIT).await;
    };
    tokio::select! {
        biased;
        outcome = work => outcome,
        () = misanswered => {
            Err(Diagnostic::new(format!("{subject} got no answer with the right id")).hint(ID_HINT))
        }
    }
}
