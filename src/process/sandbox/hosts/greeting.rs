//! Finds the server name in a TLS greeting (a `ClientHello`), which is sent in the clear.

use std::io;

use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt};

/// A greeting of more bytes than this counts as unreadable. Even post-quantum ones take only a few
/// KiB.
const LONGEST: usize = 64 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Greeting {
    /// The connection uses another protocol, or TLS without a server name.
    Nameless,
    Names(String),
    /// The bytes look like TLS but cannot be parsed. A more lenient server might still find a name
    /// in them.
    Unreadable,
}

/// Reads the start of a connection. Returns what it is, and all the bytes that were read, which
/// must still be sent on.
pub(super) async fn read(from: &mut (impl AsyncRead + Unpin)) -> io::Result<(Greeting, Vec<u8>)> {
    let mut bytes = Vec::with_capacity(4096);
    loop {
        let has_ended = from.read_buf(&mut bytes).await? == 0;
        // A TLS record begins with its type (0x14 to 0x18), two bytes of version and two of length.
        // A greeting is a record of type 0x16 whose content begins with 1.
        match bytes[..] {
            [0x14..=0x18, 3, ..] | [0x16, _, _, _, _, 1, ..] => break,
            [0x14..=0x18] if !has_ended => {}
            [0x16, ..] if bytes.len() < 6 && !has_ended => {}
            _ => return Ok((Greeting::Nameless, bytes)),
        }
    }
    let mut acceptor = Acceptor::default();
    let mut taken = 0;
    let greeting = loop {
        if taken == bytes.len() && (taken > LONGEST || from.read_buf(&mut bytes).await? == 0) {
            break Greeting::Unreadable;
        }
        let Ok(count @ 1..) = acceptor.read_tls(&mut &bytes[taken..]) else {
            break Greeting::Unreadable;
        };
        taken += count;
        match acceptor.accept() {
            Ok(None) => {}
            Ok(Some(accepted)) => match accepted.client_hello().server_name() {
                Some(name) => break Greeting::Names(name.trim_end_matches('.').into()),
                None => break Greeting::Nameless,
            },
            Err(_) => break Greeting::Unreadable,
        }
    };
    Ok((greeting, bytes))
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;

    use super::*;

    fn with_length(size: usize, content: &[u8]) -> Vec<u8> {
        [&content.len().to_be_bytes()[8 - size..], content].concat()
    }

    fn hello(name: &str) -> Vec<u8> {
        let names = with_length(2, &[&[0], &with_length(2, name.as_bytes())[..]].concat());
        let signatures = [0, 13, 0, 4, 0, 2, 4, 3];
        let extensions = [&[0, 0], &with_length(2, &names)[..], &signatures].concat();
        let start = [&[3, 3][..], &[7; 32], &[0, 0, 2, 0xc0, 0x2b, 1, 0]].concat();
        [vec![1], with_length(3, &[start, with_length(2, &extensions)].concat())].concat()
    }

    fn records(message: &[u8], size: usize) -> Vec<u8> {
        message
            .chunks(size)
            .flat_map(|it| [vec![0x16, 3, 1], with_length(2, it)].concat())
            .collect()
    }

    async fn sent_byte_by_byte(bytes: Vec<u8>) -> Greeting {
        let (mut writer, mut reader) = tokio::io::duplex(1);
        let sent = bytes.clone();
        tokio::spawn(async move { writer.write_all(&sent).await });
        let (greeting, taken) = read(&mut reader).await.unwrap();
        assert!(bytes.starts_with(&taken) && !taken.is_empty());
        greeting
    }

    #[tokio::test]
    async fn the_name_is_found_however_the_greeting_is_cut() {
        for size in [1, 5, 1000] {
            let greeting = sent_byte_by_byte(records(&hello("A.test."), size)).await;
            assert_eq!(greeting, Greeting::Names("a.test".into()));
        }
    }

    #[tokio::test]
    async fn only_what_looks_like_tls_must_be_readable() {
        let whole = records(&hello("a.test"), 1000);
        let after_an_alert = [&[0x15, 3, 1, 0, 2, 1, 90][..], &whole].concat();
        let odd_version = [&[0x16, 2][..], &whole[2..]].concat();
        for bytes in [whole[..20].to_vec(), after_an_alert, odd_version] {
            assert_ne!(sent_byte_by_byte(bytes).await, Greeting::Nameless);
        }
        for bytes in [&b"GET / HTTP/1.1"[..], &[0x16, 1, 0, 0, 9, 0, 0, 0]] {
            assert_eq!(sent_byte_by_byte(bytes.into()).await, Greeting::Nameless);
        }
    }
}
