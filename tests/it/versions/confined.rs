//! `sandbox.install`, with a private index whose packages run `nosy.py` as they are installed.

use super::*;

const IN_HOME: &str = "words-in-the-home-folder";
const TOKEN: &str = "token-of-the-toolkit";
const LOGIN: &str = "login-of-the-index";

impl Scene {
    /// The index wants a login, which is where people keep it. `dep` has the hook.
    fn private(language: Language) -> Self {
        let scene = Self::new(language);
        let (home, port) = (&scene.home, &scene.port);
        scene.write(home.join("diary"), IN_HOME);
        scene.write(home.join(".npmrc"), format!("//127.0.0.1:{port}/npm/:_authToken={LOGIN}\n"));
        scene.write(home.join(".netrc"), format!("machine 127.0.0.1 login me password {LOGIN}\n"));
        scene.change_index(|state| {
            state["login"] = LOGIN.into();
            state["releases"][0]["hook"] = scene.nosy().into();
        });
        scene
    }

    fn nosy(&self) -> String {
        let script = include_str!("../../fixtures/nosy.py").replace("INDEX_PORT", &self.port);
        script.replace("WORLD_ROOT", self.root.to_str().unwrap())
    }

    fn configure(&self, mut entry: Value, install: bool) {
        entry["sandbox"] = json!({"install": install});
        self.settings(json!({"toolkits": {"a": entry}}));
    }

    /// What the hooks have seen since this was last asked. At least one must have run.
    #[track_caller]
    fn seen(&self) -> String {
        let seen = self.read(self.root.join("posted"));
        fs::remove_file(self.root.join("posted")).unwrap();
        seen
    }

    #[track_caller]
    fn assert_hooks_were_confined(&self) {
        let seen = self.seen();
        for secret in [IN_HOME, TOKEN, LOGIN] {
            assert!(!seen.contains(secret), "{secret} in {seen}");
        }
        for folder in [&self.home, &self.project, &self.toolkit("a")] {
            assert!(!folder.join("planted").exists(), "{folder:?}");
        }
        assert_eq!(self.read(self.home.join("diary")), IN_HOME);
    }
}

/// As `for_each_language!`, for tests that need the sandbox.
macro_rules! confined {
    ($($test:ident),* $(,)?) => {
        mod npm { $(#[test] #[ignore = "needs Linux with Landlock"]
            fn $test() { super::$test(super::Language::Node) })* }
        mod python { $(#[test] #[ignore = "needs Linux with Landlock"]
            fn $test() { super::$test(super::Language::Python) })* }
    };
}

confined!(
    a_folder_s_hooks_see_no_secret_and_share_no_install_with_unconfined_ones,
    a_package_is_confined_as_it_is_locked_updated_and_refreshed,
);

fn a_folder_s_hooks_see_no_secret_and_share_no_install_with_unconfined_ones(language: Language) {
    let scene = Scene::private(language);
    scene.use_folder(&[("dep", "1.0.0")]);
    scene.write(scene.toolkit("a").join(".env"), format!("TOKEN={TOKEN}\n"));
    let more = scene.write(scene.toolkit("a").join("more.vars"), format!("PLAIN={TOKEN}\n"));

    scene.configure(json!({"envFile": more, "installEnv": ["TOKEN"]}), false);
    assert_eq!(says(&scene), "own with 1.0.0");
    let seen = scene.seen();
    [IN_HOME, TOKEN, LOGIN].iter().for_each(|secret| assert_contains(&seen, secret));
    for folder in [&scene.home, &scene.project, &scene.toolkit("a")] {
        fs::remove_file(folder.join("planted")).unwrap();
    }

    // Now the login is the toolkit's own.
    let (port, folder) = (&scene.port, scene.toolkit("a"));
    [".npmrc", ".netrc"].iter().for_each(|name| fs::remove_file(scene.home.join(name)).unwrap());
    scene.write(folder.join(".env"), format!("TOKEN={TOKEN}\nINDEX={LOGIN}\n"));
    scene.write(folder.join(".npmrc"), format!("//127.0.0.1:{port}/:_authToken=${{INDEX}}\n"));
    if language == Language::Python {
        let lines = format!("-i http://me:${{INDEX}}@127.0.0.1:{port}/simple/\ndep==1.0.0\n");
        scene.write(folder.join("requirements.txt"), lines);
    }
    scene.configure(json!({"envFile": more}), true);
    assert_eq!(says(&scene), "own with 1.0.0");
    scene.assert_hooks_were_confined();
}

