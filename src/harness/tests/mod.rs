//! Whole harnesses on disk, read into plans.

mod discovery;
mod options;
mod properties;
mod schema;
mod settings;

use std::path::PathBuf;
use std::sync::Arc;

use tempfile::TempDir;

use super::environment::OwnEnvironment;
use super::location::real_path;
use super::*;
use crate::util::dirs::Dirs;
use crate::util::files::write_atomically;

/// A home whose core is `core/`, with a project in `app/`.
struct Home {
    _folder: TempDir,
    root: PathBuf,
    variables: Vec<(&'static str, &'static str)>,
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = Self { root: real_path(folder.path()), _folder: folder, variables: Vec::new() };
        std::fs::create_dir(home.path("app")).unwrap();
        for (name, text) in files {
            home.write(name, text);
        }
        home
    }

    /// With one entry, `a`, in the project.
    fn with_entry(entry: &str) -> Self {
        Self::with(&[(
            "app/.ciri/settings.json",
            &format!("{{\"toolkits\": {{\n\"a\": {entry}}}}}"),
        )])
    }

    fn path(&self, name: &str) -> PathBuf {
        // This spells the path with the system's own separator.
        self.root.join(name).components().collect()
    }

    fn write(&self, name: &str, text: &str) {
        write_atomically(&self.path(name), text.as_bytes()).unwrap();
    }

    fn dirs(&self) -> Dirs {
        let [core, state, cache, runtime] =
            ["core", "state", "cache", "run"].map(|it| self.path(it));
        Dirs { home: self.root.clone(), core, state, cache, sockets: vec![runtime] }
    }

    fn locate(&self, selection: &Selection, working_dir: &str) -> Harnesses {
        let variables = self.variables.iter().map(|&(name, value)| (name.into(), value.into()));
        let environment = OwnEnvironment::new(variables.collect());
        Harnesses::locate_from(selection, &self.dirs(), &self.path(working_dir), environment)
            .unwrap()
    }

    fn named(&self) -> Harnesses {
        self.locate(&Selection { project: Some("app".into()), ..Selection::default() }, "")
    }

    fn plan(&self) -> Plan {
        self.named().read()
    }

    fn spec(&self) -> Arc<Spec> {
        spec(&self.plan().entries[0])
    }

    fn launch(&self) -> Launch {
        self.spec().launch.clone().unwrap()
    }

    fn error(&self) -> String {
        match &self.plan().entries[0].verdict {
            Verdict::Broken(fault) => fault.to_string(),
            other => panic!("not broken: {other:?}"),
        }
    }
}

fn spec(entry: &Entry) -> Arc<Spec> {
    match &entry.verdict {
        Verdict::Run(spec) => spec.clone(),
        other => panic!("`{}` does not run: {other:?}", entry.name),
    }
}

/// Each entry as `name:verdict`.
fn verdicts(plan: &Plan) -> String {
    let verdict = |entry: &Entry| match entry.verdict {
        Verdict::Run(_) => "run",
        Verdict::Broken(_) => "broken",
        Verdict::Disabled => "disabled",
        Verdict::Shadowed => "shadowed",
        Verdict::Untrusted => "untrusted",
    };
    let each = plan.entries.iter().map(|entry| format!("{}:{}", entry.name, verdict(entry)));
    each.collect::<Vec<_>>().join(" ")
}
