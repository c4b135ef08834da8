//! Scoring tools for a request in plain words: BM25 over stems, with no network and no model.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};

use crate::catalog::source::ListedToolkit;
use crate::mcp::listing::Item;

/// BM25's usual `k1`, which says how soon the repeats of a word stop counting.
const SATURATION: f32 = 1.2;
/// BM25's usual `b`, which says how much a text's length counts against it.
const LENGTH_PENALTY: f32 = 0.75;

const NAME_WEIGHT: f32 = 2.0;
const ARGUMENT_WEIGHT: f32 = 0.3;
/// Words that begin alike are often related where the stemmer misses it: "finance" and "financial".
const PREFIX_LETTERS: usize = 5;
const PREFIX_WEIGHT: f32 = 0.5;

#[rustfmt::skip]
const STOP_WORDS: &[&str] = &[
    "a", "about", "after", "all", "also", "am", "an", "and", "any", "are", "as", "at", "be",
    "because", "been", "before", "being", "both", "but", "by", "can", "could", "did", "do", "does",
    "doing", "each", "few", "for", "from", "had", "has", "have", "having", "he", "help", "her",
    "here", "hers", "him", "his", "how", "i", "if", "in", "into", "is", "it", "its", "just", "know",
    "let", "like", "looking", "ll", "m", "may", "me", "might", "more", "most", "much", "must", "my",
    "need", "no", "nor", "not", "of", "on", "once", "only", "or", "other", "our", "out", "own",
    "please", "provide", "re", "really", "s", "same", "she", "should", "so", "some", "such", "t",
    "than", "thank", "thanks", "that", "the", "their", "them", "then", "there", "these", "they",
    "this", "those", "through", "to", "too", "us", "ve", "very", "want", "was", "we", "were",
    "what", "when", "where", "which", "while", "who", "whom", "why", "will", "with", "would", "you",
    "your",
];

#[derive(Default)]
pub struct WordIndex {
    /// Each term's position in `postings`.
    terms: HashMap<String, usize>,
    /// For each term, the tools that have it and how much it counts for each.
    postings: Vec<Vec<(u32, f32)>>,
    tools: usize,
}

impl WordIndex {
    /// Indexes `tools`, each of which comes with its toolkit.
    pub fn new<'a>(tools: impl Iterator<Item = (&'a ListedToolkit, &'a Item)>) -> Self {
        let mut index = Self::default();
        // Each word's terms are remembered, since most words recur, and splitting and stemming them
        // is the costly part.
        let mut known: HashMap<String, Vec<usize>> = HashMap::new();
        let mut lengths = Vec::new();
        for (position, (toolkit, tool)) in (0..).zip(tools) {
            let mut length = 0.0;
            visit_texts(toolkit, tool, |text, weight| {
                for run in runs(text) {
                    if !known.contains_key(run) {
                        let ids = terms(run).into_iter().map(|(term, _)| index.term_id(term));
                        known.insert(run.to_owned(), ids.collect());
                    }
                    for &id in &known[run] {
                        length += weight;
                        match index.postings[id].last_mut() {
                            Some((last, count)) if *last == position => *count += weight,
                            _ => index.postings[id].push((position, weight)),
                        }
                    }
                }
            });
            lengths.push(length);
        }
        index.tools = lengths.len();
        let average = lengths.iter().sum::<f32>() / lengths.len().max(1) as f32;
        for postings in &mut index.postings {
            postings.shrink_to_fit();
            for (position, count) in postings {
                let length = lengths[*position as usize] / average;
                *count /= *count + SATURATION * (1.0 - LENGTH_PENALTY + LENGTH_PENALTY * length);
            }
        }
        index
    }

    fn term_id(&mut self, term: String) -> usize {
        *self.terms.entry(term).or_insert_with(|| {
            self.postings.push(Vec::new());
            self.postings.len() - 1
        })
    }

    /// Returns each tool's score, which is zero if it shares no term with `query`.
    pub fn scores(&self, query: &str) -> Vec<f32> {
        let mut terms = terms(query);
        terms.sort_by(|a, b| a.0.cmp(&b.0));
        terms.dedup_by(|a, b| a.0 == b.0);

        let mut scores = vec![0.0; self.tools];
        for (term, weight) in terms {
            let postings = self.terms.get(&term).map_or(&[][..], |id| &self.postings[*id]);
            let holders = postings.len() as f32;
            let rarity = (1.0 + (self.tools as f32 - holders + 0.5) / (holders + 0.5)).ln();
            for (position, share) in postings {
                scores[*position as usize] += weight * rarity * share;
            }
        }
        scores
    }
}

