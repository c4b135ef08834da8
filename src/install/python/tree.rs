//! Resolves an exact tree with uv, for every platform and Python, and installs it with uv or pip.

use std::fs;
use std::path::{Path, PathBuf};

use async_trait::async_trait;
use serde_json::{Value, json};

use super::compile::{Compile, Compiler};
use super::installed::installed_packages;
use super::interpreter::{self, OLDEST_UV, is_uv_too_old, minor_version};
use super::manifest::Dependencies;
use super::other_systems::{as_overrides, lacking_packages};
use super::pins::Pins;
use super::populate::{Pip, leave_mirror, pretend_version, source_manifests};
use super::pylock::{Pylock, requirement_line};
use super::requirements::{
    RequirementsFile, file_url, is_option, is_the_project, name_in, normalized_name,
};
use super::waiting_period::{WaitingPeriod, exclude_newer};
use crate::Diagnostic;
use crate::harness::{Ecosystem, Tree, real_path};
use crate::install::hints::contains_any;
use crate::install::job::Job;
use crate::install::packages::addresses::PrivateAddresses;
use crate::install::packages::environment::PackageSet;
use crate::install::packages::lockable::{
    Dated, FROM_LOCK, Lockable, MainPackage, ResolveRules, Resolved, cutoff, releases, wrong_hash,
};
use crate::install::packages::yanked;
use crate::install::paths::{cannot, children, text, write_if_changed};
use crate::install::sandbox::Mirror;
use crate::platform::programs::runtimes::python_in;
use crate::util::blocking::unblock;
use crate::util::files::digest;

const PYTHON: Ecosystem = Ecosystem::Python;
/// The minor version of the oldest Python that the MCP SDK runs on.
const USUAL_OLDEST: u32 = 10;
/// The minor version of the oldest Python that uv supports.
const OLDEST: u32 = 8;
/// The minor version up to which the oldest Python is raised in search of one that every dependency
/// supports.
const NEWEST_TRIED: u32 = 16;
/// The options of `uvx` that change which versions are chosen, wherever they come from.
const RESOLVER_OPTIONS: &[&str] = &["--prerelease", "--exclude-newer", "--resolution"];

pub(in crate::install) struct PythonPackages {
    dependencies: Dependencies,
    /// The package that `uvx` was given, as it is written.
    tool: Option<String>,
    /// The other options of `uvx`, each with its value if it takes one.
    options: Vec<Vec<String>>,
}

impl PythonPackages {
    /// Returns `None` if the folder has a lock of its own, or nothing to lock.
    pub(super) fn of_folder(dependencies: &Dependencies) -> Option<Self> {
        let packages = Self { dependencies: dependencies.clone(), tool: None, options: Vec::new() };
        let has_hashes = packages.lines().iter().any(|line| line.contains("--hash"));
        let has_any = packages.lines().iter().any(|line| !is_option(line));
        (has_any && !has_hashes && dependencies.pins.is_empty()).then_some(packages)
    }

    pub fn of_uvx(package: &str, words: &[String]) -> Self {
        let mut dependencies =
            Dependencies { declared: vec![requirement(package)], ..Default::default() };
        let mut options = Vec::new();
        for option in words.chunk_by(|_, next| !next.starts_with('-')) {
            match (option[0].as_str(), option.get(1)) {
                ("--with" | "-w", Some(list)) => dependencies.declared.extend(split_list(list)),
                ("--python" | "-p", Some(python)) => {
                    dependencies.preferred_python = Some(python.clone())
                }
                ("-q" | "--quiet" | "--no-progress", _) => {}
                _ => options.push(option.to_vec()),
            }
        }
        Self { dependencies, tool: Some(package.into()), options }
    }

    fn lines(&self) -> Vec<String> {
        [&self.dependencies.declared[..], &self.dependencies.listed.lines].concat()
    }

    fn addresses(&self) -> PrivateAddresses {
        PrivateAddresses::among(self.lines().iter().filter(|line| !is_option(line)))
    }

