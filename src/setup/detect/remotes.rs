//! Where the project's git repository is hosted.

use crate::setup::source::Programs;

/// Gives only the hosts of the remotes, since the rest of an address may hold a token.
pub async fn hosts(programs: &Programs) -> Vec<String> {
    let args = ["config", "--local", "--get-regexp", r"^remote\..*\.url$"];
    let listed = programs.run("git", &args).await.unwrap_or_default();
    listed.lines().filter_map(|line| Some(host(line.split_once(' ')?.1))).collect()
}

/// Gives a remote's host, which is empty for a local path.
fn host(address: &str) -> String {
    let server = match address.split_once("://") {
        Some((_, rest)) => rest.split('/').next(),
        None => address.split_once(':').map(|(server, _)| server),
    };
    let host = server.and_then(|server| server.rsplit('@').next()?.split(':').next());
    host.unwrap_or_default().to_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_host_is_kept() {
        for address in ["git@Host:a/b.git", "https://me:token@host/a/b", "ssh://git@host:22/a/b"] {
            assert_eq!(host(address), "host");
        }
        assert_eq!(host("../elsewhere"), "");
    }
}
