//! Rewrites a toolkit's spec so that it runs from a copy of its folder.

use std::path::{Path, PathBuf};

use super::paths::text;
use crate::harness::{Program, Spec};
use crate::platform::path_syntax::with_slashes;
use crate::platform::programs::PATH_SEPARATOR;
use crate::process::Command;

pub(super) struct Relocation {
    /// Each path by which the original may be named, with `/` between its parts.
    originals: Vec<String>,
    copy: String,
}

impl Relocation {
    pub fn new(originals: &[&Path], copy: &Path) -> Self {
        Self { originals: originals.iter().map(with_slashes).collect(), copy: text(copy) }
    }

    /// Returns the spec that the toolkit would have if it were in the copy.
    pub fn spec(&self, original: &Spec) -> Spec {
        let mut spec = original.clone();
        let checkout = spec.source.iter_mut().flat_map(|source| &mut source.checkout);
        let granted =
            spec.sandbox.iter_mut().flat_map(|it| it.read.iter_mut().chain(&mut it.write));
        for path in spec.folder.iter_mut().chain(checkout).chain(granted) {
            self.redirect_path(path);
        }
        if let Some(launch) = &mut spec.launch {
            self.redirect_path(&mut launch.cwd);
            if let Program::Command(program) = &mut launch.program {
                self.redirect(program);
            }
            let build = launch.build.iter_mut().flatten();
            for word in launch.args.iter_mut().chain(launch.env.values_mut()).chain(build) {
                self.redirect(word);
            }
        }
        spec
    }

    /// Redirects the working directory and the variables of a command that has no program yet.
    pub fn command(&self, command: &mut Command) {
        self.redirect_path(&mut command.cwd);
        for value in command.env.values_mut() {
            self.redirect(value);
        }
    }

    /// Puts the copy's path wherever `text` names the original or something in it.
    fn redirect(&self, text: &mut String) {
        for original in &self.originals {
            let plain = with_slashes(&*text);
            for (start, _) in plain.rmatch_indices(original.as_str()) {
                let end = start + original.len();
                if end == plain.len() || plain[end..].starts_with(['/', PATH_SEPARATOR]) {
                    text.replace_range(start..end, &self.copy);
                }
            }
        }
    }

    fn redirect_path(&self, path: &mut PathBuf) {
        let mut redirected = text(path);
        self.redirect(&mut redirected);
        *path = redirected.into();
    }
}
