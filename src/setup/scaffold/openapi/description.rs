//! Reads an OpenAPI description from a file or an address, and refuses what FastMCP cannot serve.

use std::path::Path;
use std::time::Duration;

use http_body_util::{BodyExt, Limited};
use serde_json::{Value, json};
use url::Url;

use crate::Diagnostic;
use crate::harness::read_text;
use crate::setup::yaml;
use crate::util::json::{items, members};
use crate::util::net;

const MOST_BYTES: usize = 64 << 20;
const FETCH_TIMEOUT: Duration = Duration::from_secs(60);
const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

pub struct Description {
    pub document: Value,
    /// The address that the description was fetched from. A relative server address is resolved
    /// against it.
    pub address: Option<Url>,
}

impl Description {
    pub async fn read(source: &str) -> Result<Self, Diagnostic> {
        let address = Url::parse(source).ok().filter(is_http);
        // Messages name only the origin and the path, since the rest of an address may hold a
        // password or a key.
        let name = address.as_ref().map_or(source.into(), |url| {
            format!("{}{}", url.origin().ascii_serialization(), url.path())
        });
        let unread = |why: Diagnostic| why.within(format!("{name} could not be read"));
        let (text, address) = match address {
            Some(url) => fetch(url).await.map(|(text, url)| (text, Some(url))).map_err(unread)?,
            None => {
                let text = read_text(Path::new(source));
                (text.map_err(|error| unread(Diagnostic::new(error.to_string())))?, None)
            }
        };
        let unusable = |why: Diagnostic| why.within(format!("{name} cannot be used"));
        let document = parse(&text).and_then(check).map_err(unusable)?;
        let mut description = Self { document, address };
        description.resolve_servers();
        Ok(description)
    }

    /// Writes whole addresses into the description, if a path or an operation has `servers` of its
    /// own. The toolkit reads those, and does not know where the description came from.
    fn resolve_servers(&mut self) {
        let mut pointers = Vec::new();
        for (path, item) in members(&self.document["paths"]) {
            let path = format!("/paths/{}", path.replace('~', "~0").replace('/', "~1"));
            let methods = METHODS.iter().filter(|method| item.get(**method).is_some());
            pointers.extend(methods.map(|method| format!("{path}/{method}/servers")));
            pointers.push(format!("{path}/servers"));
        }
        pointers.retain(|pointer| self.document.pointer(pointer).is_some());
        if pointers.is_empty() {
            return;
        }
        for pointer in &pointers {
            let address = self.document.pointer(pointer).and_then(|it| self.first_address(it));
            if let (Some(address), Some(servers)) = (address, self.document.pointer_mut(pointer)) {
                *servers = json!([{"url": address}]);
            }
        }
        if let Some(address) = self.server() {
            self.document["servers"] = json!([{"url": address}]);
        }
    }

    pub fn operations(&self) -> impl Iterator<Item = &Value> {
        operations(&self.document)
    }

    /// Gives the API's main address. That is the one for the whole description, or the first
    /// operation's if every operation has its own.
    pub fn server(&self) -> Option<String> {
        let mut own = Vec::new();
        for (_, item) in members(&self.document["paths"]) {
            for operation in METHODS.iter().filter_map(|method| item.get(method)) {
                let of_path = || self.first_address(&item["servers"]);
                own.push(self.first_address(&operation["servers"]).or_else(of_path));
            }
        }
        let of_first = if own.contains(&None) { None } else { own.into_iter().flatten().next() };
        let servers = &self.document["servers"];
        if items(servers).next().is_some() {
            return self.first_address(servers).or(of_first);
        }
        of_first.or_else(|| self.first_address(&json!([{"url": "/"}])))
    }

