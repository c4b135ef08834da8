//! Users, and the security descriptors that say who owns an object and who may use it.

use std::io;
use std::os::windows::io::{AsHandle, AsRawHandle};
use std::ptr::null_mut;
use std::sync::OnceLock;

use windows_sys::Win32::Foundation::{
    ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, HANDLE, LocalFree,
};
use windows_sys::Win32::Security::Authorization::{
    ConvertSidToStringSidW, ConvertStringSecurityDescriptorToSecurityDescriptorW, SDDL_REVISION_1,
};
use windows_sys::Win32::Security::{
    ACCESS_ALLOWED_ACE, DACL_SECURITY_INFORMATION, GetAce, GetKernelObjectSecurity,
    GetSecurityDescriptorDacl, GetSecurityDescriptorOwner, GetTokenInformation, INHERIT_ONLY_ACE,
    OWNER_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID, SECURITY_ATTRIBUTES,
    SetKernelObjectSecurity, TOKEN_QUERY, TOKEN_USER, TokenUser,
};
use windows_sys::Win32::System::SystemServices::{
    ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE,
};
use windows_sys::Win32::System::Threading::{GetCurrentProcess, OpenProcessToken};

use super::win32::{check, is_error, own, wide};

// Users and groups are known by their security identifiers (SIDs), which this file keeps as text.
pub const EVERYONE: &str = "S-1-1-0";
pub const OWNER_RIGHTS: &str = "S-1-3-4";
pub const AUTHENTICATED_USERS: &str = "S-1-5-11";
pub const SYSTEM: &str = "S-1-5-18";
pub const ADMINISTRATORS: &str = "S-1-5-32-544";
pub const USERS: &str = "S-1-5-32-545";

/// The user who runs this process.
pub fn this_user() -> io::Result<&'static str> {
    static USER: OnceLock<String> = OnceLock::new();
    if let Some(user) = USER.get() {
        return Ok(user);
    }
    // SAFETY: The call has no preconditions.
    let user = user_of(unsafe { GetCurrentProcess() })?;
    Ok(USER.get_or_init(|| user))
}

pub fn is_this_user(sid: &str) -> bool {
    this_user().is_ok_and(|user| user == sid)
}

/// The user who runs a process.
pub fn user_of(process: HANDLE) -> io::Result<String> {
    let mut token = null_mut();
    // The answer is a `TOKEN_USER` and a SID, which has at most 68 bytes.
    let mut answer = [0_u64; 16];
    let mut length = 0;
    // SAFETY: The token is new, and the buffer is aligned and as long as the call is told. The SID
    // lies in that buffer.
    unsafe {
        check(OpenProcessToken(process, TOKEN_QUERY, &mut token))?;
        let token = own(token)?;
        let room = size_of_val(&answer) as u32;
        let buffer = answer.as_mut_ptr().cast();
        check(GetTokenInformation(token.as_raw_handle(), TokenUser, buffer, room, &mut length))?;
        sid_text((*buffer.cast::<TOKEN_USER>()).User.Sid)
    }
}

/// # Safety
///
/// `sid` must point to a SID.
unsafe fn sid_text(sid: PSID) -> io::Result<String> {
    let mut text = null_mut();
    // SAFETY: The call allocates text that ends in NUL, which is freed once it has been copied.
    unsafe {
        check(ConvertSidToStringSidW(sid, &mut text))?;
        let length = (0..).take_while(|at| *text.add(*at) != 0).count();
        let copy = String::from_utf16_lossy(std::slice::from_raw_parts(text, length));
        LocalFree(text.cast());
        Ok(copy)
    }
}

/// Whether the error is from a drive that has no access control lists, such as WSL's.
fn has_no_lists(error: &io::Error) -> bool {
    is_error(error, ERROR_NOT_SUPPORTED) || is_error(error, ERROR_INVALID_FUNCTION)
}

/// The rights that an access control list gives to one user or group.
pub struct Allowance {
    pub sid: String,
    pub rights: u32,
}

/// A security descriptor in its self-relative form, which is one block of memory.
pub struct Descriptor(Vec<u32>);

impl Descriptor {
    /// Admits only this user, and the system itself, which runs backups and virus scanners. Nothing
    /// is inherited from the folder above.
    pub fn private() -> io::Result<Self> {
        let user = this_user()?;
        Self::parse(&format!("O:{user}D:P(A;;FA;;;{user})(A;;FA;;;SY)"))
    }

    /// Does the same for a folder, and for whatever is later made in it.
    pub fn private_folder() -> io::Result<Self> {
        let user = this_user()?;
        Self::parse(&format!("O:{user}D:P(A;OICI;FA;;;{user})(A;OICI;FA;;;SY)"))
    }

