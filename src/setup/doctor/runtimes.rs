//! Checks that the programs which toolkits need are installed.

use futures_util::future::join_all;

use super::finding::{Finding, Severity};
use crate::harness::{Plan, Program, Spec};
use crate::install::find_program;
use crate::setup::source::Programs;

pub async fn check(plan: &Plan, programs: &Programs) -> Vec<Finding> {
    let usual = ["uv", "python3", "node", "npm"].map(|name| version(name, programs));
    let mut findings = join_all(usual).await;
    findings.extend(plan.specs().filter_map(|spec| missing(spec, programs)));
    findings.extend(plan.specs().filter_map(|spec| missing_for_secret(spec, programs)));
    findings
}

async fn version(name: &str, programs: &Programs) -> Finding {
    let program = match programs.find(name) {
        Ok(program) => program,
        Err(fault) => return Finding::of(Severity::Warning, fault),
    };
    let printed = programs.run(name, &["--version"]).await.unwrap_or_default();
    let program = program.display();
    let version = printed.split_whitespace().find(|word| word.contains('.'));
    match version.map(|version| version.trim_start_matches('v')) {
        Some(version) => Finding::ok(format!("{name} {version} at {program}")),
        None => Finding::new(
            Severity::Warning,
            format!("{program} does not tell its version"),
            format!("run `{name} --version` to see why, or install it again"),
        ),
    }
}

fn missing_for_secret(spec: &Spec, programs: &Programs) -> Option<Finding> {
    spec.secret_commands.iter().find_map(|secret| {
        let fault = programs.find(secret.words.first()?).err()?;
        let summary = format!("toolkit `{}` cannot get `{}`", spec.name, secret.name);
        Some(Finding::of(Severity::Error, fault.within(summary)))
    })
}

fn missing(spec: &Spec, programs: &Programs) -> Option<Finding> {
    let launch = spec.launch.as_ref()?;
    let path = launch.env.get("PATH").or(launch.inherited.get("PATH")).map(String::as_str);
    let find = |name: &str| find_program(name, path, &programs.home);
    let manifests = ["pyproject.toml", "requirements.txt", "package.json"];
    let installs = spec.folder.iter().any(|it| manifests.iter().any(|name| it.join(name).exists()));
    let found = match (&launch.program, launch.build.as_deref()) {
        (Program::Python(_), _) => find("python3").or_else(|_| find("uv")),
        (Program::Node, _) => find("node").and_then(|_| find("npm")),
        // The toolkit's command may not exist until its install or its build has made it.
        (Program::Command(_), _) if installs => return None,
        (Program::Command(_), Some([builder, ..])) => find(builder),
        (Program::Command(name), _) => find(name),
    };
    let fault = found.err()?.within(format!("toolkit `{}` cannot start", spec.name));
    Some(Finding::of(Severity::Error, fault))
}
