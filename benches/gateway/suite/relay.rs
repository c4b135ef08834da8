//! The floor: a program in the middle that copies bytes, and reads none of them.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Command, Stdio};
use std::thread;

use super::common::{Result, standard_streams};
use super::echo;

pub const STDIO: &str = "as-relay";
pub const TCP: &str = "as-tcp-relay";

pub fn on_stdio() -> Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args([echo::STDIO, &echo::USUAL_TOOLS.to_string()]);
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (to_child, from_child) = child.stdin.take().zip(child.stdout.take()).ok_or("no pipes")?;
    let (input, output) = standard_streams()?;
    thread::spawn(move || copy(input, to_child));
    copy(from_child, output)?;
    Ok(child.wait().map(drop)?)
}

pub fn on_port(port: u16, to: u16) -> Result<()> {
    for near in TcpListener::bind(("127.0.0.1", port))?.incoming() {
        let (near, far) = (near?, TcpStream::connect(("127.0.0.1", to))?);
        for (from, to) in [(near.try_clone()?, far.try_clone()?), (far, near)] {
            to.set_nodelay(true)?;
            thread::spawn(move || copy(from, to));
        }
    }
    Ok(())
}

/// Not `io::copy`, which splices in the kernel: no gateway can, since it must see the bytes.
fn copy(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; 1 << 16];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
