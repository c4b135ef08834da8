//! The files that a command's program needs in order to run at all.

use std::path::{Path, PathBuf};

use crate::harness::is_interpreter;
use crate::install::paths::file_name;
use crate::install::programs::folders;
use crate::platform::path_syntax::canonical;
use crate::platform::permissions::is_executable;
use crate::platform::programs::{find_in, interpreter_of};
use crate::process::Command;

/// The parts of an installation prefix that hold code. Only these are granted, since the prefix may
/// be `~/.local` or `~/.cargo`.
const CODE: &[&str] = &[
    "bin",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "share/zoneinfo",
    "ssl/cacert.pem",
    "ssl/cert.pem",
    "ssl/openssl.cnf",
    "conf/security",
    "conf/net.properties",
    "conf/logging.properties",
];

/// Returns the program, its interpreters and their libraries. Some of these paths may not exist.
pub fn files(command: &Command) -> Vec<PathBuf> {
    let path = folders(command.env.get("PATH").map(String::as_str));
    let next = |script: &PathBuf| {
        let name = interpreter_of(script)?;
        if name.contains('/') { Some(name.into()) } else { find_in(&name, &path) }
    };
    let chain = std::iter::successors(Some(command.program.clone()), next).take(4);
    // A `python` beside the script is added, since a shell wrapper hides the interpreter when its
    // path is too long for `#!`.
    let beside = Some(command.program.with_file_name("python")).filter(|python| python.exists());
    // Only executable files count, since a hostile package may name any file or folder as its
    // interpreter.
    let is_program = |path: &PathBuf| is_executable(path);
    let programs = chain
        .chain(beside)
        .filter(is_program)
        .flat_map(|it| [canonical(&it).unwrap_or(it.clone()), it]);

    let name = file_name(&command.program);
    let script = (command.args.iter().find(|arg| !arg.starts_with('-')))
        .map(|arg| command.cwd.join(arg))
        .filter(|script| is_interpreter(name) && script.is_file());
    // Node and its like look for packages in every folder above the script.
    let mut packages = Vec::new();
    if let Some(script) = &script
        && !name.starts_with("python")
    {
        packages.extend(script.ancestors().map(|folder| folder.join("node_modules")));
    }
    programs.flat_map(|program| installation(&program)).chain(packages).chain(script).collect()
}

fn installation(program: &Path) -> Vec<PathBuf> {
    let mut parts = vec![program.to_owned()];
    let outermost = program.ancestors().filter(|it| it.ends_with("node_modules")).last();
    parts.extend(outermost.map(Path::to_owned));
    if let Some((folder, prefix)) = program.parent().zip(program.ancestors().nth(2)) {
        match file_name(folder) {
            "bin" => parts.extend(CODE.iter().map(|part| prefix.join(part))),
            // A shim of pyenv or its like runs the version manager, which runs one of its versions,
            // so the manager's whole folder is needed.
            "shims" if file_name(prefix).ends_with("env") => parts.push(prefix.to_owned()),
            _ => {}
        }
    }
    parts
}
