//! Lists of hosts, tried by real programs inside a toolkit of an ordinary user. Every name and
//! address here belongs to `tests/fixtures/hosts/network.py`, in a namespace of the test's own.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::Command;

use nix::unistd::geteuid;

use crate::support::*;

/// Root's own Python may be out of an ordinary user's reach.
const PYTHON: &str = "/usr/bin/python3";
const NOBODY: &str = "65534";
const DENIED: &str = "Permission denied";
const NO_SUCH_NAME: &str = "Name or service not known";
const RESET: &str = "reset by peer";

/// A toolkit whose tool `run` runs a shell command, and fails if that does.
const SHELL: &str = "
import subprocess
def run(_, command):
    done = subprocess.run(command, shell=True, input='', text=True, stdout=-1, stderr=-2)
    return {**text(done.stdout.strip()), 'isError': done.returncode != 0}
Tools.run = run
";

struct Setting {
    world: World,
    /// The servers, whose namespace kitbag joins.
    network: Option<Process>,
}

impl Setting {
    fn on_loopback() -> Self {
        let mut world = World::new();
        world.env.retain(|name, _| !name.to_string_lossy().to_uppercase().ends_with("_PROXY"));
        if geteuid().is_root() {
            world.set_env("PATH", "/usr/local/bin:/usr/bin:/usr/sbin:/bin:/sbin");
        }
        let (built, reachable) = (env!("CARGO_BIN_EXE_kitbag"), world.root.join("kitbag"));
        fs::hard_link(built, &reachable).or_else(|_| fs::copy(built, reachable).map(drop)).unwrap();
        Self { world, network: None }
    }

    fn in_a_namespace() -> Self {
        let Self { mut world, .. } = Self::on_loopback();
        let mut servers = world.program("unshare");
        if !geteuid().is_root() {
            servers.arg("--map-root-user").env("PATH", "/usr/bin:/usr/sbin:/bin:/sbin");
        }
        servers.args(["--net", "--mount", PYTHON]).arg(fixture("hosts/network.py"));
        let servers = Process::spawn(servers.arg(&world.root));
        wait_until("the servers to be ready", || {
            assert_eq!(servers.exited(), None, "{}", servers.printed());
            servers.printed().contains("ready")
        });
        for name in ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"] {
            world.set_env(name, world.root.join("cert.pem"));
        }
        Self { world, network: Some(servers) }
    }

    fn add(&self, name: &str, sandbox: Value) {
        let script = json!({"tools": ["run"], "before": SHELL, "journal": null});
        self.world.scripted_with(name, script, json!({"command": PYTHON, "sandbox": sandbox}));
        let reach = self.world.read(fixture("hosts/reach.py"));
        self.world.write(self.world.toolkit(name).join("reach.py"), reach);
    }

    /// `kitbag ARGS` in the namespace, as an ordinary user without capabilities.
    fn kitbag(&self, args: &[&str]) -> Command {
        let (world, mut command) = (&self.world, self.world.program("nsenter"));
        if let Some(network) = &self.network {
            command.args(["--net", "--mount", "--target", &network.pid().to_string()]);
            command.arg(format!("--wd={}", world.project.display()));
        }
        if geteuid().is_root() {
            // Not the binary, which is a link to the one that was built.
            let own = ["!", "-name", "kitbag", "-o", "-type", "d"];
            let mut find = world.program("find");
            // A running host's files come and go, and are the user's already.
            find.arg(&world.root).args(["-ignore_readdir_race", "!", "-user", NOBODY]);
            find.arg("(").args(own).args([")", "-exec", "chown", "-h", NOBODY]);
            find.args(["{}", "+"]).run().ok();
            command.args(["setpriv", "--clear-groups", "--reuid", NOBODY, "--regid", NOBODY]);
        } else if self.network.is_some() {
            command.args(["--user", "--preserve-credentials", "unshare", "--map-user", NOBODY]);
        }
        command.arg(world.root.join("kitbag")).arg("--project").arg(&world.project).args(args);
        command
    }

    fn serve(&self) -> Client {
        Client::spawn(&mut self.kitbag(&["serve"]), Era::Legacy)
    }

    /// What has come to the servers since this was last asked.
    fn arrivals(&self) -> String {
        let path = self.world.root.join("arrivals");
        let arrivals = fs::read_to_string(&path).unwrap_or_default();
        _ = fs::remove_file(path);
        arrivals
    }

    fn status(&self) -> Value {
        self.kitbag(&["status", "--json"]).run().json()["toolkits"][0].take()
    }

    #[track_caller]
    fn wait_for_log(&self, part: &str) -> String {
        let path = self.status()["log"].as_str().unwrap().to_owned();
        wait_for(part, || fs::read_to_string(&path).ok().filter(|log| log.contains(part)))
    }
}

