//! The `kitbag` command.

fn main() -> std::process::ExitCode {
    kitbag::cli::main(std::env::current_exe().unwrap_or_else(|_| "kitbag".into()))
}
