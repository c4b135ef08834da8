//! Finding the items of a list that differ from what was accepted, showing how, and accepting them.
//!
//! Most functions here read a file, and so block. [`warning`] does not.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::accepted::{Accepted, Variant};
use super::cache::Cached;
use super::definition::{definitions, written};
use super::edits::SourceAtStart;
use super::{Difference, ListedToolkit};
use crate::Diagnostic;
use crate::harness::{OnChange, Spec};
use crate::mcp::Json;
use crate::mcp::listing::{Listing, Mark};
use crate::mcp::parts::{ByPart, Part};
use crate::util::dirs::Dirs;
use crate::util::files::digest;
use crate::util::text::is_name;

/// A warning names at most this many tools, and counts the rest.
const NAMED: usize = 5;

/// The changes of one toolkit that wait for a review.
#[derive(Clone, Serialize, Deserialize)]
pub struct ToolkitChanges {
    pub name: String,
    pub held: bool,
    /// Whether clients are served the accepted wording until the review.
    pub kept: bool,
    /// A digest of exactly these definitions. Accepting quotes it, so that nobody accepts what they
    /// have not seen.
    pub digest: String,
    #[serde(flatten)]
    pub difference: Difference,
}

/// The circumstances of a list that a toolkit has just given.
#[derive(Default)]
pub struct NewList {
    /// The client capabilities that the toolkit was told.
    pub capabilities: String,
    /// A digest of the source in the toolkit's folder. Only the list that follows a start has one.
    pub source: Option<String>,
    /// The id of the toolkit's harness. Only the list that follows a start has one.
    pub harness: Option<String>,
    /// The items that have appeared only because of `capabilities`.
    pub for_this_client: ByPart<()>,
    /// The list that the host has served so far. It stands in for the record if that cannot be
    /// written.
    pub served: Option<Arc<Listing>>,
}

impl NewList {
    /// Records the items of `listing` that count as accepted, and marks the rest in it.
    ///
    /// Every item is accepted if the user has edited what the toolkit runs, since the change is
    /// then their own. `start` shows whether they have edited its source.
    pub fn mark(
        &self,
        dirs: &Dirs,
        spec: &Spec,
        listing: &mut Listing,
        start: Option<&SourceAtStart>,
    ) {
        let variant = Variant::new(spec, &self.capabilities);
        let on_change = spec.exposure.on_change;
        let marks = Accepted::edit(dirs, spec, |accepted, is_first| {
            if is_first {
                // The record may have been lost. The cached lists have been served to other clients
                // already, so they count as accepted too.
                for old in Cached::load(dirs, spec).lists {
                    accepted.accept(
                        &Variant::new(spec, &old.capabilities),
                        &old.listing,
                        |_, _| true,
                    );
                }
            }
            if !accepted.has_all_parts {
                add_other_parts(dirs, spec, accepted, &variant, listing);
            }
            if let Some(harness) = &self.harness {
                accepted.note_owner(spec, harness);
            }
            let is_source_edited = self.note_source(accepted, start, on_change);
            let is_entry_edited = accepted.note_declaration(spec) && on_change == OnChange::Keep;
            if is_first || is_source_edited || is_entry_edited || on_change == OnChange::Allow {
                accepted.accept(&variant, listing, |_, _| true);
                return ByPart::default();
            }
            accepted.take_in(&variant, listing, |part, key| self.for_this_client.has(part, key))
        });
        listing.marks = marks.unwrap_or_else(|why| {
            let summary = format!("the definitions of `{}` could not be remembered", spec.name);
            tracing::warn!("{}", why.within(summary));
            self.marks_without_writing(dirs, spec, &variant, listing)
        });
    }

    /// Works out the marks in memory, for when the record cannot be written.
    fn marks_without_writing(
        &self,
        dirs: &Dirs,
        spec: &Spec,
        variant: &Variant,
        listing: &Listing,
    ) -> ByPart<Mark> {
        let mut accepted = Accepted::empty(spec);
        match (Accepted::load(dirs, spec), &self.served) {
            (Some(stored), _) => accepted = stored,
            // With no record, every list would pass for the first and be accepted. So under `hold`,
            // nothing is accepted.
            (None, _) if spec.exposure.on_change == OnChange::Hold => {}
            (None, Some(served)) => accepted.accept_as_served(variant, served),
            (None, None) => return ByPart::default(),
        }
        if !accepted.has_all_parts {
            add_other_parts(dirs, spec, &mut accepted, variant, listing);
        }
        accepted.take_in(variant, listing, |_, _| false)
    }

    /// Records the source as it is at this `start`, and says whether the user has edited it. An
    /// edit of code outside the toolkit's folder counts only under `keep`, as an edit of its entry
    /// does.
    fn note_source(
        &self,
        accepted: &mut Accepted,
        start: Option<&SourceAtStart>,
        on_change: OnChange,
    ) -> bool {
        let last_digest = self.source.clone().and_then(|new| accepted.source.replace(new));
        let Some(start) = start else { return false };
        let (record, edits) = start.compare(accepted.files.as_ref());
        match accepted.files.replace(record) {
            Some(_) => edits.in_folder || (edits.outside && on_change == OnChange::Keep),
            // The record has only a digest of the whole source, which the server's own writes
            // change too.
            None => last_digest.is_some() && last_digest != self.source && !start.has_written(),
        }
    }
}

