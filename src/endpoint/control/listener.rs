//! The control socket, on which the command line and shared clients reach a running host.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, io};

use parking_lot::Mutex;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use crate::endpoint::Endpoint;
use crate::endpoint::control::{self, admission, paths};
use crate::endpoint::peer::Role;
use crate::endpoint::stream::Stream;
use crate::mcp::caller::View;
use crate::mcp::{Json, Line, LineReader, Message, Notification, Object, RpcError};
use crate::platform::local_socket::{LocalListener, LocalStream};
use crate::util::blocking::unblock;
use crate::util::signer::random_key;

/// A failed `accept` mostly means that descriptors have run out, so the next one waits this long.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How often a host checks that its socket has not been deleted.
const RECHECK: Duration = Duration::from_secs(1);

pub struct ControlListener {
    listeners: Arc<Listeners>,
    _rebinding: AbortOnDropHandle<()>,
}

/// The sockets on which one host listens.
struct Listeners {
    endpoint: Arc<Endpoint>,
    nonce: String,
    bound: Mutex<Vec<Bound>>,
    agents: Arc<AttachedAgents>,
}

/// One listening socket. Its file is removed when this is dropped.
struct Bound {
    path: PathBuf,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct AttachedAgents {
    /// Each attached agent holds a receiver, so the channel is closed exactly when none is
    /// attached.
    present: watch::Sender<()>,
    arrived: Notify,
    has_had_any: AtomicBool,
}

impl ControlListener {
    pub fn open(endpoint: &Arc<Endpoint>) -> io::Result<Self> {
        let listeners = Arc::new(Listeners {
            endpoint: endpoint.clone(),
            nonce: random_key(),
            bound: Mutex::default(),
            agents: Arc::default(),
        });
        listeners.bind_missing()?;
        let rebinding = tokio::spawn(listeners.clone().keep_bound());
        Ok(Self { listeners, _rebinding: AbortOnDropHandle::new(rebinding) })
    }

    /// Listens only while a call waits for approval, until the handle is dropped. This is for the
    /// host inside a command or a program, which `kitbag approve` must reach and no other command
    /// should use.
    pub fn open_while_calls_wait(endpoint: &Arc<Endpoint>) -> AbortOnDropHandle<()> {
        endpoint.is_transient.store(true, Ordering::Relaxed);
        let endpoint = endpoint.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                endpoint.gateway.approvals.until_any_waits(true).await;
                let listening = Self::open(&endpoint);
                if let Err(error) = &listening {
                    tracing::warn!("`kitbag approve` cannot reach this host: {error}");
                }
                endpoint.gateway.approvals.until_any_waits(false).await;
            }
        }))
    }

    /// Returns once no shared client has been attached for `linger`.
    pub async fn until_unused(&self, linger: impl Fn() -> Duration) {
        loop {
            self.listeners.agents.present.closed().await;
            let arrived = self.listeners.agents.arrived.notified();
            if tokio::time::timeout(linger(), arrived).await.is_err() {
                return;
            }
        }
    }
}

impl Listeners {
    /// Binds again when a socket is deleted, or when the host's harnesses change, which changes the
    /// socket's name.
    async fn keep_bound(self: Arc<Self>) {
        let directory = self.endpoint.gateway.toolkits.directory();
        let mut changes = directory.changes();
        let mut roots = directory.plan().roots.clone();
        loop {
            let moved = changes.wait_for(|()| directory.plan().roots != roots);
            let has_moved = tokio::time::timeout(RECHECK, moved).await.is_ok();
            roots.clone_from(&directory.plan().roots);
            let paths: Vec<_> = self.bound.lock().iter().map(|it| it.path.clone()).collect();
            let is_lost = move || paths.is_empty() || paths.iter().any(|path| !path.exists());
            if has_moved || unblock(is_lost).await {
                let _tried_again_later = self.bind_missing();
            }
        }
    }

