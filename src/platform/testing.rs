//! What unit tests need from the system, and how one says that it does not hold on a system.

#[cfg(unix)]
pub use super::unix::testing::*;
#[cfg(windows)]
pub use super::windows::testing::*;

/// Ends a test early on a system where it does not hold, and says why:
/// `skip_on!(Windows, "it has no named pipes among its files")`. In place of a system, `Wine` is for
/// a test that holds on Windows, and needs something that Wine lacks.
macro_rules! skip_on {
    (Wine, $why:literal) => {
        if $crate::platform::testing::is_wine() {
            return $crate::platform::testing::report_skip("Wine", $why);
        }
    };
    ($system:ident, $why:literal) => {
        if $crate::platform::System::CURRENT == $crate::platform::System::$system {
            return $crate::platform::testing::report_skip(stringify!($system), $why);
        }
    };
}
pub(crate) use skip_on;

/// Ends a test early where no symbolic link can be made. Windows wants Developer Mode for that, and
/// Wine reports success and makes none.
macro_rules! skip_without_links {
    () => {
        if !$crate::platform::testing::can_make_links() {
            $crate::platform::testing::skip_on!(Windows, "no symbolic link can be made here");
        }
    };
}
pub(crate) use skip_without_links;

/// The name of the Python that is on `PATH`.
pub const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };

pub fn can_make_links() -> bool {
    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    super::links::symlink("target", &link).is_ok() && link.is_symlink()
}

/// Writes to stderr itself, since the harness hides what a test that passes has printed.
pub fn report_skip(system: &str, why: &str) {
    let line = format!(
        "skipped on {system}, since {why}: {}\n",
        std::thread::current().name().unwrap_or_default()
    );
    let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
}
