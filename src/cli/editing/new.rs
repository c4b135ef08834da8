//! `kitbag new`

use indexmap::IndexMap;
use serde_json::json;

use super::target::TargetHarness;
use crate::Diagnostic;
use crate::cli::context::{CommandContext, CommandFailure, CommandResult, Exit};
use crate::cli::packages::versions;
use crate::cli::terminal::interrupts::Interrupts;
use crate::cli::terminal::output;
use crate::setup::SecretFiles;
use crate::setup::check_folder_name;
use crate::setup::edit::check_untracked;
use crate::setup::scaffold::{self, ApiToolkit, Language};

/// Make a toolkit of your own, from a template or for a REST API
#[derive(clap::Args)]
#[command(after_help = "\
A template has one working tool and its test. To start a project harness in the working \
directory, add `--project .`.

Examples:
  kitbag new jira --python
  kitbag new notes --node --global
  kitbag new pets --openapi https://example.com/openapi.json")]
pub struct New {
    /// The toolkit's name, which is also its folder's name and the prefix of its tools
    name: String,
    #[command(flatten)]
    language: Choice,
    /// With --openapi, store a value in the toolkit's .env, such as PETS_TOKEN or PETS_URL for
    /// `pets`
    #[arg(long, value_name = "KEY=VALUE", conflicts_with_all = ["python", "node", "typescript"])]
    env: Vec<String>,
    /// Put the toolkit in the core harness, even in a project
    #[arg(long)]
    global: bool,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Choice {
    /// Write it in Python, with FastMCP
    #[arg(long)]
    python: bool,
    /// Write it in JavaScript, with the official SDK
    #[arg(long)]
    node: bool,
    /// Write it in TypeScript, with the official SDK
    #[arg(long)]
    typescript: bool,
    /// Make a tool of each operation in this OpenAPI 3 description, with FastMCP
    #[arg(long, value_name = "FILE_OR_URL")]
    openapi: Option<String>,
}

impl New {
    pub async fn run(self, context: &CommandContext) -> CommandResult {
        let Self { name, language: choice, env, global } = self;
        let language = match choice {
            Choice { node: true, .. } => Language::Node,
            Choice { typescript: true, .. } => Language::TypeScript,
            _ => Language::Python,
        };
        scaffold::check_package_name(&name).map_err(CommandFailure::usage)?;
        let api = match &choice.openapi {
            Some(source) => Some(
                ApiToolkit::read(&name, source, pairs(&env)?)
                    .await
                    .map_err(CommandFailure::usage)?,
            ),
            None => None,
        };
        let mut target = TargetHarness::open(context, global)?;
        let toolkits = target.editor.toolkits().map_err(CommandFailure::usage)?;
        let mut transaction = target.begin(&format!("new {name}"))?;
        target.check_free(&name)?;
        check_folder_name(&toolkits, &name, None).map_err(CommandFailure::usage)?;
        target.trust_if_new(&mut transaction)?;
        target.editor.ignore_personal_files(&mut transaction);
        let folder = toolkits.join(&name);
        // The folder is new, but git may track its `.env` all the same: it goes on tracking a
        // deleted folder's files until that is committed.
        let secrets_file = SecretFiles::in_folder(&folder).for_new_secret().to_owned();
        if api.is_some() {
            check_untracked(&secrets_file).map_err(CommandFailure::usage)?;
        }
        let secrets_name = secrets_file.file_name().unwrap_or_default();
        transaction.place(&folder, |staged| match &api {
            Some(api) => api.write(staged, secrets_name),
            None => scaffold::write(staged, &name, language),
        })?;
        let files = match &api {
            Some(api) => api.files(&folder, secrets_name),
            None => scaffold::files(&folder, language),
        };
        transaction.unlock();
        let locking = versions::lock_new(&target, &name, &mut transaction);
        Interrupts::all()?.unless(locking).await?;
        transaction.commit()?;
        let folder = folder.display().to_string();
        let test = language.test_command();
        if context.json {
            let files: Vec<_> = files.iter().map(|file| file.to_string_lossy()).collect();
            output::json(&json!({"name": name, "path": folder, "files": files, "test": test}));
        } else {
            output::line(&format!("Made {folder}"));
            match api.as_ref().map(ApiToolkit::missing_secrets) {
                None => output::note(&format!("  try it:   kitbag call {name}__greet name=Ada")),
                Some(secrets) => {
                    if !secrets.is_empty() {
                        let secrets = secrets.join(", ");
                        let file = secrets_name.display();
                        output::note(&format!("  log in:   {secrets} in its {file}"));
                    }
                    output::note(&format!("  try it:   kitbag tools {name}"));
                }
            }
            output::note(&format!("  edit it:  {}, then `kitbag sync`", files[0].display()));
            output::note(&format!("  test it:  `{test}` in its folder"));
        }
        if let Some(variable) = api.and_then(|api| api.missing_address()) {
            output::warning(&format!(
                "the description gives no whole address under `servers`: set {variable} in {}",
                secrets_file.display()
            ));
        }
        if target.is_project() && !target.harnesses.is_trusted() {
            output::warning("this project is untrusted, so it will not run until `kitbag trust`");
        }
        Ok(Exit::Success)
    }
}

/// Parses the values of `--env`. The error does not quote a malformed one, since it may be a
/// secret.
fn pairs(env: &[String]) -> Result<IndexMap<String, String>, CommandFailure> {
    let pair = |text: &String| text.split_once('=').map(|(key, value)| (key.into(), value.into()));
    let pairs = env.iter().map(pair).collect::<Option<_>>();
    pairs.ok_or_else(|| CommandFailure::usage(Diagnostic::new("`--env` takes KEY=VALUE")))
}
