//! The servers that are a client's own, and how much a toolkit has in common with each.

use super::config::ClientConfig;
use super::pairing::{Pairing, ToolkitEntry};
use super::server::{self, ClientServer};
use crate::Diagnostic;
use crate::harness::Scope;
use crate::setup::clients::known::ALL_CLIENTS;
use crate::setup::clients::record::ConnectRecord;
use crate::setup::{Editor, Fingerprint};

/// A server that the client has, or had until kitbag replaced it.
pub struct OwnServer {
    pub server: ClientServer,
    pub fingerprint: Fingerprint,
    /// The toolkit that runs the same server, if there is one.
    pub toolkit: Option<(String, Scope)>,
    pub is_replaced: bool,
}

/// How much a toolkit has in common with a server.
#[derive(Clone, Copy, PartialEq)]
pub enum Likeness {
    Unrelated,
    /// The toolkit has the same tools, but perhaps for another folder or database.
    SameProgram,
    /// The toolkit has the server's name, or differs from the server only in variables and headers.
    SameServer,
}

/// Gives the client's servers, each with the one of `entries` that stands for it.
pub fn own_servers(
    config: &ClientConfig,
    editor: &Editor,
    entries: &[ToolkitEntry],
) -> Result<Vec<OwnServer>, Diagnostic> {
    let mut servers = Vec::new();
    for section in &config.sections {
        if !section.is_run_by_client {
            continue;
        }
        servers.extend(server::read(config, section)?.into_iter().map(|it| (it, false)));
        let replaced = ConnectRecord::read(config, section)?.replaced_servers(config);
        servers.extend(replaced.into_iter().map(|it| (it, true)));
    }
    Ok(paired(servers, editor, entries))
}

/// Finds the toolkits of these servers. Each server's flag says whether kitbag has replaced it.
pub fn paired(
    servers: Vec<(ClientServer, bool)>,
    editor: &Editor,
    entries: &[ToolkitEntry],
) -> Vec<OwnServer> {
    let fingerprinter = editor.fingerprinter();
    let mut own = Vec::new();
    for (server, is_replaced) in servers {
        let Ok(translation) = &server.translation else { continue };
        let fingerprint = fingerprinter(&server.name, &translation.entry.clone().into());
        own.push(OwnServer { server, fingerprint, toolkit: None, is_replaced });
    }
    let mut pairing = Pairing::new(entries);
    for OwnServer { server, fingerprint, .. } in &own {
        pairing.reserve(server, fingerprint);
    }
    for OwnServer { server, fingerprint, toolkit, .. } in &mut own {
        *toolkit = pairing.find(server, fingerprint);
    }
    own
}

impl OwnServer {
    /// A replaced server never counts as off. It was on when it was replaced, whatever the client's
    /// lists of names say by now.
    pub fn is_off(&self) -> bool {
        !self.is_replaced && self.server.is_off()
    }

    pub fn has_toolkit(&self, toolkit: &str) -> bool {
        self.toolkit.as_ref().is_some_and(|(name, _)| name == toolkit)
    }

    /// `fingerprint` is that of the toolkit's entry. A toolkit that is only a folder has none.
    pub fn likeness(&self, toolkit: &str, fingerprint: Option<&Fingerprint>) -> Likeness {
        if self.has_toolkit(toolkit)
            || name_in_its_client(toolkit).eq_ignore_ascii_case(&self.server.name)
            || fingerprint.is_some_and(|it| it.launch() == self.fingerprint.launch())
        {
            return Likeness::SameServer;
        }
        if fingerprint.is_some_and(|it| it.program() == self.fingerprint.program()) {
            return Likeness::SameProgram;
        }
        Likeness::Unrelated
    }
}

/// Gives the name that a toolkit's server had in its client. `import` names a second `db` after its
/// client, as `db-cursor`, and a third `db-cursor-2`.
fn name_in_its_client(toolkit: &str) -> &str {
    let unnumbered = toolkit.trim_end_matches(char::is_numeric).trim_end_matches('-');
    let mut names = ALL_CLIENTS.iter().filter_map(|client| {
        unnumbered.strip_suffix(client.id).and_then(|name| name.strip_suffix('-'))
    });
    names.next().unwrap_or(toolkit)
}
