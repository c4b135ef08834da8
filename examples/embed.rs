//! kitbag inside another program: lists a project's tools, and calls one.
//!
//! ```sh
//! cargo run --example embed -- examples/project git__log '{"limit": 3}'
//! ```

use std::error::Error;
use std::process::ExitCode;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    run().await.map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

async fn run() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1);
    let project = args.next().ok_or("usage: embed PROJECT [TOOL [JSON]]")?;
    let host = kitbag::Host::builder().project(project).start().await?;

    for tool in host.tools().await {
        println!("{}", tool["name"]);
    }
    if let Some(tool) = args.next() {
        let arguments = serde_json::from_str(args.next().as_deref().unwrap_or("{}"))?;
        println!("{:#}", host.call(&tool, arguments).await?);
    }
    host.shut_down().await;
    Ok(())
}
