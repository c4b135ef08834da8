//! Which proxy, if any, a request goes through.

use std::env;
use std::net::IpAddr;

use globset::GlobBuilder;
use hyper_util::client::proxy::matcher::Matcher;
use ipnet::IpNet;
use reqwest::{NoProxy, Proxy};
use url::{Host, Url};

use crate::Diagnostic;
use crate::platform::proxy_settings::{self, ProxyExceptions};

/// Loopback is always exempt, since no proxy can reach this machine's, and reqwest would not exempt
/// it by itself. This is written so that `NO_PROXY` and the system's exceptions read it alike.
const LOOPBACK: [&str; 4] = ["localhost", ".localhost", "127.0.0.0/8", "::1"];

/// Returns the proxies that the usual variables name, or else that of the system's settings.
pub fn all() -> Result<Vec<Proxy>, Diagnostic> {
    let exempt = format!("{},{}", LOOPBACK.join(","), variable("NO_PROXY").unwrap_or_default());
    let by_variable = [
        ("HTTPS_PROXY", variable("HTTPS_PROXY").map(Proxy::https)),
        ("HTTP_PROXY", variable("HTTP_PROXY").map(Proxy::http)),
        ("ALL_PROXY", variable("ALL_PROXY").map(Proxy::all)),
    ];
    let mut proxies = Vec::new();
    for (name, proxy) in by_variable {
        // The value is left out of the error, since it may hold a password.
        let proxy = proxy.transpose().map_err(|_| {
            Diagnostic::new(format!("{name} is not the address of a proxy"))
                .hint("write it as http://HOST:PORT, or unset it")
        })?;
        proxies.extend(proxy.map(|proxy| proxy.no_proxy(NoProxy::from_string(&exempt))));
    }
    if proxies.is_empty() {
        // This matcher follows `NO_PROXY`, but does not read the system's exceptions. reqwest
        // applies no exemption of its own to a custom proxy.
        let system = Matcher::from_system();
        let exceptions = proxy_settings::exceptions();
        proxies.push(Proxy::custom(move |url| system_proxy_for(url, &system, &exceptions)));
    }
    Ok(proxies)
}

fn variable(name: &str) -> Option<String> {
    let spellings = [name.to_owned(), name.to_ascii_lowercase()];
    spellings.into_iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

fn system_proxy_for(url: &Url, system: &Matcher, exceptions: &ProxyExceptions) -> Option<String> {
    let proxy = system.intercept(&url.as_str().parse().ok()?)?;
    let is_simple = url.domain().is_some_and(|name| !name.contains('.'));
    // People also paste a whole list into one entry.
    let entries = exceptions.entries.iter().flat_map(|entry| entry.split([',', ' ']));
    if exceptions.has_simple_names && is_simple || entries.chain(LOOPBACK).any(|it| covers(it, url))
    {
        return None;
    }
    Some(proxy.uri().to_string())
}

/// Says whether one of the system's exceptions covers `url`. An entry is a network, or a name with
/// any number of `*`, and may end in a port.
fn covers(entry: &str, url: &Url) -> bool {
    if let Some(network) = network(entry) {
        return match url.host() {
            Some(Host::Ipv4(address)) => network.contains(&IpAddr::V4(address)),
            Some(Host::Ipv6(address)) => network.contains(&IpAddr::V6(address)),
            _ => false,
        };
    }
    if let Some((host, port)) = entry.rsplit_once(':') {
        return port.parse().ok() == url.port_or_known_default() && covers(host, url);
    }
    let pattern = if entry.starts_with('.') { format!("*{entry}") } else { entry.to_owned() };
    let glob = GlobBuilder::new(&pattern).case_insensitive(true).build();
    let host = url.host_str().unwrap_or_default().trim_end_matches('.');
    glob.is_ok_and(|glob| glob.compile_matcher().is_match(host))
}

/// Reads an address or a network. An IPv4 one may leave out its last numbers, as `169.254/16` does.
fn network(entry: &str) -> Option<IpNet> {
    let (address, length) = match entry.split_once('/') {
        Some((address, length)) => (address, Some(length.parse().ok()?)),
        None => (entry, None),
    };
    if let Ok(address) = address.trim_matches(['[', ']']).parse() {
        return IpNet::new(IpAddr::V6(address), length.unwrap_or(128)).ok();
    }
    let mut octets = [0_u8; 4];
    let mut written_bits = 0;
    for (position, number) in address.split('.').enumerate() {
        *octets.get_mut(position)? = number.parse().ok()?;
        written_bits += 8;
    }
    IpNet::new(octets.into(), length.unwrap_or(written_bits)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_direct(entries: &[&str], has_simple_names: bool, url: &str) -> bool {
        let system = Matcher::builder().all("proxy.example:3128").build();
        let entries = entries.iter().map(|entry| entry.to_string()).collect();
        let exceptions = ProxyExceptions { entries, has_simple_names };
        system_proxy_for(&url.parse().unwrap(), &system, &exceptions).is_none()
    }

    #[test]
    fn each_form_of_exception_covers_its_hosts_and_no_others() {
        let cases = [
            ("*.local", "http://printer.local", "http://printer.local.example"),
            ("Wiki.Example", "https://wiki.example./page", "https://old.wiki.example"),
            (".corp.example", "https://a.b.corp.example", "https://notcorp.example"),
            ("a.example, b.example", "https://b.example", "https://c.example"),
            ("git.example:443", "https://git.example", "https://git.example:8443"),
            ("169.254/16", "http://169.254.7.7", "http://169.255.7.7"),
            ("10.1", "http://10.1.2.3", "http://10.10.2.3"),
            ("192.168.*", "http://192.168.0.9", "http://192.169.0.9"),
            ("192.0.2.1:8080", "http://192.0.2.1:8080", "http://192.0.2.1"),
            ("fd00::/8", "http://[fd12::1]", "http://[2001:db8::1]"),
            ("[2001:db8::1]:80", "http://[2001:db8::1]", "http://[2001:db8::2]"),
        ];
        for (entry, covered, other) in cases {
            assert!(is_direct(&[entry], false, covered), "{entry} should cover {covered}");
            assert!(!is_direct(&[entry], false, other), "{entry} should not cover {other}");
        }
    }

    #[test]
    fn an_entry_that_cannot_be_read_covers_nothing() {
        let entries = ["", "[", "10/99", "1.2.3.4.5", ":", "10.0.0.1:port"];
        assert!(!is_direct(&entries, false, "http://10.0.0.1"));
    }

    #[test]
    fn a_name_with_no_dot_is_direct_only_if_the_settings_say_so() {
        assert!(is_direct(&[], true, "http://intranet"));
        assert!(!is_direct(&[], false, "http://intranet"));
        assert!(!is_direct(&[], true, "http://[2001:db8::1]"));
    }

    #[test]
    fn loopback_never_goes_through_the_systems_proxy() {
        for url in ["http://localhost:1", "http://a.localhost", "http://127.0.0.2", "http://[::1]"]
        {
            assert!(is_direct(&[], false, url), "{url}");
        }
    }
}