struct Shell<'a>(&'a Client, &'a str);

impl Shell<'_> {
    #[track_caller]
    fn prints(&self, command: &str, expected: &str) {
        let printed = self.0.call_text(&format!("{}__run", self.1), json!({"command": command}));
        assert_eq!(printed, expected, "{command}");
    }

    #[track_caller]
    fn fails(&self, command: &str, part: &str) -> String {
        let failure = self.0.call_failure(&format!("{}__run", self.1), json!({"command": command}));
        assert!(failure.contains(part), "{command}: {failure}");
        failure
    }
}

fn python(arguments: &str) -> String {
    format!("{PYTHON} -S reach.py {arguments}")
}

fn node(expression: &str) -> String {
    let failed = "it => { console.log((it.cause ?? it).code); process.exit(1) }";
    format!("node -e \"{expression}.then(console.log, {failed})\"")
}

fn fetch(host: &str) -> String {
    node(&format!("fetch('https://{host}').then(it => it.text())"))
}

#[test]
#[ignore = "needs Landlock, namespaces, curl and musl-gcc"]
fn every_language_reaches_a_listed_name_and_nothing_else() {
    let setting = Setting::in_a_namespace();
    setting.add("a", json!({"network": ["listed.test", "listed.test:25"]}));
    let mut build = setting.world.program("musl-gcc");
    build.args(["-static", "-o"]).arg(setting.world.toolkit("a").join("musl"));
    build.arg(fixture("hosts/lookup.c")).run().ok();
    let client = setting.serve();
    let shell = Shell(&client, "a");

    shell.prints("test $(id -u) != 0", "");
    shell.prints(&python("https listed.test 443"), "secure");
    shell.prints(&fetch("listed.test"), "secure");
    shell.prints("curl -sS https://LISTED.test.", "secure");
    shell.prints(&python("echo listed.test 25"), "whole");
    shell.prints(&python("mapped listed.test 25"), "hello");
    shell.prints(&python("own_name - 0"), "127.0.0.1");
    shell.prints(&python("looks_public listed.test 0"), "True");
    // These look names up over UDP.
    shell.prints(&format!("env -i {}", python("greeting listed.test 25")), "hello");
    shell.prints("./musl listed.test 25", "hello");
    shell.prints(&python("udp_lookup listed.test 0"), "1 from 192.0.2.53");
    shell.prints(&node("dns.promises.resolve4('listed.test').then(it => '' + it.length)"), "1");
    assert_contains(setting.arrivals(), "tls listed.test");

    shell.fails(&python("https other.test 443"), NO_SUCH_NAME);
    shell.fails(&fetch("other.test"), "ENOTFOUND");
    assert_contains(shell.fails("curl -sS https://other.test", "resolve"), "--allow other.test`");
    shell.fails("./musl other.test 25", "Name does not resolve");
    shell.fails(&node("dns.promises.resolveTxt('other.test')"), "ENOTFOUND");
    assert_contains(shell.fails(&python("https 192.0.2.1 443"), DENIED), "--allow 192.0.2.1:443`");
    shell.fails(&fetch("192.0.2.1"), "EACCES");
    shell.fails("curl -sS --resolve listed.test:443:192.0.2.1 https://listed.test", "connect");
    for way in ["greeting listed.test 3128", "mapped 192.0.2.1 25", "greeting 2001:db8::1 25"] {
        shell.fails(&python(way), DENIED);
    }
    for way in
        "udp_sendto udp_sendmsg udp_connect fast_open multipath source_route listen unix".split(' ')
    {
        shell.fails(&python(&format!("{way} 192.0.2.1 443")), DENIED);
    }
    let send = "new Promise((_, no) => dgram.createSocket('udp4').send('x', 443, '192.0.2.1', no))";
    shell.fails(&node(send), "EACCES");
    shell.prints(&python("udp_unchecked 192.0.2.1 443"), "sent");
    shell.prints(&python("tcp_lookup 192.0.2.1 53"), "no greeting");
    // The servers take each kind in turn, so whatever got out is noted before this is.
    shell.prints(&python("greeting listed.test 25"), "hello");
    assert_eq!(setting.arrivals(), "dns listed.test\ndns listed.test\ntcp 192.0.2.1 25\n");

    shell.fails(&python("other_server_name listed.test 443"), RESET);
    shell.prints(&python("race 192.0.2.4 25"), "both");
    let arrivals = setting.arrivals();
    assert_lacks(&arrivals, "tls");
    assert_lacks(&arrivals, "192.0.2.4");

    let log = setting.wait_for_log("refused a connection to 192.0.2.4:25");
    assert_eq!(log.matches("other.test;").count(), 1, "{log}");
    assert_contains(&log, "refused UDP to 192.0.2.1:443");
    assert_lacks(&log, "office.test");
    client.close();
    let refused = "other.test, 192.0.2.1:443, listed.test:3128, 192.0.2.1:25, [2001:db8::1]:25";
    let warning = setting.status()["warnings"][0].as_str().unwrap().to_owned();
    assert_contains(&warning, &format!("its sandbox refused {refused}"));

    let command = shell_words::split(warning.split('`').nth(1).unwrap()).unwrap();
    setting.kitbag(&[]).args(&command[1..]).run().ok();
    Shell(&setting.serve(), "a").prints("curl -sS https://other.test", "secure");
    assert_eq!(setting.status()["warnings"], json!([]));
}