    /// Copies the toolkit's folder if installers are confined. A `uvx` entry has no folder to copy.
    async fn mirror<'a>(&self, job: &Job<'a>) -> Result<(Option<Mirror>, Job<'a>), Diagnostic> {
        match self.tool {
            Some(_) => Ok((None, job.clone())),
            None => job.mirror(&self.dependencies.folder).await,
        }
    }

    /// Returns a run for all the dependencies, from the oldest Python that the toolkit claims to
    /// support.
    fn compile_all<'a>(&self) -> Compile<'a> {
        let Dependencies { required_python, preferred_python, .. } = &self.dependencies;
        let clauses = required_python.iter().flat_map(|range| range.split(','));
        let lowest = clauses.filter(|clause| !clause.contains(['<', '!']));
        let named = if self.tool.is_some() { preferred_python.as_deref() } else { None };
        let minor = |written: &str| minor_version(written)?.strip_prefix("3.")?.parse().ok();
        let oldest =
            lowest.chain(named).filter_map(minor).max().unwrap_or(USUAL_OLDEST).max(OLDEST);
        Compile { lines: self.lines(), oldest, ..Compile::default() }
    }

    /// Tells whether `[tool.uv.sources]` ties a package to an index, which a tree cannot record.
    fn has_own_index(&self) -> bool {
        self.dependencies.settings.to_string().contains(r#""index":""#)
    }

    /// Makes an empty environment with the Python that an install will choose, and returns its
    /// interpreter.
    async fn make_environment(&self, job: &Job<'_>) -> Result<PathBuf, Diagnostic> {
        let root = job.workdir.join("environment");
        fs::create_dir_all(&root).map_err(cannot("write in", &job.workdir))?;
        interpreter::create(job, &self.dependencies, job.find("uv").ok().as_deref(), &root).await?;
        Ok(python_in(&root))
    }

    /// Returns the folder in which `uv tool install` would put the tool. A locked install uses it
    /// too, so that the server's data has the same paths.
    fn tool_environment(&self, root: &Path, tree: &Tree) -> Option<PathBuf> {
        let is_address = |tool: &str| tool[name_in(tool).len()..].starts_with(['+', ':']);
        let named = Some(self.tool.as_deref()?).filter(|tool| !is_address(tool.trim_start()));
        let from_address =
            || tree.packages.keys().find(|key| key.contains(" @ ")).map(String::as_str);
        Some(root.join("tools").join(normalized_name(named.or_else(from_address)?)))
    }

    /// Returns the options of `uvx` that say where packages come from, as uv or pip spells them.
    fn index_options(&self, has_uv: bool) -> Vec<String> {
        let for_pip = |option: &Vec<String>| {
            let flag = match option[0].as_str() {
                "--default-index" | "--index-url" | "-i" => "--index-url",
                "--index" | "--extra-index-url" => "--extra-index-url",
                _ => return None,
            };
            let value = option.get(1)?;
            let named = value.split_once('=').filter(|(name, _)| !name.contains('/'));
            Some(vec![flag.into(), named.map_or(&**value, |(_, address)| address).into()])
        };
        let options = self.options.iter();
        options
            .filter_map(|it| if has_uv { Some(it.clone()) } else { for_pip(it) })
            .flatten()
            .collect()
    }

    /// Runs `uv pip compile`, on the `mirror` of the toolkit's folder if there is one.
    async fn run_compile(
        &self,
        job: &Job<'_>,
        uv: &Path,
        mirror: Option<&Mirror>,
        run: &Compile<'_>,
    ) -> Result<Pylock, Diagnostic> {
        let dependencies = self.dependencies.mirrored(mirror);
        let Dependencies { listed, redirected, .. } = &dependencies;
        let translated = |line: &String| mirror.map_or(line.clone(), |it| it.translate(line));
        let addresses = self.addresses();
        let work = real_path(&job.workdir).join("kitbag");
        let folder = if self.tool.is_some() { &job.workdir } else { &dependencies.folder };
        let [input, constraints, output] =
            ["resolve.in", "resolve.txt", "pylock.toml"].map(|it| work.join(it));
        let plain = run.lines.iter().filter(|line| !redirected.contains(&normalized_name(line)));
        for (file, content) in [
            (&input, plain.map(|line| translated(line) + "\n").collect()),
            (&constraints, [&listed.constraints[..], &run.excluded].concat().join("\n")),
            (&output, Pylock::preferences(run.preferred, &addresses)),
        ] {
            write_if_changed(file, &job.hide_requirements(content)).await?;
        }

        let args = [
            ["pip", "compile"],
            ["--quiet", &text(&input)],
            ["--directory", &text(folder)],
            ["--constraint", &text(&constraints)],
            ["-o", &text(&output)],
        ];
        let mut command = interpreter::uv(job, uv, &args.concat(), &job.workdir);
        command.args.push("--generate-hashes".into());
        command.args.extend(dependencies.header_indexes());
        match &run.python {
            Some(python) => command.args.extend(["--python".into(), text(python)]),
            // Without `--python`, uv would download the oldest one just to read metadata.
            None => {
                let oldest = format!("--python-version=3.{}", run.oldest);
                command.args.extend(["--universal".into(), oldest, "--python=>=3.8".into()]);
            }
        }
        if !run.left_out.is_empty() {
            let overrides = work.join("overrides.txt");
            write_if_changed(&overrides, &as_overrides(&run.left_out)).await?;
            command.args.extend(["--override".into(), text(&overrides)]);
        }
        let is_limited = run.options.iter().any(|option| option.starts_with("--exclude-newer"));
        let given =
            self.options.iter().filter(|option| !is_limited || option[0] != "--exclude-newer");
        command.args.extend(given.flatten().chain(&run.options).cloned());
        if run.lines.iter().any(|line| redirected.contains(&normalized_name(line))) {
            command.args.extend(source_manifests(job, &dependencies, &work).await?);
        }
        if run.lines.iter().any(|line| is_the_project(line)) {
            pretend_version(&mut command, folder);
        }
        let exit = job.try_run(&command).await?;
        if !exit.status.success()
            && !exit.stderr.contains("No solution")
            && is_uv_too_old(job).await
        {
            let summary = format!("choosing Python's versions needs uv {OLDEST_UV} or later");
            let hint = format!("upgrade {}, as with `uv self update`", uv.display());
            return Err(Diagnostic::new(summary).hint(hint));
        }
        job.succeeded("uv pip compile", &exit)?;
        let toml = job.reveal(fs::read_to_string(&output).map_err(cannot("read", &output))?);
        let mut lock = Pylock::parse(&toml, &work, folder, &addresses).ok_or_else(|| {
            Diagnostic::new("uv wrote a pylock.toml that cannot be read").hint("upgrade uv")
        })?;
        if run.python.is_none() {
            lock.tree.requires_python = Some(format!(">=3.{}", run.oldest));
        }
        Ok(lock)
    }

    /// Returns the packages that the `failure` of a `run` for every system says the index lacks,
    /// and that this machine can do without.
    async fn lacking_elsewhere(
        &self,
        job: &Job<'_>,
        run: &Compile<'_>,
        failure: &str,
    ) -> Vec<String> {
        let mut names = lacking_packages(failure);
        names.retain(|name| !run.left_out.contains(name));
        if names.is_empty() || run.python.is_some() {
            return Vec::new();
        }
        let Ok(python) = self.make_environment(job).await else { return Vec::new() };
        let here = Compile { python: Some(python), ..run.clone() };
        let Ok(lock) = self.compile(job, &here).await else { return Vec::new() };
        names.retain(|name| lock.newest_of(name).is_none());
        names
    }

    /// Makes the `environment`, and installs the tree and then the project itself in it.
    async fn install_into(
        &self,
        job: &Job<'_>,
        environment: &Path,
        mut dependencies: Dependencies,
        uv: Option<PathBuf>,
        tree: &Tree,
    ) -> Result<(), Diagnostic> {
        let root = &job.workdir;
        let is_stale = tree.requested != self.requested();
        let ranges = [dependencies.required_python.take(), tree.requires_python.clone()];
        dependencies.required_python =
            ranges.into_iter().flatten().reduce(|one, other| format!("{one},{other}"));
        if self.tool.is_some() {
            fs::create_dir_all(environment).map_err(cannot("write in", root))?;
            dependencies.folder = root.into();
            let options = self.index_options(false);
            let lines = options.chunks(2).map(|option| option.join(" ")).collect();
            dependencies.listed = RequirementsFile { lines, constraints: Vec::new() };
        }
        interpreter::create(job, &dependencies, uv.as_deref(), environment).await?;
        let pip = Pip { job, dependencies: &dependencies, uv, root: environment };
        match self.install_exactly(&pip, tree).await {
            Err(failure) if !is_stale || mismatched(&failure.to_string()).is_some() => {
                return Err(failure);
            }
            // A stale tree is completed by an ordinary install, which keeps the installed versions
            // where they fit.
            _ if is_stale => pip.install_dependencies().await?,
            _ => {}
        }
        pip.install_project().await
    }

    async fn install_exactly(&self, pip: &Pip<'_>, tree: &Tree) -> Result<(), Diagnostic> {
        let addresses = self.addresses();
        let lines =
            tree.packages.iter().map(|(key, entry)| requirement_line(key, entry, &addresses));
        // Both installers want hashes for all the lines of one run, or for none.
        let (hashed, others): (Vec<_>, Vec<_>) = lines.partition(|line| line.contains(" --hash="));
        let sources: Vec<_> = self.lines().into_iter().filter(|line| is_option(line)).collect();
        for (lines, check) in [(hashed, Some("--require-hashes")), (others, None)] {
            if lines.is_empty() {
                continue;
            }
            let file = pip.write("locked.txt", &[&sources[..], &lines].concat()).await?;
            let mut command = pip.pip("install", lines.iter().any(|line| is_the_project(line)));
            command
                .args
                .extend(["--no-deps", "-r", &file].into_iter().chain(check).map(String::from));
            command.args.extend(self.index_options(pip.uv.is_some()));
            let label = if pip.uv.is_some() { "uv pip install" } else { "pip install" };
            let exit = pip.job.try_run(&command).await?;
            yanked::add(pip.job, yanked::named_in(&exit.stderr)).await;
            pip.job.succeeded(label, &exit).map_err(|failure| {
                match mismatched(&failure.to_string()) {
                    Some(package) => wrong_hash(pip.job, &package.replace("==", " "), failure),
                    None => failure,
                }
            })?;
        }
        Ok(())
    }
}