/// Migrates a record of 0.1.0, which has only tools, by adding the other parts.
///
/// What was served before the upgrade counts as seen, and is taken from the cache. The cache has no
/// skills and may be empty; `listing` fills those gaps.
fn add_other_parts(
    dirs: &Dirs,
    spec: &Spec,
    accepted: &mut Accepted,
    variant: &Variant,
    listing: &Listing,
) {
    let cached = Cached::as_stored(dirs, spec).lists;
    for old in &cached {
        let variant = Variant::new(spec, &old.capabilities);
        accepted.take_in(&variant, &old.listing, |part, _| part != Part::Tool);
    }
    let is_unknown = |part| part == Part::Skill || part != Part::Tool && cached.is_empty();
    accepted.take_in(variant, listing, |part, _| is_unknown(part));
    accepted.has_all_parts = true;
}

/// Says whether a review shows this item. A review leaves out the tools that the settings hide, and
/// what a running process has changed by itself.
fn is_shown(source: &ListedToolkit, part: Part, key: &str) -> bool {
    let is_excused = source.listing.marks.has(part, key) && source.waiting(part, key).is_none();
    !is_excused && (part != Part::Tool || source.exposes(key))
}

/// Returns the items that wait for a review.
fn pending(source: &ListedToolkit) -> impl Iterator<Item = (Part, &str)> {
    let marked = source.listing.marks.iter().map(|(part, key, _)| (part, key));
    marked.filter(|(part, key)| is_shown(source, *part, key))
}

/// Returns the warning that a toolkit has changes to review. Agents read warnings too, so it quotes
/// nothing of the toolkit's but the names of tools.
pub fn warning(source: &ListedToolkit) -> Option<String> {
    let mut names = Vec::new();
    let mut counts = BTreeMap::new();
    for (part, key) in pending(source) {
        if part == Part::Tool && names.len() < NAMED && is_name(key) {
            names.push(format!("`{key:.64}`"));
        } else {
            *counts.entry(part).or_insert(0) += 1;
        }
    }
    let total = names.len() + counts.values().sum::<usize>();
    let (is, it) = match total {
        0 => return None,
        1 if !counts.contains_key(&Part::Instructions) => ("is", "it"),
        _ => ("are", "them"),
    };
    let mut groups = Vec::new();
    if !names.is_empty() {
        groups.push(names.join(", "));
    }
    groups.extend(counts.into_iter().map(|(part, count)| match part {
        Part::Instructions => "its instructions".to_owned(),
        Part::Tool if !names.is_empty() => format!("{count} more"),
        _ if count == 1 => format!("1 {part}"),
        _ => format!("{count} {part}s"),
    }));
    let on_change = source.spec.exposure.on_change;
    let held = if on_change == OnChange::Hold { ", and held" } else { "" };
    let kept = if on_change == OnChange::Keep {
        ", and agents get no new wording until you accept"
    } else {
        ""
    };
    let what = groups.join(" and ");
    let name = shell_words::quote(&source.spec.name);
    Some(format!("{what} {is} changed or new{held}; `kitbag review {name}` shows {it}{kept}"))
}

/// Returns the changes that wait for a review, if there are any.
pub fn show(dirs: &Dirs, source: &ListedToolkit, capabilities: &str) -> Option<ToolkitChanges> {
    let ListedToolkit { spec, listing } = source;
    pending(source).next()?;
    let accepted = Accepted::load(dirs, spec).unwrap_or_else(|| Accepted::empty(spec));
    let mut before = accepted.before(&Variant::new(spec, capabilities), listing);
    let mut after = definitions(listing);
    before.retain(|part, key| is_shown(source, part, key));
    after.retain(|part, key| is_shown(source, part, key));
    let mut difference = Difference::between(&before, &after);
    difference.mask(&spec.secrets);
    if !difference.needs_review() {
        return None;
    }
    Some(ToolkitChanges {
        name: spec.name.clone(),
        held: spec.exposure.on_change == OnChange::Hold,
        kept: source.keeps_wording(),
        digest: digest([Json::of(&after).bytes()]),
        difference,
    })
}

/// Accepts the changes that were shown with `digest`.
pub fn accept(
    dirs: &Dirs,
    source: &ListedToolkit,
    capabilities: &str,
    digest: &str,
) -> Result<(), Diagnostic> {
    let ListedToolkit { spec, listing } = source;
    let refused = format!("the changes of `{}` were not accepted", spec.name);
    if show(dirs, source, capabilities).is_some_and(|now| now.digest != digest) {
        let why = Diagnostic::new(refused).cause("its tools have changed again");
        return Err(why.hint("review them again"));
    }
    let variant = Variant::new(spec, capabilities);
    let was_shown = |part, key: &str| is_shown(source, part, key);
    Accepted::edit(dirs, spec, |accepted, _| accepted.accept(&variant, listing, was_shown))
        .map_err(|why| why.within(refused))
}

/// Returns the items of `listing` of which the user has accepted no version at all.
pub fn new_items(accepted: &Accepted, listing: &Listing) -> ByPart<()> {
    let items = written(listing).into_iter().map(|(part, key, _)| (part, key, ()));
    items.filter(|(part, key, ())| accepted.is_new(*part, key)).collect()
}

/// Compares the lists of a toolkit's `new` version with those of the `old` one, as the user
/// accepted them.
pub fn of_update(
    dirs: &Dirs,
    (spec, old): (&Spec, &Listing),
    new: &Listing,
    capabilities: &str,
) -> Difference {
    let before = match Accepted::load(dirs, spec) {
        Some(accepted) => accepted.before(&Variant::new(spec, capabilities), old),
        None => definitions(old),
    };
    Difference::between(&before, &definitions(new))
}