#[test]
#[ignore = "needs Landlock and namespaces"]
fn wildcards_addresses_and_the_hosts_file_lead_only_where_they_say_on_every_abi() {
    for abi in ["2", "99"] {
        let mut setting = Setting::in_a_namespace();
        setting.world.set_env("KITBAG_LANDLOCK_ABI", abi);
        let hosts =
            "*.wild.test named.wild.test filed.test six.test localhost 192.0.2.5 [2001:db8::1]";
        let hosts: Vec<_> = hosts.split(' ').map(|host| format!("{host}:25")).collect();
        setting.add("a", json!({"network": hosts}));
        setting.add("b", json!({"network": ["filed.test:25"], "read": ["/etc"]}));
        setting.add("c", json!({"network": []}));
        let client = setting.serve();
        let greeting = |host: &str| python(&format!("greeting {host} 25"));
        let shell = Shell(&client, "a");

        let listed = "api.wild.test named.wild.test filed.test six.test localhost ::1 192.0.2.5";
        for host in listed.split(' ').chain(["2001:db8::1"]) {
            shell.prints(&greeting(host), "hello");
        }
        Shell(&client, "b").prints(&greeting("filed.test"), "hello");
        Shell(&client, "c")
            .fails(&greeting("listed.test"), "kitbag sandbox c --allow listed.test`");
        setting.arrivals();
        for kind in ["loopback", "private", "link", "mapped"] {
            shell.fails(&greeting(&format!("{kind}.wild.test")), RESET);
        }
        shell.fails(&greeting("wild.test"), NO_SUCH_NAME);
        shell.fails(&greeting("filed-too.test"), NO_SUCH_NAME);
        shell.fails(&greeting("192.0.2.3"), DENIED);
        assert_lacks(setting.arrivals(), "tcp");
        setting.wait_for_log("refused to follow a wildcard to 10.9.9.9 for private.wild.test:25");
    }
}

