//! One toolkit's lists with its rules and filters applied. This is the costly step of a merge, so
//! each merge takes over what the last one worked out for the toolkits that have not changed.

use std::sync::Arc;

use super::apps::App;
use super::rules::redefine;
use super::source::ListedToolkit;
use super::terms::CallTerms;
use super::wording::served_listing;
use crate::mcp::listing::Item;

pub(super) struct RuledSource {
    /// The toolkit's spec and lists as they were given.
    pub given: ListedToolkit,
    /// The same lists as clients see them, with the accepted wording, the rules applied and awkward
    /// arguments renamed. Items keep their own names as keys.
    pub shown: ListedToolkit,
    /// One element for each tool of the listing, which is `None` if the tool is filtered out or
    /// denied.
    pub tools: Vec<Option<RuledTool>>,
    /// The toolkit's MCP App, if it has one.
    pub app: Option<Arc<App>>,
}

pub(super) struct RuledTool {
    /// What the tool is called before the prefix is added.
    pub name: Box<str>,
    pub terms: CallTerms,
}

impl RuledSource {
    pub fn new(given: ListedToolkit) -> Self {
        let served = served_listing(&given);
        let mut shown = ListedToolkit { spec: given.spec.clone(), listing: served.clone() };
        let mut tools = Vec::with_capacity(given.listing.tools.len());
        for (position, tool) in served.tools.iter().enumerate() {
            let terms = CallTerms::of(&given.spec, &given.listing.tools[position]);
            if let Some(redefined) = terms.rule.as_ref().and_then(|rule| redefine(tool, rule)) {
                Arc::make_mut(&mut shown.listing).tools[position] = redefined;
            }
            if let Some(names) = &terms.argument_names {
                let item = &mut Arc::make_mut(&mut shown.listing).tools[position];
                let mut definition = item.object();
                names.rename_in(&mut definition);
                *item = Item::unchecked(&tool.key, definition.into());
            }
            if given.exposes(&tool.key) {
                tools.push(Some(RuledTool { name: given.shown_name(&tool.key).into(), terms }));
            } else {
                tools.push(None);
            }
        }
        let app = App::of(&shown).map(Arc::new);
        Self { given, shown, tools, app }
    }

    /// Says whether this was made from the very spec and lists that `source` has.
    pub fn is_of(&self, source: &ListedToolkit) -> bool {
        Arc::ptr_eq(&self.given.spec, &source.spec)
            && Arc::ptr_eq(&self.given.listing, &source.listing)
    }
}