    /// Binds the sockets that the host should have and lacks. A shared host listens in two folders,
    /// so that deleting one never leads to a second host.
    fn bind_missing(&self) -> io::Result<()> {
        let gateway = &self.endpoint.gateway;
        let name = paths::name(&gateway.toolkits.directory().plan().roots, &self.nonce);
        let copies = if self.endpoint.shared_as.is_some() { 2 } else { 1 };
        let mut bound = self.bound.lock();
        bound.retain(|it| it.path.ends_with(&name) && it.path.exists());
        let mut failure = io::Error::other("no folder can hold its socket; set XDG_RUNTIME_DIR");
        let mut folders = paths::usable_folders(gateway.supervisor.dirs());
        while bound.len() < copies
            && let Some(path) = folders.next().map(|folder| folder.join(&name))
        {
            if bound.iter().all(|it| it.path != path) {
                match self.bind(path) {
                    Ok(socket) => bound.push(socket),
                    Err(error) => failure = error,
                }
            }
        }
        if bound.is_empty() { Err(failure) } else { Ok(()) }
    }

    fn bind(&self, path: PathBuf) -> io::Result<Bound> {
        let listener = LocalListener::bind(&path)?;

        let endpoint = self.endpoint.clone();
        let agents = self.agents.clone();
        let accepting = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok(socket) => {
                        tokio::spawn(serve(endpoint.clone(), agents.clone(), socket));
                    }
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                }
            }
        });
        Ok(Bound { path, _accepting: AbortOnDropHandle::new(accepting) })
    }
}

impl Drop for ControlListener {
    fn drop(&mut self) {
        self.listeners.bound.lock().clear();
    }
}

impl Drop for Bound {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

/// Serves one connection. One that opens with `kitbag/attach` is an agent's; any other is the
/// command line's.
async fn serve(endpoint: Arc<Endpoint>, agents: Arc<AttachedAgents>, socket: LocalStream) {
    let limits = endpoint.gateway.options().limits;
    let refusal = admission::refusal(&socket);
    let is_toolkit = admission::is_toolkit(&socket);
    let Ok((input, mut output)) = socket.into_pipes() else { return };
    let mut input = LineReader::new(input, limits.message_bytes);
    let Ok(Some(Line::Whole(first))) = input.next().await else { return };
    let request = match Message::parse(&first, limits.nesting) {
        Ok(Message::Request(id, request)) => Some((id, request)),
        _ => None,
    };
    if let Some(why) = refusal {
        if let Some((id, _)) = request {
            refuse(&mut output, id, RpcError::invalid_request(why)).await;
        }
        return;
    }
    let Some((id, attach)) = request.filter(|(_, request)| request.method == control::ATTACH)
    else {
        let stream = Stream::new(&endpoint, View::default(), Role::CommandLine, output);
        if is_toolkit {
            stream.peer().trace.forbid();
        }
        return stream.serve(input, Some(first), Duration::ZERO).await;
    };
    // An agent that was served with no view would see what its profile hides.
    let view = match attach.params.get("view").unwrap_or(&Json::NULL).decode::<View>() {
        Ok(view) => view,
        Err(error) => {
            let why =
                format!("this host cannot read the agent's view ({error}); run `kitbag stop`");
            return refuse(&mut output, id, RpcError::invalid_params(why)).await;
        }
    };
    let _present = agents.present.subscribe();
    agents.arrived.notify_waiters();
    let is_first = !agents.has_had_any.swap(true, Ordering::Relaxed);
    let role = if is_first { Role::FirstShared } else { Role::Ordinary };
    let stream = Stream::new(&endpoint, view, role, output);
    let outbox = stream.outbox.clone();
    outbox.force_send(&Message::Response(id, Ok(Object::default())));
    let announce_stop = async {
        endpoint.stopped_by_user.cancelled().await;
        outbox.force_send(&Message::Notification(Notification::bare(control::STOPPED_BY_USER)));
        std::future::pending().await
    };
    tokio::select! {
        () = stream.serve(input, None, Duration::ZERO) => {}
        () = announce_stop => {}
    }
}

/// Answers the first request of a connection that is about to be closed.
async fn refuse(output: &mut (impl AsyncWrite + Unpin), id: Json, error: RpcError) {
    let answer = Message::Response(id, Err(error)).to_bytes();
    let _ = output.write_all(&[&answer[..], b"\n"].concat()).await;
}
