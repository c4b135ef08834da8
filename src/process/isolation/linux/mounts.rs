//! The mounts that enforce a process's rules.
//!
//! They are planned in the host, and made in a child between fork and exec, where nothing may
//! allocate. A mount that is already there is not made again, so the same plan also serves for
//! repairs.
//!
//! A cover is an empty, read-only tmpfs that is mounted over a folder to hide it. To fix a folder
//! is to keep it from being renamed.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io, ptr};

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, openat};
use nix::libc;
use nix::sys::stat::{Mode, fstat, mkdirat};
use nix::sys::statvfs::{FsFlags, fstatvfs};
use nix::unistd::{AccessFlags, access};

use crate::process::isolation::rules::{Access, Rules};
use crate::util::files::children;

/// ssh refuses to run if a file in this folder belongs to neither root nor the user. In a user
/// namespace, root's files seem to belong to an unknown user, so the process gets copies of its
/// own.
const SSH_SETTINGS: &str = "/etc/ssh/ssh_config.d";
/// An empty folder inside a cover. It is mounted over each folder that has to be a mount point in
/// order to be fixed.
const LID: &CStr = c".lid";
/// The folder, in the cover of the state folder, under which folders are fixed. The cache's cover
/// would not do, since that mount is lost whenever the cache is deleted.
const FIXED: &str = ".fixed";

/// The folders that must be fixed because the process could rename them. Each has its inode, so
/// that a replaced folder counts as a new one.
#[derive(Default)]
pub struct FixedFolders(BTreeSet<(PathBuf, u64)>);

impl FixedFolders {
    pub fn of(rules: &Rules) -> Self {
        let is_writable = |folder: &Path| access(folder, AccessFlags::W_OK).is_ok();
        let mut fixed = Self::default();
        for folder in rules.fixed.iter().filter(|it| it.parent().is_some_and(is_writable)) {
            if let Ok(found) = folder.symlink_metadata()
                && found.is_dir()
            {
                fixed.0.insert((folder.clone(), found.ino()));
            }
        }
        fixed
    }
}

pub struct Mounts {
    is_new_namespace: bool,
    steps: Vec<(CString, Step)>,
}

enum Step {
    /// Puts an empty, read-only folder over this one.
    Cover(Cover),
    /// Mounts a cover that fixes folders. Any earlier ones stay in force beneath it.
    Fix(Cover),
    /// Mounts over the file a device that nobody may open, not even root.
    Hide,
    /// Undoes `Hide`, for a file that git has begun to track.
    Reveal,
    ReadOnly,
    Writable,
}

#[derive(Default)]
struct Cover {
    /// The folders to create in the cover, parents first. These and `kept` are relative to the
    /// cover.
    folders: Vec<CString>,
    /// The real folders that stay visible through the cover.
    kept: Vec<CString>,
    /// The files to write in the cover, with their content.
    files: Vec<(CString, Vec<u8>)>,
    /// The folders to fix, each with the place in the cover at which it is mounted a second time.
    fixed: Vec<(CString, CString)>,
}

impl Mounts {
    pub fn for_start(rules: &Rules, is_in_user_namespace: bool) -> io::Result<Self> {
        let mut steps = steps_for(rules, &FixedFolders::default())?;
        if is_in_user_namespace && let Some(cover) = Cover::copy_of(Path::new(SSH_SETTINGS))? {
            steps.push((c_path(Path::new(SSH_SETTINGS))?, Step::Cover(cover)));
        }
        Ok(Self { is_new_namespace: true, steps })
    }

    /// Plans the mounts for a running process. `done` has the folders that are fixed already, since
    /// that cannot be read from the namespace.
    pub fn for_repair(rules: &Rules, done: &FixedFolders) -> io::Result<Self> {
        let mut steps = Vec::new();
        for file in &rules.tracked {
            steps.push((c_path(file)?, Step::Reveal));
        }
        steps.extend(steps_for(rules, done)?);
        Ok(Self { is_new_namespace: false, steps })
    }

