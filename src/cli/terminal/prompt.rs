//! Questions to the person at the terminal. They are shown on stderr.
//!
//! Ctrl-C at a prompt puts the terminal back as it was, and ends the process. A command therefore
//! asks before it begins a transaction, and never inside one. Each function blocks its thread, so a
//! command that serves toolkits meanwhile calls it through `unblock`.

use std::fmt;
use std::io::{self, IsTerminal, Write};

use dialoguer::theme::Theme;
use dialoguer::{Input, MultiSelect, Password, Select};
use parking_lot::Mutex;

use super::output::{self, clean};
use crate::Diagnostic;
use crate::platform::terminal::{PromptMode, abandon_prompt};

/// Says whether a person is there to see a question and to answer it.
pub fn is_possible() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks for yes or no. Enter alone gives `default`. With no terminal, the answer is the next line
/// of stdin, and no answer means no.
pub fn confirm(question: &str, default: bool) -> bool {
    let question = format!("{} {}", clean(question), if default { "[Y/n]" } else { "[y/N]" });
    // The answer is read as a line. `dialoguer::Confirm` goes by single keys, so it would take
    // "maybe", or a `y` that was rubbed out, for a yes.
    let answer = if is_possible() {
        let input = Input::<String>::with_theme(&NoColon).with_prompt(question).allow_empty(true);
        ask(|_| input.interact_text()).ok()
    } else {
        next_line_of_stdin(&question)
    };
    match answer.map(|it| it.trim().to_lowercase()).as_deref() {
        Some("y" | "yes") => true,
        Some("") => default,
        _ => false,
    }
}

/// Asks for a line of text. Enter alone gives `default`, or else the empty text.
pub fn text(question: &str, default: Option<&str>) -> Result<String, Diagnostic> {
    let question = match default {
        Some(default) => format!("{question} [{default}]"),
        None => question.to_owned(),
    };
    let input = Input::<String>::new().with_prompt(clean(&question)).allow_empty(true);
    let answer = ask(|_| input.interact_text())?;
    Ok(if answer.is_empty() { default.unwrap_or_default().to_owned() } else { answer })
}

/// Asks for a value of one line, and shows only stars for it. Enter alone gives the empty text.
pub fn hidden(question: &str) -> Result<String, Diagnostic> {
    let input =
        Password::new().with_prompt(clean(question)).with_mask('*').allow_empty_password(true);
    // The further lines of a pasted value would otherwise answer the next question, or be run by
    // the shell.
    let (value, unread) = ask(|mode| Ok((input.interact()?, mode.take_unread()?)))?;
    if !unread.trim_ascii().is_empty() {
        return Err(Diagnostic::new("a value of several lines cannot be entered at a prompt")
            .hint("give it from a file: kitbag secret set NAME < FILE"));
    }
    Ok(value)
}

/// Asks for one of `choices`, and returns its index. The cursor starts at the index `default`.
pub fn choose_one(question: &str, choices: &[String], default: usize) -> Result<usize, Diagnostic> {
    let select = Select::new().with_prompt(clean(question)).items(choices.iter().map(|it| row(it)));
    let default = if default < choices.len() { default } else { 0 };
    ask(|_| select.default(default).interact())
}

/// Asks for any number of `choices`, and returns their indexes. Each comes with whether it is
/// ticked at the start.
pub fn choose_several(
    question: &str,
    choices: &[(String, bool)],
) -> Result<Vec<usize>, Diagnostic> {
    let select = MultiSelect::new()
        .with_prompt(format!("{} (Space ticks, Enter accepts)", clean(question)))
        .items_checked(choices.iter().map(|(choice, is_ticked)| (row(choice), *is_ticked)));
    ask(|_| select.interact())
}

fn ask<T>(interact: impl FnOnce(&PromptMode) -> dialoguer::Result<T>) -> Result<T, Diagnostic> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

    if !is_possible() {
        return Err(Diagnostic::new("there is no terminal at which to ask"));
    }
    let unreadable = || Diagnostic::new("no answer could be read from the terminal");
    let _turn = ONE_AT_A_TIME.lock();
    let mode = PromptMode::enter().map_err(|error| unreadable().cause(error))?;
    interact(&mode).map_err(|error| {
        // A list that is broken off leaves the cursor hidden.
        abandon_prompt();
        unreadable().cause(error)
    })
}

fn next_line_of_stdin(question: &str) -> Option<String> {
    let _ = write!(anstream::stderr(), "{question} ");
    let line = io::stdin().lines().next().and_then(Result::ok);
    if !io::stdin().is_terminal() {
        output::note("");
    }
    line
}

fn row(choice: &str) -> String {
    clean(choice).replace(['\n', '\t'], " ")
}

/// The plain theme, without the colon that it would put after `[y/N]`.
struct NoColon;

impl Theme for NoColon {
    fn format_input_prompt(
        &self,
        out: &mut dyn fmt::Write,
        prompt: &str,
        _default: Option<&str>,
    ) -> fmt::Result {
        write!(out, "{prompt} ")
    }

    fn format_input_prompt_selection(
        &self,
        out: &mut dyn fmt::Write,
        prompt: &str,
        answer: &str,
    ) -> fmt::Result {
        write!(out, "{prompt} {answer}")
    }
}
