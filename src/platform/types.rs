//! The types of the interface that are the same on every system. Each is exported by the module that
//! uses it.

/// Who may use a file or folder that is being created. The permissions are set by the call that
/// creates it, so there is no moment at which others could open a private one.
#[derive(Clone, Copy)]
pub enum Visibility {
    /// Only its owner may use it.
    Private,
    /// It gets the permissions that any program's new file would, which the umask decides.
    Ordinary,
}

/// How a file is opened for writing. In each case it is created if it is missing.
#[derive(Clone, Copy, Debug)]
pub enum Writing {
    /// Every write goes to the file's end.
    Append,
    /// Writing begins at the file's start, and what it holds stays until it is overwritten.
    InPlace,
    /// Opening fails if the file exists.
    New,
}

/// A request from outside that would end this process.
#[derive(Clone, Copy)]
pub enum Signal {
    /// The user has pressed Ctrl-C.
    Interrupt,
    /// Another program, such as a service manager, asks this one to end.
    Terminate,
    /// The terminal has closed. By convention, a server takes this as a request to reload.
    Hangup,
}

/// What a process descends from. An installer counts as its toolkit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Descent {
    pub is_toolkit: bool,
    /// Whether that toolkit is one of this host's.
    pub is_own: bool,
    pub is_isolated: bool,
}

/// Who has made a connection.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Owner {
    /// A program of the user who runs this process, and no toolkit.
    User,
    OtherUser(u32),
    /// A toolkit or installer of this process, or something that one has started.
    OwnToolkit,
    /// A toolkit or installer of another host of this user, or something that one has started.
    OtherToolkit,
    /// The process that holds the socket has closed it, or may not be inspected, like `sshd`.
    Hidden {
        may_be_toolkit: bool,
    },
    /// The system cannot tell.
    Unknown,
}

/// The hosts that are reached without the system's proxy.
#[derive(Default)]
pub struct ProxyExceptions {
    /// The entries as the user wrote them, such as `*.local` or `169.254/16`.
    pub entries: Vec<String>,
    /// Whether every name with no dot is an exception too.
    pub has_simple_names: bool,
}
