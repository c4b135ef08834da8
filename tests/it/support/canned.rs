//! A web server whose answers the test writes.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

/// A server on loopback that answers each path with a status, headers and a body.
pub struct CannedServer {
    pub url: String,
    /// The head of each request.
    requests: Arc<Mutex<Vec<String>>>,
}

impl CannedServer {
    pub fn new(answer: impl Fn(&str) -> (u16, String, Vec<u8>) + Send + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<_>>>::default();
        let seen = requests.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let (status, headers, body) = answer(head.split(' ').nth(1).unwrap_or_default());
                seen.lock().unwrap().push(head);
                let size = body.len();
                let head = format!(
                    "HTTP/1.1 {status} X\r\n{headers}connection: close\r\ncontent-length: {size}\r\n\r\n"
                );
                _ = stream.write_all(&[head.into_bytes(), body].concat());
            }
        });
        Self { url, requests }
    }

    pub fn seen(&self) -> String {
        self.requests.lock().unwrap().join("\n\n")
    }
}
