//! The folders in which version managers and installers put programs. A shell's start-up files add
//! them to `PATH`, and a desktop app does not read those files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::install::paths::{children, file_name};
use crate::platform::paths::{data_home, folder_in};
use crate::platform::programs::system_folders;

/// A version manager or installer.
struct Manager {
    /// The variable that moves its folder.
    variable: Option<&'static str>,
    /// Where its folder is otherwise, from the user's home. One in `.local/share` or `.config` also
    /// follows the XDG variables.
    homes: &'static [&'static str],
    /// The folders in there that hold programs.
    programs: &'static [&'static str],
}

const fn manager(
    variable: Option<&'static str>,
    homes: &'static [&'static str],
    programs: &'static [&'static str],
) -> Manager {
    Manager { variable, homes, programs }
}

const NVM: Manager = manager(
    Some("NVM_DIR"),
    &[".nvm", ".config/nvm", ".local/share/nvm", "/usr/local/share/nvm"],
    &[],
);
const FNM: Manager = manager(
    Some("FNM_DIR"),
    &[".local/share/fnm", ".fnm", "Library/Application Support/fnm"],
    &["aliases/default/bin"],
);
const MANAGERS: &[Manager] = &[
    manager(None, &[".local"], &["bin"]),
    manager(Some("CARGO_HOME"), &[".cargo"], &["bin"]),
    manager(Some("VOLTA_HOME"), &[".volta"], &["bin"]),
    manager(Some("BUN_INSTALL"), &[".bun"], &["bin"]),
    manager(Some("DENO_INSTALL"), &[".deno"], &["bin"]),
    manager(Some("GOPATH"), &["go"], &["bin"]),
    FNM,
    manager(Some("MISE_DATA_DIR"), &[".local/share/mise"], &["shims"]),
    manager(Some("ASDF_DATA_DIR"), &[".asdf", ".local/share/asdf"], &["shims"]),
    manager(Some("PYENV_ROOT"), &[".pyenv", ".local/share/pyenv"], &["shims"]),
    manager(Some("PNPM_HOME"), &[".local/share/pnpm", "Library/pnpm"], &["", "bin"]),
    manager(None, &[".npm-global", ".nix-profile", ".local/state/nix/profile"], &["bin"]),
    manager(Some("NODENV_ROOT"), &[".nodenv"], &["shims"]),
    manager(Some("N_PREFIX"), &["n", ".n"], &["bin"]),
    manager(Some("NVS_HOME"), &[".nvs"], &["default/bin"]),
    manager(Some("PROTO_HOME"), &[".proto", ".local/share/proto"], &["shims", "bin"]),
    manager(Some("RBENV_ROOT"), &[".rbenv"], &["shims"]),
    manager(Some("GOENV_ROOT"), &[".goenv"], &["shims"]),
    manager(Some("SDKMAN_DIR"), &[".sdkman"], &["candidates/java/current/bin"]),
    manager(Some("PIXI_HOME"), &[".pixi"], &["bin"]),
    manager(Some("DOTNET_ROOT"), &[".dotnet"], &["", "tools"]),
    // Docker Desktop, Rancher Desktop and OrbStack put their clients here.
    manager(None, &[".docker", ".rd", ".orbstack"], &["bin"]),
];
/// Conda has its own copies of many of the system's programs, so it comes last.
const CONDA: Manager = manager(None, &["miniforge3", "miniconda3", "anaconda3"], &["bin"]);
/// An alias of nvm may name another, as `default` names `lts/*`, and the aliases may form a circle.
const MOST_ALIASES: usize = 8;

/// Returns the folders that exist, best first.
pub fn usual_places(home: &Path) -> Vec<PathBuf> {
    let mut places = Vec::new();
    for nvm in NVM.folders(home) {
        places.extend(nvm_versions(&nvm).iter().map(|version| version.join("bin")));
    }
    places.extend(MANAGERS.iter().flat_map(|manager| manager.places(home)));
    for fnm in FNM.folders(home) {
        let versions = newest_first(&fnm.join("node-versions"));
        places.extend(versions.iter().map(|version| version.join("installation/bin")));
    }
    places.extend(system_folders());
    places.extend(CONDA.places(home));
    places.retain(|folder| folder.is_dir());
    places
}

impl Manager {
    fn folders(&self, home: &Path) -> Vec<PathBuf> {
        let mut folders = Vec::from_iter(self.variable.and_then(folder_in));
        for usual in self.homes {
            // Where there are drives, any user may make a folder at the top of one.
            if usual.starts_with('/') && !Path::new(usual).is_absolute() {
                continue;
            }
            if let Some(name) = usual.strip_prefix(".local/share/") {
                folders.push(data_home(home).join(name));
            } else if let Some(name) = usual.strip_prefix(".config/") {
                folders.extend(folder_in("XDG_CONFIG_HOME").map(|config| config.join(name)));
            }
            folders.push(home.join(usual));
        }
        folders.dedup();
        folders
    }

    fn places(&self, home: &Path) -> Vec<PathBuf> {
        let mut places = Vec::new();
        for folder in self.folders(home) {
            places.extend(self.programs.iter().map(|it| PathBuf::from_iter(&folder.join(it))));
        }
        places
    }
}

/// Lists the versions of Node in a folder of nvm, with its default first.
fn nvm_versions(nvm: &Path) -> Vec<PathBuf> {
    let mut versions = newest_first(&nvm.join("versions/node"));
    // The nvm of the fish shell keeps the versions at the top of its folder.
    versions.extend(newest_first(nvm).into_iter().filter(|it| version_of(it).is_some()));

    let mut default = "default".to_owned();
    for _ in 0..MOST_ALIASES {
        let Ok(target) = fs::read_to_string(nvm.join("alias").join(&default)) else { break };
        default = target.trim().to_owned();
    }
    let default = format!("v{}.", default.trim_start_matches('v'));
    versions.sort_by_key(|version| !format!("{}.", file_name(version)).starts_with(&default));
    versions
}

/// Lists a folder of versions, whose names are like `v22.1.0` or `3.12.1`.
pub fn newest_first(versions: &Path) -> Vec<PathBuf> {
    let mut found: Vec<_> = children(versions).collect();
    found.sort_by_cached_key(|path| std::cmp::Reverse(version_of(path)));
    found
}

fn version_of(folder: &Path) -> Option<semver::Version> {
    semver::Version::parse(file_name(folder).trim_start_matches('v')).ok()
}
