//! Gets past a version manager's shim, which cannot run in a sandbox.

use std::path::Path;

use crate::Diagnostic;
use crate::install::job::Job;
use crate::install::paths::file_name;
use crate::install::programs::{folders, prepend_to_path};
use crate::platform::path_syntax::canonical;
use crate::platform::programs::{find_in, interpreter_of, name_of};
use crate::process::Command;

/// Has a sandboxed toolkit run the `node` that a shim of asdf, mise or Volta would choose. The shim
/// itself needs its manager's files and the user's home folder, which the sandbox withholds.
pub async fn bypass_node_shim(job: &Job<'_>, command: &mut Command) -> Result<(), Diagnostic> {
    if job.spec.sandbox.is_none() {
        return Ok(());
    }
    let runs_node_itself = name_of(&command.program) == "node";
    let node = if runs_node_itself {
        Some(command.program.clone())
    } else if interpreter_of(&command.program).as_deref() == Some("node") {
        find_in("node", &folders(command.env.get("PATH").map(String::as_str)))
    } else {
        None
    };
    let Some(shim) = node.filter(|node| is_shim(node)) else { return Ok(()) };

    // The path is printed on a line of its own, since the shim may print something first.
    let script = r"process.stderr.write('\n' + process.execPath)";
    let exit = job.try_run(&job.command(&shim, &["-e", script], &command.cwd)).await?;
    job.succeeded("node", &exit)?;
    let real = Path::new(exit.stderr.lines().next_back().unwrap_or_default());
    if real.is_absolute()
        && real.is_file()
        && let Some(folder) = real.parent()
    {
        prepend_to_path(&mut command.env, folder);
        if runs_node_itself {
            command.program = real.into();
        }
    }
    Ok(())
}

fn is_shim(program: &Path) -> bool {
    program.with_file_name("").ends_with("shims")
        || canonical(program).is_ok_and(|real| file_name(&real) == "volta-shim")
}
