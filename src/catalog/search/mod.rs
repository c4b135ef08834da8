//! Ranking tools for a request: by its words, and with an embedding model by its meaning too.

mod embedder;
mod files;
#[cfg(feature = "model")]
mod model;
#[cfg(feature = "model")]
mod special_tokens;
mod vectors;
mod words;

pub use embedder::{Embedder, Vector, check_support};
pub use files::{HubModel, ModelFiles, external_files};
pub use vectors::{ToolkitVectors, tool_text};
pub use words::WordIndex;

/// The best match by words adds this much to a tool's similarity. `docs/reference/search.md` says
/// how it was chosen.
const WORDS_WEIGHT: f32 = 0.15;
/// Unrelated texts are about this similar. A tool below it is found only by a word.
const UNRELATED: f32 = 0.1;

/// Returns the positions of the tools that match, best first. Both slices have a number for each
/// tool.
pub fn rank(word_scores: &[f32], similarities: Option<&[f32]>) -> Vec<usize> {
    let best = word_scores.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let similarity = |at: usize| similarities.map_or(0.0, |all| all[at]);
    let mut found: Vec<_> = (0..word_scores.len())
        .filter(|at| word_scores[*at] > 0.0 || similarity(*at) > UNRELATED)
        .map(|at| (at, similarity(at) + WORDS_WEIGHT * word_scores[at] / best))
        .collect();
    found.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    found.into_iter().map(|(at, _)| at).collect()
}

#[cfg(test)]
mod tests {
    use super::rank;

    #[test]
    fn words_settle_close_meanings_and_unrelated_tools_are_left_out() {
        let words = [0.0, 8.0, 0.0, 2.0, 0.0];
        assert_eq!(rank(&words, None), [1, 3]);
        assert_eq!(rank(&words, Some(&[0.45, 0.4, 0.7, 0.0, 0.05])), [2, 1, 0, 3]);
        assert_eq!(rank(&[0.0, 0.0], Some(&[0.2, 0.3])), [1, 0]);
    }
}
