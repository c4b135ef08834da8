//! What `sandbox.network` lets a toolkit reach.

mod database;

use std::fmt;
use std::net::IpAddr;

use crate::Diagnostic;
use crate::harness::settings::json::Node;
pub use database::allow_database;

const HTTPS: u16 = 443;

#[derive(Clone, Debug, PartialEq)]
pub enum Network {
    None,
    Any,
    Ports(Vec<u16>),
    Hosts(Vec<Destination>),
}

/// One item of a list of hosts. It is displayed as it would be written there.
#[derive(Clone, Debug, PartialEq)]
pub struct Destination {
    pub host: HostPattern,
    pub port: u16,
}

/// Names are ASCII in lower case, with no final dot.
#[derive(Clone, Debug, PartialEq)]
pub enum HostPattern {
    Name(String),
    /// Every name below this domain, and not the domain itself.
    Below(String),
    /// An IP address. An IPv4 address that is mapped into IPv6 is kept as plain IPv4.
    Address(IpAddr),
}

impl Network {
    pub fn read(node: &Node) -> Result<Self, Diagnostic> {
        if let Ok(open) = node.flag() {
            return Ok(if open { Self::Any } else { Self::None });
        }
        let items = node.items();
        let is_host = |item: &Node| item.text().is_ok_and(|it| it.trim().parse::<f64>().is_err());
        if items.iter().any(is_host) {
            let destination = |item: &Node| {
                Destination::parse(&item.text()?).map_err(|why| {
                    item.error("`network` lists something that is no host").cause(why).hint(
                        r#"write "HOST" for port 443, "HOST:PORT", "*.DOMAIN" or "ADDRESS:PORT""#,
                    )
                })
            };
            return items.iter().map(destination).collect::<Result<_, _>>().map(Self::Hosts);
        }
        let port = |item: &Node| u16::try_from(item.count().ok()?.get()).ok();
        let ports = items.iter().map(port).collect::<Option<Vec<_>>>().ok_or_else(|| {
            node.expected("true, false or a list of hosts or of TCP ports", r#"["slack.com"]"#)
        })?;
        Ok(if ports.is_empty() { Self::None } else { Self::Ports(ports) })
    }

    /// Tells whether `other` reaches all that this does.
    pub fn is_within(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::None, _) | (_, Self::Any) => true,
            (Self::Ports(own), Self::Ports(ports)) => own.iter().all(|port| ports.contains(port)),
            (Self::Hosts(own), Self::Ports(ports)) => own.iter().all(|it| ports.contains(&it.port)),
            (Self::Hosts(own), Self::Hosts(hosts)) => {
                own.iter().all(|it| hosts.iter().any(|host| it.is_within(host)))
            }
            _ => false,
        }
    }
}

impl Destination {
    fn is_within(&self, other: &Self) -> bool {
        let is_below = match (&self.host, &other.host) {
            (HostPattern::Name(name) | HostPattern::Below(name), HostPattern::Below(domain)) => {
                name.strip_suffix(domain).is_some_and(|start| start.ends_with('.'))
            }
            _ => false,
        };
        self.port == other.port && (self.host == other.host || is_below)
    }

    /// Makes the destination of this name at port 443.
    #[allow(dead_code, reason = "only the sandbox on Linux uses it")]
    pub fn named(name: &str) -> Self {
        Self { host: HostPattern::Name(name.into()), port: HTTPS }
    }

    /// The error says what is wrong without quoting the text, which may be a URL with a password.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if text.parse::<f64>().is_ok() {
            return Err("a port alone would open every host, so it cannot stand among hosts");
        } else if text.contains(['/', '@']) {
            return Err("a URL or a range of addresses cannot be listed");
        }
        let (host, port) = match split_port(text) {
            Some((host, _)) if host.contains(':') && !host.starts_with('[') => {
                return Err("an IPv6 address goes in brackets, as in [::1]:5432");
            }
            Some((host, port)) => (host, port.parse().unwrap_or(0)),
            None => (text, HTTPS),
        };
        if port == 0 {
            return Err("a port is a number from 1 to 65535");
        }
        Ok(Self { host: HostPattern::parse(host)?, port })
    }
}

impl HostPattern {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let below = text.strip_prefix("*.");
        let host = below.unwrap_or(text);
        let host = url::Host::parse(host.strip_suffix('.').unwrap_or(host));
        match (host, below) {
            (Ok(url::Host::Domain(name)), None) if is_host_name(&name) => Ok(Self::Name(name)),
            (Ok(url::Host::Domain(name)), Some(_)) if is_host_name(&name) => Ok(Self::Below(name)),
            (Ok(url::Host::Ipv4(address)), None) => Ok(Self::Address(address.into())),
            (Ok(url::Host::Ipv6(address)), None) => Ok(Self::Address(address.to_canonical())),
            _ if text.contains('*') => Err("`*` stands only at the start, before a domain"),
            _ => Err("a name has only letters, digits, `-` and `_` between its dots"),
        }
    }
}

/// Splits `HOST:PORT`. The colons within the brackets of an IPv6 address start no port.
fn split_port(text: &str) -> Option<(&str, &str)> {
    if text.ends_with(']') { None } else { text.rsplit_once(':') }
}

/// Tells whether this is a name in the form in which [`HostPattern`] keeps names.
pub fn is_host_name(name: &str) -> bool {
    let is_plain = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
    let is_label = |label: &str| (1..=63).contains(&label.len()) && label.bytes().all(is_plain);
    name.len() <= 253 && name.split('.').all(is_label)
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            HostPattern::Address(address) => {
                return write!(f, "{}", std::net::SocketAddr::new(*address, self.port));
            }
            HostPattern::Name(name) => write!(f, "{name}")?,
            HostPattern::Below(domain) => write!(f, "*.{domain}")?,
        }
        if self.port == HTTPS { Ok(()) } else { write!(f, ":{}", self.port) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_destination_has_one_spelling() {
        for (written, kept) in [
            (" Slack.COM. ", "slack.com"),
            ("slack.com:443", "slack.com"),
            ("*.slack.com:8443", "*.slack.com:8443"),
            ("bücher.example", "xn--bcher-kva.example"),
            ("my_db:5432", "my_db:5432"),
            ("192.0.2.1", "192.0.2.1:443"),
            ("[::1]", "[::1]:443"),
            ("[::ffff:192.0.2.1]:80", "192.0.2.1:80"),
        ] {
            assert_eq!(Destination::parse(written).unwrap().to_string(), kept);
        }
    }

    #[test]
    fn what_is_no_destination_says_why() {
        for (written, why) in [
            ("443", "a port alone"),
            ("https://slack.com", "URL"),
            ("192.0.2.0/24", "range"),
            ("::1", "brackets"),
            ("slack.com:0", "1 to 65535"),
            ("slack.com:*", "1 to 65535"),
            ("*", "at the start"),
            ("api*.slack.com", "at the start"),
            ("*.192.0.2.1", "at the start"),
            ("a..b", "between its dots"),
            ("", "between its dots"),
        ] {
            let error = Destination::parse(written).unwrap_err();
            assert!(error.contains(why), "{written}: {error}");
        }
    }
}