    /// Reads a descriptor that is written in Windows' definition language, SDDL.
    pub fn parse(definition: &str) -> io::Result<Self> {
        let definition = wide(definition);
        let mut parsed = null_mut();
        let mut length = 0;
        // SAFETY: The text ends in NUL. The call allocates `length` bytes, which are copied to a
        // buffer that has room for them, and then freed.
        unsafe {
            check(ConvertStringSecurityDescriptorToSecurityDescriptorW(
                definition.as_ptr(),
                SDDL_REVISION_1,
                &mut parsed,
                &mut length,
            ))?;
            let mut copy = Self::with_room_for(length);
            parsed.cast::<u8>().copy_to(copy.0.as_mut_ptr().cast(), length as usize);
            LocalFree(parsed);
            Ok(copy)
        }
    }

    /// Reads the owner and the access control list of an open file or pipe. On a drive that has no
    /// such lists, everything is everyone's.
    pub fn of(object: &impl AsHandle) -> io::Result<Self> {
        let handle = object.as_handle().as_raw_handle();
        let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
        let mut length = 0;
        // SAFETY: The first call only asks for the length, and the second has a buffer that long.
        unsafe {
            GetKernelObjectSecurity(handle, parts, null_mut(), 0, &mut length);
            let mut read = Self::with_room_for(length);
            let buffer = read.0.as_mut_ptr().cast();
            match check(GetKernelObjectSecurity(handle, parts, buffer, length, &mut length)) {
                Ok(()) => Ok(read),
                Err(error) if has_no_lists(&error) => Self::parse("O:WDD:(A;;FA;;;WD)"),
                Err(error) => Err(error),
            }
        }
    }

    fn with_room_for(bytes: u32) -> Self {
        Self(vec![0; bytes.div_ceil(4) as usize])
    }

    fn as_ptr(&self) -> PSECURITY_DESCRIPTOR {
        self.0.as_ptr().cast_mut().cast()
    }

    /// The argument by which a call that creates an object gives it this descriptor. It points into
    /// `self`.
    pub fn attributes(&self) -> SECURITY_ATTRIBUTES {
        SECURITY_ATTRIBUTES {
            nLength: size_of::<SECURITY_ATTRIBUTES>() as u32,
            lpSecurityDescriptor: self.as_ptr(),
            bInheritHandle: 0,
        }
    }

    /// Gives this access control list to an object that was opened with the right `WRITE_DAC`.
    pub fn apply_to(&self, object: &impl AsHandle) -> io::Result<()> {
        let handle = object.as_handle().as_raw_handle();
        // SAFETY: The descriptor is valid, and is only read.
        match check(unsafe {
            SetKernelObjectSecurity(handle, DACL_SECURITY_INFORMATION, self.as_ptr())
        }) {
            Err(error) if has_no_lists(&error) => Ok(()),
            applied => applied,
        }
    }

    pub fn owner(&self) -> io::Result<String> {
        let mut owner = null_mut();
        let mut is_default = 0;
        // SAFETY: The descriptor is valid, and its owner, if it has one, lies within it.
        unsafe {
            check(GetSecurityDescriptorOwner(self.as_ptr(), &mut owner, &mut is_default))?;
            if owner.is_null() { Err(io::Error::other("it has no owner")) } else { sid_text(owner) }
        }
    }

    /// What the list allows on the object itself. Its denials are left out, so this may overstate
    /// someone's rights, but never understates them.
    pub fn allowances(&self) -> io::Result<Vec<Allowance>> {
        let mut list = null_mut();
        let mut has_list = 0;
        let mut is_default = 0;
        // SAFETY: The descriptor is valid.
        check(unsafe {
            GetSecurityDescriptorDacl(self.as_ptr(), &mut has_list, &mut list, &mut is_default)
        })?;
        if has_list == 0 || list.is_null() {
            return Ok(vec![Allowance { sid: EVERYONE.into(), rights: u32::MAX }]);
        }
        let mut allowances = Vec::new();
        // SAFETY: The list and its entries lie within the descriptor. Every entry has a header, and
        // both kinds that are read further begin as an `ACCESS_ALLOWED_ACE` does.
        unsafe {
            for index in 0..(*list).AceCount {
                let mut entry = null_mut();
                check(GetAce(list, index.into(), &mut entry))?;
                let entry = entry.cast::<ACCESS_ALLOWED_ACE>();
                let header = (*entry).Header;
                let allows = [ACCESS_ALLOWED_ACE_TYPE, ACCESS_ALLOWED_CALLBACK_ACE_TYPE]
                    .contains(&header.AceType.into());
                if allows && u32::from(header.AceFlags) & INHERIT_ONLY_ACE == 0 {
                    let sid = sid_text((&raw mut (*entry).SidStart).cast())?;
                    allowances.push(Allowance { sid, rights: (*entry).Mask });
                }
            }
        }
        Ok(allowances)
    }
}
