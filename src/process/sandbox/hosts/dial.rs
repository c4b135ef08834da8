//! Opens the real connection for an allowed target, directly or through the user's proxy.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

use super::policy::{AllowedTarget, LOOPBACK, is_localhost, is_public};
use super::proxy::Proxies;
use crate::harness::{Destination, HostPattern};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address is tried alone, before the next is tried beside it (RFC 8305).
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) enum DialError {
    /// Only a wildcard allows the name, and it leads to this local or private address.
    NotPublic(IpAddr),
    Failed(io::Error),
}

impl From<io::Error> for DialError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error)
    }
}

pub(super) async fn dial(
    target: &AllowedTarget,
    proxies: &Proxies,
) -> Result<TcpStream, DialError> {
    let destination = &target.destination;
    let open = async {
        let proxy = proxies.for_destination(destination)?;
        // The name is resolved once, and the addresses that are checked are those that are used. A
        // second lookup could give others.
        let addresses = match &proxy {
            None => resolve(destination).await?,
            // Behind a proxy, outside names often cannot be resolved here. The proxy then decides
            // where the name may lead.
            Some(_) if target.must_be_public => resolve(destination).await.unwrap_or_default(),
            Some(_) => Vec::new(),
        };
        let local = addresses.iter().map(SocketAddr::ip).find(|&address| !is_public(address));
        if target.must_be_public
            && let Some(address) = local
        {
            return Err(DialError::NotPublic(address));
        }
        let Some(proxy) = proxy else { return Ok(connect(addresses).await?) };
        let through = async {
            let mut stream = connect(lookup_host(proxy.address()).await?).await?;
            proxy.tunnel(&mut stream, destination).await.map(|()| stream)
        };
        Ok(through.await.map_err(|error| proxy.explain(&error))?)
    };
    timeout(CONNECT_TIMEOUT, open).await.map_err(io::Error::from)?
}

async fn resolve(destination: &Destination) -> io::Result<Vec<SocketAddr>> {
    let with_port = |address| SocketAddr::new(address, destination.port);
    Ok(match &destination.host {
        HostPattern::Address(address) => vec![with_port(*address)],
        HostPattern::Name(name) if is_localhost(name) => LOOPBACK.map(with_port).into(),
        HostPattern::Name(name) => lookup_host((&**name, destination.port)).await?.collect(),
        HostPattern::Below(_) => Vec::new(),
    })
}

/// Connects to whichever of the addresses answers first.
async fn connect(addresses: impl IntoIterator<Item = SocketAddr>) -> io::Result<TcpStream> {
    let mut untried = addresses.into_iter();
    let mut attempts = FuturesUnordered::new();
    let mut failure = io::ErrorKind::AddrNotAvailable.into();
    loop {
        attempts.extend(untried.next().map(TcpStream::connect));
        match timeout(HEAD_START, attempts.next()).await {
            Ok(Some(Ok(stream))) => return Ok(stream),
            Ok(Some(Err(error))) => failure = error,
            Ok(None) => return Err(failure),
            Err(_) => {}
        }
    }
}