#[async_trait]
impl Compiler for PythonPackages {
    async fn compile(&self, job: &Job<'_>, run: &Compile<'_>) -> Result<Pylock, Diagnostic> {
        let uv = job.find("uv").map_err(|_| {
            Diagnostic::new("Python's packages can only be resolved with uv")
                .hint("install uv (https://docs.astral.sh/uv)")
        })?;
        let (mirror, job) = self.mirror(job).await?;
        let lock = self.run_compile(&job, &uv, mirror.as_ref(), run).await;
        if let Some(mirror) = mirror {
            unblock(move || drop(mirror)).await;
        }
        lock
    }

    async fn compile_first(
        &self,
        job: &Job<'_>,
        run: &mut Compile<'_>,
    ) -> Result<Pylock, Diagnostic> {
        let first = run.oldest;
        let declared = &self.dependencies.declared;
        loop {
            let failure = match self.compile(job, run).await {
                Err(failure) => failure,
                lock => return lock,
            };
            let message = failure.to_string().split_whitespace().collect::<Vec<_>>().join(" ");
            let lacking = self.lacking_elsewhere(job, run, &message).await;
            let wants_newer_python = contains_any(&message, &["Python>", "Python >", "Python=="]);
            if !lacking.is_empty() && !wants_newer_python {
                tracing::warn!(
                    "the lock of `{}` leaves out {}, which the index lacks and only other systems need",
                    job.spec.name,
                    lacking.join(", ")
                );
                run.left_out.extend(lacking);
            } else if wants_newer_python && run.python.is_some() {
                run.python = None;
            } else if wants_newer_python && run.oldest < NEWEST_TRIED {
                run.oldest += 1;
            } else if contains_any(&message, &["unsatisfiable", "Failed to build"])
                && !message.contains("not found in the package registry")
                && run.options.iter().all(|option| option != "--no-deps")
                && (1..run.lines.len()).contains(&declared.len())
            {
                run.lines = declared.clone();
                run.oldest = first;
            } else {
                return Err(failure);
            }
        }
    }
}

