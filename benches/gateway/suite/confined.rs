//! What a sandbox's list of hosts costs a toolkit's connections.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::common::{Result, median};
use super::compare::figure;
use super::echo;
use super::subject::Bench;

pub const TOOLKIT: &str = "as-dialer";
const MEASURES: [&str; 4] =
    ["open by address, µs", "open by name, µs", "download, MB/s", "upload, MB/s"];
const OPENS: usize = 200;
const TRANSFER: Duration = Duration::from_millis(300);
const CHUNK: usize = 256 << 10;
/// What a client sends after the server's greeting, to have a download.
const DOWNLOAD: u8 = b'd';

pub fn run(bench: &Bench, rounds: usize) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = serve(stream)));

    let mut samples: [[Vec<f64>; 4]; 2] = Default::default();
    for _ in 0..rounds {
        let sandbox = json!({"network": [format!("localhost:{port}")], "write": ["results"]});
        for (sandbox, samples) in [json!(false), sandbox].iter().zip(&mut samples) {
            let figures = measure_in_toolkit(bench, port, sandbox)?;
            samples.iter_mut().zip(figures).for_each(|(samples, figure)| samples.push(figure));
        }
    }
    println!("### A sandbox with a list of hosts\n\n| | direct | confined |\n|---|--:|--:|");
    for (index, measure) in MEASURES.iter().enumerate() {
        let figures = samples.each_mut().map(|samples| figure(median(&mut samples[index])));
        println!("| {measure} | {} |", figures.join(" | "));
    }
    Ok(())
}

fn measure_in_toolkit(bench: &Bench, port: u16, sandbox: &Value) -> Result<[f64; 4]> {
    let home = bench.home(0, 0)?;
    let results = home.folder.join("results/figures");
    fs::create_dir(home.folder.join("results"))?;
    let args = json!([TOOLKIT, port.to_string(), results]);
    let entry = json!({"command": env::current_exe()?, "args": args, "sandbox": sandbox});
    fs::write(home.folder.join("settings.json"), json!({"mcpServers": {"a": entry}}).to_string())?;
    let output = home.kitbag("sync").output()?;
    let printed = |_| String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).to_string();
    Ok(serde_json::from_slice(&fs::read(results).map_err(printed)?)?)
}

/// Greets with one byte, and then sends or takes bytes until the client leaves.
fn serve(mut stream: TcpStream) -> io::Result<()> {
    let mut wish = [0];
    stream.write_all(b"!")?;
    stream.read_exact(&mut wish)?;
    let mut chunk = vec![1; CHUNK];
    if wish == [DOWNLOAD] {
        loop {
            stream.write_all(&chunk)?;
        }
    }
    while stream.read(&mut chunk)? > 0 {}
    Ok(())
}

/// Measures from inside, writes the figures to `results`, and then serves as a toolkit must.
pub fn as_toolkit(port: u16, results: &Path) -> Result<()> {
    let mut chunk = vec![1; CHUNK];
    let figures = [
        time_to_open("127.0.0.1", port)?,
        time_to_open("localhost", port)?,
        speed(port, DOWNLOAD, |stream| stream.read(&mut chunk))?,
        speed(port, 0, |stream| stream.write(&chunk))?,
    ];
    fs::write(results, json!(figures).to_string())?;
    echo::on_stdio(echo::USUAL_TOOLS)
}

/// A connection counts as open once the server's greeting has arrived.
fn open(host: &str, port: u16) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect((host, port))?;
    stream.read_exact(&mut [0])?;
    Ok(stream)
}

fn time_to_open(host: &str, port: u16) -> io::Result<f64> {
    let time = |_| {
        let began = Instant::now();
        open(host, port).map(|_| began.elapsed().as_secs_f64() * 1e6)
    };
    Ok(median(&mut (0..OPENS).map(time).collect::<io::Result<Vec<_>>>()?))
}

fn speed(
    port: u16,
    wish: u8,
    mut transfer: impl FnMut(&mut TcpStream) -> io::Result<usize>,
) -> io::Result<f64> {
    let mut stream = open("127.0.0.1", port)?;
    stream.write_all(&[wish])?;
    let (began, mut bytes) = (Instant::now(), 0);
    while began.elapsed() < TRANSFER {
        bytes += transfer(&mut stream)?;
    }
    Ok(bytes as f64 / 1e6 / began.elapsed().as_secs_f64())
}
