//! seccomp's user notification, described in seccomp_unotify(2): a filter stops a system call, and
//! whoever holds the filter's listener answers it.

use std::fs::{self, File};
use std::io::{self, IoSliceMut};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::fs::MetadataExt;

use nix::errno::Errno;
use nix::libc::{self, seccomp_notif, seccomp_notif_addfd, seccomp_notif_resp};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use seccompiler::sock_filter;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use super::descriptors;

/// Whether a signal may still interrupt a call that the listener has begun to answer.
#[derive(Clone, Copy)]
pub enum Interruption {
    /// An interrupted call is made again. That suits a listener which only lets calls go on or
    /// fails them.
    Allowed,
    /// Signals wait until the call has been answered. That suits a listener which does the call's
    /// work, since the work must not be done twice. It needs Linux 5.19.
    Deferred,
}

/// Puts the calling thread, and all that it starts, under `filter`. Returns the listener.
pub fn install(filter: &[sock_filter], interruption: Interruption) -> io::Result<OwnedFd> {
    let mut flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
    if let Interruption::Deferred = interruption {
        flags |= libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    }
    let program =
        libc::sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut().cast() };
    nix::sys::prctl::set_no_new_privs()?;
    // SAFETY: the kernel only reads the program, whose instructions have its layout and outlive
    // the call. It returns a new descriptor, which nothing else owns.
    unsafe {
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let listener = libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program);
        Ok(OwnedFd::from_raw_fd(Errno::result(listener)? as RawFd))
    }
}

/// The descriptor from which the calls that a filter has stopped are received.
pub struct Listener(AsyncFd<OwnedFd>);

/// A stopped system call. Its arguments are fixed, but another thread can still change the memory
/// and the descriptors that they refer to.
pub struct Syscall<'a> {
    listener: &'a Listener,
    notification: seccomp_notif,
}

pub enum Answer {
    /// The call returns this value, and the kernel does not run it.
    Return(i64),
    /// The call returns a copy of this descriptor. If the flag is set, the copy is closed at exec.
    Descriptor(OwnedFd, bool),
    /// The kernel runs the call. This is only for calls that are harmless whatever they refer to.
    Continue,
}

impl Listener {
    pub fn new(listener: OwnedFd) -> io::Result<Self> {
        // SAFETY: an `OwnedFd` is the same open descriptor until it is dropped.
        Ok(Self(unsafe { AsyncFd::register_with_interest(listener, Interest::READABLE) }?))
    }

    /// Waits for the next stopped call. It returns `None` once the last process under the filter is
    /// gone.
    pub async fn next(&self) -> io::Result<Option<Syscall<'_>>> {
        loop {
            let mut readiness = self.0.readable().await?;
            // Receiving blocks if no call is stopped, whatever the descriptor's flags are. So this
            // first makes sure that one is.
            let events = descriptors::poll_now(&self.0, libc::POLLIN)?;
            if events & libc::POLLHUP != 0 {
                return Ok(None);
            } else if events == 0 {
                readiness.clear_ready();
            } else if events & libc::POLLIN != 0 {
                // SAFETY: it holds only numbers, and the kernel wants them to be zero.
                let mut notification: seccomp_notif = unsafe { std::mem::zeroed() };
                match self.ioctl(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notification) {
                    Ok(()) => return Ok(Some(Syscall { listener: self, notification })),
                    // A signal has interrupted either the stopped call or this attempt to receive
                    // it.
                    Err(Errno::ENOENT | Errno::EINTR) => {}
                    Err(error) => return Err(error.into()),
                }
            }
        }
    }

    fn ioctl<T>(&self, request: libc::Ioctl, argument: &mut T) -> Result<(), Errno> {
        assert_eq!((request as usize >> 16) & 0x3fff, size_of::<T>());
        // SAFETY: a request's number holds the size of what the kernel reads or writes, which was
        // just compared. Every caller passes a struct of plain numbers.
        Errno::result(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &raw mut *argument) })?;
        Ok(())
    }
}

