//! A Rust package or workspace, which Cargo builds in its own folder.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Manifest, texts};
use crate::Diagnostic;
use crate::harness::folder::{ToolkitFolder, visible_names};
use crate::harness::{Program, choose_entry, read_text_lossy};

pub fn read(folder: &ToolkitFolder) -> Result<Option<Manifest>, Diagnostic> {
    let Some(text) = folder.text("Cargo.toml")? else { return Ok(None) };
    let file = folder.path.join("Cargo.toml");
    let root: Value = toml::from_str(&text).map_err(|error| {
        Diagnostic::new(format!("{} is not valid TOML", file.display())).cause(error)
    })?;
    let mut names = binaries(&root, &folder.path);
    let in_member = names.is_empty();
    if in_member {
        for member in workspace_members(&root, &folder.path) {
            let text = read_text_lossy(&member.join("Cargo.toml")).unwrap_or_default();
            names.extend(binaries(&toml::from_str(&text).unwrap_or_default(), &member));
        }
    }
    let names: Vec<_> = names.iter().map(String::as_str).collect();
    let name = choose_entry(root["package"]["name"].as_str().unwrap_or("the workspace"), &names)?;
    let mut build = vec!["cargo", "build", "--release", "--target-dir", "target", "--bin", name];
    if in_member {
        build.push("--workspace");
    }
    let versions = [&root["package"]["version"], &root["workspace"]["package"]["version"]];
    Ok(Some(Manifest {
        file,
        version: versions.into_iter().find_map(Value::as_str).map(Into::into),
        program: Some(Program::Command(format!("target/release/{name}"))),
        build: Some(build.into_iter().map(Into::into).collect()),
        ..Manifest::default()
    }))
}

/// Lists the folders of a workspace's members. A `*` stands for every name in the folder before it.
fn workspace_members(manifest: &Value, folder: &Path) -> Vec<PathBuf> {
    let mut members = Vec::new();
    for pattern in texts(&manifest["workspace"]["members"]) {
        match pattern.split_once('*') {
            Some((parent, _)) => {
                let parent = folder.join(parent);
                let names = visible_names(&parent).unwrap_or_default();
                members.extend(names.iter().map(|name| parent.join(name)));
            }
            None => members.push(folder.join(pattern)),
        }
    }
    members
}

/// Lists the programs that `cargo run` could mean in this package.
fn binaries(manifest: &Value, folder: &Path) -> Vec<String> {
    let package = &manifest["package"];
    let declared = manifest["bin"].as_array().into_iter().flatten();
    let mut names = texts(&package["default-run"]);
    if names.is_empty() {
        names.extend(declared.flat_map(|bin| texts(&bin["name"])));
    }
    if names.is_empty() {
        let others = visible_names(&folder.join("src/bin")).unwrap_or_default();
        names.extend(others.iter().map(|name| name.trim_end_matches(".rs").to_owned()));
        if folder.join("src/main.rs").exists() {
            names.extend(texts(&package["name"]).pop());
        }
    }
    names
}