#[test]
#[ignore = "needs Landlock, namespaces and curl"]
fn the_user_s_proxy_carries_what_is_listed_and_the_toolkit_cannot_use_it() {
    let mut setting = Setting::in_a_namespace();
    setting.world.set_env("https_proxy", "http://me:pass@192.0.2.80:3128");
    setting.world.set_env("NO_PROXY", "listed.test");
    let hosts = ["far.test", "far.test:25", "denied.test:25", "listed.test", "*.wild.test:25"];
    setting.add("a", json!({"network": hosts}));
    setting.add("socks", json!({"network": hosts}));
    let socks = json!({"https_proxy": "", "ALL_PROXY": "socks5h://me:pass@192.0.2.80"});
    setting.world.settings(json!({"toolkits": {"socks": {"env": socks}}}));
    let client = setting.serve();
    let shell = Shell(&client, "a");

    Shell(&client, "socks").prints(&python("greeting far.test 25"), "hello");
    let asked =
        "socks b'\\x01\\x02me\\x04pass'\nsocks b'\\x05\\x01\\x00\\x03\\x08far.test\\x00\\x19'";
    assert_contains(setting.arrivals(), asked);
    shell.prints("curl -sS https://far.test", "secure");
    let request = "CONNECT far.test:443 HTTP/1.1 Host: far.test:443 Proxy-Authorization: Basic";
    assert_contains(setting.arrivals(), &format!("{request} bWU6cGFzcw=="));
    shell.prints(&python("greeting far.test 25"), "hello");
    shell.fails(&python("greeting denied.test 25"), RESET);
    setting.wait_for_log("192.0.2.80:3128: it answered HTTP/1.1 403 Forbidden");
    setting.arrivals();

    shell.prints("curl -sS https://listed.test", "secure");
    shell.fails(&python("greeting private.wild.test 25"), RESET);
    shell.fails("curl -sS --proxy 192.0.2.80:3128 https://other.test", "connect");
    assert_lacks(setting.arrivals(), "3128");
}

#[test]
#[ignore = "needs Landlock and PostgreSQL"]
fn psql_reaches_a_listed_database_and_the_relay_ends_with_its_toolkit() {
    let (setting, postgres) = (Setting::on_loopback(), Postgres::start(""));
    let port = postgres.url.parse::<reqwest::Url>().unwrap().port().unwrap();
    let psql =
        |host| format!("psql -XtA {} -c 'select 6 * 7'", postgres.url.replace("127.0.0.1", host));
    let sandbox = json!({"network": [format!("db.localhost:{port}")]});
    setting.add("a", sandbox);
    let client = setting.serve();
    let shell = Shell(&client, "a");
    shell.prints(&psql("db.localhost"), "42");
    shell.fails(&psql("other.localhost"), "could not translate host name");
    shell.fails(&psql("127.0.0.2"), DENIED);

    let relays = || {
        let threads = fs::read_dir(format!("/proc/{}/task", client.process().pid())).unwrap();
        let names = threads.filter_map(|it| fs::read_to_string(it.ok()?.path().join("comm")).ok());
        names.filter(|name| name == "sandbox\n").count()
    };
    assert_eq!(relays(), 1);
    setting.add("a", json!({"network": [port]}));
    setting.kitbag(&["sync"]).run().ok();
    shell.prints(&psql("127.0.0.1"), "42");
    wait_until("the relay to end", || relays() == 0);
}

/// A listener on loopback that accepts nothing unless the test does, and its port.
fn listener_with_backlog(backlog: i32) -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    socket2::SockRef::from(&listener).listen(backlog).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

#[test]
#[ignore = "needs Landlock"]
fn closed_connections_to_a_server_that_hangs_are_let_go() {
    let setting = Setting::on_loopback();
    let (_never_answers, silent) = listener_with_backlog(4096);
    let (_never_connects, full) = listener_with_backlog(0);
    let (server, healthy) = listener_with_backlog(8);
    let hosts = [silent, full, healthy].map(|port| format!("127.0.0.1:{port}"));
    setting.add("a", json!({"network": hosts}));
    let client = setting.serve();
    let shell = Shell(&client, "a");
    let reach = |way: &str, port: u16| python(&format!("{way} 127.0.0.1 {port}"));
    shell.prints("true", "");
    let descriptors = || process::open_descriptors(client.process().pid());
    let at_rest = descriptors();

    shell.prints(&reach("abandon", silent), "closed");
    wait_until("the relay to close its sockets", || descriptors() < at_rest + 10);
    shell.prints(&reach("abandon", full), "closed");
    // A socket that has only finished sending is not closed, and still counts.
    shell.prints(&reach("hoard", full), "1024");

    let serving = std::thread::spawn(move || {
        server.accept().unwrap().0.write_all(b"hello").unwrap();
        let mut received = Vec::new();
        server.accept().unwrap().0.read_to_end(&mut received).unwrap();
        received.len()
    });
    shell.prints(&reach("greeting", healthy), "hello");
    shell.prints(&reach("send_and_close", healthy), "sent");
    assert_eq!(serving.join().unwrap(), 1 << 20);
}

