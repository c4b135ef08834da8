//! The calls on file descriptors that nix lacks, or makes in a way that will not do here.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};

use nix::errno::Errno;
use nix::libc::{self, c_int, c_short};

/// The most descriptors that one message can carry.
const MOST_IN_MESSAGE: usize = 2;

/// An `SCM_RIGHTS` control message, laid out as cmsg(3) describes.
#[repr(C)]
struct Rights {
    header: libc::cmsghdr,
    descriptors: [RawFd; MOST_IN_MESSAGE],
}

/// Opens a descriptor that refers to a process, even after its id has been reused. See
/// pidfd_open(2).
pub fn open_process(id: libc::pid_t) -> io::Result<OwnedFd> {
    // SAFETY: the call reads no memory, and returns a new descriptor that nothing else owns.
    unsafe {
        let process = Errno::result(libc::syscall(libc::SYS_pidfd_open, id, 0))?;
        Ok(OwnedFd::from_raw_fd(process as RawFd))
    }
}

/// Copies a descriptor of another process into this one. See pidfd_getfd(2).
pub fn copy_from_process(process: &OwnedFd, descriptor: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: the call reads no memory, and returns a new descriptor that nothing else owns.
    unsafe {
        let copy = libc::syscall(libc::SYS_pidfd_getfd, process.as_raw_fd(), descriptor, 0);
        Ok(OwnedFd::from_raw_fd(Errno::result(copy)? as RawFd))
    }
}

/// Returns those of `events` that have happened, and any error or hang-up, without waiting. nix's
/// `poll` does not know `POLLRDHUP`.
pub fn poll_now(descriptor: impl AsFd, events: c_short) -> io::Result<c_short> {
    let mut polled = libc::pollfd { fd: descriptor.as_fd().as_raw_fd(), events, revents: 0 };
    // SAFETY: the call is given one `pollfd`, which outlives it.
    retry_if_interrupted(|| Errno::result(unsafe { libc::poll(&raw mut polled, 1, 0) }))?;
    Ok(polled.revents)
}

/// How many bytes the next read of `source` would give, which is zero if none are waiting.
pub fn waiting_bytes(source: impl AsFd) -> io::Result<c_int> {
    let mut bytes: c_int = 0;
    let source = source.as_fd().as_raw_fd();
    // SAFETY: this request writes one `c_int`.
    Errno::result(unsafe { libc::ioctl(source, libc::FIONREAD, &raw mut bytes) })?;
    Ok(bytes)
}

/// Moves up to `most` bytes between a pipe and another descriptor, without copying them and without
/// waiting. Returns how many it moved. See splice(2).
pub fn splice(from: impl AsFd, to: impl AsFd, most: usize) -> io::Result<usize> {
    let from = from.as_fd().as_raw_fd();
    let to = to.as_fd().as_raw_fd();
    let no_offset = std::ptr::null_mut();
    // SAFETY: with no offsets, the call reads and writes no memory of this process.
    let moved =
        unsafe { libc::splice(from, no_offset, to, no_offset, most, libc::SPLICE_F_NONBLOCK) };
    Ok(Errno::result(moved)? as usize)
}

/// Sends `message` with one or two descriptors. Unlike nix's `sendmsg` it does not allocate, so it
/// can be called between fork and exec.
///
/// The message is sent with `MSG_EOR`. A seccomp filter that stops `sendmsg` must let such a call
/// pass, since this is how its listener reaches whoever could answer.
pub fn send(descriptors: &[BorrowedFd], message: &[u8], socket: impl AsFd) -> io::Result<()> {
    if descriptors.len() > MOST_IN_MESSAGE {
        return Err(Errno::EINVAL.into());
    }
    let mut rights = Rights::empty();
    rights.header.cmsg_level = libc::SOL_SOCKET;
    rights.header.cmsg_type = libc::SCM_RIGHTS;
    rights.header.cmsg_len = (size_of::<libc::cmsghdr>() + size_of_val(descriptors)) as _;
    for (slot, descriptor) in rights.descriptors.iter_mut().zip(descriptors) {
        *slot = descriptor.as_raw_fd();
    }
    let mut data =
        libc::iovec { iov_base: message.as_ptr().cast_mut().cast(), iov_len: message.len() };
    let header = message_header(&mut data, &mut rights);
    let flags = libc::MSG_EOR | libc::MSG_NOSIGNAL;
    // SAFETY: the call only reads the header and what it points to, all of which outlive it.
    Errno::result(unsafe { libc::sendmsg(socket.as_fd().as_raw_fd(), &raw const header, flags) })?;
    Ok(())
}

