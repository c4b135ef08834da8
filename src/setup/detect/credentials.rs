//! Credentials for services that detection has no toolkit for. Only their names are read.

use std::collections::HashSet;

use super::env_files::EnvFiles;

/// The last word of a variable that holds a service's credential.
const ENDINGS: [&str; 6] = ["KEY", "TOKEN", "SECRET", "DSN", "PAT", "CREDENTIALS"];
/// Frameworks and stages put these words before the service's name.
#[rustfmt::skip]
const PREFIXES: &[&str] = &[
    "NEXT", "NUXT", "VITE", "REACT", "VUE", "EXPO", "GATSBY", "PUBLIC", "APP", "DEV", "TEST",
    "STAGING", "PROD", "PRODUCTION", "LIVE", "LOCAL", "MY",
];
/// A variable that begins with one of these words is the application's own secret, or a database's.
#[rustfmt::skip]
const NO_SERVICE: &[&str] = &[
    "ACCESS", "ADMIN", "API", "AUTH", "BEARER", "CACHE", "CLIENT", "COOKIE", "CRON", "CSRF",
    "DATABASE", "DB", "DJANGO", "ENCRYPTION", "FLASK", "HASH", "HMAC", "INTERNAL", "JWT", "KITBAG",
    "LICENSE", "MASTER", "MONGO", "MONGODB", "MYSQL", "NEXTAUTH", "OAUTH", "PASSWORD", "PG",
    "POSTGRES", "PRIVATE", "RAILS", "REDIS", "REFRESH", "SECRET", "SERVER", "SESSION", "SIGNING",
    "SSH", "SSL", "TLS", "WEBHOOK",
];

/// Gives a note for each service that has a credential and no toolkit. A toolkit counts if one of
/// `toolkit_names` has the service's name in it, or if its entry uses the variable.
pub fn notes(
    files: &EnvFiles,
    toolkit_names: &HashSet<String>,
    used_variables: &HashSet<String>,
) -> Vec<String> {
    let mut settled: HashSet<_> = used_variables.iter().filter_map(|it| service_of(it)).collect();
    for name in toolkit_names {
        settled.extend(name.split(|c: char| !c.is_alphanumeric()).map(str::to_lowercase));
    }
    let mut notes = Vec::new();
    for (name, variable) in &files.0 {
        let Some(service) = service_of(name) else { continue };
        if settled.insert(service.clone()) {
            notes.push(format!(
                "{} has {name}, for which kitbag knows no toolkit: look for one with \
                 `kitbag find {service}`, or make one with `kitbag new {service}`",
                variable.file
            ));
        }
    }
    notes
}

/// Gives `jira` for `JIRA_API_TOKEN`, and `None` for a variable that is no service's credential.
fn service_of(variable: &str) -> Option<String> {
    let variable = variable.to_uppercase();
    let (start, ending) = variable.rsplit_once('_')?;
    let service = start.split('_').find(|word| !PREFIXES.contains(word))?;
    let is_word = service.starts_with(|c: char| c.is_ascii_alphabetic())
        && service.chars().all(|c| c.is_ascii_alphanumeric());
    if !is_word || !ENDINGS.contains(&ending) || NO_SERVICE.contains(&service) {
        return None;
    }
    Some(service.to_lowercase())
}
