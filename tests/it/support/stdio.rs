//! A client on the standard streams of a child.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, Command};
use std::sync::{Arc, Mutex};
use std::thread;

use super::client::{Link, receive};
use super::inbox::Inbox;
use super::{Client, Hello, Process, World};

pub struct Pipes {
    stdin: Arc<Mutex<Option<ChildStdin>>>,
    process: Process,
}

/// A failure to write shows as the response that never comes.
fn write_line(stdin: &Mutex<Option<ChildStdin>>, line: &[u8]) {
    if let Some(stdin) = &mut *stdin.lock().unwrap() {
        _ = stdin.write_all(&[line, b"\n"].concat());
    }
}

impl Link for Pipes {
    fn send(&self, message: &[u8]) {
        write_line(&self.stdin, message);
    }
}

impl Client {
    /// Starts any MCP server, and greets it.
    #[track_caller]
    pub fn spawn(command: &mut Command, hello: impl Into<Hello>) -> Self {
        Self::spawn_silently(command, hello).greet()
    }

    pub fn spawn_silently(command: &mut Command, hello: impl Into<Hello>) -> Self {
        let hello = hello.into();
        let (process, stdin, stdout) = Process::spawn_piped(command);
        let stdin = Arc::new(Mutex::new(Some(stdin)));
        let inbox = Arc::new(Inbox::default());
        let client = Self::over(Pipes { stdin: stdin.clone(), process }, inbox.clone(), hello);
        let name = client.hello.name;
        thread::spawn(move || {
            for line in BufReader::new(stdout).split(b'\n').map_while(Result::ok) {
                if let Some(reply) = receive(&inbox, name, String::from_utf8_lossy(&line).into()) {
                    write_line(&stdin, reply.as_bytes());
                }
            }
            inbox.close();
        });
        client
    }

    pub fn process(&self) -> &Process {
        &self.link.process
    }

    pub fn close_stdin(&self) {
        self.link.stdin.lock().unwrap().take();
    }

    /// Leaves as an agent does, and waits for a clean exit.
    #[track_caller]
    pub fn close(self) {
        self.close_stdin();
        let status = self.process().wait();
        assert!(status.success(), "the server ended with {status}");
    }
}

impl World {
    /// A client of `kitbag serve`.
    #[track_caller]
    pub fn serve(&self, hello: impl Into<Hello>) -> Client {
        self.serve_with(&[], hello)
    }

    /// The same, once every toolkit has started or failed.
    #[track_caller]
    pub fn serve_settled(&self, hello: impl Into<Hello>) -> Client {
        let client = self.serve(hello);
        client.tools();
        self.settle();
        client
    }

    #[track_caller]
    pub fn serve_with(&self, flags: &[&str], hello: impl Into<Hello>) -> Client {
        Client::spawn(self.command(&["serve"]).args(flags), hello)
    }
}
