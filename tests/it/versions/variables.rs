//! The variables of installers and builds, with a private index whose `dep` has an install hook.

use super::*;

for_each_language!(
    a_hook_gets_the_index_s_login_and_the_server_its_secret,
    a_login_serves_the_commands_that_look_versions_up,
    a_folder_s_settings_name_the_user_s_variables_unless_it_was_downloaded,
    a_command_that_runs_as_written_gets_the_index_s_login,
);

const SECRET: &str = "secret-of-the-toolkit";
const LOGIN: &str = "login-of-the-index";
const IN_SHELL: &str = "another-secret-in-the-shell";

impl Scene {
    /// The user's settings take the index's login from a variable, which the shell has.
    fn with_login_in_variable(language: Language) -> Self {
        let mut scene = Self::new(language);
        scene.change_index(|state| {
            state["login"] = LOGIN.into();
            state["releases"][0]["hook"] = scene.hook().into();
        });
        scene.publish("tool", "1.0.0", 100 * DAY, &scene.telling_server());
        let port = scene.port.clone();
        let line = format!("//127.0.0.1:{port}/:_authToken=${{NPM_TOKEN}}\n");
        scene.write(scene.home.join(".npmrc"), line);
        for (name, value) in [
            ("NPM_TOKEN", LOGIN),
            ("UV_DEFAULT_INDEX", &format!("corp=http://127.0.0.1:{port}/simple/")),
            ("UV_INDEX_CORP_USERNAME", "me"),
            ("UV_INDEX_CORP_PASSWORD", LOGIN),
            ("PIP_INDEX_URL", &format!("http://me:{LOGIN}@127.0.0.1:{port}/simple/")),
            ("OTHER", IN_SHELL),
        ] {
            scene.world.set_env(name, value);
        }
        scene
    }

    /// Python that appends its environment to the file `hook`.
    fn hook(&self) -> String {
        format!("import os\nopen({:?}, 'a').write(str(os.environ))\n", self.root.join("hook"))
    }

    /// A server that writes its environment to the file `server`.
    fn telling_server(&self) -> String {
        let file = self.root.join("server");
        let tells = self.either(
            format!("require('fs').writeFileSync({file:?}, JSON.stringify(process.env));\n"),
            format!("import os\nopen({file:?}, 'w').write(str(os.environ))\n"),
        );
        tells + &self.server("1.0.0", "say")
    }

    #[track_caller]
    fn environment_of(&self, process: &str) -> String {
        self.read(self.root.join(process))
    }
}

fn a_hook_gets_the_index_s_login_and_the_server_its_secret(language: Language) {
    let scene = Scene::with_login_in_variable(language);
    let mut entry = scene.entry("tool");
    entry["env"] = json!({"TOKEN": SECRET, "ODD": "hunter2", "SKIP_DOWNLOAD": "true"});
    entry["inheritEnv"] = json!(["OTHER"]);
    scene.settings(json!({"toolkits": {"a": entry}}));
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");

    let (hook, server) = (scene.environment_of("hook"), scene.environment_of("server"));
    for secret in [SECRET, "hunter2", IN_SHELL] {
        assert_lacks(&hook, secret);
        assert_contains(&server, secret);
    }
    assert_contains(&hook, "SKIP_DOWNLOAD");
    assert_contains(&hook, LOGIN);
    assert_lacks(&server, LOGIN);
}

fn a_login_serves_the_commands_that_look_versions_up(language: Language) {
    let mut scene = Scene::with_login_in_variable(language);
    scene.world.env.remove(OsStr::new("PIP_INDEX_URL"));
    // `add` builds a source package to find its programs.
    scene.amend("hook", scene.hook());
    scene.add("tool").ok();
    assert_contains(scene.read(LOCK), "dep");
    scene.publish_tool("1.1.0", 10 * DAY, "say");
    assert_contains(scene.kitbag(&["outdated"]).ok().stdout, "1.1.0");
    scene.kitbag(&["update"]).ok();
    assert_eq!(says(&scene), "1.1.0 with 1.0.0");
    assert_lacks(scene.environment_of("hook"), IN_SHELL);
}

