//! Attending to a request while a host works on it. Its progress and log messages go to stderr,
//! and its questions to the person at the terminal.

use std::io::IsTerminal;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use indicatif::ProgressBar;
use serde_json::json;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::questions;
use crate::Diagnostic;
use crate::cli::host_access::access::HostAccess;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::{output, prompt};
use crate::endpoint::control;
use crate::mcp::caller::{Caller, Channel, Logging};
use crate::mcp::{Era, Json, Notification, Object, Reply, Request, RpcError, protocol};
use crate::platform::terminal;
use crate::supervisor::{EditedToolkit, PrimaryClient};
use crate::upstream::ClientIdentity;

const ELICITATION: Json = Json::literal(r#"{"form":{},"url":{}}"#);
const CANCELLATION_WAIT: Duration = Duration::from_secs(2);

/// What a toolkit sends while a request is in flight.
enum FromToolkit {
    Notice(Notification),
    Question(Request, oneshot::Sender<Object>),
}

/// Queues what a toolkit sends, so that nothing is printed across an open question.
struct TerminalChannel(mpsc::UnboundedSender<FromToolkit>);

impl Channel for TerminalChannel {
    fn notify(&self, notification: Notification) {
        let _ = self.0.send(FromToolkit::Notice(notification));
    }

    fn ask(&self, question: Request) -> BoxFuture<'static, Reply> {
        let (asker, answer) = oneshot::channel();
        let _ = self.0.send(FromToolkit::Question(question, asker));
        Box::pin(answer.map(|answer| answer.map_err(|_| RpcError::internal("it was not answered"))))
    }
}

/// Tells the host what this command can answer. This must come before any toolkit is started.
pub async fn introduce(access: &HostAccess) -> Result<(), Diagnostic> {
    if prompt::is_possible()
        && let Some(supervisor) = access.own_supervisor()
    {
        let mut identity = ClientIdentity::default();
        let usual = identity.capabilities.object().unwrap_or_default();
        identity.capabilities = usual.with("elicitation", ELICITATION).into();
        // A tool that can ask only in the modern era is called again there by itself. One that can
        // ask only in the legacy era would fail once, and this host serves just one call.
        supervisor.introduce(PrimaryClient { era: Era::Legacy, identity, owner: None });
    }
    let params = Object::default().with("capabilities", capabilities());
    access.client.request(Request::new(control::INTRODUCE, params), None).await?;
    Ok(())
}

fn capabilities() -> Json {
    if !prompt::is_possible() {
        return Json::EMPTY;
    }
    Object::default().with("elicitation", ELICITATION).into()
}

/// Sends a request, and gives its result or the host's error. The outer error says that the person
/// has cancelled it. `subject` names the request to them.
pub async fn request(
    access: &HostAccess,
    subject: &str,
    request: Request,
) -> Result<Result<Object, Diagnostic>, Diagnostic> {
    let cancelled = || Diagnostic::new(format!("{subject} was cancelled"));
    if !prompt::is_possible() {
        return attend(access, subject, request).await.ok_or_else(cancelled);
    }
    let mut interrupts = Interrupts::all()?;
    terminal::leave_signals_to_command();
    if let Ok(Some(reply)) = interrupts.unless(attend(access, subject, request)).await {
        return Ok(reply);
    }
    terminal::abandon_prompt();
    // Once the host has answered a later request, it has passed the cancellation on.
    let _ = timeout(CANCELLATION_WAIT, access.overview()).await;
    Err(cancelled())
}

/// Gives `None` if a question is broken off, as by Ctrl-C.
async fn attend(
    access: &HostAccess,
    subject: &str,
    request: Request,
) -> Option<Result<Object, Diagnostic>> {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let caller = Arc::new(Caller {
        capabilities: capabilities(),
        logging: Logging::Unset,
        ..Caller::clone(&Caller::local(Arc::new(TerminalChannel(sender))))
    });
    let mut screen = NoticeScreen::default();
    let attending = async {
        while let Some(message) = access.showing_progress(messages.recv()).await {
            match message {
                FromToolkit::Notice(notice) => screen.show(&notice),
                FromToolkit::Question(question, asker) => {
                    screen.clear();
                    if put_to_person(subject, &question, asker).await.is_err() {
                        return;
                    }
                }
            }
        }
        std::future::pending().await
    };
    let reply = tokio::select! {
        reply = access.client.request(request, Some(&caller)) => reply,
        () = attending => return None,
    };
    terminal::abandon_prompt();
    while let Ok(message) = messages.try_recv() {
        if let FromToolkit::Notice(notice) = message {
            screen.show(&notice);
        }
    }
    Some(reply)
}

async fn put_to_person(
    subject: &str,
    question: &Request,
    mut asker: oneshot::Sender<Object>,
) -> Result<(), Diagnostic> {
    if asker.is_closed() {
        return Ok(());
    }
    let answer = tokio::select! {
        answer = questions::answer(subject, question) => answer?,
        () = asker.closed() => {
            output::note("\nThe question has been withdrawn.");
            return Ok(());
        }
    };
    let _ = asker.send(answer);
    Ok(())
}

/// Asks for progress in the parameters of a request.
pub fn with_progress(mut params: Object) -> Object {
    params.edit_meta(|meta| meta.set(protocol::PROGRESS_TOKEN, 0));
    params
}

/// Returns the toolkits whose source is newer than what a running host runs: those that could have
/// the tool or prompt `name`, or else any. The command's own host has only just read their source.
pub async fn edited_toolkits(access: &HostAccess, name: Option<&str>) -> Vec<EditedToolkit> {
    if access.own_supervisor().is_some() {
        return Vec::new();
    }
    let asked = access.client.ask(control::EDITED, Object::of(&json!({"name": name})));
    asked.await.map(|control::EditedToolkits { toolkits }| toolkits).unwrap_or_default()
}

pub async fn warn_of_edits(access: &HostAccess, name: Option<&str>) {
    for edited in edited_toolkits(access, name).await {
        output::warning(&format!("{}: {edited}", edited.name));
    }
}

/// Shows progress and log messages. On a terminal, progress takes one line that is redrawn.
#[derive(Default)]
struct NoticeScreen {
    progress: Option<ProgressBar>,
}

impl NoticeScreen {
    fn show(&mut self, Notification { method, params }: &Notification) {
        if method == protocol::LOG {
            self.clear();
            output::note(&log_line(params));
        } else if method == protocol::PROGRESS && std::io::stderr().is_terminal() {
            let bar = self.progress.get_or_insert_with(ProgressBar::new_spinner);
            bar.set_message(output::clean(&progress_line(params)));
        } else if method == protocol::PROGRESS {
            output::note(&format!("progress: {}", progress_line(params)));
        }
    }

    fn clear(&mut self) {
        if let Some(bar) = self.progress.take() {
            bar.finish_and_clear();
        }
    }
}

impl Drop for NoticeScreen {
    fn drop(&mut self) {
        self.clear();
    }
}

fn progress_line(params: &Object) -> String {
    let numbers = ["progress", "total"].into_iter().filter_map(|key| params.get(key));
    let numbers = Vec::from_iter(numbers.map(Json::text)).join("/");
    format!("{numbers} {}", params.str("message").unwrap_or_default()).trim_end().to_owned()
}

fn log_line(params: &Object) -> String {
    let data = params.get("data").cloned().unwrap_or(Json::NULL);
    let text = data.as_str().unwrap_or(data.text().into());
    let level = params.str("level").unwrap_or("info".into());
    match params.str("logger") {
        Some(logger) => format!("[{level}] {logger}: {text}"),
        None => format!("[{level}] {text}"),
    }
}
