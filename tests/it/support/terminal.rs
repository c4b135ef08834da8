//! Running a command at a real terminal, and answering its prompts.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Instant;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::libc;
use nix::pty::{Winsize, openpty};
use nix::sys::termios::{LocalFlags, tcgetattr};

use super::{Output, PATIENCE, Process, wait_until};

const END_MARK: &str = "<the command has ended>";

/// A command whose stdin, stdout and stderr are a pseudo-terminal.
pub struct Terminal {
    process: Process,
    keyboard: File,
    /// The command's side, which stays open so that its modes can be read after the command's end.
    device: File,
    modes_at_start: LocalFlags,
    screen: Arc<Mutex<Vec<u8>>>,
    /// How much of the screen earlier expectations have passed.
    seen: usize,
}

impl Terminal {
    pub const CTRL_C: &str = "\x03";
    pub const DOWN: &str = "\x1b[B";

    pub fn run(mut command: Command) -> Self {
        let size = Winsize { ws_row: 50, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        let (keyboard, device) = (File::from(pty.master), File::from(pty.slave));
        for side in [&keyboard, &device] {
            fcntl(side, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let modes_at_start = tcgetattr(&device).unwrap().local_flags;
        let stream = || device.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(stream()).stdout(stream()).stderr(stream());
        // SAFETY: Both calls are async-signal-safe. They make this the command's controlling
        // terminal, so that Ctrl-C sends it a signal.
        unsafe {
            command.pre_exec(|| {
                nix::unistd::setsid()?;
                nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY as _, 0))?;
                Ok(())
            });
        }
        let process = Process::spawn_as_is(&mut command);

        let screen = Arc::new(Mutex::new(Vec::new()));
        let (mut display, shown) = (keyboard.try_clone().unwrap(), screen.clone());
        thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = display.read(&mut bytes) {
                shown.lock().unwrap().extend(&bytes[..count]);
            }
        });
        Self { process, keyboard, device, modes_at_start, screen, seen: 0 }
    }

    /// All that was printed so far, with its escape sequences.
    pub fn screen(&self) -> String {
        String::from_utf8_lossy(&self.screen.lock().unwrap()).replace('\r', "")
    }

    /// Waits until `text` is printed, after whatever was expected before.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let start = Instant::now();
        loop {
            let screen = self.screen();
            if let Some(at) = screen[self.seen..].find(text) {
                self.seen += at + text.len();
                return self;
            }
            assert!(start.elapsed() < PATIENCE, "expected {text:?} at the end of:\n{screen}");
            thread::sleep(std::time::Duration::from_millis(20));
        }
    }

    pub fn press(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
        self
    }

    /// Waits for `question`, then types `answer` and Enter.
    #[track_caller]
    pub fn answer(&mut self, question: &str, answer: &str) -> &mut Self {
        self.expect(question).press(&format!("{answer}\r"))
    }

    /// Waits for the command's end, and asserts that it left the echo and the cursor as they were.
    /// The whole screen is given as `stdout`.
    #[track_caller]
    pub fn finish(&mut self) -> Output {
        let code = self.process.wait().code();
        // Some systems take the terminal away when its session ends, and all has been read by then.
        if self.device.write_all(END_MARK.as_bytes()).is_ok() {
            wait_until("the rest of the screen", || self.screen().contains(END_MARK));
            assert_eq!(tcgetattr(&self.device).unwrap().local_flags, self.modes_at_start);
        }
        let screen = self.screen().replace(END_MARK, "");
        let is_cursor_shown = screen.rfind("\x1b[?25h") >= screen.rfind("\x1b[?25l");
        assert!(is_cursor_shown, "the cursor stays hidden after:\n{screen}");
        Output { code, stdout: screen, stderr: String::new() }
    }
}
