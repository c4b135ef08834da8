//! Reads `sandbox.database`, which lets a toolkit reach the server that a database's address names.
//!
//! The address is each person's own and may hold a password, so the entry refers to it by a
//! variable, and no message here quotes it.

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;

use super::{Destination, HostPattern, Network, split_port};
use crate::Diagnostic;
use crate::harness::entry::expander::Expander;
use crate::harness::secrets::placeholder::has_placeholder;
use crate::harness::settings::json::Node;
use crate::harness::{Launch, Sandbox};

/// The schemes of addresses, and their usual ports.
const PORTS: [(&[&str], &str); 3] = [
    (&["postgres", "postgresql", "pg", "pgsql"], "5432"),
    (&["mysql", "mariadb"], "3306"),
    (&["redis", "rediss", "valkey"], "6379"),
];
/// The parameters with which libpq and redis-py are given files.
#[rustfmt::skip]
const FILE_PARAMETERS: &[&str] = &[
    "sslrootcert", "sslcert", "sslkey", "sslcrl", "sslcrldir", "passfile", "ssl_ca_certs",
    "ssl_ca_path", "ssl_certfile", "ssl_keyfile",
];

/// What a client needs in order to use an address.
#[derive(Debug, PartialEq)]
enum Needs {
    /// The servers to reach, and the files to read, such as certificates.
    Hosts(Vec<Destination>, Vec<PathBuf>),
    /// A command supplies the host, and has not run yet.
    AnyHost,
    /// No sandbox would let the client through, for this reason.
    NoSandbox(&'static str),
}

/// Adds to the sandbox what the address in `node` needs. Gives `None` if the toolkit has to run
/// without one, which only an optional sandbox allows.
pub fn allow_database(
    values: &mut Expander,
    node: &Node,
    mut sandbox: Sandbox,
    launch: &mut Launch,
) -> Result<Option<Sandbox>, Diagnostic> {
    let mut hosts = match &sandbox.network {
        Network::None | Network::Any => Vec::new(),
        Network::Hosts(hosts) => hosts.clone(),
        Network::Ports(_) => {
            let why = node.error("`database` cannot be added to a list of ports");
            return Err(why.hint("list hosts under `network`, or leave that out"));
        }
    };
    // The settings are being read for the lock, which starts nothing and may lack the address.
    if values.context.is_shared {
        return Ok(Some(sandbox));
    }
    let needs = needs_of(&node.text()?).map_err(|why| {
        let why = node.error("`database` is no database's address").cause(why);
        why.hint("write it as SCHEME://USER:PASSWORD@HOST:PORT/NAME")
    })?;
    let (reason, outcome, remaining) = match needs {
        Needs::Hosts(servers, files) => {
            sandbox.read.extend(files);
            if sandbox.network != Network::Any {
                exempt_from_proxy(&servers, launch);
                hosts.extend(servers);
                sandbox.network = Network::Hosts(hosts);
            }
            return Ok(Some(sandbox));
        }
        Needs::AnyHost => {
            let open = Sandbox { network: Network::Any, ..sandbox.clone() };
            ("its host comes from a command", "may reach any host", Some(open))
        }
        Needs::NoSandbox(reason) => (reason, "runs without its sandbox", None),
    };
    if !sandbox.optional {
        let why = node.error("the sandbox cannot be limited to this `database`").cause(reason);
        return Err(why.hint(r#"add `"optional": true` to its `sandbox`"#));
    }
    let name = values.toolkit.unwrap_or_default();
    values.plan.warnings.push(format!("`{name}` {outcome}, because of its database: {reason}"));
    Ok(remaining)
}

/// A database's client ignores the web's proxies, so the sandbox's relay must do the same.
fn exempt_from_proxy(servers: &[Destination], launch: &mut Launch) {
    let value = |name: &str| {
        let spellings = [name.to_owned(), name.to_lowercase()];
        let mut values =
            spellings.iter().filter_map(|it| launch.env.get(it).or(launch.inherited.get(it)));
        values.find(|value| !value.is_empty()).cloned()
    };
    if ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"].iter().all(|name| value(name).is_none()) {
        return;
    }
    let mut exempt = Vec::from_iter(value("NO_PROXY"));
    for server in servers {
        exempt.push(match &server.host {
            HostPattern::Name(name) | HostPattern::Below(name) => name.clone(),
            HostPattern::Address(address) => address.to_string(),
        });
    }
    let is_own = launch.env.contains_key("NO_PROXY");
    let variables = if is_own { &mut launch.env } else { &mut launch.inherited };
    variables.insert("NO_PROXY".into(), exempt.join(","));
}

/// Takes an address apart by hand. A URL parser would refuse a list of several hosts, and some
/// passwords that databases' clients accept.
fn needs_of(address: &str) -> Result<Needs, &'static str> {
    let Some((scheme, rest)) = address.trim().split_once("://") else {
        return if has_placeholder(address) { Ok(Needs::AnyHost) } else { Err("it has no scheme") };
    };
    let scheme = scheme.split('+').next().unwrap_or_default().to_lowercase();
    let usual_port = PORTS.iter().find(|(schemes, _)| schemes.contains(&scheme.as_str()));
    let usual_port = usual_port.map_or("", |(_, port)| port);

    let before_path = rest.split('/').next().unwrap_or_default();
    let after_login = before_path.rfind('@').map_or(rest, |at| &rest[at + 1..]);
    // The second attempt is for a password that holds a slash.
    needs_after_login(after_login, usual_port)
        .or_else(|_| needs_after_login(rest.rsplit('@').next().unwrap_or(rest), usual_port))
}

/// Reads what follows the login in an address, as in `one:5432,other/name?sslmode=require`.
fn needs_after_login(text: &str, usual_port: &str) -> Result<Needs, &'static str> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let (start, query) = text.split_once('?').unwrap_or((text, ""));
    let mut hosts = Vec::new();
    let mut ports = Vec::new();
    for server in start.split('/').next().unwrap_or_default().split(',') {
        let (host, port) = split_port(server).unwrap_or((server, ""));
        hosts.push(decoded(host));
        ports.push(port.to_owned());
    }

