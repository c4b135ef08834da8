//! Stops the container that a toolkit's `docker run`, or its like, has started.
//!
//! A container is no descendant of its client, so ending the process group does not end it. The
//! client passes SIGTERM on, which a container's first process ignores unless it has a handler, and
//! cannot pass SIGKILL on. So kitbag marks the container, and a small shell script asks the engine
//! to stop it once the toolkit or the host has gone.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use super::Command;
use super::isolation::{Member, Start};
use crate::harness::{is_container_client, is_wrapper};
use crate::platform::container_keeper;
use crate::platform::programs::name_of;
use crate::platform::watchdog;

const LABEL: &str = "kitbag.instance";
/// An engine that hangs holds up a reload for no longer than this.
const STOP_TIMEOUT: Duration = Duration::from_secs(10);
/// These words are subcommands of a client, even directly after an option.
const VERBS: &[&str] = &["run", "container", "compose", "exec", "start", "attach", "mcp"];

/// A command that starts a container, changed so that the container can be found again.
pub(super) struct MarkedRun {
    pub command: Command,
    /// The words that run the client, with the options that choose its engine.
    client: Vec<String>,
    /// The name that kitbag gave the container. It is empty if the container has the label instead.
    name: String,
    label: String,
}

/// The running script. Dropping this has the same effect as the host's death.
pub(super) struct ContainerKeeper {
    shell: tokio::process::Child,
    _member: Option<Member>,
}

impl MarkedRun {
    /// Returns `None` if the command starts no container. So it does for a sandboxed one, which can
    /// reach no engine's socket, and whose program must never run outside its sandbox.
    pub fn of(command: &Command) -> io::Result<Option<Self>> {
        let program = command.program.to_string_lossy().into_owned();
        if command.confinement.is_some() || !(is_container_client(&program) || is_wrapper(&program))
        {
            return Ok(None);
        }
        let mut random = [0; 8];
        getrandom::fill(&mut random).map_err(io::Error::other)?;
        let id = hex::encode(random);
        let mut run = Self {
            command: command.clone(),
            client: Vec::new(),
            name: String::new(),
            label: format!("{LABEL}={id}"),
        };
        let is_marked = run.mark_arguments(program, &id) || run.mark_shell_line();
        Ok(if is_marked { Some(run) } else { None })
    }

    /// Marks a `run` that is among the command's own words, as in `env A=b docker run`.
    fn mark_arguments(&mut self, program: String, id: &str) -> bool {
        let words = [vec![program], self.command.args.clone()].concat();
        let Some(found) = find_run(&words) else { return false };
        // A name of the user's does not identify this container. If the start fails because the
        // name is taken, it is another's.
        let is_named = words.iter().any(|word| word == "--name" || word.starts_with("--name="));
        let mark = if is_named {
            ["--label".to_owned(), self.label.clone()]
        } else {
            self.name = format!("kitbag-{id}");
            ["--name".to_owned(), self.name.clone()]
        };
        self.command.args.splice(found.run..found.run, mark);
        self.client = words[..found.verb].to_vec();
        true
    }

    /// Marks a `run` inside a line for a shell, as in `sh -c "docker run …"`. A container that the
    /// line detaches is meant to stay.
    fn mark_shell_line(&mut self) -> bool {
        for line in &mut self.command.args {
            let mut words: Vec<_> = line.split(' ').map(String::from).collect();
            let Some(found) = find_run(&words) else { continue };
            if words.iter().any(|word| detaches(word)) {
                continue;
            }
            self.client = words[found.client..found.verb].to_vec();
            words.insert(found.run + 1, format!("--label {}", self.label));
            *line = words.join(" ");
            return true;
        }
        false
    }

    /// Starts the script. It runs the toolkit's own program, so it has the toolkit's variables and
    /// isolation.
    pub fn start_keeper(&self) -> io::Result<ContainerKeeper> {
        let Command { cwd, env, isolation, .. } = &self.command;
        let finish = |mut shell: tokio::process::Command| -> io::Result<_> {
            shell.current_dir(cwd).env_clear().envs(env);
            container_keeper::add_script(&mut shell, &self.name, &self.label, &self.client);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            Ok((watchdog::spawn_unwatched(&mut shell, isolation.is_some())?, ()))
        };
        let program = &container_keeper::shell();
        let Some(isolation) = isolation else {
            let (shell, ()) = finish(tokio::process::Command::new(program))?;
            return Ok(ContainerKeeper { shell, _member: None });
        };
        let start = Start { program, working_dir: cwd, grants: None };
        let ((shell, ()), member) = isolation.spawn(&start, finish)?;
        Ok(ContainerKeeper { shell, _member: Some(member) })
    }
}

impl ContainerKeeper {
    /// Stops the container, if it still runs, and waits for that.
    pub async fn stop_container(mut self) {
        if let Some(mut input) = self.shell.stdin.take() {
            let _ = input.write_all(b"\n").await;
        }
        let _ = timeout(STOP_TIMEOUT, self.shell.wait()).await;
    }
}

/// The positions of the words of a command such as `docker --context far compose run`.
struct RunWords {
    client: usize,
    /// The first word after the client's own options.
    verb: usize,
    run: usize,
}

fn find_run(words: &[String]) -> Option<RunWords> {
    // `docker-compose` has no command that stops a single container.
    let is_client =
        |word: &String| is_container_client(word) && !name_of(word).ends_with("-compose");
    let client = words.iter().position(is_client)?;
    let verb = next_verb(words, client)?;
    let has_subcommands = ["container", "compose"].contains(&words[verb].as_str());
    let run = if has_subcommands { next_verb(words, verb)? } else { verb };
    if words[run] == "run" { Some(RunWords { client, verb, run }) } else { None }
}

/// Finds the first word after the position `after` that is neither an option nor an option's value.
fn next_verb(words: &[String], after: usize) -> Option<usize> {
    (after + 1..words.len()).find(|&at| {
        let word = words[at].as_str();
        let may_be_a_value = words[at - 1].starts_with('-') && !words[at - 1].contains('=');
        VERBS.contains(&word) || !(word.is_empty() || word.starts_with('-') || may_be_a_value)
    })
}

fn detaches(word: &str) -> bool {
    let letters = word.strip_prefix('-').unwrap_or_default();
    word == "--detach" || (letters.contains('d') && letters.chars().all(|c| "dit".contains(c)))
}
