//! An MCP server that does as little as it can, so that what stands in front of it shows.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::common::{REVISION, Result, standard_streams};
use super::http;

pub const STDIO: &str = "as-echo";
pub const HTTP: &str = "as-http-echo";
/// With `echo` and `large` among them.
pub const USUAL_TOOLS: usize = 10;
/// How many rows make a structured result of 1 MB.
pub const ROWS: usize = 10_000;

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    method: Option<&'a str>,
    #[serde(borrow, default)]
    params: Params<'a>,
}

#[derive(Default, Deserialize)]
struct Params<'a> {
    name: Option<&'a str>,
    #[serde(borrow)]
    arguments: Option<Arguments<'a>>,
}

#[derive(Deserialize)]
struct Arguments<'a> {
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

struct Echo {
    tools: usize,
    large: std::sync::OnceLock<String>,
}

impl Echo {
    fn new(tools: usize) -> Self {
        Self { tools, large: std::sync::OnceLock::new() }
    }

    /// Writes nothing for a notification.
    fn answer(&self, message: &[u8], out: &mut impl Write) -> Result<()> {
        let Request { id: Some(id), method: Some(method), params } =
            serde_json::from_slice(message)?
        else {
            return Ok(());
        };
        write!(out, r#"{{"jsonrpc":"2.0","id":{id},"#)?;
        match (method, params.name) {
            ("tools/call", Some("large")) => {
                write!(out, r#""result":{}"#, self.large.get_or_init(large))?
            }
            ("tools/call", _) => {
                let text = params.arguments.and_then(|it| it.text).map_or(r#""""#, RawValue::get);
                write!(out, r#""result":{{"content":[{{"type":"text","text":{text}}}]}}"#)?;
            }
            ("initialize", _) => {
                let info = json!({"name": "echo", "version": "1"});
                let result = json!({"protocolVersion": REVISION, "capabilities": {"tools": {}}, "serverInfo": info});
                write!(out, r#""result":{result}"#)?;
            }
            ("tools/list", _) => write!(
                out,
                r#""result":{}"#,
                json!({"tools": Vec::from_iter((0..self.tools).map(tool))})
            )?,
            ("ping", _) => write!(out, r#""result":{{}}"#)?,
            _ => write!(out, r#""error":{{"code":-32601,"message":"Method not found"}}"#)?,
        }
        Ok(out.write_all(b"}\n")?)
    }
}

/// About as large as the average tool of a real server.
fn tool(index: usize) -> Value {
    let name =
        ["echo", "large"].get(index).map_or(format!("filler_{index}"), |name| (*name).into());
    let text = json!({"type": "string", "description": "The text to give back. ".repeat(8)});
    json!({
        "name": name,
        "description": "Gives back what it is given, as fast as it can. ".repeat(6),
        "inputSchema": {"type": "object", "properties": {"text": text}},
    })
}

fn large() -> String {
    let row = |id: usize| json!({"id": id, "name": format!("item number {id}"), "price": id as f64 / 8.0, "tags": ["fresh", "on offer"], "inStock": true});
    let rows: Vec<_> = (0..ROWS).map(row).collect();
    json!({"content": [{"type": "text", "text": "rows"}], "structuredContent": {"rows": rows}})
        .to_string()
}

pub fn on_stdio(tools: usize) -> Result<()> {
    let (input, output) = standard_streams()?;
    let (mut input, mut output) =
        (BufReader::with_capacity(1 << 16, input), BufWriter::with_capacity(1 << 16, output));
    let (echo, mut line) = (Echo::new(tools), Vec::new());
    while input.read_until(b'\n', &mut line)? > 0 {
        echo.answer(&line, &mut output)?;
        line.clear();
        if input.buffer().is_empty() {
            output.flush()?;
        }
    }
    Ok(())
}

pub fn on_port(port: u16) -> Result<()> {
    let echo = Arc::new(Echo::new(USUAL_TOOLS));
    for stream in TcpListener::bind(("127.0.0.1", port))?.incoming() {
        let (stream, echo) = (stream?, echo.clone());
        std::thread::spawn(move || serve(&echo, &stream).is_ok());
    }
    Ok(())
}

fn serve(echo: &Echo, mut stream: &TcpStream) -> Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::new(stream);
    loop {
        let mut body = Vec::new();
        echo.answer(&http::read(&mut input)?.body, &mut body)?;
        let status = if body.is_empty() { "202 Accepted" } else { "200 OK" };
        let head = format!(
            "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
            body.len()
        );
        stream.write_all(&[head.as_bytes(), &body].concat())?;
    }
}
