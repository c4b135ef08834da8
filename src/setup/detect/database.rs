//! Database servers, from addresses and parts in `.env` files and from compose services.

use std::path::Path;

use indexmap::IndexMap;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::compose::Service;
use super::engine::DatabaseEngine;
use super::env_files::{EnvFiles, reference_at};
use super::proposal::Proposal;
use crate::harness::Dotenv;
use crate::setup::template::{literal, reference, variables};
use crate::setup::{contains_secret, variable_name};

const LOOPBACK: &str = "127.0.0.1";

pub struct Database {
    engine: DatabaseEngine,
    /// The database's address, as a settings entry writes it.
    url: String,
    /// A variable that holds the password, where the address does not.
    password: Option<String>,
    values_file: Option<String>,
    /// The host, the port and the database's name.
    address_parts: [String; 3],
    label: String,
    reason: String,
}

type Services = IndexMap<String, Service>;

pub fn find(
    root: &Path,
    files: &EnvFiles,
    services: &Services,
    notes: &mut Vec<String>,
) -> Vec<Database> {
    let mut names: Vec<_> = files.0.keys().collect();
    names.sort_by_key(|name| (*name != "DATABASE_URL", files.value(name).is_none()));
    let mut found = Vec::<Database>::new();
    for new in names.into_iter().filter_map(|name| from_variable(name, files, services, notes)) {
        if !found.iter().any(|it| it.engine == new.engine && it.address_parts == new.address_parts)
        {
            found.push(new);
        }
    }
    for (name, service) in services {
        let Some(engine) = engine_of(service, files) else { continue };
        match published_port(service, engine, files) {
            Some(port) if found.iter().any(|it| it.address_parts[..2] == [LOOPBACK, &port]) => {}
            Some(port) => found.push(from_compose(root, name, service, (engine, port), files)),
            None => {
                notes.push(format!("{}: `{name}` publishes no port to reach it by", service.file))
            }
        }
    }
    found
}

impl Database {
    pub fn proposal(&self) -> Proposal {
        let (mut draft, runs) = self.engine.toolkit(&self.url);
        if let Some(password) = &self.password {
            draft.set("env", "PGPASSWORD", reference(password));
        }
        if self.engine == DatabaseEngine::Postgres && self.address_parts[0].is_empty() {
            // No sandbox lets a Unix socket through.
            draft.entry.insert("sandbox".into(), json!(false));
        }
        Proposal::new(draft, runs, self.reason.clone(), &self.url)
            .with_label(&self.label)
            .with_values_from(self.values_file.as_deref())
    }

    /// Builds the address from its parts. `password` is the name of a variable, never a value.
    fn of_parts(
        engine: DatabaseEngine,
        address_parts: [String; 3],
        user: &str,
        password: Option<String>,
    ) -> Self {
        let encoded = |text: &str| {
            let text = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
            text.replace("%5F", "_").replace("%2D", "-")
        };
        // libpq takes the password apart from the address, where it needs no encoding.
        let (apart, within) =
            if engine == DatabaseEngine::Postgres { (password, None) } else { (None, password) };
        let login =
            encoded(user) + &within.map_or(String::new(), |it| format!(":{}", reference(&it)));
        let [host, port, name] = &address_parts;
        let at = if login.is_empty() { "" } else { "@" };
        let server = literal(&format!("{host}:{port}"));
        let url = format!("{}://{login}{at}{server}/{}", engine.info().scheme, encoded(name));

        Self {
            engine,
            url,
            password: apart,
            values_file: None,
            address_parts,
            label: String::new(),
            reason: String::new(),
        }
    }
}

/// Gives the database that a variable names, either as a whole address or as the host among several
/// parts.
fn from_variable(
    name: &str,
    files: &EnvFiles,
    services: &Services,
    notes: &mut Vec<String>,
) -> Option<Database> {
    let variable = &files.0[name];
    let mut database = from_address(name, files).or_else(|| from_parts(name, files))?;
    let engine = database.engine;
    let file = variable.file;
    if name.split('_').any(|word| ["PROD", "PRODUCTION"].contains(&word)) {
        notes.push(format!("{file}: {name} looks like production, so it is left alone"));
        return None;
    }
    // A service's name is a host only inside compose.
    if let Some(service) = services.get(&database.address_parts[0]) {
        // Only PostgreSQL's address takes parameters that replace its host and port.
        if engine != DatabaseEngine::Postgres {
            return None;
        }
        let port = published_port(service, engine, files)?;
        let joint = if variable.value.contains('?') { '&' } else { '?' };
        database.url += &format!("{joint}host={LOOPBACK}&port={}", literal(&port));
        database.address_parts[..2].clone_from_slice(&[LOOPBACK.into(), port]);
    }
    let is_example = variable.values_file().is_none();
    if is_example && services.values().any(|service| engine_of(service, files) == Some(engine)) {
        return None;
    }
    database.values_file = variable.values_file().map(String::from);
    database.label = name.trim_end_matches("_URL").trim_end_matches("_URI").into();
    database.reason = format!("{name} in {file} names a {} server", engine.info().title);
    Some(database)
}

