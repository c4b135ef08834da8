//! A container ends with its toolkit, though it is no descendant of kitbag's. The engine is a script.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::support::*;

/// Starts a host whose containers ignore SIGTERM and the end of their input, and gives their ids.
fn serve_containers(world: &mut World) -> (Client, Vec<u32>) {
    let engine = world.read(fixture("container_engine.py"));
    let engine = format!("#!{} -S\n{engine}", tools::python().display());
    let [docker, podman] = ["docker", "podman"].map(|name| {
        let program = world.write(world.root.join("bin").join(name), &engine);
        fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
        program
    });
    let [near, far] = ["near", "far"].map(|name| world.root.join(name));
    for folder in [&near, &far] {
        fs::create_dir(folder).unwrap();
    }
    world.set_env("DOCKER_CONFIG", &near);

    let server = world.scripted_entry("s", json!({"stubborn": true, "journal": null}), json!({}));
    let python = server["command"].as_str().unwrap();
    let script = server["args"][1].as_str().unwrap();
    let line = format!("exec {} run -i --rm {python} -S {script}", docker.display());
    let toolkits = json!({
        "plain": {"command": docker, "args": ["run", "-i", "--rm", python, "-S", script]},
        "named": {
            "command": podman,
            "args": ["--config", far, "run", "--name", "mine", "-i", python, "-S", script],
        },
        "shell": {"command": "sh", "args": ["-c", line], "isolate": true},
    });
    world.settings(json!({"toolkits": toolkits}));
    let client = world.serve_settled(Era::Legacy);
    let pid = |name| client.whoami(name)["pid"].as_u64().unwrap() as u32;
    let pids = ["plain", "named", "shell"].map(pid).to_vec();
    assert_eq!([files_under(&near).len(), files_under(&far).len()], [2, 1]);
    (client, pids)
}

#[test]
fn a_stubborn_container_is_stopped_with_its_host_and_no_other_is() {
    let mut world = World::new();
    let (client, pids) = serve_containers(&mut world);

    // Another host cannot have the name, and must leave the container that has it alone.
    let mut settings: Value = serde_json::from_str(&world.read(".ciri/settings.json")).unwrap();
    let other = json!({"toolkits": {"named": settings["toolkits"]["named"].take()}});
    let other = world.write("other.json", other.to_string());
    let failure = world.bare(&["sync", "--config"]).arg(other).run().exits(1).all();
    assert_contains(failure, "already in use");
    assert_eq!(client.whoami("named")["pid"], pids[1]);

    client.close();
    pids.into_iter().for_each(process::wait_for_end);
}

#[test]
fn a_stubborn_container_is_stopped_when_its_host_is_killed() {
    let mut world = World::new();
    let (client, pids) = serve_containers(&mut world);
    let tree = process::descendants(client.process().pid());
    client.process().signal(Signal::SIGKILL);
    pids.into_iter().chain(tree).for_each(process::wait_for_end);
}
