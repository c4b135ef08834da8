//! A blocking legacy MCP client that keeps a chosen number of calls in flight.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use memchr::memmem;
use serde_json::{Value, json};

use super::common::{REVISION, Result};
use super::{echo, http};

const ECHOED: &str = "the quick brown fox";
const PATIENCE: Duration = Duration::from_secs(60);

pub enum Wire {
    Lines(BufReader<File>, BufWriter<File>),
    /// One connection for each call in flight.
    Http {
        port: u16,
        session: String,
        idle: Vec<BufReader<TcpStream>>,
        busy: VecDeque<BufReader<TcpStream>>,
    },
}

impl Wire {
    pub fn lines(input: impl Into<File>, output: impl Into<File>) -> Self {
        Self::Lines(
            BufReader::with_capacity(1 << 16, input.into()),
            BufWriter::with_capacity(1 << 16, output.into()),
        )
    }

    pub fn http(port: u16) -> Self {
        Self::Http { port, session: String::new(), idle: Vec::new(), busy: VecDeque::new() }
    }

    fn send(&mut self, message: &str) -> Result<()> {
        match self {
            Self::Lines(_, output) => writeln!(output, "{message}")?,
            Self::Http { port, session, idle, busy } => {
                let mut connection = match idle.pop() {
                    Some(connection) => connection,
                    None => {
                        BufReader::with_capacity(1 << 16, TcpStream::connect(("127.0.0.1", *port))?)
                    }
                };
                let request = format!(
                    "POST /mcp HTTP/1.1\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json\r\n\
                     accept: application/json, text/event-stream\r\n{session}content-length: {}\r\n\r\n{message}",
                    message.len()
                );
                connection.get_mut().write_all(request.as_bytes())?;
                busy.push_back(connection);
            }
        }
        Ok(())
    }

    fn receive(&mut self, message: &mut Vec<u8>) -> Result<()> {
        match self {
            Self::Lines(input, output) => loop {
                if !input.buffer().contains(&b'\n') {
                    output.flush()?;
                }
                message.clear();
                if input.read_until(b'\n', message)? == 0 {
                    return Err("the server closed its output".into());
                }
                if memmem::find(&message[..message.len().min(60)], br#""method""#).is_none() {
                    return Ok(());
                }
            },
            Self::Http { session, idle, busy, .. } => {
                let mut connection = busy.pop_front().ok_or("nothing is in flight")?;
                let response = http::read(&mut connection)?;
                if let Some(id) = response.session.filter(|_| session.is_empty()) {
                    *session =
                        format!("mcp-session-id: {id}\r\nmcp-protocol-version: {REVISION}\r\n");
                }
                idle.push(connection);
                *message = response.body;
                Ok(())
            }
        }
    }

    /// Servers close connections that lie unused while other subjects take their turns.
    fn freshen(&mut self) {
        if let Self::Http { idle, .. } = self {
            idle.clear();
        }
    }
}

pub struct Client {
    wire: Wire,
    last_id: u64,
    received: Vec<u8>,
    /// What the gateway calls the first echo server's two tools.
    echo: String,
    large: String,
}