/// Receives what [`send`] has sent, and returns the descriptors and the length of the message. The
/// length is zero once the other end of the socket has been closed.
///
/// A process that is at its limit of open files gets fewer descriptors than were sent. nix's
/// `recvmsg` would leak those.
pub fn receive(socket: impl AsFd, message: &mut [u8]) -> io::Result<(Vec<OwnedFd>, usize)> {
    let mut rights = Rights::empty();
    let mut data = libc::iovec { iov_base: message.as_mut_ptr().cast(), iov_len: message.len() };
    let mut header = message_header(&mut data, &mut rights);
    let socket = socket.as_fd().as_raw_fd();
    let length = retry_if_interrupted(|| {
        // SAFETY: the header points to buffers that outlive the call, and gives their sizes.
        Errno::result(unsafe { libc::recvmsg(socket, &raw mut header, libc::MSG_CMSG_CLOEXEC) })
    })?;
    let mut descriptors = Vec::new();
    if rights.header.cmsg_level == libc::SOL_SOCKET && rights.header.cmsg_type == libc::SCM_RIGHTS {
        // The type of this field differs between C libraries.
        let total: usize = rights.header.cmsg_len as _;
        let count = total.saturating_sub(size_of::<libc::cmsghdr>()) / size_of::<RawFd>();
        for descriptor in rights.descriptors.into_iter().take(count) {
            // SAFETY: the kernel has just opened this descriptor, and nothing else owns it.
            descriptors.push(unsafe { OwnedFd::from_raw_fd(descriptor) });
        }
    }
    Ok((descriptors, length as usize))
}

impl Rights {
    fn empty() -> Self {
        // SAFETY: the struct holds only numbers.
        unsafe { std::mem::zeroed() }
    }
}

fn message_header(data: &mut libc::iovec, rights: &mut Rights) -> libc::msghdr {
    // SAFETY: the struct holds only numbers and pointers, which may be null.
    let mut header: libc::msghdr = unsafe { std::mem::zeroed() };
    header.msg_iov = data;
    header.msg_iovlen = 1;
    header.msg_control = std::ptr::from_mut(rights).cast();
    header.msg_controllen = size_of::<Rights>() as _;
    header
}

fn retry_if_interrupted<T>(mut call: impl FnMut() -> nix::Result<T>) -> nix::Result<T> {
    loop {
        match call() {
            Err(Errno::EINTR) => {}
            result => return result,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn descriptors_arrive_in_order_and_a_closed_socket_gives_none() {
        for count in 1..=MOST_IN_MESSAGE {
            let (near, far) = UnixStream::pair().unwrap();
            let pipes: Vec<_> = (0..count).map(|_| io::pipe().unwrap()).collect();
            let sent: Vec<_> = pipes.iter().map(|(_, writer)| writer.as_fd()).collect();
            send(&sent, b"rules", &near).unwrap();

            let mut message = [0; 16];
            let (received, length) = receive(&far, &mut message).unwrap();
            assert_eq!(&message[..length], b"rules");
            assert_eq!(received.len(), count);
            for (descriptor, (reader, _)) in received.into_iter().zip(&pipes) {
                io::PipeWriter::from(descriptor).write_all(b"x").unwrap();
                assert_eq!(poll_now(reader, libc::POLLIN).unwrap(), libc::POLLIN);
                (&mut &*reader).read_exact(&mut [0]).unwrap();
            }

            near.shutdown(std::net::Shutdown::Both).unwrap();
            let (received, length) = receive(&far, &mut message).unwrap();
            assert!(received.is_empty() && length == 0);
        }
    }
}
