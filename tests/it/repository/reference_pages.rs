//! Generates the manual's pages of commands and of settings from the binary's help and schema.
//!
//! A page is written by hand, except between `<!-- generated: PART -->` and `<!-- end -->`. To change
//! what stands there, change the doc comment that it comes from and run [`WRITE_COMMAND`].

use std::{env, fs};

use crate::support::*;

const WRITE_COMMAND: &str = "KITBAG_WRITE_DOCS=1 scripts/test --test it reference_pages";
const BEGIN: &str = "<!-- generated: ";
const END: &str = "<!-- end -->";

#[test]
fn the_page_of_commands_has_the_help_of_every_command() {
    let mut world = World::new();
    // With this width, clap wraps no line.
    world.set_env("COLUMNS", "10000");
    let top = help(&world, "kitbag");
    let groups = || top.iter().filter(|it| it.heading != "Options" && it.is_table());

    check_page("commands.md", |part| match part {
        "groups" => {
            let mut text = "| task | commands |\n|---|---|\n".to_owned();
            for group in groups() {
                let link = |(name, _): (&str, &str)| format!("[`{name}`](#kitbag-{name})");
                let links: Vec<_> = group.rows().map(link).collect();
                text += &format!("| {} | {} |\n", group.heading, links.join(", "));
            }
            text
        }
        "options" => top.iter().find(|it| it.heading == "Options").unwrap().table(),
        "commands" => {
            let names = groups().flat_map(HelpSection::rows);
            names.map(|(name, _)| command_text(&world, &format!("kitbag {name}"))).collect()
        }
        other => panic!("the page of commands has no part `{other}`"),
    });
}

#[test]
fn the_page_of_settings_has_every_key_of_the_schema() {
    let schema = World::new().kitbag(&["schema"]).ok().json();
    let page = fs::read_to_string(repository().join("docs/reference/settings.md")).unwrap();
    // Each part is named by the place of its object in the schema. No table follows a `$ref`, so
    // the page is complete if the root and each definition have a table.
    let has_table = |place: &str| page.contains(&format!("{BEGIN}{place} -->"));
    assert!(has_table("#"));
    for name in schema["definitions"].as_object().unwrap().keys() {
        assert!(has_table(&format!("#/definitions/{name}")), "the page has no table for {name}");
    }

    check_page("settings.md", |place| {
        let rows = key_rows(&schema, place, "", &has_table);
        format!("| key | type | default | meaning |\n|---|---|---|---|\n{rows}")
    });
}

/// Fails unless each generated part of a page is what `generate` gives for its name.
fn check_page(name: &str, generate: impl Fn(&str) -> String) {
    let file = repository().join("docs/reference").join(name);
    let written = fs::read_to_string(&file).unwrap();
    let mut pieces = written.split(BEGIN);
    let mut fresh = pieces.next().unwrap().to_owned();
    for piece in pieces {
        let (part, rest) = piece.split_once(" -->").unwrap();
        let (_, after) = rest.split_once(END).unwrap();
        fresh += &format!("{BEGIN}{part} -->\n\n{}\n\n{END}{after}", generate(part).trim_end());
    }
    if env::var_os("KITBAG_WRITE_DOCS").is_some() {
        fs::write(file, fresh).unwrap();
    } else {
        assert!(fresh == written, "docs/reference/{name} is stale; run `{WRITE_COMMAND}`");
    }
}

/// A heading of a help text, such as `Options`, with the lines under it. A paragraph has no heading.
struct HelpSection {
    heading: String,
    lines: Vec<String>,
}

impl HelpSection {
    fn is_table(&self) -> bool {
        !["", "Usage", "Example", "Examples"].contains(&self.heading.as_str())
    }

    /// Gives the name and the description of each command, argument or flag.
    fn rows(&self) -> impl Iterator<Item = (&str, &str)> {
        self.lines.iter().map(|line| {
            let row = line.split_once("  ");
            let (name, text) = row.unwrap_or_else(|| panic!("`{line}` has no doc comment"));
            (name, text.trim().trim_start_matches("<br>"))
        })
    }

    fn table(&self) -> String {
        let mut table = format!("| {} | meaning |\n|---|---|\n", self.heading.to_lowercase());
        for (name, text) in self.rows() {
            table += &format!("| `{name}` | {text} |\n");
        }
        table
    }
}

