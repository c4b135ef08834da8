//! The console at stdin, while a prompt reads from it.

use std::io::{self, Write};
use std::os::windows::io::AsRawHandle;

use parking_lot::Mutex;
use windows_sys::Win32::Foundation::{FALSE, HANDLE, TRUE, WAIT_OBJECT_0};
use windows_sys::Win32::System::Console::{
    CONSOLE_CURSOR_INFO, CONSOLE_MODE, ENABLE_ECHO_INPUT, ENABLE_LINE_INPUT,
    FlushConsoleInputBuffer, GetConsoleCursorInfo, GetConsoleMode, INPUT_RECORD, KEY_EVENT,
    ReadConsoleInputW, SetConsoleCtrlHandler, SetConsoleCursorInfo, SetConsoleMode,
};
use windows_sys::Win32::System::Threading::WaitForSingleObject;
use windows_sys::core::BOOL;

use super::win32::check;

const PAUSE_MILLISECONDS: u32 = 100;

/// The console's mode before the prompt that is open, if one is.
static ORIGINAL: Mutex<Option<CONSOLE_MODE>> = Mutex::new(None);

/// Does nothing. A prompt's handler passes each event on, so a command's own handler still gets it.
pub fn leave_signals_to_command() {}

pub struct PromptMode(());

impl PromptMode {
    pub fn enter() -> io::Result<Self> {
        let mut mode = 0;
        // SAFETY: The call fills in `mode`.
        check(unsafe { GetConsoleMode(input(), &mut mode) })?;
        *ORIGINAL.lock() = Some(mode);
        let entered = Self(());
        // SAFETY: The handler may run on any thread at any time.
        unsafe {
            check(SetConsoleCtrlHandler(Some(restore_and_pass_on), TRUE))?;
            check(SetConsoleMode(input(), mode & !(ENABLE_ECHO_INPUT | ENABLE_LINE_INPUT)))?;
        }
        Ok(entered)
    }

    pub fn take_unread(&self) -> io::Result<Vec<u8>> {
        let mut unread = Vec::new();
        let mut record = INPUT_RECORD::default();
        let mut count = 0;
        // SAFETY: There is room for the one record that is asked for, and its type says which
        // member of its union holds.
        unsafe {
            while WaitForSingleObject(input(), PAUSE_MILLISECONDS) == WAIT_OBJECT_0 {
                check(ReadConsoleInputW(input(), &mut record, 1, &mut count))?;
                if u32::from(record.EventType) == KEY_EVENT && record.Event.KeyEvent.bKeyDown != 0 {
                    unread.push(record.Event.KeyEvent.uChar.UnicodeChar);
                }
            }
        }
        // A key such as Shift has no character.
        unread.retain(|unit| *unit != 0);
        Ok(String::from_utf16_lossy(&unread).into_bytes())
    }
}

impl Drop for PromptMode {
    fn drop(&mut self) {
        restore_mode();
        // SAFETY: This removes the handler that `enter` has added.
        unsafe { SetConsoleCtrlHandler(Some(restore_and_pass_on), FALSE) };
    }
}

pub fn abandon_prompt() {
    if !restore_mode() {
        return;
    }
    let output = io::stderr().as_raw_handle();
    let mut cursor = CONSOLE_CURSOR_INFO::default();
    // SAFETY: The calls fail on a handle that is no console's, and keep no pointer.
    unsafe {
        FlushConsoleInputBuffer(input());
        if GetConsoleCursorInfo(output, &mut cursor) != 0 {
            cursor.bVisible = TRUE;
            SetConsoleCursorInfo(output, &cursor);
        }
    }
    let _ = writeln!(io::stderr());
}

/// Returns false if no prompt was open.
fn restore_mode() -> bool {
    let Some(mode) = ORIGINAL.lock().take() else { return false };
    // SAFETY: The call has no preconditions.
    unsafe { SetConsoleMode(input(), mode) };
    true
}

fn input() -> HANDLE {
    io::stdin().as_raw_handle()
}

/// Windows calls the next handler after this one. The last of them ends the process.
extern "system" fn restore_and_pass_on(_event: u32) -> BOOL {
    abandon_prompt();
    FALSE
}