impl Syscall<'_> {
    pub fn number(&self) -> libc::c_long {
        self.notification.data.nr.into()
    }

    pub fn arguments(&self) -> [u64; 6] {
        self.notification.data.args
    }

    /// Opens the caller's memory as a file in which each offset is an address.
    pub fn memory(&self) -> io::Result<File> {
        self.if_still_stopped(File::options().read(true).write(true).open(self.proc("mem"))?)
    }

    /// Reads the caller's memory up to the first page that is not mapped, and returns the number of
    /// bytes read.
    ///
    /// This is quicker than [`Self::memory`], but if the caller has died, the bytes may come from a
    /// process that has been given its id. So use them only to decide the answer, which in that
    /// case reaches nobody.
    pub fn peek(&self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let caller = nix::unistd::Pid::from_raw(self.notification.pid as i32);
        let remote = RemoteIoVec { base: address as usize, len: buffer.len() };
        Ok(process_vm_readv(caller, &mut [IoSliceMut::new(buffer)], &[remote])?)
    }

    /// The inode of the socket in the first argument, which is quicker to get than the socket.
    pub fn socket_inode(&self) -> io::Result<u64> {
        Ok(fs::metadata(self.proc(&format!("fd/{}", self.descriptor())))?.ino())
    }

    /// A copy of the descriptor in the first argument.
    pub fn socket(&self) -> io::Result<OwnedFd> {
        // Before Linux 6.9, a pidfd can refer only to the first thread of a process.
        let process = descriptors::open_process(self.notification.pid as i32)
            .or_else(|_| descriptors::open_process(self.process_id()?))?;
        let process = self.if_still_stopped(process)?;
        descriptors::copy_from_process(&process, self.descriptor())
    }

    /// Answers the call, which lets its caller go on. An error that has no system error number
    /// becomes "permission denied".
    pub fn answer(self, answer: io::Result<Answer>) {
        let id = self.notification.id;
        let mut response = seccomp_notif_resp { id, val: 0, error: 0, flags: 0 };
        match answer {
            Ok(Answer::Return(value)) => response.val = value,
            Ok(Answer::Continue) => response.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32,
            Ok(Answer::Descriptor(descriptor, closes_at_exec)) => {
                let mut addition = seccomp_notif_addfd {
                    id,
                    flags: libc::SECCOMP_ADDFD_FLAG_SEND as u32,
                    srcfd: descriptor.as_raw_fd() as u32,
                    newfd: 0,
                    newfd_flags: if closes_at_exec { libc::O_CLOEXEC as u32 } else { 0 },
                };
                match self.listener.ioctl(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut addition) {
                    Ok(()) => return,
                    Err(errno) => response.error = -(errno as i32),
                }
            }
            Err(error) => response.error = -error.raw_os_error().unwrap_or(libc::EACCES),
        }
        // Sending fails for a cause other than a signal only if the caller has been killed, and
        // then nobody needs the answer.
        let mut send = || self.listener.ioctl(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut response);
        while send() == Err(Errno::EINTR) {}
    }

    /// The id of the caller's process. The notification has only that of its thread.
    fn process_id(&self) -> io::Result<i32> {
        let status = fs::read(self.proc("status"))?;
        let status = String::from_utf8_lossy(&status);
        let id = status.lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok());
        Ok(id.ok_or(Errno::ESRCH)?)
    }

    fn descriptor(&self) -> RawFd {
        self.arguments()[0] as RawFd
    }

    /// The path of one of the caller's entries in `/proc`.
    pub fn proc(&self, entry: &str) -> String {
        format!("/proc/{}/{entry}", self.notification.pid)
    }

    /// Returns `opened` if the caller is still waiting. Otherwise it has died, and what was opened
    /// by its id may belong to another process.
    fn if_still_stopped<T>(&self, opened: T) -> io::Result<T> {
        self.listener.ioctl(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut { self.notification.id })?;
        Ok(opened)
    }
}