#[test]
#[ignore = "needs Landlock and namespaces"]
fn names_are_still_found_after_the_resolver_s_files_are_replaced() {
    let setting = Setting::in_a_namespace();
    let world = &setting.world;
    // The namespace gets an `/etc` of the test's own, in which files can be renamed.
    let etc = world.root.join("etc");
    let resolver = "nameserver 192.0.2.53\n";
    world.write(etc.join("resolv.conf"), resolver);
    world.write(etc.join("hosts"), "");
    world.write(etc.join("nsswitch.conf"), "hosts: files dns\n");
    world.write(etc.join("secret"), "");
    let mut mount = world.program("nsenter");
    mount.args(["--mount", "--target", &setting.network.as_ref().unwrap().pid().to_string()]);
    if !geteuid().is_root() {
        mount.args(["--user", "--preserve-credentials"]);
    }
    mount.args(["mount", "--bind"]).arg(&etc).arg("/etc").run().ok();
    setting.add("open", json!({"network": true}));
    setting.add("listed", json!({"network": ["listed.test:25"]}));
    let client = setting.serve();
    let shells = [Shell(&client, "open"), Shell(&client, "listed")];
    let greeting = |host: &str| python(&format!("greeting {host} 25"));
    let all_find_a_name = || {
        for shell in &shells {
            shell.prints(&greeting("listed.test"), "hello");
            shell.fails("cat /etc/secret", DENIED);
        }
    };
    all_find_a_name();

    world.write(etc.join("resolv.conf"), resolver);
    all_find_a_name();

    // As systemd-resolved has it, the file is a link into a folder with other files.
    let (target, sibling) = (world.root.join("resolved/stub"), world.root.join("resolved/key"));
    world.write(&target, resolver);
    world.write(&sibling, "");
    fs::remove_file(etc.join("resolv.conf")).unwrap();
    std::os::unix::fs::symlink(&target, etc.join("resolv.conf")).unwrap();
    all_find_a_name();
    world.write(&target, resolver);
    all_find_a_name();
    shells[0].fails(&format!("cat {}", sibling.display()), DENIED);

    world.write(etc.join("hosts"), "192.0.2.3 new.test\n");
    shells[0].prints(&greeting("new.test"), "hello");
}

#[test]
#[ignore = "needs Landlock"]
fn a_list_of_hosts_on_an_old_kernel_stops_the_toolkit_unless_optional() {
    let mut setting = Setting::on_loopback();
    setting.world.set_env("KITBAG_LANDLOCK_ABI", "1");
    setting.add("a", json!({"network": ["listed.test"]}));
    assert_contains(setting.kitbag(&["sync"]).run().exits(1).all(), "hosts needs Linux 5.19");

    setting.add("a", json!({"network": ["listed.test"], "optional": true}));
    Shell(&setting.serve(), "a").fails("touch own", DENIED);
    assert_contains(setting.status(), "its sandbox's hosts are not enforced");
}

#[test]
#[ignore = "needs Landlock"]
fn add_confines_a_toolkit_and_a_start_that_fails_names_what_was_refused() {
    let world = World::new();
    let folder = world.root.join("server");
    let before = "import socket\nsocket.gethostbyname('needed.localhost')";
    world.scripted_at(
        &folder,
        json!({"before": before, "journal": null}),
        json!({"sandbox": false}),
    );
    let add = |more: &[&str]| world.kitbag(&[&["add", folder.to_str().unwrap()], more].concat());

    assert_contains(add(&["--allow", "a.test"]).exits(2).stderr, "--sandbox");
    assert_contains(add(&["--sandbox", "--allow", "443"]).exits(2).stderr, "a port alone");
    let remote = world.kitbag(&["add", "http://127.0.0.1:1/mcp", "--sandbox"]);
    assert_contains(remote.exits(2).stderr, "runs elsewhere");
    let failure = add(&["--sandbox", "--allow", "a.test"]).exits(1).stderr;
    assert_contains(failure, "add \"needed.localhost\" to `sandbox.network`");

    add(&["--sandbox", "--allow", "Needed.localhost", "*.a.test:80"]).ok();
    let settings: Value = serde_json::from_str(&world.read(".ciri/settings.json")).unwrap();
    let expected = json!({"network": ["needed.localhost", "*.a.test:80"], "install": true});
    assert_eq!(settings["toolkits"]["server"]["sandbox"], expected);
}