    /// Makes the mounts in the calling process's namespace. It only makes system calls.
    pub fn apply(&self) -> io::Result<()> {
        if self.is_new_namespace {
            // Mounts that the system makes later still appear in this namespace, but those that are
            // made here never appear outside it.
            mount(c"/", None, libc::MS_REC | libc::MS_SLAVE)?;
        }
        for (path, step) in &self.steps {
            match step.apply(path) {
                Err(error) if is_out_of_reach(&error) => {}
                applied => applied?,
            }
        }
        Ok(())
    }
}

/// Whether a step failed because its path is gone or closed to this process. Such a path needs no
/// protection from the process.
fn is_out_of_reach(error: &io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ENOTDIR | libc::EACCES | libc::ELOOP))
}

fn steps_for(rules: &Rules, done: &FixedFolders) -> io::Result<Vec<(CString, Step)>> {
    let mut steps = Vec::new();
    for (path, rule) in &rules.paths {
        let above = path.parent().and_then(|parent| rules.access_to(parent));
        let step = match rule {
            Access::HiddenFolder => Step::Cover(Cover::of(path, rules)?),
            Access::HiddenFile => Step::Hide,
            Access::ReadOnly => Step::ReadOnly,
            // The cover of the hidden folder already leaves this one visible.
            Access::Own if above == Some(Access::HiddenFolder) => continue,
            // A folder that is read-only for the host must not become writable for its toolkit.
            Access::Own if access(path.as_path(), AccessFlags::W_OK) == Err(Errno::EROFS) => {
                continue;
            }
            Access::Own => Step::Writable,
        };
        steps.push((c_path(path)?, step));
    }
    let new: Vec<_> =
        FixedFolders::of(rules).0.into_iter().filter(|it| !done.0.contains(it)).collect();
    if !new.is_empty() {
        let cover = Cover::fixing(new.iter().map(|(folder, _)| folder.as_path()))?;
        steps.push((c_path(&rules.state_folder.join(FIXED))?, Step::Fix(cover)));
    }
    Ok(steps)
}

impl Step {
    fn apply(&self, path: &CStr) -> io::Result<()> {
        let target = open_path(AT_FDCWD, path)?;
        let kind = fstat(&target)?.st_mode & libc::S_IFMT;
        let is_read_only = fstatvfs(&target)?.flags().contains(FsFlags::ST_RDONLY);
        let is_mounted = is_read_only && is_mount_root(&target)?;
        let is_hidden = is_mounted && kind == libc::S_IFCHR;
        match self {
            Self::Cover(cover) if kind == libc::S_IFDIR => {
                let is_covered = is_mounted
                    && nix::sys::statfs::fstatfs(&target)?.filesystem_type()
                        == nix::sys::statfs::TMPFS_MAGIC;
                if is_covered { Ok(()) } else { cover.put_over(path, &target) }
            }
            Self::Fix(cover) => cover.put_over(path, &target),
            Self::Hide if !is_hidden && kind != libc::S_IFDIR => {
                let device = clone_mount(AT_FDCWD, c"/dev/null", 0)?;
                set_attributes(&device, 0, libc::MOUNT_ATTR_RDONLY | libc::MOUNT_ATTR_NODEV, 0)?;
                attach(&device, &target)
            }
            Self::Reveal if is_hidden => {
                // SAFETY: the path outlives the call.
                Errno::result(unsafe { libc::umount2(path.as_ptr(), libc::MNT_DETACH) })?;
                Ok(())
            }
            Self::ReadOnly if !is_mounted => {
                let tree = clone_mount(target.as_fd(), c"", libc::AT_RECURSIVE)?;
                set_attributes(&tree, libc::AT_RECURSIVE, libc::MOUNT_ATTR_RDONLY, 0)?;
                attach(&tree, &target)
            }
            Self::Writable if is_read_only => {
                let tree = clone_mount(target.as_fd(), c"", libc::AT_RECURSIVE)?;
                // The recursive change fails if the user has mounted something read-only inside the
                // folder. Then only the folder's own mount is changed.
                set_attributes(&tree, libc::AT_RECURSIVE, 0, libc::MOUNT_ATTR_RDONLY)
                    .or_else(|_| set_attributes(&tree, 0, 0, libc::MOUNT_ATTR_RDONLY))?;
                attach(&tree, &target)
            }
            _ => Ok(()),
        }
    }
}

