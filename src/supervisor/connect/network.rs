//! Connects to a toolkit at an address. That is either a remote server, or a process that kitbag
//! spawns and that listens on a port.

use std::sync::Arc;
use std::time::Duration;

use futures_util::TryFutureExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep};

use super::connector::{Connected, Connector};
use super::era;
use crate::Diagnostic;
use crate::harness::{Remote, Transport};
use crate::install::Prepared;
use crate::mcp::{Era, Line, LineReader};
use crate::supervisor::binding::Binding;
use crate::supervisor::machine::InstanceKey;
use crate::upstream::oauth::migrate_login;
use crate::upstream::transport::{HttpTransport, RemoteServer, SseTransport};
use crate::upstream::{EraChoice, HandshakeFailure, RequestFailure};
use crate::util::blocking::unblock;
use crate::util::timeout::{sleep_until_expired, timeout_at};

const PORT_POLL: Duration = Duration::from_millis(20);

pub async fn spawn_and_connect(
    connector: &Connector<'_>,
    binding: &Binding,
    remote: &Remote,
    prepared: &Prepared,
    deadline: Instant,
) -> Result<Connected, RequestFailure> {
    let (mut process, stdin, stdout) = connector.spawn(binding.command(&prepared.command)).await?;
    process.unused_stdin = Some(stdin);
    let log = connector.version.log.clone();
    let limit = connector.context.directory.options().limits.message_bytes;
    process.spawn_io(async move {
        let mut lines = LineReader::new(stdout, limit);
        while let Ok(Some(Line::Whole(line) | Line::Oversized(line))) = lines.next().await {
            log.line(&line);
        }
    });
    let connecting = async {
        until_listening(&binding.remote(remote).url).await;
        connect(connector, binding, remote, deadline).await
    };
    let child = &process.child;
    let spec = &connector.version.spec;
    let connected = tokio::select! {
        biased;
        exit = child.exited() => return Err(RequestFailure::Lost(prepared.explain(spec, &exit))),
        () = sleep_until_expired(deadline) => return Err(connector.timed_out(&child.stderr())),
        connected = connecting => connected?,
    };
    Ok(Connected { process: Some(process), ..connected })
}

pub async fn connect(
    connector: &Connector<'_>,
    binding: &Binding,
    remote: &Remote,
    deadline: Instant,
) -> Result<Connected, RequestFailure> {
    take_over_old_login(connector).await.map_err(RequestFailure::Lost)?;
    let try_one = |transport, choice| async move {
        let failed = |failure| HandshakeFailure { era: Era::Legacy, failure };
        let spec = &connector.version.spec;
        let dirs = &connector.context.dirs;
        let renewal = binding.renewal(remote, connector.context);
        let server = RemoteServer::new(spec, &binding.remote(remote), renewal, dirs);
        let server = server.map_err(|why| failed(RequestFailure::Lost(why)))?;
        let (link, staleness) = match transport {
            Transport::Sse => connector.link(Arc::new(SseTransport::new(server))),
            Transport::Http => connector.link(Arc::new(HttpTransport::new(server))),
        };
        let connected = timeout_at(deadline, connector.handshake(link, staleness, choice)).await;
        connected.unwrap_or_else(|_| Err(failed(connector.timed_out(""))))
    };
    let sse_era = EraChoice::Only(era::pinned(connector).unwrap_or(Era::Legacy));
    let over_sse = || try_one(Transport::Sse, sse_era).map_err(|it| it.failure);
    if remote.transport == Some(Transport::Sse) {
        return over_sse().await;
    }
    let connected = match era::try_each(connector, |choice| try_one(Transport::Http, choice)).await
    {
        Err(failure @ RequestFailure::Status(400 | 404 | 405, _)) if remote.transport.is_none() => {
            return over_sse().await.map_err(|other| {
                if let RequestFailure::Status(..) = other { failure } else { other }
            });
        }
        connected => connected?,
    };
    // A legacy connection with no session cannot carry questions, so it adds nothing to the modern
    // one.
    if connector.key == InstanceKey::Era(Era::Legacy)
        && !connected.connection.carries_server_requests()
    {
        connector.toolkit.note_lack_of_other_era();
        return Err(RequestFailure::Lost(Diagnostic::new("it keeps no legacy sessions")));
    }
    Ok(connected)
}

/// Migrates a login that release 0.1.0 stored. That cannot be done earlier, because a login is
/// found by its address, which may come from a secret's command.
async fn take_over_old_login(connector: &Connector<'_>) -> Result<(), Diagnostic> {
    let context = connector.context.clone();
    let spec = connector.version.spec.clone();
    unblock(move || {
        let served: Vec<_> = context.directory.plan().plan.specs().cloned().collect();
        migrate_login(&context.dirs, &spec, &served)
    })
    .await
}

async fn until_listening(url: &str) {
    let Ok(url) = url::Url::parse(url) else { return };
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();
    while TcpStream::connect(format!("{host}:{port}")).await.is_err() {
        sleep(PORT_POLL).await;
    }
}