#[async_trait]
impl Lockable for PythonPackages {
    fn ecosystem(&self) -> Ecosystem {
        PYTHON
    }

    fn requested(&self) -> Vec<String> {
        let Dependencies {
            folder, listed: file, required_python, preferred_python, settings, ..
        } = &self.dependencies;
        let addresses = self.addresses();
        let own = file_url(folder);
        let portable = |line: &String| match self.tool {
            Some(_) => addresses.portable(line),
            None => addresses.portable(&line.replace(&own, ".")),
        };
        let mut lines: Vec<_> =
            self.lines().iter().filter(|line| !is_option(line)).map(portable).collect();
        lines.extend(
            file.constraints
                .iter()
                .filter(|it| !is_option(it))
                .map(|it| format!("-c {}", portable(it))),
        );
        lines.sort();
        let python = if self.tool.is_some() {
            preferred_python.as_deref().and_then(minor_version)
        } else {
            required_python.clone()
        };
        lines.extend(python.map(|python| format!("python {python}")));
        let options =
            self.options.iter().filter(|option| RESOLVER_OPTIONS.contains(&option[0].as_str()));
        lines.extend(options.map(|option| option.join(" ")));
        // The part of `settings` at index 2, the project's name and scripts, has no say in
        // versions.
        let deciding = [0, 1, 3].map(|index| &settings[index]);
        if !deciding.into_iter().all(Value::is_null) {
            lines.push(format!("settings {}", &digest(deciding.map(Value::to_string))[..12]));
        }
        lines
    }

