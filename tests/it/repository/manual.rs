//! The tutorial works as it is written, and the manual's links lead somewhere.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::{env, fs};

use regress::Regex;

use crate::support::*;

#[test]
fn the_tutorial_works_as_it_is_written() {
    let page = Page::read(&repository().join("docs/first-steps.md"));
    let mut reader = Reader { world: World::without_harness(), agent: None };
    for block in &page.blocks {
        match block.language.as_str() {
            "sh" => reader.install(&block.text),
            "console" => reader.run_commands(&block.text),
            "js" => reader.paste_code(&block.text),
            "text" => reader.ask_agent(&block.text),
            other => panic!("the test cannot follow a block of `{other}`"),
        }
    }
    assert!(reader.agent.is_some(), "the tutorial should reach an agent's call");
}

#[test]
fn every_relative_link_leads_to_a_file_and_its_heading() {
    let mut files = manual_pages();
    files.extend(["README.md", "CHANGELOG.md"].map(|name| repository().join(name)));

    let mut checked = 0;
    let mut broken = Vec::new();
    for file in &files {
        for link in Page::read(file).relative_links() {
            checked += 1;
            let (path, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if path.is_empty() { file.clone() } else { file.with_file_name(path) };
            let resolves = target.exists()
                && (anchor.is_empty() || Page::read(&target).anchors().contains(&anchor.into()));
            if !resolves {
                let name = file.strip_prefix(repository()).unwrap().display();
                broken.push(format!("{name}: {link}"));
            }
        }
    }
    assert!(checked > files.len(), "only {checked} links were found");
    assert!(broken.is_empty(), "these links are broken:\n{}", broken.join("\n"));
}

#[test]
fn the_table_of_contents_lists_every_page() {
    let contents = repository().join("docs/README.md");
    let links = Page::read(&contents).relative_links();
    let listed: Vec<_> = links.iter().map(|link| contents.with_file_name(link)).collect();

    let mut unlisted = manual_pages();
    unlisted.retain(|page| *page != contents && !listed.contains(page));
    assert!(unlisted.is_empty(), "docs/README.md does not list {unlisted:#?}");
}

fn manual_pages() -> Vec<PathBuf> {
    let mut files = files_under(&repository().join("docs"));
    files.retain(|file| file.extension() == Some(OsStr::new("md")));
    files
}

/// A Markdown file, divided into its fenced blocks and the text around them.
struct Page {
    prose: String,
    blocks: Vec<CodeBlock>,
}

struct CodeBlock {
    language: String,
    text: String,
}

impl Page {
    fn read(file: &Path) -> Self {
        let mut page = Self { prose: String::new(), blocks: Vec::new() };
        let mut open: Option<CodeBlock> = None;
        for line in fs::read_to_string(file).unwrap().lines() {
            if let Some(language) = line.trim_start().strip_prefix("```") {
                match open.take() {
                    Some(block) => page.blocks.push(block),
                    None => {
                        open = Some(CodeBlock { language: language.into(), text: String::new() });
                    }
                }
            } else {
                let text = open.as_mut().map_or(&mut page.prose, |block| &mut block.text);
                text.push_str(line);
                text.push('\n');
            }
        }
        assert!(open.is_none(), "{file:?} has a block that is not closed");
        page
    }

    /// The targets of the links and pictures, apart from web addresses.
    fn relative_links(&self) -> Vec<String> {
        // The first alternative consumes inline code, so that nothing in it is taken for a link.
        let pattern = Regex::new(r"`[^`\n]*`|\]\(([^)\s]+)\)").unwrap();
        let targets = pattern.find_iter(&self.prose).filter_map(|found| found.group(1));
        targets.map(|range| self.prose[range].to_owned()).filter(|it| !it.contains("://")).collect()
    }

    /// The anchors that GitHub gives to the headings.
    fn anchors(&self) -> Vec<String> {
        let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
        let headings = self.prose.lines().filter(|line| line.starts_with('#'));
        let anchors = headings.map(|heading| {
            let title = heading.trim_start_matches('#').trim().to_lowercase();
            title.chars().filter(is_kept).collect::<String>().replace(' ', "-")
        });
        anchors.collect()
    }
}

/// A newcomer who follows the tutorial in an empty home.
struct Reader {
    /// The agent starts at the first question, and then keeps running.
    agent: Option<SdkClient>,
    world: World,
}

impl Reader {
    /// Puts the built binary on the `PATH`, in place of compiling another.
    fn install(&mut self, command: &str) {
        assert_eq!(command, "cargo install --locked --path .\n");
        let mut folders = vec![Path::new(env!("CARGO_BIN_EXE_kitbag")).parent().unwrap().into()];
        folders.extend(env::split_paths(&self.world.env[OsStr::new("PATH")]));
        self.world.set_env("PATH", env::join_paths::<Vec<PathBuf>, _>(folders).unwrap());
    }

    /// Runs each line that begins with `$`, and compares its output with the lines below it.
    fn run_commands(&self, transcript: &str) {
        for step in transcript.strip_prefix("$ ").unwrap().split("\n$ ") {
            let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
            let script = format!("exec 2>&1; {command}");
            let output = self.world.program("sh").args(["-c", &script]).run().stdout;
            let output = output.replace(self.world.home.to_str().unwrap(), "/home/me");
            // The tutorial says that this warning may appear. It depends on the day.
            let mut lines: Vec<_> = output.lines().collect();
            lines.retain(|line| !is_as_shown(line, "warning: …: passed over …"));
            let output = lines.join("\n");
            assert!(is_as_shown(&output, shown), "`{command}` printed:\n{output}\n\nnot:\n{shown}");
        }
    }

    /// Pastes the code at the place that its first line names.
    fn paste_code(&self, code: &str) {
        let place = code.lines().next().unwrap().trim().strip_prefix("// In ~/").unwrap();
        let (file, line) = place.split_once(", above the line: ").unwrap();
        self.world.replace(self.world.home.join(file), line, &format!("{code}{line}"));
    }

    /// Has an official client make the call that the tutorial expects of the agent.
    fn ask_agent(&mut self, exchange: &str) {
        let after = |label: &str| {
            exchange.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim().to_owned()
        };
        let call = after("The agent calls:");
        let (tool, arguments) = call.split_once(' ').unwrap();

        let agent = self.agent.get_or_insert_with(|| start_agent(&self.world));
        agent.wait_for_tool(tool);
        let result = agent.call_text(tool, serde_json::from_str(arguments).unwrap());
        let shown = after("The agent gets:");
        assert!(is_as_shown(&result.replace('\n', " "), &shown), "{tool} gave: {result}");

        // A host records a call just after it has answered, long before a person can look.
        wait_until("the call to be in the history", || {
            self.world.bare(&["history", "-n", "1"]).run().ok().stdout.contains(tool)
        });
    }
}

/// Starts the command that `connect` has written into Claude Code's settings.
fn start_agent(world: &World) -> SdkClient {
    let settings: Value =
        serde_json::from_str(&world.read(world.home.join(".claude.json"))).unwrap();
    let entry = &settings["mcpServers"]["kitbag"];
    let mut command = vec![entry["command"].as_str().unwrap()];
    command.extend(entry["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
    world.sdk_client_of(Sdk::TypeScriptV1, &command)
}

/// Compares line by line. `…` stands for any text within a line, and runs of spaces count as one,
/// because the widths of a table's columns vary with its cells.
fn is_as_shown(output: &str, shown: &str) -> bool {
    let squeeze = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    let line_matches = |(line, shown): (&str, &str)| {
        let parts: Vec<_> = squeeze(shown).split('…').map(regress::escape).collect();
        Regex::new(&format!("^{}$", parts.join(".+"))).unwrap().find(&squeeze(line)).is_some()
    };
    output.lines().count() == shown.lines().count()
        && output.lines().zip(shown.lines()).all(line_matches)
}
