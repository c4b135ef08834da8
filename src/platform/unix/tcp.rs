//! Closing a TCP listener without resetting the connections that are being made.

use std::net::TcpListener;

/// Has the listener ignore new connections, and waits a moment for the handshakes that are under
/// way. Closing it at once would reset those, although their clients may have sent a request
/// already. An ignored client tries again, and is then refused.
#[cfg(target_os = "linux")]
pub async fn finish_handshakes(listener: &TcpListener) {
    use std::time::Duration;

    use nix::libc::{BPF_ABS, BPF_B, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET};
    use socket2::{SockFilter, SockRef};

    const ROUND_TRIP: Duration = Duration::from_millis(50);
    /// The offset of the flags in a TCP header.
    const TCP_FLAGS: u32 = 13;
    const SYN: u32 = 0x02;
    let step = |code: u32, skip_if_not, value| SockFilter::new(code as u16, 0, skip_if_not, value);
    // The filter returns how many bytes of a packet to keep: none of a SYN, and all of any other.
    let drop_syn = [
        step(BPF_LD | BPF_B | BPF_ABS, 0, TCP_FLAGS),
        step(BPF_JMP | BPF_JSET, 1, SYN),
        step(BPF_RET, 0, 0),
        step(BPF_RET, 0, u32::MAX),
    ];
    if SockRef::from(listener).attach_filter(&drop_syn).is_ok() {
        tokio::time::sleep(ROUND_TRIP).await;
    }
}

/// Does nothing, since only Linux can filter a listener's packets.
#[cfg(not(target_os = "linux"))]
pub async fn finish_handshakes(_listener: &TcpListener) {}
