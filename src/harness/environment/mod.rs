//! Decides which of kitbag's own variables a toolkit and its installers get.
//!
//! Start at `OwnEnvironment::inherited`, which applies the allow-list. `selectors.rs` and
//! `containers.rs` add to that, and `installers/` makes the separate environment of installs and
//! builds.

pub mod cmd_wrapper;
pub mod containers;
pub mod editor_variables;
mod indexes;
pub mod installers;
mod selectors;
pub mod wrappers;

use super::secrets::dotenv::Variables;
use super::secrets::sensitive::Sensitive;
use super::{Globs, Launch};
use crate::platform::variables::{OF_THE_SYSTEM, canonical_name};

/// These variables are passed to every toolkit and installer, though only installers get the logins
/// of package indexes that are among them. Case is ignored, and a final `*` stands for any ending.
#[rustfmt::skip]
const ALLOWED: &[&str] = &[
    // The user, their locale and their folders.
    "PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TZ", "LANG", "LANGUAGE", "LC_*", "TMPDIR",
    "TMP", "TEMP", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS", "XDG_DATA_HOME",
    "XDG_DATA_DIRS", "XDG_STATE_HOME", "XDG_RUNTIME_DIR", "__CF_USER_TEXT_ENCODING",
    // The project in which Claude Code was started, which it tells its own servers.
    "CLAUDE_PROJECT_DIR",
    // The display.
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "XDG_SESSION_TYPE", "XDG_CURRENT_DESKTOP",
    // Proxies and certificates.
    "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY", "SSL_CERT_FILE",
    "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS",
    "NODE_USE_SYSTEM_CA", "GIT_SSL_CAINFO", "GIT_SSL_CAPATH", "NIX_SSL_CERT_FILE", "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH", "HTTPLIB2_CA_CERTS",
    // Package indexes. They are named one by one, since these families also hold tokens for
    // publishing and settings that would redirect an install.
    "PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_NO_INDEX", "PIP_FIND_LINKS", "PIP_TRUSTED_HOST",
    "PIP_PROXY", "PIP_CERT", "PIP_CLIENT_CERT", "PIP_CONFIG_FILE", "PIP_CACHE_DIR",
    "PIP_NO_CACHE_DIR", "PIP_TIMEOUT", "PIP_DEFAULT_TIMEOUT", "PIP_RETRIES", "PIP_KEYRING_PROVIDER",
    "UV_INDEX", "UV_INDEX_*", "UV_DEFAULT_INDEX", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS",
    "UV_INSECURE_HOST", "UV_NATIVE_TLS", "UV_SYSTEM_CERTS", "UV_OFFLINE", "UV_CONFIG_FILE",
    "UV_NO_CONFIG", "UV_CACHE_DIR", "UV_NO_CACHE", "UV_HTTP_*", "UV_LINK_MODE",
    "UV_KEYRING_PROVIDER", "UV_EXCLUDE_NEWER", "UV_TOOL_DIR", "UV_PYTHON_DOWNLOADS",
    "UV_PYTHON_INSTALL_DIR", "UV_PYTHON_INSTALL_MIRROR", "UV_PYTHON_PREFERENCE",
    "NPM_CONFIG_REGISTRY", "NPM_CONFIG_@*", "NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY",
    "NPM_CONFIG_NOPROXY", "NPM_CONFIG_CA", "NPM_CONFIG_CAFILE", "NPM_CONFIG_STRICT_SSL",
    "NPM_CONFIG_USERCONFIG", "NPM_CONFIG_CACHE", "NPM_CONFIG_GLOBALCONFIG", "NPM_CONFIG_OFFLINE",
    "NPM_CONFIG_PREFER_OFFLINE", "NPM_CONFIG_FETCH_*", "NPM_CONFIG_IGNORE_SCRIPTS",
    "COREPACK_NPM_REGISTRY", "YARN_REGISTRY", "YARN_NPM_REGISTRY_SERVER",
    "NPM_CONFIG_MIN_RELEASE_AGE*", "NPM_CONFIG_MIN-RELEASE-AGE*", "NPM_CONFIG_BEFORE",
    "CARGO_HTTP_*", "CARGO_NET_*", "GOPROXY", "GOSUMDB", "GONOSUMDB", "GOPRIVATE",
    // The user's guards against what an install may fetch and run.
    "NPM_CONFIG_ALLOW_*", "NPM_CONFIG_ALLOW-*", "NPM_CONFIG_STRICT_ALLOW_SCRIPTS",
    "NPM_CONFIG_DANGEROUSLY_ALLOW_ALL_SCRIPTS", "NPM_CONFIG_IGNORE_EXTENSION", "UV_NO_BUILD",
    "UV_NO_BUILD_PACKAGE", "PIP_ONLY_BINARY",
    // Where version managers and toolchains live: their shims on `PATH` fail without these.
    "NVM_DIR", "FNM_DIR", "VOLTA_HOME", "PNPM_HOME", "BUN_INSTALL", "COREPACK_HOME", "PYENV_ROOT",
    "ASDF_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "CARGO_HOME", "RUSTUP_HOME", "GOPATH", "GOROOT",
    "JAVA_HOME", "DOTNET_ROOT",
];