/// Calls `visit` with each text that a tool is found by, and the weight of that text.
fn visit_texts(toolkit: &ListedToolkit, tool: &Item, mut visit: impl FnMut(&str, f32)) {
    visit(toolkit.shown_name(&tool.key), NAME_WEIGHT);
    visit(&toolkit.spec.name, 1.0);
    let tool = tool.object();
    for member in ["title", "description"] {
        visit(&tool.str(member).unwrap_or_default(), 1.0);
    }
    let arguments = tool.object("inputSchema").and_then(|schema| schema.object("properties"));
    for (name, schema) in arguments.unwrap_or_default().iter() {
        visit(&name, ARGUMENT_WEIGHT);
        let schema = schema.object().unwrap_or_default();
        visit(&schema.str("description").unwrap_or_default(), ARGUMENT_WEIGHT);
    }
}

/// Returns the terms of a text, each with its weight in a query.
fn terms(text: &str) -> Vec<(String, f32)> {
    static STOP: LazyLock<HashSet<&str>> = LazyLock::new(|| STOP_WORDS.iter().copied().collect());
    let stemmer = Stemmer::create(Algorithm::English);
    let mut terms = Vec::new();
    for word in words(text).into_iter().filter(|word| !STOP.contains(word.as_str())) {
        terms.push((stemmer.stem(&word).into_owned(), 1.0));
        terms.push((word.chars().take(PREFIX_LETTERS).chain(['*']).collect(), PREFIX_WEIGHT));
    }
    terms
}

/// Returns the unbroken runs of letters and digits in a text.
fn runs(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric()).filter(|run| !run.is_empty())
}

/// Says whether the character's script is written without spaces, as Thai, Japanese and Chinese
/// are.
fn unspaced(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{3040}'..='\u{9fff}')
}

/// Splits a run where a camel-case word begins, and where digits or another script begin.
fn parts(run: &[char]) -> impl Iterator<Item = &[char]> {
    let breaks_before = |at: usize| {
        let before = run[at - 1];
        let here = run[at];
        let ends_acronym =
            run.get(at + 1).is_some_and(|next| next.is_lowercase()) && at + 2 < run.len();
        unspaced(before) != unspaced(here)
            || before.is_numeric() != here.is_numeric()
            || here.is_uppercase() && (before.is_lowercase() || ends_acronym)
    };
    let ends = (1..=run.len()).filter(move |at| *at == run.len() || breaks_before(*at));
    ends.scan(0, |start, end| Some(&run[std::mem::replace(start, end)..end]))
}

fn lower(part: &[char]) -> String {
    part.iter().collect::<String>().to_lowercase()
}

/// Writes an identifier as a person would: `getHTTPStatus` gives "get http status".
pub fn spaced(identifier: &str) -> String {
    let split = |run: &str| Vec::from_iter(parts(&Vec::from_iter(run.chars())).map(lower));
    runs(identifier).flat_map(split).collect::<Vec<_>>().join(" ")
}

/// Returns a text's words in lower case, with camel-case identifiers split. Scripts that are
/// written without spaces give overlapping pairs of characters.
fn words(text: &str) -> Vec<String> {
    let mut words = Vec::new();
    for run in runs(text) {
        let run: Vec<char> = run.chars().collect();
        for part in parts(&run) {
            match part {
                [first, _, ..] if unspaced(*first) => words.extend(part.windows(2).map(lower)),
                _ => words.push(lower(part)),
            }
        }
        if parts(&run).nth(1).is_some() {
            // The whole run is a word too, so that "github" finds "GitHub".
            words.push(lower(&run));
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::{spaced, words};

    #[test]
    fn identifiers_and_unspaced_scripts_are_split() {
        assert_eq!(words("getHTTPStatus_now"), ["get", "http", "status", "gethttpstatus", "now"]);
        assert_eq!(spaced("getHTTPStatus_now"), "get http status now");
        assert_eq!(words("PDFs"), ["pdfs"]);
        assert_eq!(words("搜索网页"), ["搜索", "索网", "网页"]);
    }
}
