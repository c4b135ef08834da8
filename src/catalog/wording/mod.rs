//! What is served in place of a definition that has changed and waits for a review: its accepted
//! wording, with its new structure.
//!
//! A definition is built up from what is known to be structure. So a member that kitbag has never
//! heard of counts as wording, and is served only as it was accepted.

mod schema;

use std::sync::Arc;

use super::definition::{RESOURCE_HINTS, skill_definition};
use super::source::ListedToolkit;
use crate::mcp::apps::FLAT_PAGE_KEYS;
use crate::mcp::listing::{Item, Kind, Listing, Mark};
use crate::mcp::parts::Part;
use crate::mcp::{Json, Object};
use crate::util::text::is_name;

/// Each hint of a tool, with the value that asks for more caution. That is also its default.
const CAUTIOUS_HINTS: [(&str, bool); 4] = [
    ("readOnlyHint", false),
    ("destructiveHint", true),
    ("idempotentHint", false),
    ("openWorldHint", true),
];
/// The lists of origins in the `csp` of an app's page, and the permissions that a page can ask for.
const CSP_LISTS: [&str; 4] =
    ["connectDomains", "resourceDomains", "frameDomains", "baseUriDomains"];
const PAGE_PERMISSIONS: [&str; 4] = ["camera", "microphone", "geolocation", "clipboardWrite"];

/// Returns the lists of `source` as clients get them, before any rule is applied.
pub(super) fn served_listing(source: &ListedToolkit) -> Arc<Listing> {
    if source.listing.marks.is_empty() {
        return source.listing.clone();
    }
    let mut served = Listing::clone(&source.listing);
    for kind in Kind::ALL {
        for item in served.items_mut(kind) {
            if let Some(mark) = source.kept(kind.part(), &item.key) {
                *item = served_item(source, kind, item, mark);
            }
        }
    }
    if let Some(mark) = source.kept(Part::Instructions, "") {
        served.instructions =
            Some(with_notice(source, accepted(mark).str("text").as_deref(), mark));
    }
    Arc::new(served)
}

/// Puts the accepted wording into an answer to `prompts/get`, which repeats the prompt's
/// description.
pub fn served_prompt(source: &ListedToolkit, name: &str, mut result: Object) -> Object {
    if let Some(mark) = source.kept(Part::Prompt, name) {
        let description = accepted(mark).str("description").map(String::from);
        result.set("description", &*with_notice(source, description.as_deref(), mark));
    }
    result
}

/// Puts the accepted wording into a skill that the toolkit has just described.
///
/// The toolkit is asked for its skills anew each time, so a skill may differ from the listing. The
/// listing's wording is then served.
pub fn served_skill(source: &ListedToolkit, skill: Object) -> Object {
    let uri = skill.str("uri").unwrap_or_default().into_owned();
    let listed = source.listing.skills.iter().find(|listed| *listed.key == uri);
    let listed = listed.map(|listed| skill_definition(&listed.object()));
    let is_as_listed =
        listed.as_ref().is_some_and(|it| it.is_same_value(&skill_definition(&skill)));
    let mark = match source.kept(Part::Skill, &uri) {
        Some(mark) => mark.clone(),
        None if is_as_listed || !source.keeps_wording() || source.trusts_its_process() => {
            return skill;
        }
        None => Mark { accepted: listed, excused_for: None },
    };

    let mut served = accepted(&mark).with("uri", &*uri);
    let mut frontmatter = served.object("frontmatter").unwrap_or_default();
    copy_names(&skill.object("frontmatter").unwrap_or_default(), &["name"], &mut frontmatter);
    describe(source, &mut frontmatter, &mark);
    served.set("frontmatter", frontmatter);
    if let Some(files) = skill.get("resources").and_then(Json::items) {
        let without_wording = |file: Json| {
            let mut kept = Object::default();
            copy_names(&file.object().unwrap_or_default(), &["uri", "digest", "size"], &mut kept);
            Json::from(kept)
        };
        served.set("resources", Json::array(files.into_iter().map(without_wording)));
    } else {
        copy_names(&skill, &["resources"], &mut served);
    }
    served
}

fn served_item(source: &ListedToolkit, kind: Kind, item: &Item, mark: &Mark) -> Item {
    let new = item.object();
    let mut served = accepted(mark);
    served.set(kind.key(), new.get(kind.key()).cloned().unwrap_or(Json::NULL));
    describe(source, &mut served, mark);
    match kind {
        Kind::Tool => add_structure_of_tool(&new, &mut served, mark.accepted.is_none()),
        Kind::Prompt => add_arguments(&new, &mut served),
        Kind::Resource | Kind::Template => add_structure_of_resource(&new, &mut served),
    }
    // The item is mended again, since a `$ref` may point to a part that was left out as wording.
    let served = Json::from(served);
    Item::new(kind, &served).0.unwrap_or_else(|| Item::unchecked(&item.key, served))
}

fn accepted(mark: &Mark) -> Object {
    mark.accepted.as_ref().and_then(Json::object).unwrap_or_default()
}

fn describe(source: &ListedToolkit, served: &mut Object, mark: &Mark) {
    let description = with_notice(source, served.str("description").as_deref(), mark);
    served.set("description", &*description);
}

/// Returns the accepted text, followed by kitbag's notice that a review is waiting.
fn with_notice(source: &ListedToolkit, accepted: Option<&str>, mark: &Mark) -> String {
    let what = match mark.accepted {
        Some(_) => "This has changed, and keeps its accepted wording",
        None => "This is new, and its wording is left out",
    };
    let toolkit = shell_words::quote(&source.spec.name);
    let notice =
        format!("[kitbag: {what} until the user accepts it with `kitbag review {toolkit}`.]");
    match accepted {
        Some(text) => format!("{text}\n\n{notice}"),
        None => notice,
    }
}