/// Runs `COMMAND --help`, and splits what it prints.
fn help(world: &World, command: &str) -> Vec<HelpSection> {
    let words: Vec<_> = command.split(' ').skip(1).chain(["--help"]).collect();
    let text = world.bare(&words).run().ok().stdout.replace("\nUsage: ", "\nUsage:\n  ");
    let mut sections: Vec<HelpSection> = Vec::new();
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        if let Some(more) = line.strip_prefix("          ") {
            // In its long layout, clap puts a description on the lines below the name.
            let row = sections.last_mut().unwrap().lines.last_mut().unwrap();
            *row += &format!("  <br>{more}");
        } else if line.starts_with(' ') {
            sections.last_mut().unwrap().lines.push(line.trim().into());
        } else if let Some(heading) = line.strip_suffix(':') {
            sections.push(HelpSection { heading: heading.into(), lines: Vec::new() });
        } else {
            sections.push(HelpSection { heading: String::new(), lines: vec![line.into()] });
        }
    }
    sections
}

/// Gives the Markdown for a command, and after it that for its subcommands.
fn command_text(world: &World, command: &str) -> String {
    let mut text = format!("## {command}\n\n");
    let mut subcommands = String::new();
    for mut section in help(world, command) {
        section.lines.retain(|line| !line.starts_with("-h, --help") && !line.starts_with("help "));
        if section.heading == "Global options" || section.lines.is_empty() {
            continue;
        }
        if section.heading == "Commands" {
            for (name, _) in section.rows() {
                subcommands += &command_text(world, &format!("{command} {name}"));
            }
        }
        let lines = section.lines.join("\n");
        text += &match section.heading.as_str() {
            "" => format!("{}.\n", lines.trim_end_matches('.')),
            "Usage" => format!("```text\n{lines}\n```\n"),
            "Example" | "Examples" => format!("{}:\n\n```text\n{lines}\n```\n", section.heading),
            _ => section.table(),
        };
        text.push('\n');
    }
    text + &subcommands
}

/// Gives a row for each key of the object at `place` in the schema, and for the keys within those
/// that have no table of their own. `prefix` stands before each key's name.
fn key_rows(schema: &Value, place: &str, prefix: &str, has_table: &dyn Fn(&str) -> bool) -> String {
    let object = schema.pointer(place.trim_start_matches('#'));
    let keys = object.and_then(|object| object["properties"].as_object());
    let mut rows = String::new();
    for (key, property) in keys.into_iter().flatten() {
        let name = format!("{prefix}{key}");
        let meaning = property["description"].as_str();
        let meaning = meaning.unwrap_or_else(|| panic!("`{name}` has no doc comment"));
        let default = match property.get("default") {
            Some(Value::Number(bytes)) if key.ends_with("Bytes") => {
                format!("`{bytes}` ({} MiB)", bytes.as_f64().unwrap() / 1024.0 / 1024.0)
            }
            Some(value) => format!("`{value}`"),
            None => String::new(),
        };
        rows += &format!("| `{name}` | {} | {default} | {meaning} |\n", type_name(property));
        for (step, joint) in [("", "."), ("/items", "[]."), ("/additionalProperties", ".NAME.")] {
            let inner = format!("{place}/properties/{key}{step}");
            if !has_table(&inner) {
                rows += &key_rows(schema, &inner, &format!("{name}{joint}"), has_table);
            }
        }
    }
    rows
}

/// Says what a value may be. Every value may also be `null`, which the page says once.
fn type_name(property: &Value) -> String {
    if let Some(words) = property["enum"].as_array() {
        let words = words.iter().filter_map(Value::as_str);
        return words.map(|word| format!("`{word}`")).collect::<Vec<_>>().join(", ");
    }
    let mut types: Vec<&str> = Vec::new();
    for choice in property["anyOf"].as_array().into_iter().flatten() {
        types.extend(choice["type"].as_str());
    }
    types.extend(property["type"].as_str());
    types.extend(property["type"].as_array().into_iter().flatten().filter_map(Value::as_str));
    types.retain(|name| *name != "null");
    types.dedup();
    match types[..] {
        [] => "any".into(),
        ["number", "string"] => "time".into(),
        _ => types.join(" or ").replace("array", "list"),
    }
}