fn a_folder_s_settings_name_the_user_s_variables_unless_it_was_downloaded(language: Language) {
    let mut scene = Scene::new(language);
    scene.change_index(|state| state["login"] = LOGIN.into());
    scene.world.set_env("MY_LOGIN", LOGIN);
    scene.use_folder(&[("dep", "1.0.0")]);
    let (folder, port) = (scene.toolkit("a"), &scene.port);
    let (file, settings) = scene.either(
        (".npmrc", format!("//127.0.0.1:{port}/:_authToken=${{MY_LOGIN}}\n")),
        ("requirements.txt", format!("dep @ http://me:${{MY_LOGIN}}@127.0.0.1:{port}/files/dep/dep-1.0.0-py3-none-any.whl\n")),
    );
    scene.write(folder.join(file), settings);
    let repository = scene.root.join("repository");
    scene.copy_folder(&folder, &repository.join("inside"));
    scene.copy_folder(&folder, &repository);
    scene.commit(&repository, DAY);
    assert_eq!(says(&scene), "own with 1.0.0");

    for part in ["", "#main:inside"] {
        let mut other = scene.teammate();
        other.set_env("MY_LOGIN", LOGIN);
        fs::remove_dir_all(other.toolkit("a")).unwrap();
        let address = format!("file://{}{part}", repository.display());
        let refused = other.kitbag(&["add", "a", &address]).exits(1);
        assert_contains(refused.stderr, "do not get MY_LOGIN; name what they need in `installEnv`");
    }

    let bundle = scene.teammate();
    let manifest = json!({"name": "a", "server": {"entry_point": scene.either("index.js", "server.py"), "type": scene.either("node", "python")}});
    bundle.write(bundle.toolkit("a").join("manifest.json"), manifest.to_string());
    let call = || bundle.command(&["call", "a__say"]).env("MY_LOGIN", LOGIN).run();
    assert_contains(call().exits(1).all(), "`installEnv`");
    bundle.settings(json!({"toolkits": {"a": {"installEnv": ["MY_LOGIN"]}}}));
    assert_contains(call().ok().stdout, "own with 1.0.0");
}

fn a_command_that_runs_as_written_gets_the_index_s_login(language: Language) {
    let mut scene = Scene::with_login_in_variable(language);
    scene.world.env.remove(OsStr::new("PIP_INDEX_URL"));
    let command = scene.either("npx -y --no-fund tool", "uvx --refresh tool");
    scene.settings(json!({"toolkits": {"a": {"command": command, "env": {"TOKEN": SECRET}}}}));
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    assert_contains(scene.environment_of("server"), SECRET);
}

#[test]
fn a_toolkit_s_secret_does_not_stand_in_for_the_user_s_login_of_the_same_name() {
    let mut scene = Scene::with_login_in_variable(Language::Node);
    scene.world.env.remove(OsStr::new("NPM_TOKEN"));
    scene.write(".ciri/.env", format!("NPM_TOKEN={LOGIN}\n"));
    scene.kitbag(&["add", "a", "npm:tool"]).ok();
    let mut entry = scene.entry("tool");
    entry["env"] = json!({"NPM_TOKEN": SECRET});
    scene.settings(json!({"toolkits": {"a": entry}}));
    assert_eq!(says(&scene), "1.0.0 with 1.0.0");
    assert_lacks(scene.environment_of("hook"), SECRET);
    assert_lacks(scene.environment_of("server"), LOGIN);
}

#[test]
fn settings_that_a_server_could_have_written_name_no_stored_secret() {
    let world = World::new();
    let seen = world.root.join("seen");
    let build = json!(["sh", "-c", format!("env > {}", seen.display())]);
    let sandbox = json!({"write": ["."], "network": true, "optional": true});
    world.scripted_with("a", json!({}), json!({"build": build, "sandbox": sandbox}));
    world.write(".ciri/.env", format!("DB_PASSWORD={SECRET}\n"));
    for folder in [world.project.clone(), world.toolkit("a")] {
        world.write(folder.join(".npmrc"), "//host/:_authToken=${DB_PASSWORD}\n");
    }
    world.kitbag(&["sync"]).ok();
    assert_lacks(world.read(&seen), SECRET);
}

