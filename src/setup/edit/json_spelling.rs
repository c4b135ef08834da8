//! Copying a member of a JSON object, with its comments, from an earlier version of its file.
//!
//! The syntax tree can insert only plain values. So a placeholder is inserted, which settles the
//! commas and the indentation, and its text is then replaced.

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstObjectProp};

/// Gives the text of the whole file of `object`, with the `original` member in place of the one of
/// that name. The tree of `object` is left half changed, so the caller must discard it.
pub fn with_original_spelling(object: &CstObject, original: &CstObjectProp) -> Option<String> {
    let name = original.decoded_name()?;
    object.get(&name)?.remove();
    // Removing a member leaves the comments above it in the file. They now move with the member.
    let before = trivia_before(original);
    for comment in before.iter().filter(|node| node.is_comment()) {
        let is_same = |node: &CstNode| node.to_string() == comment.to_string();
        if let Some(left_behind) = comments_on_own_lines(object).into_iter().find(is_same) {
            left_behind.remove();
        }
    }

    let placeholder = object.insert(original_index(object, original), &name, CstInputValue::Null);
    let before: String = before.iter().map(ToString::to_string).collect();
    let mut replacement = format!("{}{original}", before.trim_start());
    let start = offset_of(placeholder.clone().into());
    let mut end = start + placeholder.to_string().len();
    if placeholder.next_sibling().is_some_and(|node| node.is_comma()) {
        replacement.push(',');
        end += 1;
    }
    for comment in rest_of_line(original).iter().filter(|node| node.is_comment()) {
        replacement += &format!(" {comment}");
    }
    let mut text = object.root_node()?.to_string();
    // The tree inserts a first member ahead of any comment that follows the opening brace.
    let mut displaced = String::new();
    let rest = rest_of_line(&placeholder);
    if placeholder.property_index() == 0 && rest.iter().any(CstNode::is_comment) {
        displaced.extend(rest.iter().map(ToString::to_string));
    }
    text.replace_range(start..end + displaced.len(), &replacement);
    text.insert_str(offset_of(object.clone().into()) + 1, &displaced);
    Some(text)
}

/// Gives the index after the nearest member that stood before `original` and is still in `object`.
fn original_index(object: &CstObject, original: &CstObjectProp) -> usize {
    let mut earlier =
        std::iter::successors(original.previous_property(), |it| it.previous_property());
    let neighbour = earlier.find_map(|property| object.get(&property.decoded_name()?));
    neighbour.map_or(0, |property| property.property_index() + 1)
}

/// Gives the comments and spaces before a member, but for the rest of the previous member's line.
fn trivia_before(member: &CstObjectProp) -> Vec<CstNode> {
    let mut trivia: Vec<_> = member.previous_siblings().take_while(CstNode::is_trivia).collect();
    trivia.reverse();
    let line_end = trivia.iter().position(CstNode::is_newline).unwrap_or(0);
    trivia.split_off(line_end)
}

/// Gives the comments and spaces that follow a member in its last line.
fn rest_of_line(member: &CstObjectProp) -> Vec<CstNode> {
    let is_in_line = |node: &CstNode| node.is_comma() || node.is_trivia() && !node.is_newline();
    member.next_siblings().take_while(is_in_line).filter(CstNode::is_trivia).collect()
}

fn comments_on_own_lines(object: &CstObject) -> Vec<CstNode> {
    let starts_line = |node: &CstNode| {
        let previous = node.previous_siblings().find(|sibling| !sibling.is_whitespace());
        previous.is_some_and(|sibling| sibling.is_newline())
    };
    object.children().into_iter().filter(|node| node.is_comment() && starts_line(node)).collect()
}

/// Gives the position of a node in the text of its file.
fn offset_of(node: CstNode) -> usize {
    let siblings: usize = node.previous_siblings().map(|it| it.to_string().len()).sum();
    siblings + node.parent().map_or(0, |parent| offset_of(parent.into()))
}
