//! Paths and variables in the settings, and the checks of paths.

use std::path::MAIN_SEPARATOR;

use serde_json::Value;

use crate::support::*;

/// A world whose tool `a__say` has this rule for its argument `path`.
fn with_rule(rule: Value) -> World {
    let world = World::new();
    world.write("server.cjs", saying("'reached'"));
    world.write("documents/inside.txt", "");
    world.write("documents-old/outside.txt", "");
    let tools = json!({"say": {"arguments": {"path": rule}}});
    world.settings(json!({"toolkits": {"a": {"command": "node server.cjs", "tools": tools}}}));
    world
}

/// Gives what the call prints: the server's answer, or the reason for a refusal.
fn call_with(world: &World, path: &str) -> String {
    world.kitbag(&["call", "a__say", &json!({"path": path}).to_string()]).all()
}

#[test]
fn under_keeps_a_path_in_its_folder() {
    let world = with_rule(json!({"under": ["./documents"]}));
    let _host = world.serve();
    let root = format!("{}{MAIN_SEPARATOR}", world.project.display());
    for inside in ["documents", "documents/inside.txt", "documents/new/../new.txt"] {
        assert_contains(call_with(&world, &format!("{root}{inside}")), "reached");
    }
    for outside in ["documents-old/outside.txt", "documents/..", r"documents/..\documents-old"] {
        assert_contains(call_with(&world, &format!("{root}{outside}")), "leads elsewhere");
    }
    assert_contains(call_with(&world, "documents/inside.txt"), "not an absolute path");
}

#[test]
#[cfg(windows)]
fn under_knows_the_spellings_of_windows() {
    let world = with_rule(json!({"under": [r".\Documents"]}));
    let _host = world.serve();
    let inside = world.path("documents/inside.txt").display().to_string();
    let (drive, rest) = inside.split_at(2);
    for path in [inside.to_uppercase(), inside.to_lowercase(), inside.replace('\\', "/")] {
        assert_contains(call_with(&world, &path), "reached");
    }
    let short = |path: &str| short_name(&world.path(path));
    assert_contains(call_with(&world, &short("documents/inside.txt")), "reached");
    for (path, why) in [
        (short("documents-old/outside.txt"), "leads elsewhere"),
        (format!("Q:{rest}"), "leads elsewhere"),
        (rest.into(), "not an absolute path"),
        (format!("{drive}documents"), "not an absolute path"),
        (format!(r"\\?\{inside}"), "not with its drive"),
        (format!(r"\\.\{inside}"), "not with its drive"),
        (format!(r"\\localhost\{}${rest}", &drive[..1]), "network share"),
        (format!("{inside}:hidden"), "stream"),
        (format!("{inside}. "), "end of a name"),
        (inside.replace("inside", "NUL"), "device"),
    ] {
        assert_contains(call_with(&world, &path), why);
    }

    // Wine makes no junctions.
    let link = world.path("documents/way out");
    let mut mklink = world.program("cmd");
    mklink.args(["/c", "mklink", "/j"]).arg(&link).arg(world.path("documents-old"));
    mklink.output().unwrap();
    if link.is_symlink() {
        assert_contains(call_with(&world, link.join("new").to_str().unwrap()), "leads elsewhere");
    } else {
        eprintln!("junctions were not tested, since none could be made");
    }
}

/// Gives the path with the short form of each name, on a drive that has those.
#[cfg(windows)]
fn short_name(path: &std::path::Path) -> String {
    use std::os::windows::ffi::OsStrExt;

    use windows_sys::Win32::Storage::FileSystem::GetShortPathNameW;

    let long: Vec<u16> = path.as_os_str().encode_wide().chain([0]).collect();
    let mut short = [0; 1024];
    // SAFETY: The path ends in NUL, and the buffer has the length that is given.
    let length = unsafe { GetShortPathNameW(long.as_ptr(), short.as_mut_ptr(), 1024) };
    String::from_utf16(&short[..length as usize]).unwrap()
}

#[test]
#[cfg(windows)]
fn deny_holds_for_any_case_and_separator() {
    let world = with_rule(json!({"deny": [r"C:\secret\*", r"*\.ssh\*"]}));
    for path in [r"C:\secret\a", "c:/SECRET/a", "D:/me/.SSH/key"] {
        assert_contains(call_with(&world, path), "must not match");
    }
    assert_contains(call_with(&world, r"C:\secrets"), "reached");
}

#[test]
fn a_toolkit_gets_the_home_folder_and_the_system_s_variables() {
    let mut world = World::new();
    world.set_env("My_Setting", "mine");
    world.set_env("Unrelated", "private");
    world.write(
        "server.cjs",
        saying("JSON.stringify({ args: process.argv.slice(2), env: process.env })"),
    );
    let spelling = if cfg!(windows) { "${my_setting}" } else { "${My_Setting}" };
    let args = json!(["server.cjs", format!("~{MAIN_SEPARATOR}a"), "${HOME}", spelling]);
    world.settings(json!({"toolkits": {"a": {"command": "node", "args": args}}}));

    let seen = world.kitbag(&["call", "a__say"]).ok().json();
    assert_eq!(seen["args"], json!([world.home.join("a"), world.home, "mine"]));
    assert!(!seen["env"].to_string().contains("private"));
    if cfg!(windows) {
        // The system may spell a name in its own case.
        let variables = seen["env"].to_string().to_uppercase();
        for name in ["PATH", "SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA"] {
            assert_contains(&variables, &format!("{name:?}:"));
        }
    }
}

#[test]
fn what_add_writes_for_a_team_has_slashes() {
    let world = World::new();
    let script = world.write("tools/one/server.cjs", saying("'one'"));
    world.write("tools/two/server.cjs", saying("'two'"));
    world.write("tools/two/toolkit.json", r#"{"command": "node server.cjs"}"#);
    let relative = format!("tools{MAIN_SEPARATOR}one{MAIN_SEPARATOR}server.cjs");
    world.kitbag(&["add", "absolute", "--", "node", script.to_str().unwrap()]).ok();
    world.kitbag(&["add", "relative", "--", "node", &relative]).ok();
    let settings = world.read(".ciri/settings.json");
    assert_contains(&settings, r#""${workspaceFolder}/tools/one/server.cjs""#);
    assert_contains(&settings, r#""tools/one/server.cjs""#);

    world.kitbag(&["add", &format!(".{MAIN_SEPARATOR}tools{MAIN_SEPARATOR}two")]).ok();
    if cfg!(windows) {
        assert_eq!(world.read(".ciri/toolkits/two"), "../../tools/two");
    }
    assert_eq!(world.kitbag(&["call", "two__say"]).ok().stdout.trim(), "two");
    world.kitbag(&["remove", "two"]).ok();
    assert!(world.path("tools/two/server.cjs").exists());
}
