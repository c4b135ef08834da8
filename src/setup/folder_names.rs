//! The names that kitbag gives to toolkits' folders, which a team checks out on every system.

use std::path::Path;

use crate::Diagnostic;
use crate::platform::path_syntax::check_portable_name;
use crate::util::files::children;

/// Refuses a name for a new folder in `toolkits` that some system cannot have, or would take for
/// that of another toolkit. The folder `replaced`, which is being renamed, does not count.
pub fn check_folder_name(
    toolkits: &Path,
    name: &str,
    replaced: Option<&str>,
) -> Result<(), Diagnostic> {
    let refusal = |why: &str| {
        Diagnostic::new(format!("a toolkit's folder cannot be called `{name}`"))
            .cause(why)
            .hint("choose another name, best of letters, digits, `-` and `_`")
    };
    check_portable_name(name).map_err(refusal)?;
    for folder in children(toolkits) {
        let other = folder.file_name().unwrap_or_default().to_string_lossy();
        if other != name && Some(&*other) != replaced && other.to_lowercase() == name.to_lowercase()
        {
            return Err(refusal(&format!("macOS and Windows take it for the folder `{other}`")));
        }
    }
    Ok(())
}
