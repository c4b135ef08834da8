//! Servers on loopback ports, and a client of Streamable HTTP.

use std::net::{TcpListener, TcpStream};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex, mpsc};
use std::thread;

use futures_util::StreamExt;
use reqwest::Method;
use reqwest::header::{HeaderMap, HeaderName};
use tokio::runtime::{Builder, Handle};
use tokio::task::AbortHandle;

use super::client::{Link, receive};
use super::inbox::Inbox;
use super::{Client, Era, Hello, PATIENCE, Process, Value, World, json, wait_until};

/// From below the range that the system hands out, so that nothing takes it in the meantime.
pub fn free_port() -> u16 {
    static NEXT: AtomicU32 = AtomicU32::new(0);
    loop {
        let offset = std::process::id() % 100 * 200 + NEXT.fetch_add(1, Ordering::Relaxed);
        let port = 10_000 + (offset % 20_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

fn builder() -> reqwest::ClientBuilder {
    #[expect(deprecated, reason = "the provider that kitbag itself is built with")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0)
}

/// A plain HTTP client.
pub fn http() -> &'static reqwest::blocking::Client {
    static CLIENT: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
        reqwest::blocking::ClientBuilder::from(builder()).timeout(PATIENCE).build().unwrap()
    });
    &CLIENT
}

/// A process that listens on a loopback port.
pub struct Server {
    pub process: Process,
    pub port: u16,
}

impl Server {
    #[track_caller]
    pub fn spawn(command: &mut Command, port: u16) -> Self {
        let process = Process::spawn(command);
        wait_until("the server to listen", || {
            assert_eq!(process.exited(), None, "the server exited");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { process, port }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    #[track_caller]
    pub fn client(&self, hello: impl Into<Hello>) -> Client<Posts> {
        self.client_with(&[], hello)
    }

    /// A client that sends these headers with everything.
    #[track_caller]
    pub fn client_with(&self, headers: &[(&str, &str)], hello: impl Into<Hello>) -> Client<Posts> {
        Client::connect_silently(&self.url("/mcp"), headers, hello).greet()
    }
}

impl World {
    /// `kitbag serve --http` on a free port.
    #[track_caller]
    pub fn serve_http(&self, flags: &[&str]) -> Server {
        self.serve_http_on(free_port(), flags)
    }

    #[track_caller]
    pub fn serve_http_on(&self, port: u16, flags: &[&str]) -> Server {
        let address = format!("127.0.0.1:{port}");
        Server::spawn(self.command(&["serve", "--http", &address]).args(flags), port)
    }
}

/// Streams are read by tasks, since a task can be dropped in mid-read and a thread cannot.
static STREAMS: LazyLock<(Handle, reqwest::Client)> = LazyLock::new(|| {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let handle = runtime.handle().clone();
    thread::spawn(move || runtime.block_on(std::future::pending::<()>()));
    (handle, builder().build().unwrap())
});

pub struct Posts(Arc<Peer>);

struct Peer {
    url: String,
    hello: Hello,
    headers: Mutex<HeaderMap>,
    inbox: Arc<Inbox>,
    streams: Mutex<Vec<AbortHandle>>,
}

impl Peer {
    fn headers_for(&self, message: &Value) -> HeaderMap {
        let mut headers = self.headers.lock().unwrap().clone();
        let mut set = |name, value: &str| headers.insert(name, value.parse().unwrap());
        set("accept", "application/json, text/event-stream");
        set("content-type", "application/json");
        if message["method"] != "initialize" {
            set("mcp-protocol-version", self.hello.revision);
        }
        if let (Era::Modern, Some(method)) = (self.hello.era, message["method"].as_str()) {
            set("mcp-method", method);
            let name =
                ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str());
            name.map(|name| set("mcp-name", name));
        }
        headers
    }

    /// Starts a request. The channel closes when the response's head has come.
    fn start(self: &Arc<Self>, method: Method, body: Vec<u8>) -> mpsc::Receiver<()> {
        let message: Value = serde_json::from_slice(&body).unwrap_or_default();
        let request = STREAMS.1.request(method, &self.url).headers(self.headers_for(&message));
        let (head, has_head) = mpsc::channel();
        let peer = self.clone();
        let task = STREAMS.0.spawn(async move {
            let response = request.body(body).send().await;
            drop(head);
            let end = match response {
                Ok(response) => peer.read(response).await,
                Err(error) => format!("{error:?}"),
            };
            let id = &message["id"];
            let is_request = message.get("method").is_some() && !id.is_null();
            if is_request && !peer.inbox.mail().responses.contains_key(id) {
                peer.inbox.deliver(json!({"id": id, "unanswered": end}).to_string());
            }
        });
        self.streams.lock().unwrap().push(task.abort_handle());
        has_head
    }

    /// Files the messages of a response, and says how it ended.
    async fn read(self: &Arc<Self>, response: reqwest::Response) -> String {
        if let Some(session) = response.headers().get("mcp-session-id") {
            self.headers.lock().unwrap().insert("mcp-session-id", session.clone());
        }
        let status = response.status();
        let kind = response.headers().get("content-type");
        if !kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
            let body = response.text().await.unwrap_or_default();
            self.take(body.clone());
            return format!("{status}: {body}");
        }
        let mut events = sse_stream::SseStream::from_bytes_stream(response.bytes_stream());
        while let Some(Ok(event)) = events.next().await {
            self.take(event.data.unwrap_or_default());
        }
        format!("{status}: the stream ended")
    }

    fn take(self: &Arc<Self>, raw: String) {
        if !raw.is_empty()
            && let Some(reply) = receive(&self.inbox, self.hello.name, raw)
        {
            self.start(Method::POST, reply.into());
        }
    }
}

impl Link for Posts {
    fn send(&self, message: &[u8]) {
        let has_head = self.0.start(Method::POST, message.to_vec());
        // A notification must arrive before whatever is sent next.
        if serde_json::from_slice::<Value>(message).is_ok_and(|sent| sent.get("id").is_none()) {
            _ = has_head.recv_timeout(PATIENCE);
        }
    }

