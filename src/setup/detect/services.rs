//! Hosted services, which are recognised by a git remote or by the name of a variable.

use serde_json::json;

use super::env_files::EnvFiles;
use super::proposal::Proposal;
use crate::harness::Destination;
use crate::setup::Draft;
use crate::setup::template::{literal, reference};

struct Service {
    name: &'static str,
    server: Server,
    /// The variables in which projects keep the service's token, the usual one first.
    tokens: &'static [&'static str],
    /// The hosts that its package connects to.
    hosts: &'static [&'static str],
}

enum Server {
    /// An npm package, its version, and the variable for its token.
    Package(&'static str, &'static str, &'static str),
    /// The address of the service's own server, which takes the token in a header.
    Remote(&'static str),
}

const SERVICES: [Service; 4] = [
    Service {
        name: "github",
        server: Server::Remote("https://api.githubcopilot.com/mcp/"),
        tokens: &["GITHUB_TOKEN", "GITHUB_PERSONAL_ACCESS_TOKEN", "GH_TOKEN"],
        hosts: &[],
    },
    Service {
        name: "gitlab",
        server: Server::Package("@zereight/mcp-gitlab", "2.1.64", "GITLAB_PERSONAL_ACCESS_TOKEN"),
        tokens: &["GITLAB_TOKEN", "GITLAB_PERSONAL_ACCESS_TOKEN"],
        hosts: &["gitlab.com"],
    },
    // Slack's own server takes no bot token.
    Service {
        name: "slack",
        server: Server::Package("slack-mcp-server", "1.3.0", "SLACK_MCP_XOXB_TOKEN"),
        tokens: &["SLACK_BOT_TOKEN"],
        // After logging in, the server uses the workspace's own subdomain, and also `edgeapi` and
        // `files`.
        hosts: &["slack.com", "*.slack.com"],
    },
    Service {
        name: "notion",
        server: Server::Package("@notionhq/notion-mcp-server", "2.5.2", "NOTION_TOKEN"),
        tokens: &["NOTION_API_KEY", "NOTION_TOKEN"],
        hosts: &["api.notion.com"],
    },
];

/// Proposes a toolkit for git and for each service in use. `hosts` are those of the git remotes.
pub fn proposals(files: &EnvFiles, hosts: &[String]) -> Vec<Proposal> {
    let mut proposals = Vec::new();
    if !hosts.is_empty() {
        // The git toolkit gets no sandbox. In one it could not check out a file in the root, see
        // the harness's files, run hooks or sign a commit.
        let args = ["mcp-server-git@2026.10.19", "--repository", "${workspaceFolder}"];
        let draft = Draft::new("git", json!({"command": "uvx", "args": args}));
        let reason = "this is a git repository with a remote".into();
        let runs = "mcp-server-git, which can commit";
        proposals.push(Proposal::new(draft, runs, reason, "mcp-server-git"));
    }
    proposals.extend(SERVICES.iter().filter_map(|service| service.proposal(files, hosts)));
    proposals
}

impl Service {
    fn proposal(&self, files: &EnvFiles, hosts: &[String]) -> Option<Proposal> {
        let host = hosts.iter().find(|host| match self.name {
            "github" => *host == "github.com",
            "gitlab" => host.starts_with("gitlab."),
            _ => false,
        });
        let token = files.first(self.tokens);
        let reason = match (host, token) {
            (Some(host), _) => format!("a git remote is on {host}"),
            (None, Some((name, variable))) => format!("{} has {name}", variable.file),
            (None, None) => return None,
        };
        let value = reference(token.map_or(self.tokens[0], |(name, _)| name));
        let (runs, entry) = match self.server {
            Server::Package(package, version, variable) => {
                let args = ["-y".into(), format!("{package}@{version}")];
                // The sandbox is optional, since a teammate's system may have no sandbox.
                let sandbox = json!({"network": self.hosts, "optional": true});
                let env = json!({variable: value});
                (package, json!({"command": "npx", "args": args, "env": env, "sandbox": sandbox}))
            }
            Server::Remote(url) => {
                (url, json!({"url": url, "headers": {"Authorization": format!("Bearer {value}")}}))
            }
        };
        let mut draft = Draft::new(self.name, entry);
        if self.name == "gitlab" {
            configure_gitlab(&mut draft, host);
        }
        let file = token.and_then(|(_, variable)| variable.values_file());
        Some(Proposal::new(draft, runs, reason, runs).with_values_from(file))
    }
}

/// `host` is that of the project's remote on GitLab, if it has one.
fn configure_gitlab(draft: &mut Draft, host: Option<&String>) {
    // The server's version check would ask npm's registry at each start.
    draft.set("env", "GITLAB_DISABLE_VERSION_CHECK", "true");
    // The server uploads attachments from the project, and downloads them there.
    draft.set("sandbox", "write", json!(["${workspaceFolder}"]));
    let Some(host) = host else { return };
    draft.set("env", "GITLAB_API_URL", literal(&format!("https://{host}/api/v4")));
    match Destination::parse(host) {
        Ok(host) => draft.set("sandbox", "network", json!([host.to_string()])),
        Err(_) => {
            draft.entry.shift_remove("sandbox");
        }
    }
}
