//! The terminal at stdin, while a prompt reads from it.

use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::libc;
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, sigaction};
use nix::sys::termios::{
    LocalFlags, SetArg, SpecialCharacterIndices, Termios, tcgetattr, tcsetattr,
};

const ENDING_SIGNALS: [Signal; 4] =
    [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP, Signal::SIGQUIT];
const SHOW_CURSOR_ON_A_NEW_LINE: &[u8] = b"\x1b[?25h\n";

/// The terminal's modes before the first prompt. A signal handler reads them, so they have no lock.
static ORIGINAL: OnceLock<libc::termios> = OnceLock::new();
static IS_PROMPTING: AtomicBool = AtomicBool::new(false);
static COMMAND_HAS_SIGNALS: AtomicBool = AtomicBool::new(false);

/// Keeps later prompts from ending the process at a signal. This is for a command that catches the
/// signals itself, and that calls [`abandon_prompt`] when one comes.
pub fn leave_signals_to_command() {
    COMMAND_HAS_SIGNALS.store(true, Ordering::SeqCst);
}

/// While this lives, the terminal passes on each key and echoes none. Ctrl-C, or any other signal
/// to end, puts the terminal back as it was and then ends the process.
pub struct PromptMode {
    replaced_actions: Vec<(Signal, SigAction)>,
}

impl PromptMode {
    pub fn enter() -> io::Result<Self> {
        let mut modes = tcgetattr(io::stdin())?;
        ORIGINAL.get_or_init(|| modes.clone().into());
        IS_PROMPTING.store(true, Ordering::SeqCst);
        let mut entered = Self { replaced_actions: Vec::new() };
        let handler = SigHandler::Handler(restore_and_end);
        let action = SigAction::new(handler, SaFlags::SA_RESETHAND, SigSet::empty());
        for signal in ENDING_SIGNALS {
            // No command catches SIGQUIT.
            if signal != Signal::SIGQUIT && COMMAND_HAS_SIGNALS.load(Ordering::SeqCst) {
                continue;
            }
            // SAFETY: The handler takes no lock, and makes only calls that are async-signal-safe.
            let replaced = unsafe { sigaction(signal, &action) }?;
            entered.replaced_actions.push((signal, replaced));
        }
        modes.local_flags.remove(LocalFlags::ECHO | LocalFlags::ICANON);
        modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 1;
        tcsetattr(io::stdin(), SetArg::TCSANOW, &modes)?;
        Ok(entered)
    }

    /// Takes the keys that nobody has read, up to a pause of a tenth of a second.
    pub fn take_unread(&self) -> io::Result<Vec<u8>> {
        let stdin = io::stdin();
        let mut modes = tcgetattr(&stdin)?;
        modes.control_chars[SpecialCharacterIndices::VMIN as usize] = 0;
        modes.control_chars[SpecialCharacterIndices::VTIME as usize] = 1;
        tcsetattr(&stdin, SetArg::TCSANOW, &modes)?;
        let mut unread = Vec::new();
        let mut terminal = std::fs::File::from(stdin.as_fd().try_clone_to_owned()?);
        io::copy(&mut terminal, &mut unread)?;
        Ok(unread)
    }
}

impl Drop for PromptMode {
    fn drop(&mut self) {
        if let Some(original) = ORIGINAL.get() {
            let _ = tcsetattr(io::stdin(), SetArg::TCSANOW, &Termios::from(*original));
        }
        IS_PROMPTING.store(false, Ordering::SeqCst);
        for (signal, action) in &self.replaced_actions {
            // SAFETY: This is the action that was in force before.
            let _ = unsafe { sigaction(*signal, action) };
        }
    }
}

/// Puts the echo and the cursor back if a prompt is still open, for a process that is about to end.
/// What was typed and not read is dropped, so that no part of a secret reaches the shell.
pub fn abandon_prompt() {
    if let Some(original) = ORIGINAL.get()
        && IS_PROMPTING.swap(false, Ordering::SeqCst)
    {
        let text = SHOW_CURSOR_ON_A_NEW_LINE;
        // SAFETY: Both pointers are to statics, and the length is that of the text.
        unsafe {
            libc::tcsetattr(libc::STDIN_FILENO, libc::TCSAFLUSH, original);
            libc::write(libc::STDERR_FILENO, text.as_ptr().cast(), text.len());
        }
    }
}

extern "C" fn restore_and_end(signal: libc::c_int) {
    abandon_prompt();
    // SAFETY: `raise` has no preconditions. `SA_RESETHAND` has put back the default action, which
    // ends the process in a way that tells the shell why.
    unsafe { libc::raise(signal) };
}
