//! How a client wants the entry that starts kitbag to be written.

pub struct KitbagEntryForm {
    /// The entry's `type`, for a client that needs one.
    pub kind: Option<&'static str>,
    pub command: CommandForm,
    /// The key of a list of tools that the entry must have. A new entry gets `["*"]` there.
    pub tools_key: Option<&'static str>,
    /// The key of the entry's environment variables.
    pub env_key: &'static str,
    pub forwarding: VariableForwarding,
    /// This is `None` if the entry has no key that raises the client's limit on a call.
    pub call_timeout: Option<CallTimeout>,
}

pub enum CommandForm {
    /// `command` is the program, and `args` lists its arguments.
    CommandAndArgs,
    /// `command` lists the program and then its arguments.
    OneList,
}

/// How variables of the client's environment reach kitbag, whose toolkits may refer to them.
#[derive(PartialEq)]
pub enum VariableForwarding {
    /// The entry need not say anything about them.
    NotNeeded,
    /// The client passes on the variables whose names the entry lists under this key.
    NamesUnder(&'static str),
    /// The entry sets each variable to a reference, as in `"NAME": "${NAME}"`.
    References,
    /// The client does not pass them on, so a server that uses one has to stay in the client.
    Withheld,
}

/// A client's limit on the length of a call.
pub struct CallTimeout {
    pub key: &'static str,
    /// This is 1 for a key in seconds, and 1000 for a key in milliseconds.
    pub units_per_second: u64,
    /// The limit when the key is absent.
    pub default_seconds: u64,
    /// The highest limit that the client accepts.
    pub max_seconds: u64,
}

/// The longest delay that a JavaScript timer takes, which is a signed 32-bit count of milliseconds.
pub const MAX_JAVASCRIPT_TIMER_SECONDS: u64 = i32::MAX as u64 / 1000;
