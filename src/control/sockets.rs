//! Where control sockets lie, and finding the hosts behind them.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::net::UnixStream;

use super::{HELLO, Hello, Operator};
use crate::files::create_private_dir;
use crate::places::Places;
use crate::shelf::fresh_key;
use crate::wire::Object;

/// Part of every socket's name, so that a later, different protocol can live beside this one.
const VERSION: &str = "v1-";
/// A host that takes longer to say who it is has been suspended.
const HELLO_WAIT: Duration = Duration::from_secs(5);

pub struct Found {
    pub path: PathBuf,
    pub hello: Hello,
    pub operator: Operator,
}

/// The sockets' folder, made if need be. It may lie in `/tmp`, where anyone could have made it.
pub fn folder(places: &Places) -> io::Result<&Path> {
    create_private_dir(&places.runtime)?;
    let folder = fs::symlink_metadata(&places.runtime)?;
    if !folder.is_dir()
        || folder.uid() != nix::unistd::geteuid().as_raw()
        || folder.mode() & 0o022 != 0
    {
        let path = places.runtime.display();
        return Err(io::Error::other(format!(
            "{path} is not a folder of this user's alone; remove it"
        )));
    }
    Ok(&places.runtime)
}

pub fn fresh_path(places: &Places) -> io::Result<PathBuf> {
    Ok(folder(places)?.join(format!("{VERSION}{}.sock", &fresh_key()[..8])))
}

/// Every host of this user's that answers, oldest process id first.
pub async fn find(places: &Places) -> Vec<Found> {
    let entries = folder(places).and_then(fs::read_dir).into_iter().flatten().flatten();
    let is_socket = |name: &str| name.starts_with(VERSION) && name.ends_with(".sock");
    let sockets = entries.filter(|entry| entry.file_name().to_str().is_some_and(is_socket));
    let greetings = sockets.map(|entry| tokio::time::timeout(HELLO_WAIT, greet(entry.path())));
    let mut found: Vec<_> =
        futures_util::future::join_all(greetings).await.into_iter().flatten().flatten().collect();
    found.sort_by_key(|host| host.hello.pid);
    found
}

async fn greet(path: PathBuf) -> Option<Found> {
    let socket = UnixStream::connect(&path).await.inspect_err(|error| {
        // A host that was killed left it behind.
        if error.kind() == io::ErrorKind::ConnectionRefused {
            let _ = fs::remove_file(&path);
        }
    });
    let (input, output) = socket.ok()?.into_split();
    let operator = Operator::over(input, output);
    let hello = operator.ask(HELLO, Object::default()).await.ok()?;
    Some(Found { path, hello, operator })
}