    /// Gives the address of the first of `servers` that has a usable one, with the defaults of its
    /// variables filled in.
    fn first_address(&self, servers: &Value) -> Option<String> {
        let address = |server: &Value| {
            let mut text = server["url"].as_str()?.to_owned();
            for (name, variable) in members(&server["variables"]) {
                text = text.replace(&format!("{{{name}}}"), &plain(&variable["default"]));
            }
            let mut url = Url::options().base_url(self.address.as_ref()).parse(&text).ok()?;
            url.set_username("").and(url.set_password(None)).ok()?;
            url.set_query(None);
            if !is_http(&url) || text.contains('{') {
                return None;
            }
            Some(url.as_str().trim_end_matches('/').into())
        };
        items(servers).find_map(address)
    }
}

fn is_http(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

/// Gives the text, and the address that redirects led to.
async fn fetch(url: Url) -> Result<(String, Url), Diagnostic> {
    let response = net::client()?.get(url).timeout(FETCH_TIMEOUT).send().await;
    let response = response
        .map_err(|error| Diagnostic::new("it did not answer").caused_by(&error.without_url()))?;
    if !response.status().is_success() {
        return Err(Diagnostic::new(format!("it answered HTTP {}", response.status()))
            .hint("check the address; if it needs a login, download the file and name that"));
    }
    let url = response.url().clone();
    let body = Limited::new(reqwest::Body::from(response), MOST_BYTES).collect().await;
    let body = body.map_err(|_| Diagnostic::new("it broke off, or is larger than 64 MiB"))?;
    Ok((encoding_rs::UTF_8.decode(&body.to_bytes()).0.into_owned(), url))
}

/// YAML is turned into JSON here, because Python's YAML reader would not keep `NO` and dates as text.
fn parse(text: &str) -> Result<Value, Diagnostic> {
    match (text.trim_start().chars().next(), serde_json::from_str(text)) {
        (_, Ok(document)) => Ok(document),
        (Some('<'), _) => Err(Diagnostic::new("it is a web page, or XML")
            .hint("name the JSON or YAML file that the page shows, often /openapi.json")),
        (Some('{'), Err(error)) => Err(Diagnostic::new("it is not valid JSON").cause(error)),
        _ => match yaml::documents(text) {
            Ok(documents) => Ok(documents.into_iter().next().unwrap_or_default()),
            // The library's own message for this is addressed to programmers.
            Err(serde_saphyr::Error::DuplicateMappingKey { location, .. }) => {
                Err(Diagnostic::new(format!("line {} repeats a key", location.line())))
            }
            Err(error) => Err(Diagnostic::new("it is neither JSON nor YAML").cause(error)),
        },
    }
}

/// Gives a value as text. YAML may have taken it for a number, as with `version: 1.5`.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), String::from)
}

fn check(mut document: Value) -> Result<Value, Diagnostic> {
    if document.get("swagger").is_some() {
        return Err(Diagnostic::new("it is Swagger 2, and OpenAPI 3.0 or 3.1 is needed")
            .hint("convert it: npx swagger2openapi FILE -o openapi.json"));
    }
    let version = document.get("openapi").map(plain).ok_or_else(|| {
        Diagnostic::new("it is not an OpenAPI description: it has no `openapi` version")
    })?;
    // FastMCP knows only some patch releases. All patches of a minor release have one format, so
    // the first is named.
    document["openapi"] = match version.split('.').collect::<Vec<_>>()[..] {
        ["3", minor @ ("0" | "1"), ..] => format!("3.{minor}.0").into(),
        _ => return Err(Diagnostic::new(format!("it is OpenAPI {version:.20}, not 3.0 or 3.1"))),
    };
    if let Some(reference) = outside_reference(&document) {
        return Err(Diagnostic::new(format!("it refers to another file, {reference:.200}"))
            .hint("make one file of them: npx @redocly/cli bundle FILE -o openapi.json"));
    }
    if operations(&document).next().is_none() {
        return Err(Diagnostic::new("it has no operation under `paths`"));
    }
    if let Some(version) = document.pointer_mut("/info/version") {
        *version = plain(version).into();
    }
    spell_out_boolean_schemas(&mut document, false);
    Ok(document)
}

