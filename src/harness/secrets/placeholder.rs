//! What `${NAME}` becomes when a command supplies it.
//!
//! Reading a plan runs nothing. The placeholder is what every digest and stored file sees, and it
//! is filled in only as a process is spawned or a request is sent.

/// This text is valid in a header, and cannot be taken for a path, a flag or an address.
const MARK: &str = "kitbag-command(";

pub fn placeholder(name: &str) -> String {
    format!("{MARK}{name})")
}

pub fn has_placeholder(text: &str) -> bool {
    text.contains(MARK)
}
