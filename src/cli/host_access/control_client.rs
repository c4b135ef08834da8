//! The command line's end of a connection to a host.

use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::Diagnostic;
use crate::harness::Limits;
use crate::mcp::caller::Caller;
use crate::mcp::{Json, Notification, Object, Outbox, Request};
use crate::upstream::transport::stdio;
use crate::upstream::{Link, LinkListener, RequestFailure};

pub struct ControlClient(Arc<Link>);

impl ControlClient {
    pub fn over(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> Self {
        // Answers need no limits here, since the host has applied the user's already.
        let limits = Limits { message_bytes: usize::MAX, nesting: usize::MAX, ..Limits::default() };
        let link =
            Link::new(Arc::new(Outbox::new(usize::MAX)), limits, Box::new(NullListener), None);
        tokio::spawn(stdio::write(link.clone(), output));
        let reader = link.clone();
        tokio::spawn(async move {
            stdio::read(reader.clone(), input).await;
            reader.end(&Diagnostic::new("the host has stopped").hint("run the command again"));
        });
        Self(link)
    }

    pub async fn ask<T: DeserializeOwned>(
        &self,
        method: &'static str,
        params: Object,
    ) -> Result<T, Diagnostic> {
        let result = Json::from(self.request(Request::new(method, params), None).await?);
        result
            .decode()
            .map_err(|error| Diagnostic::new("the host's answer could not be read").cause(error))
    }

    /// Sends a request and waits for its result. Any progress is reported to `caller`.
    pub async fn request(
        &self,
        request: Request,
        caller: Option<&Arc<Caller>>,
    ) -> Result<Object, Diagnostic> {
        self.0.exchange(request, caller, Duration::MAX).await.map_err(|failure| match failure {
            RequestFailure::Rpc(error) => Diagnostic::new(error.message()),
            failure => failure.into(),
        })
    }

    pub async fn host_gone(&self) {
        self.0.ended().await;
    }
}

impl Drop for ControlClient {
    fn drop(&mut self) {
        let link = self.0.clone();
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { link.close().await });
        }
    }
}

struct NullListener;

impl LinkListener for NullListener {
    fn notify(&self, _: Notification) {}
    fn log(&self, _: &[u8]) {}
    fn warn(&self, _: String) {}
}
