//! Printing. Results go to stdout, and everything else to stderr. Only a terminal gets colour, and
//! text from toolkits or files is escaped so that it cannot control one.

use std::fmt::Display;
use std::io::{IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anstyle::{AnsiColor, Style};
use serde::Serialize;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::supervisor::Report;
use crate::util::text::is_display_control;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Cyan.on_default();
pub const WARY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

/// Escapes the characters that a terminal would obey, but for line ends and tabs.
pub fn clean(text: &str) -> String {
    let mut cleaned = String::with_capacity(text.len());
    for c in text.replace("\r\n", "\n").chars() {
        if is_display_control(c) && !matches!(c, '\n' | '\t') {
            cleaned.extend(c.escape_default());
        } else {
            cleaned.push(c);
        }
    }
    cleaned
}

/// Prints a line of the result. A closed pipe, as under `head`, is no error.
pub fn line(text: &(impl Display + ?Sized)) {
    styled(PLAIN, &text.to_string());
}

pub fn styled(style: Style, text: &str) {
    let _ = writeln!(results(), "{style}{}{style:#}", clean(text));
}

/// While this lives, lines and tables go to stderr. A command that runs others as its steps keeps
/// stdout for its own JSON that way.
pub struct ResultsOnStderr(());

static ARE_RESULTS_ON_STDERR: AtomicBool = AtomicBool::new(false);

impl ResultsOnStderr {
    pub fn begin() -> Self {
        ARE_RESULTS_ON_STDERR.store(true, Ordering::Relaxed);
        Self(())
    }
}

impl Drop for ResultsOnStderr {
    fn drop(&mut self) {
        ARE_RESULTS_ON_STDERR.store(false, Ordering::Relaxed);
    }
}

fn results() -> Box<dyn Write> {
    if ARE_RESULTS_ON_STDERR.load(Ordering::Relaxed) {
        Box::new(anstream::stderr().lock())
    } else {
        Box::new(anstream::stdout().lock())
    }
}

/// Prints a tool's own text: byte for byte into a pipe, and escaped on a terminal.
pub fn verbatim(text: &str) {
    let mut stdout = std::io::stdout();
    let text = if stdout.is_terminal() { clean(text) } else { text.to_owned() };
    let _ = write!(stdout, "{text}{}", if text.ends_with('\n') { "" } else { "\n" });
}

pub fn json(value: &impl Serialize) {
    let pretty = std::io::stdout().is_terminal();
    let text =
        if pretty { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    verbatim(&text.unwrap_or_default());
}

pub fn error<T: Display + ?Sized>(text: &T) {
    labelled(BAD.bold(), "error: ", &text.to_string());
}

pub fn warning<T: Display + ?Sized>(text: &T) {
    labelled(WARY.bold(), "warning: ", &text.to_string());
}

pub fn note<T: Display + ?Sized>(text: &T) {
    labelled(PLAIN, "", &text.to_string());
}

/// Tells the user where the backups of the edited files are.
pub fn backups(paths: &[String]) {
    for path in paths {
        note(&format!("Backup: {path}"));
    }
}

/// Prints the error of each toolkit that has failed.
pub fn failures(report: &Report) {
    for failed in &report.failed {
        error(&failed.error);
    }
}

fn labelled(style: Style, label: &str, text: &str) {
    let line = format!("{style}{label}{style:#}{}\n", clean(text));
    let _ = anstream::stderr().write_all(line.as_bytes());
}

pub type Cell = (Style, String);

/// Prints aligned columns. On a terminal, the last column is cut to fit.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
    let header = header.map(|title| (BOLD, title.to_owned()));
    let on_one_line = |(style, text): Cell| (style, clean(&text).replace(['\n', '\t'], " "));
    let rows: Vec<_> =
        std::iter::once(header).chain(rows).map(|row| row.map(on_one_line)).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].1.width()).max().unwrap_or(0));
    let columns =
        terminal_size::terminal_size_of(std::io::stdout()).map(|(width, _)| usize::from(width.0));
    let room = columns.map_or(usize::MAX, |all| {
        all.saturating_sub(widths[..N - 1].iter().map(|it| it + 2).sum())
    });

    let mut out = results();
    for row in rows {
        let mut line = String::new();
        for ((style, text), width) in row[..N - 1].iter().zip(widths) {
            line += &format!("{style}{text}{style:#}{}", " ".repeat(width + 2 - text.width()));
        }
        let (style, last) = &row[N - 1];
        line += &format!("{style}{}{style:#}", cut(last, room.max(20)));
        let _ = writeln!(out, "{}", line.trim_end());
    }
}

/// Prints a table of what became of each toolkit, or the note `if_none` if there is none.
/// `succeeded` has the toolkits' names by outcome.
pub fn outcomes(succeeded: &[(&str, &Vec<String>)], report: &Report, if_none: &str) {
    let mut rows = Vec::new();
    for &(outcome, names) in succeeded {
        let colour = if outcome == "unchanged" { DIM } else { GOOD };
        rows.extend(names.iter().map(|name| [(PLAIN, name.clone()), (colour, outcome.into())]));
    }
    rows.extend(report.failed.iter().map(|it| [(PLAIN, it.name.clone()), (BAD, "failed".into())]));
    if rows.is_empty() { note(if_none) } else { table(["NAME", "OUTCOME"], rows) }
}

fn cut(text: &str, room: usize) -> String {
    if text.width() <= room {
        return text.to_owned();
    }
    let mut kept = String::new();
    // The ellipsis takes one column.
    let mut used = 1;
    for c in text.chars() {
        used += c.width().unwrap_or(0);
        if used > room {
            break;
        }
        kept.push(c);
    }
    kept + "…"
}