fn add_structure_of_tool(new: &Object, served: &mut Object, is_new: bool) {
    let old = served.clone();
    if let Some(input) = new.get("inputSchema") {
        served.set("inputSchema", schema::reword(input, old.get("inputSchema")).schema);
    }
    // Clients refuse a result that does not fit the output schema, so the schema is served whole or
    // not at all.
    let output = if is_new { None } else { new.get("outputSchema") };
    match output.map(|output| schema::reword(output, old.get("outputSchema"))) {
        Some(output) if output.is_whole => served.set("outputSchema", output.schema),
        _ => {
            served.remove("outputSchema");
        }
    }

    let mut execution = Object::default();
    copy_names(&new.object("execution").unwrap_or_default(), &["taskSupport"], &mut execution);
    set_unless_empty(served, "execution", execution);
    set_unless_empty(served, "annotations", cautious_annotations(new, &old));
    set_unless_empty(served, "_meta", meta_of_tool(new, &old));
}

/// Returns the accepted annotations. A hint on which the new annotations disagree gets its cautious
/// value.
fn cautious_annotations(new: &Object, old: &Object) -> Object {
    let new = new.object("annotations").unwrap_or_default();
    let mut served = old.object("annotations").unwrap_or_default();
    for (hint, cautious) in CAUTIOUS_HINTS {
        if served.get(hint) != new.get(hint) {
            served.set(hint, Json::of(&cautious));
        }
    }
    served
}

/// Returns the accepted `_meta`, with what an MCP App needs of the new one: its page, and who may
/// call the tool.
fn meta_of_tool(new: &Object, old: &Object) -> Object {
    let new = new.object("_meta").unwrap_or_default();
    let mut served = old.object("_meta").unwrap_or_default();
    copy_names(&new, &FLAT_PAGE_KEYS, &mut served);

    let new_ui = new.object("ui").unwrap_or_default();
    let mut ui = served.object("ui").unwrap_or_default();
    copy_names(&new_ui, &["resourceUri"], &mut ui);
    ui.remove("visibility");
    if let Some(mut visibility) = new_ui.get("visibility").and_then(Json::items) {
        visibility.retain(|audience| audience.is("model") || audience.is("app"));
        ui.set("visibility", Json::array(visibility));
    }
    set_unless_empty(&mut served, "ui", ui);
    served
}

fn add_arguments(new: &Object, served: &mut Object) {
    let accepted = served.items("arguments");
    let mut arguments = Vec::new();
    for argument in new.items("arguments").iter().filter_map(Json::object) {
        let name = argument.str("name").unwrap_or_default();
        let is_namesake = |it: &&Json| it.get("name").is_some_and(|other| other.is(&name));
        let known = accepted.iter().find(is_namesake).and_then(Json::object);
        if known.is_some() || is_name(&name) {
            let mut kept = known.unwrap_or_default().with("name", &*name);
            copy_names(&argument, &["required"], &mut kept);
            arguments.push(kept.into());
        }
    }
    if new.has("arguments") {
        served.set("arguments", Json::array(arguments));
    } else {
        served.remove("arguments");
    }
}

fn add_structure_of_resource(new: &Object, served: &mut Object) {
    served.set_if_absent("name", new.get("name").cloned().unwrap_or(Json::NULL));
    copy_names(new, &["mimeType", "size"], served);
    // Mending has checked that these hints hold no free text.
    let hints = new.object("annotations").unwrap_or_default();
    let mut annotations = served.object("annotations").unwrap_or_default();
    for key in RESOURCE_HINTS {
        if let Some(hint) = hints.get(key) {
            annotations.set(key, hint.clone());
        }
    }
    set_unless_empty(served, "annotations", annotations);
    let new_ui = new.meta("ui").and_then(|ui| ui.object()).unwrap_or_default();
    served.edit_meta(|meta| {
        let mut ui = meta.object("ui").unwrap_or_default();
        add_structure_of_page(&new_ui, &mut ui);
        set_unless_empty(meta, "ui", ui);
    });
}

/// Takes over what a client needs to show an app's page. The page itself is never held back, and
/// would break under the policy of an older one.
fn add_structure_of_page(new: &Object, served: &mut Object) {
    copy_names(new, &["domain", "prefersBorder"], served);

    let new_csp = new.object("csp").unwrap_or_default();
    let mut csp = Object::default();
    for key in CSP_LISTS.into_iter().filter(|key| new_csp.has(key)) {
        let mut origins = new_csp.items(key);
        origins.retain(|origin| origin.as_str().is_some_and(|text| is_name(&text)));
        csp.set(key, Json::array(origins));
    }
    set_unless_empty(served, "csp", csp);

    let asked = new.object("permissions").unwrap_or_default();
    let mut permissions = Object::default();
    for key in PAGE_PERMISSIONS.into_iter().filter(|key| asked.object(key).is_some()) {
        permissions.set(key, Json::EMPTY);
    }
    set_unless_empty(served, "permissions", permissions);
}

/// Copies these members from `new` to `served`, and removes those that `new` lacks. A value that
/// could be wording is not copied, so the accepted one stays.
fn copy_names(new: &Object, keys: &[&'static str], served: &mut Object) {
    for key in keys {
        match new.get(key) {
            Some(value) if value.is_object() || value.is_array() => {}
            Some(value) if value.as_str().is_some_and(|text| !is_name(&text)) => {}
            Some(value) => served.set(key, value.clone()),
            None => {
                served.remove(key);
            }
        }
    }
}

fn set_unless_empty(object: &mut Object, key: &'static str, member: Object) {
    if member.is_empty() {
        object.remove(key);
    } else {
        object.set(key, member);
    }
}
