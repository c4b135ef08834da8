//! Keeps isolated toolkits off the control socket, on which calls are approved. Isolation hides the
//! socket where it can; this holds on systems where it cannot.

use crate::platform::local_socket::LocalStream;
use crate::platform::toolkit_mark;

/// Returns why the process that has connected is refused, or `None` if it is admitted. The socket's
/// mode already keeps out other users.
pub fn refusal(socket: &LocalStream) -> Option<&'static str> {
    // A system that cannot describe this process cannot describe the peer either, so everyone is
    // admitted there.
    toolkit_mark::descent_of(std::process::id())?;
    match socket.peer_process().and_then(toolkit_mark::descent_of) {
        Some(descent) if descent.is_isolated => Some(
            "an isolated toolkit may not control a host; \
             if this one is meant to, set \"isolate\": false in its entry",
        ),
        Some(_) => None,
        None => Some(
            "the host cannot see the process that has connected, which may be a toolkit; \
             run the command in the same container as the host",
        ),
    }
}

/// Tells whether a toolkit has connected. One that is admitted is not isolated.
pub fn is_toolkit(socket: &LocalStream) -> bool {
    socket.peer_process().and_then(toolkit_mark::descent_of).is_some_and(|it| it.is_toolkit)
}