    fn main_package(&self) -> Option<MainPackage> {
        let written = self.tool.as_ref().filter(|tool| !tool.contains(['/', ':']))?;
        let head = written.find(']').map_or(name_in(written), |end| &written[..=end]);
        let rest = written[head.len()..].trim();
        let pin = rest.strip_prefix("==").or(rest.strip_prefix('@')).map(str::trim);
        Some(MainPackage {
            name: normalized_name(written),
            written: written.clone(),
            head: head.into(),
            separator: if rest.starts_with('@') { "@" } else { "==" },
            pin: pin.filter(|pin| pin.parse::<pep440_rs::Version>().is_ok()).map(Into::into),
        })
    }

    fn dated_requests(&self) -> Vec<String> {
        match self.main_package() {
            Some(main) => vec![main.written],
            None => Pins::among(self.lines().iter().map(String::as_str)).as_preferences(),
        }
    }

    async fn installed(&self, environment: Option<PathBuf>) -> Option<Tree> {
        let root = environment.filter(|root| !root.join(FROM_LOCK).exists())?;
        unblock(move || {
            let environments = children(&root.join("tools")).chain([root.clone()]);
            let installed = environments.flat_map(|environment| installed_packages(&environment));
            let packages =
                installed.map(|(name, version)| (format!("{name}=={version}"), json!({})));
            Some(Tree { packages: packages.collect(), ..Tree::default() })
        })
        .await
    }

    async fn release(&self, job: &Job<'_>, request: &str) -> Result<Dated, Diagnostic> {
        let mut run = self.compile_all();
        run.lines.retain(|line| is_option(line));
        run.lines.push(requirement(request));
        run.options = ["--no-deps"].into_iter().chain(refresh(job)).map(String::from).collect();
        let lock = self.compile_first(job, &mut run).await?;
        let newest = lock.newest_of(&normalized_name(request));
        let missing = || Diagnostic::new(format!("the index has no {request}"));
        newest.map(|(version, date)| (version.into(), date)).ok_or_else(missing)
    }

    async fn resolve(
        &self,
        job: &Job<'_>,
        rules: ResolveRules<'_>,
    ) -> Result<Resolved, Diagnostic> {
        if self.has_own_index() && !rules.is_for_this_machine {
            return Err(Diagnostic::new("it takes a package from an index of its own").hint(
                "declare it in pyproject.toml and run `uv lock`, since kitbag.lock holds no index",
            ));
        }
        let mut run = Compile { preferred: rules.preferred, ..self.compile_all() };
        run.options.extend(rules.as_of.map(exclude_newer));
        if rules.refresh {
            run.options.extend(refresh(job).map(String::from));
        }
        if rules.is_for_this_machine {
            run.python = Some(self.make_environment(job).await?);
        }
        if let Some(cutoff) = cutoff(rules.minimum_age) {
            return WaitingPeriod::new(self, job, rules, cutoff).await.resolve(run).await;
        }
        let newest = self.compile_first(job, &mut run).await?;
        let lacks_dates = newest.dates.iter().any(|(.., date)| date.is_none());
        Ok(Resolved { tree: newest.tree, newest: None, lacks_dates })
    }