    fn open_stream(&self) {
        _ = self.0.start(Method::GET, Vec::new()).recv_timeout(PATIENCE);
    }

    fn drop_streams(&self) {
        self.0.streams.lock().unwrap().drain(..).for_each(|stream| stream.abort());
    }
}

impl Drop for Posts {
    fn drop(&mut self) {
        self.drop_streams();
    }
}

impl Client<Posts> {
    pub fn connect_silently(url: &str, headers: &[(&str, &str)], hello: impl Into<Hello>) -> Self {
        let (hello, inbox) = (hello.into(), Arc::new(Inbox::default()));
        let header = |(name, value): &(&str, &str)| {
            (name.parse::<HeaderName>().unwrap(), value.parse().unwrap())
        };
        let peer = Peer {
            url: url.into(),
            hello: hello.clone(),
            headers: Mutex::new(headers.iter().map(header).collect()),
            inbox: inbox.clone(),
            streams: Mutex::default(),
        };
        Self::over(Posts(Arc::new(peer)), inbox, hello)
    }

    pub fn session(&self) -> String {
        self.link.0.headers.lock().unwrap()["mcp-session-id"].to_str().unwrap().into()
    }

    /// Posts a message with `changes` over the right headers, for a look at the response itself.
    pub fn post(&self, message: &Value, changes: &[(&str, &str)]) -> reqwest::blocking::Response {
        let mut headers = self.link.0.headers_for(message);
        for (name, value) in changes {
            headers.insert(name.parse::<HeaderName>().unwrap(), value.parse().unwrap());
        }
        http().post(&self.link.0.url).headers(headers).body(message.to_string()).send().unwrap()
    }

    pub fn end_session(&self) -> reqwest::StatusCode {
        let headers = self.link.0.headers_for(&Value::Null);
        http().delete(&self.link.0.url).headers(headers).send().unwrap().status()
    }
}