impl Cover {
    /// The cover that hides `folder`, except for the process's own folders in it.
    fn of(folder: &Path, rules: &Rules) -> io::Result<Self> {
        let mut cover = Self::default();
        if folder == rules.state_folder {
            cover.folders.push(c_path(Path::new(FIXED))?);
        }
        for (path, _) in rules.paths.iter().filter(|(_, rule)| **rule == Access::Own) {
            let Ok(relative) = path.strip_prefix(folder) else { continue };
            let mut parents_first: Vec<_> = relative.ancestors().collect();
            parents_first.pop();
            parents_first.reverse();
            for parent in parents_first {
                cover.folders.push(c_path(parent)?);
            }
            cover.kept.push(c_path(relative)?);
        }
        Ok(cover)
    }

    /// A cover that holds the user's own copies of the files in `folder`, if there are any.
    fn copy_of(folder: &Path) -> io::Result<Option<Self>> {
        let mut cover = Self::default();
        for file in children(folder) {
            if let (Some(name), Ok(content)) = (file.file_name(), fs::read(&file)) {
                cover.files.push((c_path(Path::new(name))?, content));
            }
        }
        Ok(if cover.files.is_empty() { None } else { Some(cover) })
    }

    /// A cover that fixes `folders`.
    ///
    /// The kernel refuses to rename a folder that is a mount point anywhere in the caller's
    /// namespace. But with a mount on the folder at its real path, moving a file in or out of it
    /// would fail, as it does between two file systems. So the folder is mounted a second time
    /// inside the cover, and the lid is mounted on it there.
    fn fixing<'a>(folders: impl Iterator<Item = &'a Path>) -> io::Result<Self> {
        let mut cover = Self { folders: vec![LID.into()], ..Self::default() };
        for (index, folder) in folders.enumerate() {
            let place = CString::new(index.to_string())?;
            cover.folders.push(place.clone());
            cover.fixed.push((c_path(folder)?, place));
        }
        Ok(cover)
    }

    fn put_over(&self, path: &CStr, original: &OwnedFd) -> io::Result<()> {
        mount(path, Some(c"tmpfs"), libc::MS_NOSUID | libc::MS_NODEV)?;
        let cover = open_path(AT_FDCWD, path)?;
        for folder in &self.folders {
            match mkdirat(&cover, folder.as_c_str(), Mode::S_IRWXU) {
                Ok(()) | Err(Errno::EEXIST) => {}
                Err(error) => return Err(error.into()),
            }
        }
        for (name, content) in &self.files {
            let flags = OFlag::O_CREAT | OFlag::O_WRONLY | OFlag::O_CLOEXEC;
            nix::unistd::write(openat(&cover, name.as_c_str(), flags, Mode::S_IRUSR)?, content)?;
        }
        // The cover is made read-only, since a write to it would succeed and then be lost.
        mount(path, None, libc::MS_REMOUNT | libc::MS_RDONLY | libc::MS_NOSUID | libc::MS_NODEV)?;

        for (folder, place) in &self.fixed {
            // The kernel clones a folder that has system mounts inside it only together with those
            // mounts.
            let shown = clone_mount(AT_FDCWD, folder, 0)
                .or_else(|_| clone_mount(AT_FDCWD, folder, libc::AT_RECURSIVE));
            let Ok(shown) = shown else { continue };
            let lid = clone_mount(cover.as_fd(), LID, 0)?;
            attach(&shown, &open_path(cover.as_fd(), place)?)?;
            attach(&lid, &shown)?;
        }
        for folder in &self.kept {
            match clone_mount(original.as_fd(), folder, libc::AT_RECURSIVE) {
                Err(error) if is_out_of_reach(&error) => {}
                tree => attach(&tree?, &open_path(cover.as_fd(), folder)?)?,
            }
        }
        Ok(())
    }
}