    let mut files = Vec::new();
    let mut addresses = None;
    for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
        let value = decoded(value);
        let list = || value.split(',').map(String::from).collect::<Vec<_>>();
        match name {
            "host" => hosts = list(),
            "hostaddr" => addresses = Some(list()),
            "port" => ports = list(),
            "socket" | "socketPath" | "unix_socket" => hosts = vec![String::new()],
            "service" => return Ok(Needs::NoSandbox("a service file has its settings")),
            "sslrootcert" if value == "system" => {}
            _ if !FILE_PARAMETERS.contains(&name) || value.is_empty() => {}
            _ if Path::new(&value).is_absolute() => files.push(value.into()),
            _ => return Ok(Needs::NoSandbox("its address names a file by a relative path")),
        }
    }

    let mut servers = Vec::new();
    for (index, host) in addresses.unwrap_or(hosts).iter().enumerate() {
        let port = ports.get(index).or(ports.first()).filter(|port| !port.is_empty());
        let port = port.map_or(usual_port, String::as_str);
        if host.is_empty() || host.starts_with(['/', '@']) {
            return Ok(Needs::NoSandbox("it is reached by a Unix socket or a file"));
        } else if has_placeholder(host) || has_placeholder(port) {
            return Ok(Needs::AnyHost);
        } else if host.contains('*') {
            return Err("a host has no `*`");
        }
        let is_bare_ipv6 = host.contains(':') && !host.starts_with('[');
        let server =
            if is_bare_ipv6 { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        servers.push(Destination::parse(&server)?);
    }
    Ok(Needs::Hosts(servers, files))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_are_those_that_the_client_will_use() {
        for (address, hosts) in [
            ("postgresql+asyncpg://me:pw@DB.test/app?schema=public", "db.test:5432"),
            ("postgres://me:p@ss@one:1,[::1]/app?user=me@corp", "one:1 [::1]:5432"),
            ("postgres://me@db:5432/app?host=127.0.0.1&port=5433", "127.0.0.1:5433"),
            ("postgres://db/app?hostaddr=::1", "[::1]:5432"),
            ("mysql://me:a/b?c@db/app", "db:3306"),
            ("rediss://:kitbag-command(PW)@cache", "cache:6379"),
            ("other://db:9", "db:9"),
        ] {
            let Ok(Needs::Hosts(found, _)) = needs_of(address) else { panic!("{address}") };
            assert_eq!(found.iter().map(ToString::to_string).collect::<Vec<_>>().join(" "), hosts);
        }
    }

    #[test]
    fn certificates_are_needed_too() {
        let file = std::path::absolute("/certs/ca.pem").unwrap();
        let encoded: String =
            url::form_urlencoded::byte_serialize(file.to_str().unwrap().as_bytes()).collect();
        let needs = needs_of(&format!("postgres://db/app?sslrootcert={encoded}&sslmode=verify-ca"));
        let hosts = vec![Destination::parse("db:5432").unwrap()];
        assert_eq!(needs, Ok(Needs::Hosts(hosts, vec![file])));
    }

    #[test]
    fn an_address_without_hosts_is_told_from_a_faulty_one() {
        for address in ["postgres:///app", "postgres://%2Frun/app", "postgres://db/app?host=/run"] {
            assert!(matches!(needs_of(address), Ok(Needs::NoSandbox(_))), "{address}");
        }
        assert_eq!(needs_of("kitbag-command(URL)"), Ok(Needs::AnyHost));
        for address in ["", "hunter2", "other://db", "redis://*.test", "mysql://db:port/app"] {
            assert!(needs_of(address).is_err(), "{address}");
        }
    }
}
