//! A cache of the subjects of audit lines, which say who called what.

use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use crate::audit::CallSubject;
use crate::gateway::call::Call;
use crate::mcp::Json;

const CACHED_SUBJECTS: usize = 256;
/// A subject whose client information and name are longer than this is not cached.
const LONGEST_KEY: usize = 4096;
/// The cache is emptied this often, since more secrets may be known by then.
const CACHE_LIFE: Duration = Duration::from_secs(1);

/// The subjects of the latest calls, so that a busy host need not parse and mask the same names for
/// each call.
pub struct SubjectCache {
    /// The key joins everything that a subject is made from, in the bytes that were sent.
    subjects: HashMap<Vec<u8>, Arc<CallSubject>>,
    /// A buffer for building keys, so that a lookup does not allocate.
    key: Vec<u8>,
    emptied: Instant,
}

impl SubjectCache {
    pub fn new(now: Instant) -> Self {
        Self { subjects: HashMap::default(), key: Vec::new(), emptied: now }
    }

    pub fn get(&mut self, method: &'static str, call: &Call, now: Instant) -> Arc<CallSubject> {
        if self.subjects.len() >= CACHED_SUBJECTS || now > self.emptied + CACHE_LIFE {
            self.subjects.clear();
            self.emptied = now;
        }
        let caller = call.caller;
        let via = call.via.map_or("", |via| via.name());
        let info = caller.info.as_ref().map_or(&[][..], Json::bytes);
        if info.len() + call.name.len() > LONGEST_KEY {
            return Arc::new(subject_of(method, call));
        }
        self.key.clear();
        self.key.extend_from_slice(&caller.client.principal.id.to_bytes());
        self.key.extend_from_slice(info);
        for part in [method, via, &call.name] {
            // No UTF-8 text holds this byte, so it separates the parts unambiguously.
            self.key.push(0xff);
            self.key.extend_from_slice(part.as_bytes());
        }
        if let Some(known) = self.subjects.get(&self.key) {
            return known.clone();
        }
        let subject = Arc::new(subject_of(method, call));
        self.subjects.insert(self.key.clone(), subject.clone());
        subject
    }
}

fn subject_of(method: &'static str, call: &Call) -> CallSubject {
    let client = call.caller.info.as_ref().and_then(|info| info.get("name"));
    let client = client.as_ref().and_then(Json::as_str);
    let via = call.via.map(|via| via.name());
    CallSubject::new(&call.client().principal, client.as_deref(), method, &call.name, via)
}