pub fn c_path(path: &Path) -> io::Result<CString> {
    Ok(CString::new(path.as_os_str().as_bytes())?)
}

/// Opens a path only so that other calls can refer to it. A symbolic link is opened itself, and not
/// followed.
fn open_path(folder: BorrowedFd, path: &CStr) -> io::Result<OwnedFd> {
    Ok(openat(folder, path, OFlag::O_PATH | OFlag::O_NOFOLLOW | OFlag::O_CLOEXEC, Mode::empty())?)
}

/// Whether something is mounted exactly at `file`. See statx(2), which not every C library has.
fn is_mount_root(file: &OwnedFd) -> io::Result<bool> {
    const STATX_ATTR_MOUNT_ROOT: u64 = 0x2000;
    // A `struct statx` takes 256 bytes, of which the second eight are `stx_attributes`.
    let mut status = [0_u64; 32];
    let file = file.as_raw_fd();
    // SAFETY: the call reads the empty string, and writes one `struct statx` to a buffer of that size.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_statx,
            file,
            c"".as_ptr(),
            libc::AT_EMPTY_PATH,
            0,
            status.as_mut_ptr(),
        )
    })?;
    Ok(status[1] & STATX_ATTR_MOUNT_ROOT != 0)
}

fn mount(path: &CStr, file_system: Option<&CStr>, flags: libc::c_ulong) -> io::Result<()> {
    let kind = file_system.map_or(ptr::null(), CStr::as_ptr);
    let options = if file_system.is_some() { c"mode=700".as_ptr() } else { ptr::null() };
    // SAFETY: each pointer is null or to a string that outlives the call.
    Errno::result(unsafe {
        libc::mount(c"kitbag".as_ptr(), path.as_ptr(), kind, flags, options.cast())
    })?;
    Ok(())
}

/// A new mount of what is at `path`, which is attached nowhere yet. See open_tree(2).
fn clone_mount(folder: BorrowedFd, path: &CStr, recursion: libc::c_int) -> io::Result<OwnedFd> {
    let flags = libc::OPEN_TREE_CLONE
        | libc::OPEN_TREE_CLOEXEC
        | (libc::AT_EMPTY_PATH | libc::AT_SYMLINK_NOFOLLOW | recursion) as libc::c_uint;
    // SAFETY: the path outlives the call, which returns a new descriptor that nothing else owns.
    unsafe {
        let tree = libc::syscall(libc::SYS_open_tree, folder.as_raw_fd(), path.as_ptr(), flags);
        Ok(OwnedFd::from_raw_fd(Errno::result(tree)? as RawFd))
    }
}

/// Sets and clears attributes of a mount. See mount_setattr(2).
fn set_attributes(tree: &OwnedFd, recursion: libc::c_int, set: u64, clear: u64) -> io::Result<()> {
    let change = libc::mount_attr { attr_set: set, attr_clr: clear, propagation: 0, userns_fd: 0 };
    let tree = tree.as_raw_fd();
    let flags = libc::AT_EMPTY_PATH | recursion;
    let size = size_of_val(&change);
    // SAFETY: the kernel only reads `change`, whose size it is given.
    Errno::result(unsafe {
        libc::syscall(libc::SYS_mount_setattr, tree, c"".as_ptr(), flags, &raw const change, size)
    })?;
    Ok(())
}

/// Mounts `tree` on `target`. See move_mount(2).
fn attach(tree: &OwnedFd, target: &OwnedFd) -> io::Result<()> {
    let flags = libc::MOVE_MOUNT_F_EMPTY_PATH | libc::MOVE_MOUNT_T_EMPTY_PATH;
    let empty = c"".as_ptr();
    // SAFETY: it reads only the empty string.
    Errno::result(unsafe {
        libc::syscall(
            libc::SYS_move_mount,
            tree.as_raw_fd(),
            empty,
            target.as_raw_fd(),
            empty,
            flags,
        )
    })?;
    Ok(())
}
