//! Finding the URIs that a result names, and replacing some of them.

use std::sync::LazyLock;

use memchr::memmem::Finder;

use crate::mcp::{Json, Object};

static URI_KEY: LazyLock<Finder<'_>> = LazyLock::new(|| Finder::new(r#""uri""#));

pub struct ResourceLink<'a> {
    pub uri: &'a str,
    /// This is true if the resource's content comes with the link.
    pub is_embedded: bool,
}

/// Calls `replace` for each link in `result`, and uses any URI that it returns. Whatever does not
/// change keeps its bytes.
pub fn replace(result: &mut Object, replace: impl Fn(ResourceLink<'_>) -> Option<String>) {
    for member in ["content", "messages", "contents"] {
        let part = result.get(member).filter(|part| URI_KEY.find(part.bytes()).is_some());
        let Some(mut items) = part.and_then(Json::items) else { continue };
        let mut has_changed = false;
        for item in &mut items {
            // A prompt's message holds its block in `content`.
            let replaced = match item.get("content") {
                Some(block) => in_block(&block, &replace).and_then(|it| with(item, "content", it)),
                None => in_block(item, &replace),
            };
            if let Some(replaced) = replaced {
                *item = replaced;
                has_changed = true;
            }
        }
        if has_changed {
            result.set(member, Json::array(items));
        }
    }
}

fn in_block(block: &Json, replace: &impl Fn(ResourceLink<'_>) -> Option<String>) -> Option<Json> {
    let relinked = |holder: &Json, is_embedded| {
        let uri = replace(ResourceLink { uri: &holder.get("uri")?.as_str()?, is_embedded })?;
        with(holder, "uri", Json::from(&*uri))
    };
    match block.get("resource") {
        Some(resource) => with(block, "resource", relinked(&resource, true)?),
        None => relinked(block, false),
    }
}

fn with(object: &Json, key: &'static str, value: Json) -> Option<Json> {
    Some(object.object()?.with(key, value).into())
}
