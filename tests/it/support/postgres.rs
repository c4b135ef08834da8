//! A PostgreSQL server of a test's own, from the system's package. Such a test is `#[ignore]`d.

use std::fs;
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use nix::sys::signal::Signal;
use nix::unistd::{User, geteuid};
use tempfile::TempDir;

use super::{Process, Run, free_port, wait_until};

pub struct Postgres {
    /// For the superuser, on loopback, with [`Self::PASSWORD`] in it.
    pub url: String,
    server: Process,
    _data: TempDir,
}

impl Postgres {
    pub const PASSWORD: &str = "correct-horse-battery";

    /// Starts an empty server, and runs `setup` in its database.
    pub fn start(setup: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("kbpg").tempdir_in("/tmp").unwrap();
        // It refuses to run as root.
        let owner = geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap());
        chown(folder.path(), owner.as_ref().map(|user| user.uid.as_raw()), None).unwrap();
        let as_owner = |name: &str, args: &str| {
            let mut command = Command::new(program(name));
            command.env_clear().current_dir(folder.path()).args(args.split(' '));
            if let Some(user) = &owner {
                command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
            }
            command
        };

        fs::write(folder.path().join("password"), Self::PASSWORD).unwrap();
        let access = "-U tester -A scram-sha-256 --pwfile password";
        as_owner("initdb", &format!("-D data -E UTF8 --no-sync {access}")).run().ok();
        let port = free_port();
        let listening = format!("-h 127.0.0.1 -p {port} -c unix_socket_directories=");
        let server = Process::spawn(&mut as_owner("postgres", &format!("-D data -F {listening}")));
        wait_until("PostgreSQL to be ready", || {
            assert_eq!(server.exited(), None, "PostgreSQL exited");
            server.printed().contains("ready to accept connections")
        });

        let url = format!("postgresql://tester:{}@127.0.0.1:{port}/postgres", Self::PASSWORD);
        let postgres = Self { url, server, _data: folder };
        postgres.sql(setup);
        postgres
    }

    /// Runs statements with `psql`, and gives their rows as `a|b` lines.
    #[track_caller]
    pub fn sql(&self, statements: &str) -> String {
        let mut psql = Command::new(program("psql"));
        psql.args(["-XqtA", "-v", "ON_ERROR_STOP=1", &self.url]);
        psql.run_with_input(statements).ok().stdout.trim().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        // Unlike SIGTERM, this does not wait for clients to leave.
        self.server.signal(Signal::SIGINT);
        self.server.wait();
    }
}

/// Debian keeps the server's programs off `PATH`.
fn program(name: &str) -> PathBuf {
    let versions = fs::read_dir(Path::new("/usr/lib/postgresql")).into_iter().flatten();
    let folders = versions.map(|version| version.unwrap().path().join("bin"));
    let debian = folders.filter(|folder| folder.join("initdb").exists()).max();
    debian.map_or_else(|| name.into(), |folder| folder.join(name))
}
