//! Everything that a client has been sent, in order.

use std::collections::HashMap;
use std::sync::{Condvar, Mutex, MutexGuard};

use super::{PATIENCE, Value, json};

#[derive(Default)]
pub struct Inbox {
    mail: Mutex<Mail>,
    changed: Condvar,
}

#[derive(Default)]
pub struct Mail {
    /// Each as it was written, and parsed. What `serde_json` cannot hold is `{"unreadable"}`.
    pub messages: Vec<(String, Value)>,
    /// Where the response to each id stands in `messages`.
    pub responses: HashMap<Value, usize>,
    pub closed: bool,
}

impl Inbox {
    pub fn deliver(&self, raw: String) -> Value {
        #[derive(serde::Deserialize)]
        struct Envelope {
            id: Value,
        }
        let message = serde_json::from_str(&raw).unwrap_or_else(|error| {
            let id = serde_json::from_str(&raw).map_or(Value::Null, |Envelope { id }| id);
            json!({"id": id, "unreadable": error.to_string()})
        });
        let mut mail = self.mail();
        if message.get("method").is_none() {
            let place = mail.messages.len();
            mail.responses.insert(message["id"].clone(), place);
        }
        mail.messages.push((raw, message.clone()));
        self.changed.notify_all();
        message
    }

    pub fn close(&self) {
        self.mail().closed = true;
        self.changed.notify_all();
    }

    pub fn mail(&self) -> MutexGuard<'_, Mail> {
        self.mail.lock().unwrap()
    }

    #[track_caller]
    pub fn wait<T>(&self, what: &str, find: impl Fn(&Mail) -> Option<T>) -> T {
        let pending = |mail: &mut Mail| !mail.closed && find(mail).is_none();
        let (mail, _) = self.changed.wait_timeout_while(self.mail(), PATIENCE, pending).unwrap();
        if let Some(found) = find(&mail) {
            return found;
        }
        let why = if mail.closed { "the connection closed" } else { "time ran out" };
        let last = mail.messages.iter().rev().take(5).rev();
        let last: String = last.map(|(raw, _)| format!("\n  {raw:.600}")).collect();
        drop(mail);
        panic!("{why} before {what}; the last messages were:{last}");
    }
}
