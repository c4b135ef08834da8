//! Makes the install that a git source runs from: a copy of its checkout under `source/`, with its
//! Node packages and its build in that copy, and any Python environment around it.

use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use async_trait::async_trait;

use crate::Diagnostic;
use crate::harness::{CHECKOUT_FOLDER, Checkouts, Ecosystem, Spec};
use crate::install::data::inventory::{CHECKOUT_MARK, walk};
use crate::install::data::{copy_entry, owner_from_spec};
use crate::install::job::Job;
use crate::install::kind::{FolderManifests, Kind};
use crate::install::packages::environment::{Environment, PackageSet};
use crate::install::paths::{cannot, file_name, text};
use crate::install::prepared::{Installed, Prepared};
use crate::install::relocation::Relocation;
use crate::install::sandbox::InstallSandbox;
use crate::install::{build, node, programs, python};
use crate::platform::path_syntax::canonical;
use crate::platform::programs::name_of;
use crate::platform::programs::runtimes::{python_in, python_programs};
use crate::util::blocking::unblock;
use crate::util::files::digest;

/// The programs that install or build as they start, each with the variable that says where. What
/// they make must not be taken for the server's data.
const OUTPUT_VARIABLES: [(&str, &str); 2] =
    [("uv", "UV_PROJECT_ENVIRONMENT"), ("cargo", "CARGO_TARGET_DIR")];

struct SourceInstall<'a> {
    /// The top of the checkout.
    top: &'a Path,
    /// The checkout's name, which tells its repository, its folder and its commit.
    name: String,
    manifests: FolderManifests,
    fingerprint: String,
}

/// Finds or makes the install, with the toolkit's data in it. Returns what it holds, and the spec
/// that the toolkit has there.
pub async fn install(
    job: &Job<'_>,
    prepared: &mut Prepared,
) -> Result<(Installed, Spec), Diagnostic> {
    let files = SourceInstall::of(job).ok_or_else(|| {
        Diagnostic::new("its source has not been fetched").hint("run `kitbag sync`")
    })?;
    let owner = owner_from_spec::owner_of_folder(job.spec, &job.folder()?);
    let environment = Environment::obtain(&Job { owner, ..job.clone() }, &files, true).await?;
    let root = environment.root.clone();
    prepared.environments.push(environment);

    let relocation = files.relocation_to(&root)?;
    relocation.command(&mut prepared.command);
    let spec = relocation.spec(job.spec);
    let job = &job.for_spec(&spec);
    let kind = Kind::of(job.launch);
    for (program, variable) in OUTPUT_VARIABLES {
        if kind.program().is_some_and(|it| name_of(it) == program) {
            let folder = text(&root.join(format!("kitbag-{program}")));
            prepared.command.env.entry(variable.into()).or_insert(folder);
        }
    }
    let mut installed = Installed::default();
    if files.manifests.python {
        installed.python = Some(python::packages(job, kind.python_entry()).await?.0);
        python::enter(&root, prepared);
    }
    if files.manifests.node {
        installed.node = Some(node::enter(job, prepared)?);
    }
    Ok((installed, spec))
}

impl<'a> SourceInstall<'a> {
    fn of(job: &Job<'a>) -> Option<Self> {
        let source = job.spec.source.as_ref()?;
        let top = source.checkout.as_deref()?;
        let name = Checkouts::name_of(source, source.commit.as_ref()?);
        let kind = Kind::of(job.launch);
        let manifests = kind.folder_manifests(job.spec.folder.as_deref());
        let recipe = format!("{:?}", (&manifests, kind.python_entry(), &job.launch.build));
        let packages = job.launch.locked.iter().filter(|(it, _)| **it != Ecosystem::Git);
        let inputs = [name.clone(), recipe].into_iter().chain(packages.map(|it| it.1.digest()));
        Some(Self { top, name, manifests, fingerprint: job.fingerprint(digest(inputs)) })
    }

    fn relocation_to(&self, root: &Path) -> Result<Relocation, Diagnostic> {
        let root = canonical(root).map_err(cannot("open", root))?;
        Ok(Relocation::new(&[self.top], &root.join(CHECKOUT_FOLDER)))
    }

    async fn copy_to(&self, root: &Path) -> Result<(), Diagnostic> {
        let failure = cannot("copy its source to", root);
        let top = self.top.to_owned();
        let name = self.name.clone();
        let root = root.to_owned();
        let copy = move || -> io::Result<()> {
            for path in walk(&top, &|path| file_name(path).starts_with(".kitbag-"))? {
                copy_entry(&top, &path, &root.join(CHECKOUT_FOLDER).join(&path))?;
            }
            fs::write(root.join(CHECKOUT_MARK), name)
        };
        unblock(copy).await.map_err(failure)
    }
}

#[async_trait]
impl PackageSet for SourceInstall<'_> {
    fn fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn is_intact(&self, root: &Path) -> bool {
        !self.manifests.python || python_in(root).exists()
    }

    async fn is_outdated(&self, job: &Job<'_>, root: &Path) -> bool {
        let Ok(relocation) = self.relocation_to(root) else { return false };
        let spec = relocation.spec(job.spec);
        self.manifests.node && node::are_scripts_outdated(&job.for_spec(&spec)).await
    }

    async fn install_all(&self, job: &Job<'_>) -> Result<(), Diagnostic> {
        job.report_step("copying its source");
        self.copy_to(&job.workdir).await?;
        let mut spec = self.relocation_to(&job.workdir)?.spec(job.spec);
        if self.manifests.python {
            let job = &installing(job, &spec);
            let (_, packages) = python::packages(job, Kind::of(job.launch).python_entry()).await?;
            packages.install_all(job).await?;
        }

        // A build finds the programs that have just been installed.
        let mut job = job.clone();
        let bin = python_programs(&job.workdir);
        programs::prepend_to_path(&mut job.env, &bin);
        if let Some(launch) = &mut spec.launch {
            programs::prepend_to_path(&mut launch.installers.env, &bin);
        }
        let job = &installing(&job, &spec);
        if self.manifests.node {
            node::install_in_place(job).await
        } else {
            build::run(job, &Prepared::default()).await.map(drop)
        }
    }
}

/// Makes the job that installs in the copy, whose spec is `spec`.
fn installing<'a>(job: &Job<'a>, spec: &'a Spec) -> Job<'a> {
    Job { sandbox: InstallSandbox::of(job.dirs, spec).map(Arc::new), ..job.for_spec(spec) }
}