pub const TOKEN: &str = "KITBAG_TOKEN";
pub const SIGNING_KEY: &str = "KITBAG_SIGNING_KEY";

/// kitbag's own environment.
#[derive(Clone)]
pub struct OwnEnvironment {
    pub all: Variables,
    allowed: Variables,
    /// The secrets among the `allowed` variables, such as a proxy's password.
    secrets: Sensitive,
}

impl OwnEnvironment {
    pub fn of_process() -> Self {
        let mut all = Variables::new();
        for (name, value) in std::env::vars_os() {
            // Windows keeps each drive's working directory under a name such as `=C:`.
            if let (Ok(name), Ok(value)) = (name.into_string(), value.into_string())
                && !name.starts_with('=')
            {
                all.insert(canonical_name(&name), value);
            }
        }
        Self::new(all)
    }

    pub fn new(all: Variables) -> Self {
        let mut allowed = all.clone();
        allowed.retain(|name, _| is_passed_on(name));
        // npm finds its global settings under the prefix. The prefix itself is not passed on, since
        // it would redirect installs.
        let named = |wanted: &str| all.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        if let Some((_, prefix)) = named("NPM_CONFIG_PREFIX")
            && named("NPM_CONFIG_GLOBALCONFIG").is_none()
        {
            allowed.insert("NPM_CONFIG_GLOBALCONFIG".into(), format!("{prefix}/etc/npmrc"));
        }
        let mut secrets = Sensitive::default();
        for (name, value) in &allowed {
            secrets.named(name, value);
        }
        Self { all, allowed, secrets }
    }

    /// Gives a variable's value, by any spelling of its name that the system takes.
    pub fn get(&self, name: &str) -> Option<&String> {
        self.all.get(&canonical_name(name))
    }

    /// Gives the allowed variables and those that `more` matches, but never the credentials of the
    /// endpoint.
    pub fn inherited(&self, more: Option<&Globs>, sensitive: &mut Sensitive) -> Variables {
        sensitive.include(&self.secrets);
        let mut inherited = self.allowed.clone();
        if let Some(more) = more {
            let wanted = |name: &str| {
                (more.matches(name) || more.matches_respelled(name))
                    && ![TOKEN, SIGNING_KEY].contains(&name)
            };
            for (name, value) in self.all.iter().filter(|(name, _)| wanted(name)) {
                sensitive.named(name, value);
                inherited.insert(name.clone(), value.clone());
            }
        }
        inherited
    }

    /// Adds the variables that choose an account, region or cluster.
    pub fn add_selectors(&self, launch: &mut Launch) {
        launch.inherited.extend(selectors::selectors(&self.all, &launch.env));
    }
}

/// Gives all of kitbag's variables but the credentials of the endpoint.
pub fn own_environment() -> Variables {
    let mut all = OwnEnvironment::of_process().all;
    all.retain(|name, _| ![TOKEN, SIGNING_KEY].contains(&&**name));
    all
}

/// Tells whether a variable of this name is on the allow-list.
pub fn is_passed_on(name: &str) -> bool {
    is_listed(ALLOWED, name) || is_listed(OF_THE_SYSTEM, name)
}

/// Spells the name of a toolkit's own variable as kitbag does if it is on the allow-list, so that
/// `Path` replaces `PATH` where the two are one. Any other name stays as it was written.
pub fn usual_spelling(name: String) -> String {
    if is_passed_on(&name) { canonical_name(&name) } else { name }
}

/// Case is ignored, and a final `*` in the `list` stands for any ending.
fn is_listed(list: &[&str], name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    list.iter().any(|allowed| match allowed.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => name == *allowed,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_for_installers_pass_and_secrets_do_not() {
        for name in ["https_proxy", "HTTPS_PROXY", "LC_ALL", "npm_config_registry", "UV_INDEX_URL"]
        {
            assert!(is_passed_on(name), "{name}");
        }
        for name in [
            "VIRTUAL_ENV",
            "PYTHONPATH",
            "NODE_OPTIONS",
            "UV_PUBLISH_TOKEN",
            "NPM_TOKEN",
            "SSH_AUTH_SOCK",
            "UV_PROJECT_ENVIRONMENT",
            "npm_config_prefix",
            "CARGO_REGISTRY_TOKEN",
            "PATHS",
        ] {
            assert!(!is_passed_on(name), "{name}");
        }
    }
}
