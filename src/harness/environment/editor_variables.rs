//! The variables that VS Code and Cursor predefine in their lists of servers. kitbag reads those
//! lists too, and entries are copied from them.

use std::path::Path;

/// These stand for the state of an editor's window, which kitbag cannot know.
#[rustfmt::skip]
const OF_THE_WINDOW: &[&str] = &[
    "file", "fileWorkspaceFolder", "fileWorkspaceFolderBasename", "relativeFile",
    "relativeFileDirname", "fileBasename", "fileBasenameNoExtension", "fileExtname", "fileDirname",
    "fileDirnameBasename", "lineNumber", "columnNumber", "selectedText", "execPath",
    "defaultBuildTask",
];
/// These come before a colon, and ask the editor for a setting, a command's result or a folder.
const QUERIES: &[&str] = &["config", "command", "extensionInstallFolder"];

enum EditorVariable {
    Workspace,
    WorkspaceName,
    Home,
    Separator,
}

/// Gives the variable, and the name of the folder in `workspaceFolder:NAME`.
fn parse(name: &str) -> Option<(EditorVariable, Option<&str>)> {
    let (name, folder) = match name.split_once(':') {
        Some((name, folder)) => (name, Some(folder)),
        None => (name, None),
    };
    let variable = match name {
        "workspaceFolder" | "workspaceRoot" | "cwd" => EditorVariable::Workspace,
        "workspaceFolderBasename" | "workspaceRootFolderName" => EditorVariable::WorkspaceName,
        "userHome" => EditorVariable::Home,
        "pathSeparator" | "/" => EditorVariable::Separator,
        _ => return None,
    };
    Some((variable, folder))
}

/// Tells whether kitbag itself gives `name` its value, so that nobody has to set it.
pub fn is_editor_variable(name: &str) -> bool {
    parse(name).is_some()
}

/// Tells whether `name`, if it has no value here, is something that only an editor could supply.
pub fn needs_an_editor(name: &str) -> bool {
    match name.split_once(':') {
        Some((kind, _)) => QUERIES.contains(&kind) || is_editor_variable(name),
        None => OF_THE_WINDOW.contains(&name),
    }
}

/// Gives the value of one of the editors' variables. A workspace of VS Code may have several
/// folders, and kitbag knows only its own.
pub fn editor_value(name: &str, workspace: &Path, home: &Path) -> Option<String> {
    let (variable, folder) = parse(name)?;
    let own_name = workspace.file_name().unwrap_or_default().to_string_lossy();
    if folder.is_some_and(|folder| folder != own_name) {
        return None;
    }
    Some(match variable {
        EditorVariable::Workspace => workspace.display().to_string(),
        EditorVariable::WorkspaceName => own_name.into(),
        EditorVariable::Home => home.display().to_string(),
        EditorVariable::Separator => "/".into(),
    })
}