    async fn yanked(&self, job: &Job<'_>, tree: &Tree) -> Result<Option<Vec<String>>, Diagnostic> {
        let Ok(uv) = job.find("uv") else { return Ok(None) };
        let python = self.make_environment(job).await?;
        let mut lines = self.lines();
        lines.retain(|line| is_option(line));
        lines.extend(releases(PYTHON, tree).iter().map(|release| release.key.to_owned()));
        let file = job.workdir.join("locked.txt");
        write_if_changed(&file, &job.hide_requirements(lines.join("\n"))).await?;

        let (mirror, job) = self.mirror(job).await?;
        let dependencies = self.dependencies.mirrored(mirror.as_ref());
        let folder = if self.tool.is_some() { &job.workdir } else { &dependencies.folder };
        let args = [
            ["pip", "install"],
            ["--dry-run", "--no-deps"],
            ["--directory", &text(folder)],
            ["--python", &text(&python)],
            ["-r", &text(&file)],
        ];
        let mut command = interpreter::uv(&job, &uv, &args.concat(), &job.workdir);
        command.args.extend(refresh(&job).map(String::from));
        command.args.extend(dependencies.header_indexes());
        command.args.extend(self.index_options(true));
        let exit = job.try_run(&command).await;
        unblock(move || drop(mirror)).await;
        let exit = exit?;
        job.succeeded("uv pip install --dry-run", &exit)?;
        Ok(Some(yanked::named_in(&exit.stderr)))
    }

    async fn install(&self, job: &Job<'_>, tree: &Tree) -> Result<(), Diagnostic> {
        if self.has_own_index() {
            let mut dependencies = self.dependencies.clone();
            let pins = releases(PYTHON, tree).into_iter().map(|release| release.key.to_owned());
            dependencies.listed.constraints.extend(pins);
            return dependencies.install_all(job).await;
        }
        let root = &job.workdir;
        let uv = job.find("uv").ok();
        let installer = if uv.is_some() { "with uv" } else { "with pip" };
        job.report_step(&format!("installing {}", self.tool.as_deref().unwrap_or(installer)));
        let (mirror, job) = self.mirror(job).await?;
        let environment = self.tool_environment(root, tree).unwrap_or_else(|| root.into());
        let dependencies = self.dependencies.mirrored(mirror.as_ref());
        let installed = self.install_into(&job, &environment, dependencies, uv, tree).await;
        leave_mirror(mirror, &environment, installed).await
    }
}

/// Turns a package as `uvx` takes it, such as `NAME@1.0`, into a requirement.
fn requirement(package: &str) -> String {
    if package.contains('/') {
        return package.into();
    }
    match package.split_once('@') {
        Some((name, "latest")) => name.into(),
        Some((name, version)) => format!("{name}=={version}"),
        None => package.into(),
    }
}

/// Splits the value of `--with` at the commas between packages. `a,b[c,d]>=1,<2` names two.
fn split_list(list: &str) -> Vec<String> {
    let mut packages: Vec<String> = Vec::new();
    for part in list.split(',') {
        let is_open = |last: &&mut String| last.matches('[').count() > last.matches(']').count();
        match packages.last_mut().filter(|last| is_open(last) || name_in(part).is_empty()) {
            Some(last) => *last = format!("{last},{part}"),
            None => packages.push(part.into()),
        }
    }
    packages.iter().map(|package| requirement(package.trim())).collect()
}

fn refresh(job: &Job<'_>) -> Option<&'static str> {
    (!job.env.contains_key("UV_OFFLINE")).then_some("--refresh")
}

/// Returns the package whose file uv or pip refused for its hash.
fn mismatched(message: &str) -> Option<String> {
    let by_uv = || message.split_once("Hash mismatch for `")?.1.split('`').next();
    let by_pip = || {
        message.split_once("DO NOT MATCH THE HASHES")?.1.lines().nth(1)?.split_whitespace().next()
    };
    by_uv().or_else(by_pip).map(Into::into)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_uvx_entry_is_recorded_without_its_index() {
        let words =
            "--with a,b[c,d]>=1,<2 -i https://me:secret@host/simple -q -p 3.12 --prerelease allow";
        let packages = PythonPackages::of_uvx("tool[x]@1.0", &shell_words::split(words).unwrap());
        let expected = ["a", "b[c,d]>=1,<2", "tool[x]==1.0", "python 3.12", "--prerelease allow"];
        assert_eq!(packages.requested(), expected);
        let main = packages.main_package().unwrap();
        assert_eq!(
            (&*main.head, main.separator, main.pin.as_deref()),
            ("tool[x]", "@", Some("1.0"))
        );
        assert_eq!(packages.index_options(false), ["--index-url", "https://me:secret@host/simple"]);
    }
}
