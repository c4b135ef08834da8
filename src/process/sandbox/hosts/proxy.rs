//! The user's proxy, which the relay uses in the toolkit's place.

use std::io;
use std::net::{IpAddr, SocketAddr};

use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::process::Command;

use super::policy::is_localhost;
use crate::harness::{Destination, HostPattern};

const SCHEMES: [&str; 3] = ["http", "socks5", "socks5h"];
const LONGEST_ANSWER: usize = 16 << 10;

pub(super) struct Proxies(Matcher);

pub(super) struct Proxy(Intercept);

impl Proxies {
    /// Reads the usual variables, and removes them from the command.
    pub(super) fn take_from(command: &mut Command) -> Self {
        let mut take = |name: String| {
            let value = command.as_std().get_envs().find(|it| it.0 == &*name)?.1;
            let value = value?.to_string_lossy().into_owned();
            command.env_remove(name);
            Some(value).filter(|value| !value.is_empty())
        };
        let [http, https, all, no] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"]
            .map(|name| take(name.into()).or(take(name.to_lowercase())).unwrap_or_default());
        Self(Matcher::builder().http(http).https(https).all(all).no(no).build())
    }

    /// The proxy to use for `destination`, if any. The protocol is unknown, so the port decides
    /// which variable applies. Loopback gets no proxy, since none can reach this machine's.
    pub(super) fn for_destination(&self, destination: &Destination) -> io::Result<Option<Proxy>> {
        let schemes: &[&str] = match (&destination.host, destination.port) {
            (HostPattern::Address(address), _) if address.is_loopback() => &[],
            (HostPattern::Name(name), _) if is_localhost(name) => &[],
            (_, 80) => &["http"],
            (_, 443) => &["https"],
            _ => &["https", "http"],
        };
        let intercept =
            |scheme| self.0.intercept(&format!("{scheme}://{destination}").parse().ok()?);
        match schemes.iter().find_map(intercept) {
            Some(proxy) if !SCHEMES.contains(&proxy.uri().scheme_str().unwrap_or_default()) => {
                Err(io::Error::other("a sandbox can use only an http:// or socks5:// proxy"))
            }
            proxy => Ok(proxy.map(Proxy)),
        }
    }
}

impl Proxy {
    pub(super) fn address(&self) -> String {
        let uri = self.0.uri();
        let default_port = if self.is_http() { 80 } else { 1080 };
        format!("{}:{}", uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(default_port))
    }

    /// Asks the proxy at the other end of `stream` to connect it to `to`.
    pub(super) async fn tunnel(&self, stream: &mut TcpStream, to: &Destination) -> io::Result<()> {
        if self.is_http() {
            self.ask_http(stream, to).await
        } else {
            self.ask_socks(stream, to).await
        }
    }

    fn is_http(&self) -> bool {
        self.0.uri().scheme_str() == Some("http")
    }

    async fn ask_http(&self, stream: &mut TcpStream, to: &Destination) -> io::Result<()> {
        let authority = match &to.host {
            HostPattern::Address(address) => SocketAddr::new(*address, to.port).to_string(),
            HostPattern::Name(name) | HostPattern::Below(name) => format!("{name}:{}", to.port),
        };
        let mut request = format!("CONNECT {authority} HTTP/1.1\r\nHost: {authority}\r\n");
        if let Some(credentials) = self.0.basic_auth().and_then(|value| value.to_str().ok()) {
            request += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        stream.write_all((request + "\r\n").as_bytes()).await?;
        // The answer is read one byte at a time, since the server's first bytes may follow it at
        // once and must stay in the stream.
        let mut answer = Vec::new();
        while !answer.ends_with(b"\r\n\r\n") {
            if answer.len() == LONGEST_ANSWER {
                return Err(io::Error::other("its answer is too long"));
            }
            answer.push(stream.read_u8().await?);
        }
        let answer = String::from_utf8_lossy(&answer);
        let status = answer.lines().next().unwrap_or_default();
        match status.split(' ').nth(1) {
            Some(code) if code.starts_with('2') => Ok(()),
            _ => Err(io::Error::other(format!("it answered {status}"))),
        }
    }

    /// Asks a SOCKS5 proxy, as RFC 1928 describes, with the password login of RFC 1929.
    async fn ask_socks(&self, stream: &mut TcpStream, to: &Destination) -> io::Result<()> {
        const WITH_PASSWORD: u8 = 2;
        let counted = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let mut ask = async |request: &[u8]| {
            stream.write_all(request).await?;
            io::Result::Ok(stream.read_u16().await?.to_be_bytes()[1])
        };
        let mut status = ask(&[5, 2, 0, WITH_PASSWORD]).await?;
        if let (WITH_PASSWORD, Some((user, password))) = (status, self.0.raw_auth()) {
            status = ask(&[vec![1], counted(user), counted(password)].concat()).await?;
        }
        if status != 0 {
            return Err(io::Error::other("it wants another user and password"));
        }
        let host = match &to.host {
            HostPattern::Address(IpAddr::V4(ip)) => [&[1][..], &ip.octets()].concat(),
            HostPattern::Address(IpAddr::V6(ip)) => [&[4][..], &ip.octets()].concat(),
            HostPattern::Name(name) | HostPattern::Below(name) => [vec![3], counted(name)].concat(),
        };
        let status = ask(&[&[5, 1, 0], &host[..], &to.port.to_be_bytes()].concat()).await?;
        if status != 0 {
            return Err(io::Error::other(format!("it answered with the SOCKS error {status}")));
        }
        // The answer ends with an address and a port of the proxy's own, which are read and
        // dropped.
        let length = match stream.read_u16().await? {
            1 => 4,
            4 => 16,
            _ => stream.read_u8().await?.into(),
        };
        stream.read_exact(&mut vec![0; length + 2]).await?;
        Ok(())
    }

    pub(super) fn explain(&self, error: &io::Error) -> io::Error {
        let address = self.address();
        io::Error::other(format!("the proxy at {address}: {error}; NO_PROXY can exempt a host"))
    }
}