impl Client {
    pub fn initialize(wire: Wire) -> Result<Self> {
        let mut client = Self {
            wire,
            last_id: 0,
            received: Vec::new(),
            echo: String::new(),
            large: String::new(),
        };
        let info = json!({"name": "bench", "version": "1"});
        client.request(
            "initialize",
            &json!({"protocolVersion": REVISION, "capabilities": {}, "clientInfo": info}),
        )?;
        client.wire.send(r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#)?;
        if let Wire::Http { .. } = client.wire {
            client.wire.receive(&mut client.received)?;
        }
        Ok(client)
    }

    /// Shakes hands, and lists until there are `tools` of the echo servers' tools.
    pub fn connect(wire: Wire, tools: usize) -> Result<Self> {
        let (mut client, began) = (Self::initialize(wire)?, Instant::now());
        loop {
            let names = client.list()?;
            let named = |end: &str| names.iter().find(|name| name.ends_with(end)).cloned();
            let ours = names
                .iter()
                .filter(|name| ["echo", "large", "filler_"].iter().any(|it| name.contains(it)));
            if let (true, Some(echo), Some(large)) =
                (ours.count() >= tools, named("echo"), named("large"))
            {
                return Ok(Self { echo, large, ..client });
            }
            if began.elapsed() > PATIENCE {
                return Err(format!("only these tools were listed: {names:?}").into());
            }
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn list(&mut self) -> Result<Vec<String>> {
        let result = self.request("tools/list", &json!({}))?;
        let tools = result["tools"].as_array().into_iter().flatten();
        Ok(tools.filter_map(|tool| tool["name"].as_str().map(String::from)).collect())
    }

    pub fn request(&mut self, method: &str, params: &Value) -> Result<Value> {
        self.last_id += 1;
        self.wire.send(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params})
                .to_string(),
        )?;
        self.wire.receive(&mut self.received)?;
        let mut response: Value = serde_json::from_slice(http::last_message(&self.received))?;
        response
            .get_mut("result")
            .map(Value::take)
            .ok_or_else(|| format!("{method}: {response}").into())
    }

    /// The time of each of as many small calls, one after another, as fit in `span`.
    pub fn latencies(&mut self, span: Duration) -> Result<Vec<f64>> {
        self.wire.freshen();
        self.calls(1, |_| false)?;
        let (began, mut micros) = (Instant::now(), Vec::new());
        while began.elapsed() < span {
            let sent = Instant::now();
            self.calls(1, |_| false)?;
            micros.push(sent.elapsed().as_secs_f64() * 1e6);
        }
        Ok(micros)
    }

    /// Keeps `in_flight` small calls going for as long as `more` says, and gives their number.
    pub fn calls(&mut self, in_flight: usize, more: impl Fn(usize) -> bool) -> Result<usize> {
        let (mut sent, mut done) = (0, 0);
        loop {
            while sent - done < in_flight && (sent < in_flight || more(sent)) {
                self.last_id += 1;
                sent += 1;
                self.wire.send(&format!(
                    r#"{{"jsonrpc":"2.0","id":{},"method":"tools/call","params":{{"name":"{}","arguments":{{"text":"{ECHOED}"}}}}}}"#,
                    self.last_id, self.echo
                ))?;
            }
            if done == sent {
                return Ok(done);
            }
            self.wire.receive(&mut self.received)?;
            done += 1;
            if memmem::find(&self.received, ECHOED.as_bytes()).is_none() {
                return Err(
                    format!("a call failed: {}", String::from_utf8_lossy(&self.received)).into()
                );
            }
        }
    }

    /// Calls `tool` with `arguments`, which are JSON, and checks no more than that it succeeds.
    pub fn call_with(&mut self, tool: &str, arguments: &str) -> Result<()> {
        self.last_id += 1;
        self.wire.send(&format!(
            r#"{{"jsonrpc":"2.0","id":{},"method":"tools/call","params":{{"name":"{tool}","arguments":{arguments}}}}}"#,
            self.last_id
        ))?;
        self.wire.receive(&mut self.received)?;
        let start = String::from_utf8_lossy(&self.received[..self.received.len().min(500)]);
        if !start.contains(r#""result""#) || start.contains("isError") {
            return Err(format!("a call failed: {start}").into());
        }
        Ok(())
    }

    /// Milliseconds until a 1 MB structured result has been decoded.
    pub fn large(&mut self) -> Result<f64> {
        let (params, began) = (json!({"name": self.large, "arguments": {}}), Instant::now());
        let result = self.request("tools/call", &params)?;
        let elapsed = began.elapsed().as_secs_f64() * 1e3;
        let is_whole = result["structuredContent"]["rows"]
            .as_array()
            .is_some_and(|rows| rows.len() == echo::ROWS);
        Ok(if is_whole { elapsed } else { f64::NAN })
    }
}