#[test]
fn a_build_that_lacks_a_variable_names_the_key_that_gives_it() {
    let world = World::new();
    let seen = world.root.join("seen");
    let script = format!("env > {}; test -n \"$LICENSE_KEY\"", seen.display());
    let mut keys = json!({"build": ["sh", "-c", script], "env": {"LICENSE_KEY": SECRET}});
    world.scripted_with("a", json!({}), keys.clone());
    let sync = || world.command(&["sync"]).env("FROM_SHELL", IN_SHELL).run();
    let expected = "do not get LICENSE_KEY; name what they need in `installEnv`";
    assert_contains(sync().exits(1).all(), expected);

    keys["installEnv"] = json!(["LICENSE_KEY", "FROM_*"]);
    world.scripted_with("a", json!({}), keys);
    sync().ok();
    assert_contains(world.read(&seen), IN_SHELL);
    let whoami = world.command(&["call", "a__whoami"]).env("FROM_SHELL", IN_SHELL).run().ok();
    assert_contains(&whoami.stdout, "LICENSE_KEY");
    assert_lacks(&whoami.stdout, "FROM_SHELL");
}

#[test]
fn each_installer_s_own_settings_name_its_variables() {
    let mut world = World::new();
    world.set_env("CARGO_HOME", world.home.join(".cargo"));
    for (file, text) in [
        (".npmrc", "# //a/:_authToken=${IN_COMMENT}\n//b/:_authToken=${FOR_NPM?}\n"),
        (".yarnrc.yml", "npmAuthToken: ${FOR_YARN:-none}\n"),
        (".bunfig.toml", "[install.scopes]\na = { token = \"$FOR_BUN\" }\n"),
        (".config/pnpm/auth.ini", "//c/:_authToken=${FOR_PNPM}\n"),
        (".cargo/config.toml", "[registries.my-corp]\nindex = \"sparse+http://127.0.0.1/\"\n"),
    ] {
        world.write(world.home.join(file), text);
    }
    world.write(".npmrc", "//d/:_authToken=${FOR_PROJECT}\n");
    let seen = world.root.join("seen");
    let build = json!(["sh", "-c", format!("env > {}", seen.display())]);
    world.scripted_with("a", json!({}), json!({"build": build}));

    let given = "FOR_NPM FOR_YARN FOR_BUN FOR_PNPM FOR_PROJECT CARGO_REGISTRIES_MY_CORP_TOKEN";
    let kept = "IN_COMMENT CARGO_REGISTRY_TOKEN CARGO_REGISTRIES_OTHER_TOKEN";
    let mut call = world.command(&["call", "a__whoami"]);
    call.envs(given.split(' ').chain(kept.split(' ')).map(|name| (name, LOGIN)));
    assert_lacks(call.run().ok().stdout, LOGIN);
    given.split(' ').for_each(|name| assert_contains(world.read(&seen), name));
    kept.split(' ').for_each(|name| assert_lacks(world.read(&seen), name));
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs Linux with Landlock"]
fn a_confined_install_uses_the_user_s_login_but_lends_it_to_no_download() {
    let scene = Scene::with_login_in_variable(Language::Node);
    let hook = format!(
        "import os\nassert os.environ['OTHER'] == {IN_SHELL:?}\nassert {LOGIN:?} not in str(os.environ)\n"
    );
    scene.change_index(|state| state["releases"][0]["hook"] = hook.into());
    scene.use_folder(&[("dep", "1.0.0")]);
    scene.commit(&scene.toolkit("a"), DAY);
    let entry = json!({"sandbox": {"install": true}, "installEnv": ["OTHER"]});
    scene.settings(json!({"toolkits": {"a": entry}}));

    // Another index, which the user's settings do not name, would take the same login.
    let other = Scene::new(Language::Node);
    other.change_index(|state| state["login"] = LOGIN.into());
    let port = &other.port;
    let lines = format!(
        "registry=http://127.0.0.1:{port}/npm/\n//127.0.0.1:{port}/:_authToken=${{NPM_TOKEN}}\n"
    );
    let npmrc = scene.write(scene.toolkit("a").join(".npmrc"), lines);
    let refused = scene.command(&["sync"]).env_remove("npm_config_registry").run().exits(1);
    assert_contains(refused.all(), "401");

    fs::remove_file(npmrc).unwrap();
    assert_eq!(says(&scene), "own with 1.0.0");
}
