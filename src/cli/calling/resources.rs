//! `kitbag resources`

use std::io::{IsTerminal, Write};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::{attend, content};
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandResult, Exit};
use crate::cli::host_access::access::{HostAccess, exit_code, print_problems};
use crate::cli::terminal::output::{self, DIM, PLAIN};
use crate::endpoint::control;
use crate::mcp::{Json, Object, Request, protocol};

/// List the resources and their templates, or read one
#[derive(clap::Args)]
#[command(after_help = "\
Into a pipe or a file, exactly the resource's bytes are written.

Examples:
  kitbag resources
  kitbag resources notes://today
  kitbag resources charts://sales.png > sales.png")]
pub struct Resources {
    /// The resource to read, as the list names it, or a template with its values filled in
    /// [default: list the resources]
    uri: Option<String>,
}

impl Resources {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let access = HostAccess::open(context).await?;
        let outcome = match &self.uri {
            Some(uri) => read(&access, uri, context.json).await,
            None => list(&access, context.json).await,
        };
        access.close().await;
        outcome
    }
}

async fn list(access: &HostAccess, as_json: bool) -> CommandResult {
    access.settle().await;
    let list_of = |method| access.client.request(Request::bare(method), None);
    let resources = list_of(protocol::LIST_RESOURCES).await?.items("resources");
    let templates = list_of(protocol::LIST_TEMPLATES).await?.items("resourceTemplates");
    if as_json {
        let both = Object::default()
            .with("resources", Json::array(resources))
            .with("resourceTemplates", Json::array(templates));
        output::json(&Json::from(both));
    } else if resources.is_empty() && templates.is_empty() {
        output::note("No resources.");
    } else {
        let items = resources.iter().chain(&templates).filter_map(Json::object);
        output::table(["URI", "NAME", "TYPE", "DESCRIPTION"], items.map(|item| row(&item)));
    }
    attend::warn_of_edits(access, None).await;
    let overview = access.overview().await?;
    print_problems(&overview);
    Ok(exit_code(&overview))
}

fn row(item: &Object) -> [output::Cell; 4] {
    let text = |member| item.str(member).unwrap_or_default().into_owned();
    let address = text(if item.has("uri") { "uri" } else { "uriTemplate" });
    [
        (PLAIN, address),
        (PLAIN, text("name")),
        (DIM, text("mimeType")),
        (DIM, content::summary(item)),
    ]
}

async fn read(access: &HostAccess, uri: &str, as_json: bool) -> CommandResult {
    attend::introduce(access).await?;
    // An address does not say whose it is, so every toolkit's lists are needed.
    access.settle().await;
    let params = attend::with_progress(Object::default().with("uri", uri));
    let reply = attend::request(access, uri, Request::new(control::READ_RESOURCE, params)).await?;
    attend::warn_of_edits(access, None).await;
    let result = match reply {
        Ok(result) => result,
        Err(why) => {
            let overview = access.overview().await?;
            print_problems(&overview);
            output::error(&why);
            return Ok(exit_code(&overview).max(Exit::Failed));
        }
    };
    if as_json {
        output::json(&Json::from(&result));
    } else {
        print(&result.items("contents"))?;
    }
    content::check_finished(uri, &result)?;
    Ok(Exit::Success)
}

/// Prints a resource's parts. A lone part goes into a pipe or a file as exactly its bytes.
fn print(contents: &[Json]) -> Result<(), Diagnostic> {
    let parts: Vec<_> = contents.iter().filter_map(Json::object).collect();
    let mut stdout = std::io::stdout();
    if parts.len() != 1 || stdout.is_terminal() {
        parts.iter().for_each(content::print_block);
        return Ok(());
    }
    let bytes = match parts[0].str("blob") {
        Some(blob) => STANDARD
            .decode(blob.as_bytes())
            .map_err(|error| Diagnostic::new("the resource's `blob` is not base64").cause(error))?,
        None => parts[0].str("text").unwrap_or_default().as_bytes().to_vec(),
    };
    match stdout.write_all(&bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Diagnostic::new("the resource could not be written").cause(error))
        }
        _ => Ok(()),
    }
}
