//! Decides what a list of hosts allows, and remembers which name each made-up address stands for.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use indexmap::IndexSet;

use crate::harness::{Destination, HostPattern, is_host_name};

/// The first of the addresses that are made up for listed names. No packet ever goes to one. They
/// have to look public, since servers that fetch web pages refuse every reserved range. This range
/// has no public services that they could be mistaken for.
const FIRST_MADE_UP: u32 = Ipv4Addr::new(28, 128, 0, 1).to_bits();
const MOST_NAMES: usize = 32_000;

#[derive(Default)]
pub(super) struct HostPolicy {
    listed: Vec<Destination>,
    /// The listed names that were looked up, in the order of their made-up addresses.
    looked_up: IndexSet<String>,
    /// Addresses that the process can learn for a name without a lookup.
    known: Vec<(IpAddr, String)>,
    own_name: String,
    search_domains: Vec<String>,
}

/// Where an allowed connection goes.
#[derive(Debug, PartialEq)]
pub(super) struct AllowedTarget {
    pub destination: Destination,
    /// Whether only a wildcard allows the name. It must then not lead to a local or private
    /// address.
    pub must_be_public: bool,
}

impl HostPolicy {
    /// `hosts_file` is the content of `/etc/hosts` if the process can read it, and else empty.
    pub(super) fn new(listed: Vec<Destination>, hosts_file: &str) -> Self {
        let mut known = Vec::new();
        for mut words in lines_of_words(hosts_file) {
            if let Some(Ok(address)) = words.next().map(str::parse::<IpAddr>) {
                known.extend(words.map(|name| (address.to_canonical(), name.to_lowercase())));
            }
        }
        // Many programs connect to loopback for a name under `localhost` without looking it up.
        for destination in &listed {
            if let HostPattern::Name(name) = &destination.host
                && is_localhost(name)
            {
                known.extend(LOOPBACK.map(|address| (address, name.clone())));
            }
        }
        Self { listed, known, ..Self::default() }
    }

    /// Lets the machine's own name be looked up, which programs do in order to introduce
    /// themselves.
    pub(super) fn with_own_name(self, name: &str) -> Self {
        Self { own_name: name.trim().to_lowercase(), ..self }
    }

    pub(super) fn with_search_domains(mut self, resolv_conf: &str) -> Self {
        for mut words in lines_of_words(resolv_conf) {
            if let Some("search" | "domain") = words.next() {
                self.search_domains.extend(words.map(|it| it.trim_matches('.').to_lowercase()));
            }
        }
        self
    }

    /// The names from which a resolver may have made `name` by adding a search domain.
    pub(super) fn without_search_domain<'a>(&self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.search_domains.iter().filter_map(|it| name.strip_suffix(it)?.strip_suffix('.'))
    }

    /// Whether a lookup of `name` succeeds.
    pub(super) fn knows(&self, name: &str) -> bool {
        name == "localhost" || name == self.own_name || self.lists_name(name)
    }

    fn lists_name(&self, name: &str) -> bool {
        is_host_name(name) && self.listed.iter().any(|listed| matches(&listed.host, name))
    }

    pub(super) fn look_up(&mut self, name: &str) -> Option<Ipv4Addr> {
        // `localhost` and the machine's own name get the real loopback address, since a server may
        // want to listen on it.
        if is_localhost(name) || !self.lists_name(name) {
            return self.knows(name).then_some(Ipv4Addr::LOCALHOST);
        }
        if self.looked_up.len() < MOST_NAMES {
            self.looked_up.insert(name.into());
        }
        Some((FIRST_MADE_UP + self.looked_up.get_index_of(name)? as u32).into())
    }

    /// The destination that the process means by `address`, which is a name if the address is a
    /// made-up one.
    pub(super) fn destination(&self, address: SocketAddr) -> Destination {
        let name = match address.ip() {
            IpAddr::V4(ip) => {
                self.looked_up.get_index(ip.to_bits().wrapping_sub(FIRST_MADE_UP) as _)
            }
            IpAddr::V6(_) => None,
        };
        let host = name.cloned().map_or(HostPattern::Address(address.ip()), HostPattern::Name);
        Destination { host, port: address.port() }
    }

    /// Decides where a connection to `address` goes. If it is not allowed, the error is the
    /// destination that the list would have to name.
    pub(super) fn target(&self, address: SocketAddr) -> Result<AllowedTarget, Destination> {
        let meant = self.destination(address);
        let names = self.known.iter().filter(|(known, _)| *known == address.ip());
        let others =
            names.map(|(_, name)| Destination { port: meant.port, ..Destination::named(name) });
        let allowed = [meant.clone()].into_iter().chain(others).filter_map(|it| self.allow(it));
        allowed.min_by_key(|target| target.must_be_public).ok_or(meant)
    }

    pub(super) fn allow(&self, destination: Destination) -> Option<AllowedTarget> {
        let is_exact = self.listed.contains(&destination);
        let covers = |listed: &Destination| {
            listed.port == destination.port
                && matches!(&destination.host, HostPattern::Name(name) if matches(&listed.host, name))
        };
        let is_allowed = is_exact || self.listed.iter().any(covers);
        is_allowed.then_some(AllowedTarget { destination, must_be_public: !is_exact })
    }
}