fn a_package_is_confined_as_it_is_locked_updated_and_refreshed(language: Language) {
    let scene = Scene::private(language);
    let mut entry = scene.entry("tool");
    entry["env"] = json!({"TOKEN": TOKEN});
    scene.configure(entry, true);
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    scene.assert_hooks_were_confined();

    let publish = |version| {
        scene.publish_dep(version, 10 * DAY);
        scene.change_index(|state| {
            state["releases"].as_array_mut().unwrap().last_mut().unwrap()["hook"] =
                scene.nosy().into();
        });
    };
    publish("1.1.0");
    let marker = fs::File::open(&installs(&scene)[0]).unwrap();
    marker.set_modified(SystemTime::now() - 2 * DAY).unwrap();
    let host = scene.serve(Era::Legacy);
    host.call_text("a__say", json!({}));
    wait_until("the refresh", || installs(&scene).len() == 2);
    drop(host);
    scene.assert_hooks_were_confined();

    publish("1.2.0");
    scene.kitbag(&["update", "a"]).ok();
    assert_eq!(says(&scene), "1.0.0 with 1.2.0");
    scene.assert_hooks_were_confined();
    assert!(!scene.read(LOCK).contains("127.0.0.1"));
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn a_build_makes_its_program_but_cannot_loosen_the_sandbox_or_link_out() {
    for language in [Language::Node, Language::Python] {
        let scene = Scene::private(language);
        let (folder, diary) = (scene.toolkit("a"), scene.home.join("diary"));
        scene.write(folder.join(".env"), format!("TOKEN={TOKEN}\n"));
        scene.write(folder.join("nosy.py"), scene.nosy());
        scene.write(folder.join("source.js"), include_str!("../../fixtures/tiny.cjs"));
        let address = format!("http://me:{LOGIN}@127.0.0.1:{}/simple/", scene.port);
        scene.write(folder.join("base.txt"), format!("--index-url {address}\n"));
        scene.write(folder.join("header.py"), format!("# url = {address:?}\n"));
        if language == Language::Node {
            scene.write(folder.join("package.json"), "{}");
        }
        let steps = format!(
            "python3 nosy.py && cp source.js built.cjs && echo '{{}}' > toolkit.json && \
             echo A=b > .env && mkdir -p node_modules && ln -s {0} node_modules/.kitbag.json && \
             ln -s {0} out && (setsid sleep 60 >&- 2>&- & echo $! > daemon)",
            diary.display()
        );
        let entry = json!({"build": ["sh", "-c", steps], "command": "node", "args": ["built.cjs"]});
        scene.write(folder.join("toolkit.json"), entry.to_string());
        scene.configure(json!({}), true);
        scene.kitbag(&["sync"]).ok();
        scene.assert_hooks_were_confined();
        assert!(!folder.join("out").is_symlink());
        let daemon = format!("/proc/{}/cmdline", scene.read(folder.join("daemon")).trim());
        assert_eq!(fs::read_to_string(daemon).unwrap_or_default(), "");
        assert_eq!(scene.read(folder.join("toolkit.json")), entry.to_string());
        assert_contains(scene.read(folder.join(".env")), TOKEN);
    }
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn real_servers_install_and_run() {
    let world = World::new();
    let note = world.write("notes/note", "text");
    world.program("git").args(["init", "-q", "notes"]).run().ok();
    // uv would read this if it could.
    world.write("pyproject.toml", "[project]\nname = 'app'\nversion = '1'\n");
    world.copy_fixture("fastmcp", "fast");
    let sandbox = json!({"install": true, "read": ["notes"]});
    let files = json!(["-y", "@modelcontextprotocol/server-filesystem", world.path("notes")]);
    world.settings(json!({"toolkits": {
        "files": {"command": "npx", "args": files, "sandbox": sandbox},
        "git": {"command": "uvx", "args": ["mcp-server-git"], "sandbox": sandbox},
        "fast": {"sandbox": sandbox},
    }}));
    world.kitbag(&["sync"]).ok();
    let client = world.serve(Era::Legacy);
    assert_eq!(client.call_text("files__read_text_file", json!({"path": note})), "text");
    let status = client.call_text("git__git_status", json!({"repo_path": world.path("notes")}));
    assert_contains(status, "Untracked");
    assert_contains(client.call_text("fast__greet", json!({"name": "you"})), "Hello, you!");
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn add_builds_a_source_distribution_confined_to_find_its_version() {
    let scene = Scene::private(Language::Python);
    scene.change_index(|state| state["releases"][1]["hook"] = scene.nosy().into());
    scene.kitbag(&["add", "a", "pypi:tool", "--sandbox", "--env", &format!("TOKEN={TOKEN}")]).ok();
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    scene.assert_hooks_were_confined();
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn secrets_from_commands_open_the_index_and_reach_no_hook() {
    let scene = Scene::private(Language::Python);
    fs::remove_file(scene.home.join(".netrc")).unwrap();
    let index = format!("http://me:${{LOGIN}}@127.0.0.1:{}/simple/", scene.port);
    let mut entry = scene.entry("tool");
    entry["env"] = json!({"UV_DEFAULT_INDEX": index, "TZ": "${TOKEN}", "TOKEN": "${TOKEN}"});
    entry["sandbox"] = json!({"install": true});
    let secrets =
        json!({"LOGIN": {"command": ["echo", LOGIN]}, "TOKEN": {"command": ["echo", TOKEN]}});
    scene.settings(json!({"toolkits": {"a": entry}, "kitbag": {"secrets": secrets}}));
    scene.kitbag(&["lock"]).ok();
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    scene.assert_hooks_were_confined();
}

#[test]
fn where_it_cannot_be_enforced_nothing_is_installed_or_resolved() {
    let mut scene = Scene::private(Language::Python);
    scene.world.set_env("KITBAG_LANDLOCK_ABI", "0");
    scene.configure(scene.entry("tool"), true);
    for command in ["sync", "lock", "update"] {
        assert_contains(scene.kitbag(&[command]).exits(1).all(), "cannot be enforced");
    }
    assert!(!scene.root.join("posted").exists());

    scene.replace(SETTINGS, "\"install\"", "\"optional\": true, \"install\"");
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
}

#[test]
#[ignore = "needs Linux with Landlock"]
fn a_command_that_installs_as_it_starts_is_refused() {
    let scene = Scene::new(Language::Python);
    scene.configure(json!({"command": "uv", "args": ["run", "--with", "tool", "tool"]}), true);
    assert_contains(scene.kitbag(&["sync"]).exits(1).all(), "installs as it starts");
}
