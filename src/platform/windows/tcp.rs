//! Closing a TCP listener.

use std::net::TcpListener;

/// Does nothing, since only Linux can filter a listener's packets.
pub async fn finish_handshakes(_listener: &TcpListener) {}