fn matches(pattern: &HostPattern, name: &str) -> bool {
    match pattern {
        HostPattern::Name(listed) => listed == name,
        HostPattern::Below(domain) => name.strip_suffix(domain).is_some_and(|it| it.ends_with('.')),
        HostPattern::Address(_) => false,
    }
}

fn lines_of_words(text: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    text.lines().map(|line| line.split('#').next().unwrap_or_default().split_whitespace())
}

pub(super) const LOOPBACK: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

/// These names always mean loopback (RFC 6761).
pub(super) fn is_localhost(name: &str) -> bool {
    name == "localhost" || name.ends_with(".localhost")
}

/// Whether `address` is on the internet, and not on this machine, its link or a private network.
pub(super) fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(ip) => {
            // These are "this network", multicast and all above it, and the range that carriers and
            // VPNs share.
            let is_special = matches!(ip.octets(), [0 | 224.., ..] | [100, 64..128, ..]);
            !(is_special || ip.is_loopback() || ip.is_link_local() || ip.is_private())
        }
        IpAddr::V6(ip) => match ip.segments() {
            // A NAT64 address leads to the IPv4 address in its last four bytes.
            [0x64, 0xff9b, 0, ..] => is_public(Ipv4Addr::from(ip.to_bits() as u32).into()),
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy(listed: &[&str], hosts_file: &str) -> HostPolicy {
        HostPolicy::new(
            listed.iter().map(|it| Destination::parse(it).unwrap()).collect(),
            hosts_file,
        )
    }

    fn verdict(policy: &HostPolicy, ip: impl Into<IpAddr>, port: u16) -> String {
        match policy.target(SocketAddr::new(ip.into(), port)) {
            Ok(target) if target.must_be_public => format!("public {}", target.destination),
            Ok(target) => format!("any {}", target.destination),
            Err(unlisted) => format!("refused {unlisted}"),
        }
    }

    #[test]
    fn only_listed_names_get_an_address_and_it_opens_only_their_ports() {
        let mut policy = policy(&["a.test", "*.b.test:80", "x.b.test:80", "192.0.2.1:25"], "");
        for name in ["b.test", "xb.test", "x.a.test", "a.test.c.test", "x y.b.test", ".b.test"] {
            assert_eq!(policy.look_up(name), None, "{name}");
        }
        let [a, x, y] = ["a.test", "x.b.test", "y.z.b.test"].map(|it| policy.look_up(it).unwrap());
        assert_eq!(policy.look_up("a.test"), Some(a));
        assert_eq!(verdict(&policy, a, 443), "any a.test");
        assert_eq!(verdict(&policy, a, 80), "refused a.test:80");
        assert_eq!(verdict(&policy, x, 80), "any x.b.test:80");
        assert_eq!(verdict(&policy, y, 80), "public y.z.b.test:80");
        assert_eq!(verdict(&policy, [192, 0, 2, 1], 25), "any 192.0.2.1:25");
        assert_eq!(verdict(&policy, [192, 0, 2, 1], 443), "refused 192.0.2.1:443");
        assert_eq!(verdict(&policy, [28, 128, 0, 9], 443), "refused 28.128.0.9:443");
    }

    #[test]
    fn an_address_that_needs_no_lookup_stands_for_its_listed_name() {
        let hosts_file = "192.0.2.1 other DB # a.test\n# 192.0.2.2 db";
        let policy = policy(&["localhost:1", "db:2", "a.test:3"], hosts_file);
        assert_eq!(verdict(&policy, Ipv6Addr::LOCALHOST, 1), "any localhost:1");
        assert_eq!(verdict(&policy, [127, 0, 0, 2], 1), "refused 127.0.0.2:1");
        assert_eq!(verdict(&policy, [192, 0, 2, 1], 2), "any db:2");
        assert_eq!(verdict(&policy, [192, 0, 2, 1], 3), "refused 192.0.2.1:3");
        assert_eq!(verdict(&policy, [192, 0, 2, 2], 2), "refused 192.0.2.2:2");
    }

    #[test]
    fn no_spelling_of_a_local_address_is_public() {
        let local = [
            "0.0.0.0",
            "127.9.9.9",
            "10.0.0.1",
            "172.31.0.1",
            "192.168.0.1",
            "169.254.0.1",
            "100.64.0.1",
            "224.0.0.1",
            "::",
            "::1",
            "fe80::1",
            "fec0::1",
            "fd00::1",
            "::ffff:10.0.0.1",
            "::10.0.0.1",
            "64:ff9b::10.0.0.1",
        ];
        let public = [
            "192.0.2.1",
            "172.32.0.1",
            "100.128.0.1",
            "2001:db8::1",
            "::ffff:192.0.2.1",
            "64:ff9b::192.0.2.1",
        ];
        for (addresses, expected) in [(&local[..], false), (&public[..], true)] {
            for address in addresses {
                assert_eq!(is_public(address.parse().unwrap()), expected, "{address}");
            }
        }
    }
}
