//! Socket addresses, as they lie in the memory of a confined process.

use std::fs::File;
use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::unix::fs::FileExt;

use nix::errno::Errno;
use nix::libc;

/// A copy of a `sockaddr_in` or `sockaddr_in6`, which the process can no longer change.
#[derive(Clone)]
pub(super) struct Address {
    pub bytes: Vec<u8>,
    /// The address. An IPv4 address that was mapped into IPv6 has been turned back.
    pub parsed: SocketAddr,
}

impl Address {
    pub(super) fn read(memory: &File, at: u64, length: u64) -> io::Result<Self> {
        let mut bytes = vec![0; size_of::<libc::sockaddr_in6>().min(length as u32 as usize)];
        memory.read_exact_at(&mut bytes, at).map_err(|_| Errno::EFAULT)?;
        let ip = match field(&bytes, 0).map(u16::from_ne_bytes)?.into() {
            libc::AF_INET => IpAddr::from(field::<4>(&bytes, 4)?),
            libc::AF_INET6 => IpAddr::from(field::<16>(&bytes, 8)?),
            _ => return Err(Errno::EAFNOSUPPORT.into()),
        };
        let port = u16::from_be_bytes(field(&bytes, 2)?);
        Ok(Self { bytes, parsed: SocketAddr::new(ip.to_canonical(), port) })
    }
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> Result<[u8; N], Errno> {
    bytes.get(offset..).and_then(<[u8]>::first_chunk).copied().ok_or(Errno::EINVAL)
}
