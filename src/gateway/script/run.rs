//! The host's side of one script: it starts the engine, and answers it until it ends.

use futures_util::future::BoxFuture;
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::json;
use tokio::process::ChildStdout;

use super::inner_calls::{InnerCalls, ScriptHost};
use super::report::{ScriptFailure, ScriptReport};
use crate::gateway::call::Call;
use crate::harness::Limits;
use crate::mcp::{Json, Line, LineReader, Object, Outbox, Refused, protocol};

/// Runs a script with its `args`, and returns its tool result. Dropping the future kills the engine, and cancels
/// the script's calls.
pub async fn run(host: &dyn ScriptHost, call: &Call<'_>, script: &str, args: &Json) -> Object {
    let token = call.request.params.meta(protocol::PROGRESS_TOKEN).filter(|it| !it.is_null());
    let calls = InnerCalls::new(host, call.caller, token);
    let limits = host.toolkits().options().limits;
    let mut report = ScriptReport::default();
    let run = async {
        let (mut engine, input, output) =
            host.engines().start().await.map_err(ScriptFailure::new)?;
        let outbox = Outbox::new(limits.script_bytes);
        let seconds = limits.script_time.as_secs_f64();
        let bytes = limits.script_bytes;
        let job =
            json!({"script": script, "args": args.text(), "seconds": seconds, "bytes": bytes});
        outbox.force_send_line(job.to_string().as_bytes());
        let writing = async {
            // If writing fails, the engine has ended, and its output says why.
            let _ = outbox.write_to(input).await;
            std::future::pending().await
        };
        let running = Running {
            calls: &calls,
            limits,
            report: &mut report,
            outbox: &outbox,
            pending: FuturesUnordered::new(),
            requests: 0,
            held_bytes: 0,
        };
        let returned = tokio::select! {
            returned = running.serve(output) => returned?,
            never = writing => never,
        };
        let Some(returned) = returned else {
            let status = engine.process.wait().await.map_err(ScriptFailure::new)?;
            return Err(ScriptFailure::new(format!("its engine ended unexpectedly ({status})")));
        };
        Ok(returned)
    };
    let ending = call.approval_wait.around_script(run).await;
    report.into_result(script, ending)
}

struct Running<'a> {
    calls: &'a InnerCalls<'a>,
    limits: Limits,
    report: &'a mut ScriptReport,
    outbox: &'a Outbox,
    pending: FuturesUnordered<BoxFuture<'a, Answer>>,
    /// The number of calls and searches that the script has asked for.
    requests: usize,
    /// The size of the pending requests. The host holds them for the script, so they count against
    /// its memory limit.
    held_bytes: usize,
}

struct Answer {
    id: Json,
    /// The call's number in the report. A search has none.
    number: Option<usize>,
    request_bytes: usize,
    value: Result<Json, String>,
}

impl Running<'_> {
    /// Answers the engine's requests until the script ends, and returns what it returned. Returns
    /// `None` if the engine ended without reporting anything.
    async fn serve(mut self, output: ChildStdout) -> Result<Option<String>, ScriptFailure> {
        let mut lines = LineReader::new(output, self.limits.message_bytes);
        loop {
            let line = tokio::select! {
                biased;
                Some(answer) = self.pending.next() => {
                    self.deliver(answer)?;
                    continue;
                }
                line = lines.next() => line.map_err(ScriptFailure::new)?,
            };
            let message = match line {
                Some(Line::Whole(line)) => Json::parse(line, self.limits.nesting),
                Some(Line::Oversized(_)) => return Err(self.exceeded("messageBytes")),
                None => return Ok(None),
            };
            let message = message.map_err(ScriptFailure::new)?.object().unwrap_or_default();
            let line = message.get("line").and_then(|line| line.decode().ok());
            if let Some(returned) = message.str("returned") {
                return Ok(Some(returned.into()));
            } else if let Some(reason) = message.str("failed") {
                return Err(ScriptFailure { line, ..ScriptFailure::new(reason) });
            } else if let Some(limit) = message.str("exceeded") {
                let is_line_exact = limit != "scriptTime";
                return Err(ScriptFailure { line, is_line_exact, ..self.exceeded(&limit) });
            } else if let Some(text) = message.str("log") {
                self.report.log.push(text.into());
            } else {
                self.begin(message).map_err(|failure| ScriptFailure { line, ..failure })?;
            }
            // Buffered lines arrive without a wait, so this yields now and then to let other calls
            // run.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn begin(&mut self, request: Object) -> Result<(), ScriptFailure> {
        let request_bytes = request.size();
        self.requests += 1;
        self.held_bytes += request_bytes;
        if self.requests > self.limits.script_calls {
            return Err(self.exceeded("scriptCalls"));
        }
        if self.held_bytes > self.limits.script_bytes {
            return Err(self.exceeded("scriptBytes"));
        }
        let id = request.get("id").cloned().unwrap_or(Json::NULL);
        let arguments = request.get("arguments").cloned().unwrap_or(Json::NULL);
        let number = request.str("call").map(|name| self.report.begin_call(&name, &arguments));
        let calls = self.calls;
        self.pending.push(Box::pin(async move {
            let value = match request.str("call") {
                Some(name) => calls.call(&name, arguments).await,
                None => {
                    let limit = request.get("limit").and_then(|limit| limit.decode().ok());
                    Ok(calls.search(&request.str("search").unwrap_or_default(), limit).await)
                }
            };
            Answer { id, number, request_bytes, value }
        }));
        Ok(())
    }

    fn deliver(&mut self, answer: Answer) -> Result<(), ScriptFailure> {
        self.held_bytes -= answer.request_bytes;
        if let Some(number) = answer.number {
            self.report.end_call(number, answer.value.is_ok());
        }
        let line = Object::default().with("id", answer.id);
        let line = Json::from(match answer.value {
            Ok(value) => line.with("value", value),
            Err(error) => line.with("error", &*error),
        });
        match self.outbox.send_with(|out| out.extend([line.bytes(), b"\n"].concat())) {
            Err(Refused::Backlog(_)) => Err(self.exceeded("scriptBytes")),
            Ok(()) | Err(Refused::Closed) => Ok(()),
        }
    }

    fn exceeded(&self, key: &str) -> ScriptFailure {
        let Limits { script_time, script_bytes, script_calls, message_bytes, .. } = self.limits;
        let what = match key {
            "scriptTime" => format!("computed for more than {script_time:?}"),
            "scriptBytes" => format!("needed more than {script_bytes} bytes of memory"),
            "scriptCalls" => format!("tried to make more than {script_calls} calls"),
            _ => format!("sent or returned more than {message_bytes} bytes at once"),
        };
        ScriptFailure::new(format!("it {what}, the limit `kitbag.limits.{key}`"))
    }
}
