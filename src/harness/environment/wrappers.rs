//! Looks behind the programs that only start another one, such as `sh -c` and `timeout`.

use std::borrow::Cow;

use crate::harness::{Launch, Program};
use crate::platform::programs::name_of;

const WRAPPERS: &[&str] = &["sh", "bash", "dash", "zsh", "env", "sudo", "nice", "nohup", "timeout"];
const INTERPRETERS: &[&str] = &["python", "node", "bun", "deno", "ruby", "sh", "bash", "java"];

/// Tells whether a program, given by name or by path, runs another that its arguments name.
pub fn is_wrapper(program: &str) -> bool {
    WRAPPERS.contains(&&*name_of(program))
}

/// Tells whether a program, given by name or by path, runs a script that is its first argument.
pub fn is_interpreter(program: &str) -> bool {
    let name = name_of(program);
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    INTERPRETERS.contains(&name)
}

/// Lists the name of the toolkit's command and, if that is a wrapper, every word that could name
/// another program.
pub fn program_names(launch: &Launch) -> Vec<Cow<'_, str>> {
    let Program::Command(program) = &launch.program else { return Vec::new() };
    let mut names = vec![name_of(program)];
    if is_wrapper(program) {
        names.extend(launch.args.iter().flat_map(|arg| arg.split(' ')).map(name_of));
    }
    names
}
