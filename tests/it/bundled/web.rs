use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use super::{copy_toolkit, serve};
use crate::support::*;

const PAGE: &[u8] = b"<meta charset=windows-1252><style>p {}</style><script>hidden()</script>\
    <h1>Caf\xe9</h1><p>\x93Open\x94 &amp; <a href=../menu>serving</a></p>";

fn respond(mut stream: TcpStream) -> std::io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
    let path = request.first().and_then(|line| line.split(' ').nth(1)).unwrap_or_default();
    let (head, body) = match path {
        "/old" => ("302 Found\r\nLocation: /shop/front/page", &b""[..]),
        "/shop/front/page" => ("200 OK\r\nContent-Type: text/html", PAGE),
        "/notes" | "/endless" => ("200 OK\r\nContent-Type: text/plain", "ab🎒cd".as_bytes()),
        "/picture" => ("200 OK\r\nContent-Type: image/png", &b"\x89PNG"[..]),
        _ => ("404 Not Found", &b""[..]),
    };
    write!(stream, "HTTP/1.1 {head}\r\nConnection: close\r\n\r\n")?;
    stream.write_all(body)?;
    if path == "/endless" {
        (0..1024).try_for_each(|_| stream.write_all(&[b'x'; 1 << 16]))?;
    }
    Ok(())
}

#[test]
fn a_page_comes_as_text_in_bounded_parts() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let site = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| _ = respond(stream)));
    let world = World::new();
    copy_toolkit(&world, "web");
    let client = serve(&world, &["web__fetch"]);
    let part = |path: &str, start: usize, length: usize| {
        let arguments = json!({"url": format!("{site}{path}"), "start": start, "length": length});
        client.call_text("web__fetch", arguments)
    };

    assert_eq!(part("/old", 0, 1000), format!("Café\n\n“Open” & serving [{site}/shop/menu]"));
    assert_eq!(part("/notes", 0, 3), "ab🎒\n\n[4 of 6 characters; go on with start=4]");
    assert_eq!(part("/notes", 4, 3), "cd");
    assert_contains(part("/endless", (5 << 20) - 10, 1000), "past the limit of 5 MiB");

    for (url, words) in [
        (format!("{site}/picture"), "image/png, not text"),
        (format!("{site}/gone"), "HTTP 404"),
        (format!("http://127.0.0.1:{}/", free_port()), "ECONNREFUSED"),
        (format!("file://{}", world.write("note.txt", "a note").display()), "Invalid URL"),
    ] {
        assert_contains(client.call_failure("web__fetch", json!({"url": url})), words);
    }
}
