//! Binds a spec to its values. A spec is a template: it holds placeholders for what the commands of
//! `kitbag.secrets` print, and for a free port. They are filled in here, for the instance that a
//! lease starts, so that no plan, snapshot, cache or log ever holds a value.

use std::sync::Arc;

use tokio::net::TcpListener;

use super::context::SupervisorContext;
use crate::Diagnostic;
use crate::harness::{Remote, Spec, has_placeholder};
use crate::install::with_secrets;
use crate::process::Command;
use crate::upstream::transport::SecretRenewal;

/// The values of one instance. Secrets are read at each use, since a remote server that refuses one
/// has its command run again.
#[derive(Clone)]
pub struct Binding {
    spec: Arc<Spec>,
    /// The port that the process is told to listen on, if its address leaves that open.
    port: Option<String>,
}

impl Binding {
    /// Picks a port if one is needed. The commands for the secrets of `spec` must have run: a start
    /// runs them before it installs, because an installer may need a secret too.
    pub async fn new(spec: &Arc<Spec>) -> Result<Self, Diagnostic> {
        let has_open_port = spec.remote.as_ref().is_some_and(|it| it.url.contains(Spec::PORT));
        let mut port = None;
        if spec.launch.is_some() && has_open_port {
            let free = free_port().await;
            port = Some(free.map_err(|error| Diagnostic::new("no port is free").cause(error))?);
        }
        Ok(Self { spec: spec.clone(), port })
    }

    /// Returns the command to spawn, with the values in its arguments and variables.
    pub fn command(&self, template: &Command) -> Command {
        let mut command = template.clone();
        if let Some(port) = &self.port {
            for text in command.args.iter_mut().chain(command.env.values_mut()) {
                *text = text.replace(Spec::PORT, port);
            }
            command.env.insert("PORT".into(), port.clone());
        }
        with_secrets(&command, &self.spec)
    }

    /// Returns the server to reach, with the values in its address, its headers and its OAuth
    /// client.
    pub fn remote(&self, template: &Remote) -> Remote {
        let mut remote = template.clone();
        if let Some(port) = &self.port {
            let headers = remote.headers.iter_mut().map(|(_, value)| value);
            for text in headers.chain([&mut remote.url]) {
                *text = text.replace(Spec::PORT, port);
            }
        }
        self.spec.fill_remote(&remote)
    }

    /// Lets a transport run the secrets' commands again, and bind `template` anew. Returns `None`
    /// if its requests carry no such secret, or if the server is a process of kitbag's, which would
    /// know only the old value.
    pub fn renewal(
        &self,
        template: &Remote,
        context: &Arc<SupervisorContext>,
    ) -> Option<SecretRenewal> {
        let mut sent = template.headers.iter().map(|(_, value)| value).chain([&template.url]);
        if self.spec.launch.is_some() || !sent.any(|text| has_placeholder(text)) {
            return None;
        }
        let shared = Arc::new((self.clone(), template.clone(), context.clone()));
        Some(Box::new(move |since| {
            let shared = shared.clone();
            Box::pin(async move {
                let (binding, template, context) = &*shared;
                context.fetch_secrets(&binding.spec, since).await?;
                Ok(binding.remote(template))
            })
        }))
    }
}

async fn free_port() -> std::io::Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0").await?.local_addr()?.port().to_string())
}
