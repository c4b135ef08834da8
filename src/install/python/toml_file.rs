//! TOML files and script headers, read as JSON values, which can be indexed without checks.

use std::path::Path;

use serde_json::Value;

use crate::Diagnostic;
use crate::harness::{read_text, read_text_lossy, script_metadata};
use crate::install::paths::cannot;

pub(super) fn read_toml(file: &Path) -> Result<Option<Value>, Diagnostic> {
    if !file.exists() {
        return Ok(None);
    }
    let text = read_text(file).map_err(cannot("read", file))?;
    parse(&text, &file.display().to_string()).map(Some)
}

pub(super) fn read_header(file: &Path) -> Result<Value, Diagnostic> {
    let header = read_text_lossy(file).ok().and_then(|source| script_metadata(&source));
    parse(&header.unwrap_or_default(), &format!("the script header of {}", file.display()))
}

fn parse(toml: &str, what: &str) -> Result<Value, Diagnostic> {
    toml::from_str(toml)
        .map_err(|error| Diagnostic::new(format!("{what} is not valid TOML")).cause(error))
}

pub(super) fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
