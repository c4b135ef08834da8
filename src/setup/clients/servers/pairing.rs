//! Which toolkit stands for which of a client's servers.

use std::collections::HashMap;
use std::path::PathBuf;

use super::server::ClientServer;
use crate::Diagnostic;
use crate::harness::Scope;
use crate::setup::{Editor, Fingerprint, FingerprintMap};

/// A settings entry of kitbag's.
pub struct ToolkitEntry {
    pub name: String,
    pub scope: Scope,
    pub fingerprint: Fingerprint,
}

/// Gives the entries of these harnesses, in order.
pub fn toolkit_entries(editors: &[Editor]) -> Result<Vec<ToolkitEntry>, Diagnostic> {
    let mut entries = Vec::new();
    for editor in editors {
        let scope = editor.location.scope;
        for (name, fingerprint) in editor.fingerprints()? {
            entries.push(ToolkitEntry { name, scope, fingerprint });
        }
    }
    Ok(entries)
}

/// Pairs servers with toolkits. Two servers in one list never share a toolkit, however alike they
/// are, because a person keeps two for a reason, such as a login to another account.
pub struct Pairing {
    toolkits: FingerprintMap<(String, Scope)>,
    /// The name of the server that has each toolkit, by the file and keys of the server's list and
    /// the toolkit's name.
    paired: HashMap<(PathBuf, Vec<String>, String), String>,
}

impl Pairing {
    /// Where several entries run the same, the earlier is preferred.
    pub fn new<'a>(entries: impl IntoIterator<Item = &'a ToolkitEntry>) -> Self {
        let mut toolkits = FingerprintMap::new();
        for ToolkitEntry { name, scope, fingerprint } in entries {
            toolkits.insert(fingerprint.clone(), (name.clone(), *scope));
        }
        Self { toolkits, paired: HashMap::new() }
    }

    /// Keeps the toolkit that has the server's own name for that server, even if another server
    /// asks first.
    pub fn reserve(&mut self, server: &ClientServer, fingerprint: &Fingerprint) {
        if self.candidates(server, fingerprint).iter().any(|(name, _)| *name == server.name) {
            self.pair(server, &server.name);
        }
    }

    /// Gives the toolkit that runs the same as the server, if there is one left for it.
    pub fn find(
        &mut self,
        server: &ClientServer,
        fingerprint: &Fingerprint,
    ) -> Option<(String, Scope)> {
        let mut candidates = self.candidates(server, fingerprint);
        candidates.sort_by_key(|(name, _)| *name != server.name);
        candidates.into_iter().find(|(name, _)| self.pair(server, name))
    }

    /// Takes note of a toolkit that is made from the server.
    pub fn add(&mut self, server: &ClientServer, entry: ToolkitEntry) {
        self.pair(server, &entry.name);
        self.toolkits.insert(entry.fingerprint, (entry.name, entry.scope));
    }

    fn candidates(&self, server: &ClientServer, fingerprint: &Fingerprint) -> Vec<(String, Scope)> {
        if server.lacks_a_value() {
            return self.toolkits.completing(fingerprint).into_iter().cloned().collect();
        }
        self.toolkits.get(fingerprint).to_vec()
    }

    /// Gives the toolkit to the server. Returns false if another server of the same list has it.
    fn pair(&mut self, server: &ClientServer, toolkit: &str) -> bool {
        let key = (server.section.file.clone(), server.section.keys.clone(), toolkit.to_owned());
        *self.paired.entry(key).or_insert_with(|| server.name.clone()) == server.name
    }
}
