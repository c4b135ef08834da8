//! FastMCP's `fastmcp.json`. The installer reads its `environment`.

use std::path::Path;

use serde_json::Value;

use super::{Manifest, pairs, texts};
use crate::Diagnostic;
use crate::harness::{Program, PythonEntry};

pub fn read(json: &Value, file: &Path) -> Result<Manifest, Diagnostic> {
    let source = &json["source"];
    let deployment = &json["deployment"];
    let path = source["path"].as_str().ok_or_else(|| {
        Diagnostic::new(format!("{} names no file to run", file.display()))
            .hint(r#"add "source": {"path": "server.py"}"#)
    })?;
    let (path, attached) = path.split_once(':').unwrap_or((path, ""));
    let object = source["entrypoint"].as_str().unwrap_or(attached);
    Ok(Manifest {
        program: Some(Program::Python(PythonEntry::Object(path.into(), object.into()))),
        args: texts(&deployment["args"]).into_iter().map(|arg| vec![arg]).collect(),
        env: pairs(&deployment["env"]).collect(),
        cwd: deployment["cwd"].as_str().map(|cwd| file.with_file_name("").join(cwd)),
        ..Manifest::default()
    })
}
