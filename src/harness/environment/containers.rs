//! Recognises a toolkit that uses a container client, such as `docker` or `podman`.
//!
//! Such a toolkit gets the variables with which the client finds its engine. If the client also
//! starts the server, the container is the isolation, and kitbag's own is off by default.

use super::wrappers::{is_wrapper, program_names};
use crate::harness::secrets::dotenv::Variables;
use crate::harness::{Launch, Program, Sensitive};
use crate::platform::programs::name_of;

const CLIENTS: &[&str] =
    &["docker", "docker-compose", "podman", "podman-remote", "nerdctl", "finch"];
/// A word that merely is a client's name, as in `--runtime docker`, is followed by none of these.
const VERBS: &[&str] = &["run", "exec", "start", "attach", "compose", "container", "mcp"];
/// Other toolkits do not get these variables, since access to an engine grants root.
#[rustfmt::skip]
const ENGINE_VARIABLES: &[&str] = &[
    "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_TLS", "DOCKER_TLS_VERIFY",
    "DOCKER_CERT_PATH", "DOCKER_API_VERSION", "DOCKER_DEFAULT_PLATFORM", "CONTAINER_HOST",
    "CONTAINER_CONNECTION", "CONTAINER_SSHKEY", "CONTAINERS_CONF", "CONTAINERS_STORAGE_CONF",
    "REGISTRY_AUTH_FILE", "CONTAINERD_ADDRESS", "CONTAINERD_NAMESPACE",
];

/// Tells whether the command line, or a script in it, has a container client start the server.
pub fn runs_a_container(launch: &Launch) -> bool {
    let Program::Command(program) = &launch.program else { return false };
    if !is_wrapper(program) {
        return is_container_client(program);
    }
    let words: Vec<_> = launch.args.iter().flat_map(|arg| arg.split_whitespace()).collect();
    words.windows(2).any(|pair| is_container_client(pair[0]) && VERBS.contains(&pair[1]))
}

/// Passes on the engine's variables from kitbag's environment, `all`, if the toolkit's command or
/// its build names a container client.
pub fn add_engine_variables(all: &Variables, launch: &mut Launch, sensitive: &mut Sensitive) {
    let Program::Command(_) = &launch.program else { return };
    let builder = launch.build.as_ref().and_then(|words| words.first());
    let builds_with_client = builder.is_some_and(|program| is_container_client(program));
    if !builds_with_client && !program_names(launch).iter().any(|it| is_container_client(it)) {
        return;
    }
    let is_for_engine = |name: &str| ENGINE_VARIABLES.contains(&name);
    let over_ssh =
        all.iter().any(|(name, value)| is_for_engine(name) && value.starts_with("ssh://"));
    for (name, value) in all {
        if is_for_engine(name) || (over_ssh && name == "SSH_AUTH_SOCK") {
            sensitive.named(name, value);
            launch.inherited.insert(name.clone(), value.clone());
        }
    }
}

/// Tells whether a program, given by name or by path, is a container client.
pub fn is_container_client(program: &str) -> bool {
    CLIENTS.contains(&&*name_of(program))
}
