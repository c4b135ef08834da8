//! Merging the toolkits' instructions into the one text that a handshake carries.

/// Claude Code keeps only the start of a server's instructions: 2 KB, or 4 KB in later versions.
const KEPT: usize = 2000;
const SUMMARY_HEADING: &str = "Toolkits, whose full instructions follow:";

/// Joins kitbag's `notices` and each toolkit's text under its name. If a client that keeps only the
/// start would lose some toolkit's first sentence, a list of all the first sentences is put before
/// the texts.
pub fn merge(notices: &[&str], toolkits: &[(&str, &str)]) -> String {
    let mut parts: Vec<_> = notices.iter().map(|notice| notice.to_string()).collect();
    parts.extend(toolkits.iter().map(|(name, text)| format!("## {name}\n\n{text}")));
    let merged = parts.join("\n\n");
    match toolkits {
        [_, .., (_, last)] if merged.len() - last.len() + first_sentence(last).len() > KEPT => {
            let used: usize = notices.iter().map(|notice| notice.len() + 2).sum();
            parts.insert(notices.len(), summary(toolkits, KEPT.saturating_sub(used)));
            parts.join("\n\n")
        }
        _ => merged,
    }
}

/// Lists each toolkit's first sentence on a line. The longest lines are shortened until all fit in
/// `room` bytes.
fn summary(toolkits: &[(&str, &str)], room: usize) -> String {
    let line = |(name, text): &(&str, &str)| {
        let words: Vec<_> = first_sentence(text).split_whitespace().collect();
        format!("\n- {name}: {}", words.join(" "))
    };
    let lines: Vec<_> = toolkits.iter().map(line).collect();
    let room = room.saturating_sub(SUMMARY_HEADING.len());
    let fits =
        |longest: &usize| lines.iter().map(|it| it.len().min(*longest)).sum::<usize>() <= room;
    let longest = (0..=room).rev().find(fits).unwrap_or_default();
    let shortened = lines.iter().map(|line| &line[..line.floor_char_boundary(longest)]);
    [SUMMARY_HEADING].into_iter().chain(shortened).collect()
}

fn first_sentence(text: &str) -> &str {
    let marks = text.match_indices(['.', '!', '?', '。']);
    let mut ends = marks.map(|(at, mark)| (at + mark.len(), mark));
    let end =
        ends.find(|(end, mark)| *mark == "。" || text[*end..].starts_with(char::is_whitespace));
    end.map_or(text, |(end, _)| &text[..end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_with_no_end_of_sentence_leaves_room_for_the_others() {
        let endless = "é ".repeat(3000);
        let merged = merge(&["Note."], &[("a", &endless), ("b", "Use v1.2 only. Or else.")]);
        let kept = &merged[..merged.floor_char_boundary(KEPT)];
        assert!(kept.starts_with("Note.") && kept.contains("- a: é é"));
        assert!(kept.contains("- b: Use v1.2 only."));
        assert_eq!(merge(&[], &[("a", "One."), ("b", "Two.")]), "## a\n\nOne.\n\n## b\n\nTwo.");
    }
}