fn from_address(name: &str, files: &EnvFiles) -> Option<Database> {
    let written = &files.0[name].value;
    let engine = DatabaseEngine::from_name(written.split_once("://")?.0)?;
    // kitbag expands nothing in a `.env`, so an address made of other variables is written out.
    let parts = variables(&json!(written));
    let is_template =
        !parts.is_empty() && parts.iter().all(|(part, _)| files.value(part).is_some());
    let is_template = is_template && !contains_secret(written) && !written.contains(":-");
    let address = if is_template { files.interpolated(written) } else { written.clone() };

    let rest = address.split_once("://")?.1.rsplit('@').next()?;
    let (server, path) = rest.split('?').next()?.split_once('/').unwrap_or((rest, ""));
    let (host, port) = server.rsplit_once(':').unwrap_or((server, engine.info().port));
    let mut database = Database::of_parts(engine, address_parts(host, port, path), "", None);
    database.url = if is_template { written.clone() } else { reference(name) };
    Some(database)
}

/// Recognises a group of variables such as `DB_CONNECTION=pgsql`, `DB_HOST` and `DB_PASSWORD`, or
/// `PGHOST` and `PGUSER`.
fn from_parts(name: &str, files: &EnvFiles) -> Option<Database> {
    let stem = name.strip_suffix("HOST")?;
    let host = files.value(name)?;
    let part = |endings: &[&str]| {
        let mut names = endings.iter().map(|ending| format!("{stem}{ending}"));
        names.find(|name| files.value(name).is_some_and(|value| value != "null"))
    };
    let value = |endings| part(endings).and_then(|name| files.value(&name));
    let port = value(&["PORT"]);
    let by_port = [("5432", DatabaseEngine::Postgres), ("3306", DatabaseEngine::Mysql)].into_iter();
    let engine = (value(&["CONNECTION", "TYPE", "DIALECT", "ENGINE"])
        .and_then(DatabaseEngine::from_name))
    .or_else(|| DatabaseEngine::from_name(stem.trim_end_matches('_')))
    .or_else(|| by_port.filter(|it| Some(it.0) == port).map(|it| it.1).next())?;
    let info = engine.info();
    let database = value(&["DATABASE", "DB", "NAME"]).unwrap_or("");
    let address_parts = address_parts(host, port.unwrap_or(info.port), database);
    let user = value(&["USER", "USERNAME"]).unwrap_or(info.default_user);
    if host.contains(['@', '/']) {
        return None;
    }
    Some(Database::of_parts(engine, address_parts, user, part(&["PASSWORD", "PASS"])))
}

fn address_parts(host: &str, port: &str, name: &str) -> [String; 3] {
    let is_here = ["localhost", "0.0.0.0", "[::1]"].contains(&host);
    [if is_here { LOOPBACK } else { host }, port, name].map(String::from)
}

fn engine_of(service: &Service, files: &EnvFiles) -> Option<DatabaseEngine> {
    let image = files.interpolated(&service.image);
    DatabaseEngine::from_name(image.rsplit('/').next()?.split([':', '@']).next()?)
}

fn published_port(service: &Service, engine: DatabaseEngine, files: &EnvFiles) -> Option<String> {
    service.ports.iter().rev().find_map(|mapping| {
        let mapping = files.interpolated(mapping);
        let mut parts = mapping.trim_end_matches("/tcp").rsplit(':');
        parts.next().filter(|target| *target == engine.info().port)?;
        Some(parts.next()?.parse::<u16>().ok()?.to_string())
    })
}

fn from_compose(
    root: &Path,
    name: &str,
    service: &Service,
    (engine, port): (DatabaseEngine, String),
    files: &EnvFiles,
) -> Database {
    let info = engine.info();
    let [users, passwords, names] = info.image_variables;
    let written = |names: &[&str]| names.iter().find_map(|name| service.environment.get(*name));
    // This finds one of the names in the service's `env_file`s, and gives the variable, its value
    // and its file.
    let listed = |names: &[&str]| {
        service.env_files.iter().rev().find_map(|file| {
            let mut variables = Dotenv::read(&root.join(file)).ok()?.variables;
            names.iter().find_map(|name| variables.remove_entry(*name)).map(|it| (it, file.clone()))
        })
    };
    let value = |names| {
        written(names).map(|text| files.interpolated(text)).or_else(|| Some(listed(names)?.0.1))
    };
    let (password, values_file) = match (written(passwords), listed(passwords)) {
        (Some(text), _) => match text.strip_prefix('$').map(reference_at) {
            Some((variable, _, "")) if files.value(variable).is_some() => {
                (Some(variable.into()), files.0[variable].values_file().map(String::from))
            }
            // The password stands in the compose file, which an entry cannot refer to, so the user
            // has to set a new variable.
            _ => (Some(variable_name(name, "password")), None),
        },
        (None, Some(((variable, _), file))) => (Some(variable), Some(file)),
        (None, None) => (None, None),
    };
    let user = value(users).unwrap_or(info.default_user.into());
    let address_parts = address_parts(LOOPBACK, &port, &value(names).unwrap_or_default());
    Database {
        values_file,
        label: name.into(),
        reason: format!("{} runs {} as `{name}`", service.file, info.title),
        ..Database::of_parts(engine, address_parts, &user, password)
    }
}