/// Replaces the schemas `true` and `false` with objects that mean the same. OpenAPI 3.1 allows them
/// for any schema, but FastMCP only in `additionalProperties`. With `holds_schemas`, every member
/// of `value` is a schema.
fn spell_out_boolean_schemas(value: &mut Value, holds_schemas: bool) {
    const KEYWORDS: [&str; 5] =
        ["schema", "items", "contains", "unevaluatedItems", "unevaluatedProperties"];
    for item in value.as_array_mut().into_iter().flatten() {
        spell_out_boolean_schemas(item, false);
    }
    for (key, member) in value.as_object_mut().into_iter().flatten() {
        match member.as_bool() {
            Some(allows) if holds_schemas || KEYWORDS.contains(&key.as_str()) => {
                *member = if allows { json!({}) } else { json!({"not": {}}) };
            }
            _ if holds_schemas => spell_out_boolean_schemas(member, false),
            // Examples and defaults are data, and stay as they are. But under `responses`,
            // `default` is a response.
            _ if is_data(key) || key == "default" && member.get("content").is_none() => {}
            _ => spell_out_boolean_schemas(member, key == "properties"),
        }
    }
}

fn is_data(key: &str) -> bool {
    key.starts_with("x-") || key.starts_with("example")
}

fn operations(document: &Value) -> impl Iterator<Item = &Value> {
    members(&document["paths"]).flat_map(|(_, path)| METHODS.iter().filter_map(|it| path.get(it)))
}

fn outside_reference(value: &Value) -> Option<&str> {
    let own = value["$ref"].as_str().filter(|reference| !reference.starts_with('#'));
    let inner = members(value).filter(|(key, _)| !is_data(key)).map(|(_, member)| member);
    own.or_else(|| inner.chain(items(value)).find_map(outside_reference))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn yaml_is_read_as_people_write_it() {
        let text = "openapi: 3.0\ninfo: {title: A, version: 1.5}\nx-ok: &ok {description: NO, a: 1}\n\
                    paths:\n  /a:\n    get:\n      responses:\n        200: {<<: *ok, a: 2024-01-02}\n";
        let document = parse(text).and_then(check).unwrap();
        assert_eq!([&document["openapi"], &document["info"]["version"]], ["3.0.0", "1.5"]);
        let response = &document["paths"]["/a"]["get"]["responses"]["200"];
        assert_eq!(*response, json!({"description": "NO", "a": "2024-01-02"}));
    }

    #[test]
    fn boolean_schemas_are_spelled_out_and_data_is_not() {
        let data = json!({"items": true});
        let mut schema = json!({"properties": {"a": true}, "items": false, "default": data});
        spell_out_boolean_schemas(&mut schema, false);
        assert_eq!(schema, json!({"properties": {"a": {}}, "items": {"not": {}}, "default": data}));
    }

    #[test]
    fn a_server_is_absolute_or_relative_to_where_the_description_was() {
        let fetched = "https://me:pw@host/docs/api.json?key=1";
        let variables = json!({"url": "http://h:{port}/", "variables": {"port": {"default": 81}}});
        for (servers, address, meant) in [
            (json!([variables]), None, Some("http://h:81")),
            (json!([{"url": "/v1"}, {"url": "https://b/v2"}]), None, Some("https://b/v2")),
            (json!([{"url": "/v1"}]), Some(fetched), Some("https://host/v1")),
            (json!([{"url": "v1"}]), Some(fetched), Some("https://host/docs/v1")),
            (Value::Null, Some(fetched), Some("https://host")),
            (json!([{"url": "https://{tenant}.host"}]), None, None),
            (json!([]), None, None),
        ] {
            let address = address.map(|address| address.parse().unwrap());
            let description = Description { document: json!({"servers": servers}), address };
            assert_eq!(description.server().as_deref(), meant, "{servers}");
        }
    }
}
