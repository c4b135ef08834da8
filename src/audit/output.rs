//! Where audit lines go besides the history: `kitbag.audit.file`, or an HTTP host's stderr.

use std::io::{self, Write};
use std::path::Path;

use super::append;
use crate::platform::stdio::is_stdout;

#[derive(Default)]
pub struct AuditOutput {
    /// Records that the last write to the file failed, so that a run of failures gets one warning.
    file_fails: bool,
}

impl AuditOutput {
    /// Writes `lines` to `file`, and returns false if they are lost. A host that serves HTTP falls
    /// back to stderr. Any other host has neither stderr nor stdout to spare for them.
    pub fn write(&mut self, lines: &[u8], file: Option<&Path>, serves_http: bool) -> bool {
        if let Some(path) = file {
            let written = write_to_file(path, lines, serves_http);
            let failed_before = std::mem::replace(&mut self.file_fails, written.is_err());
            let Err(error) = written else { return true };
            if !failed_before {
                let fate = if serves_http { "go to stderr" } else { "are left out" };
                tracing::warn!(
                    "audit lines {fate} until `kitbag.audit.file` can be written: {}: {error}",
                    path.display()
                );
            }
        }
        serves_http && io::stderr().write_all(lines).is_ok()
    }
}

/// Opens the file anew for each write, so that it can be rotated by renaming.
fn write_to_file(path: &Path, lines: &[u8], may_be_stdout: bool) -> io::Result<()> {
    let file = append::open(path)?;
    if !may_be_stdout && is_stdout(&file).unwrap_or(false) {
        return Err(io::Error::other("it is stdout, which carries answers"));
    }
    append::write(&file, lines)
}
