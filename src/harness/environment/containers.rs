//! Recognises a toolkit whose server runs in a container.

use crate::harness::{Launch, Program, contains_word};

pub const CONTAINER_CLIENTS: &str = "docker docker-compose podman podman-remote nerdctl finch";
/// These programs only start another, whose name is among their arguments.
pub const WRAPPERS: &str = "sh bash zsh env sudo";
/// A word that merely is a client's name, as in `--runtime docker`, is followed by none of these.
const VERBS: &str = "run exec start attach compose container mcp";

pub fn base_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or_default()
}

/// Whether the command line, or a script in it, has a container client start the server.
pub fn runs_a_container(launch: &Launch) -> bool {
    let Program::Command(program) = &launch.program else { return false };
    let is_client = |word: &str| contains_word(CONTAINER_CLIENTS, base_name(word));
    if !contains_word(WRAPPERS, base_name(program)) {
        return is_client(program);
    }
    let words: Vec<_> = launch.args.iter().flat_map(|arg| arg.split_whitespace()).collect();
    words.windows(2).any(|pair| is_client(pair[0]) && contains_word(VERBS, pair[1]))
}
