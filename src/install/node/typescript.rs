//! Mends the `tsconfig.json` of a package that was copied out of a monorepo, and so has lost the
//! file that it extends.

use std::fs;

use serde_json::json;

use crate::harness::read_json;
use crate::install::job::Job;

/// Puts the usual settings of a Node server in place of the missing ones, in the copy only.
pub(super) fn replace_missing_base(job: &Job<'_>) -> Option<()> {
    let stage = &job.workdir;
    let file = stage.join("tsconfig.json");
    let mut config = read_json(&file);
    let base = config.as_object_mut()?.shift_remove("extends")?;
    let base = base.as_str().filter(|base| base.starts_with("../"))?;
    if stage.join(base).exists() || stage.join(format!("{base}.json")).exists() {
        return None;
    }
    job.note(&format!("tsconfig.json extends {base}, which is missing; using common settings"));
    let mut options = json!({
        "target": "ES2022",
        "module": "NodeNext",
        "strict": true,
        "esModuleInterop": true,
        "resolveJsonModule": true,
        "skipLibCheck": true,
    });
    options
        .as_object_mut()?
        .extend(config["compilerOptions"].as_object().cloned().unwrap_or_default());
    config["compilerOptions"] = options;
    fs::remove_file(&file).and_then(|()| fs::write(&file, config.to_string())).ok()
}
