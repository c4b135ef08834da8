//! Reads the key `source`, which gives a toolkit a folder from a git repository.

use super::candidate::Candidate;
use super::context::HarnessContext;
use super::expander::Expander;
use crate::Diagnostic;
use crate::harness::Plan;
use crate::harness::folder::ToolkitFolder;
use crate::harness::git_source::{GitAddress, GitSource, shipped, split_login};
use crate::harness::location::toolkit_key;
use crate::harness::settings::json::{Node, Value};

/// Gives a candidate that has a `source` its checkout as its folder, if that has been fetched.
pub fn attach(context: &HarnessContext, candidate: &mut Candidate, plan: &mut Plan) {
    let Some(node) = candidate.source_node() else { return };
    let checkouts = context.checkouts;
    let key = toolkit_key(&candidate.name, &context.root);
    let found = checkouts.find(context.location, &candidate.name, node);
    candidate.source = Some(found.clone());
    let Ok(source) = found else { return };

    // Another kitbag may choose the commit or fetch it, and a running host has to notice.
    plan.inputs.push(checkouts.choice_file(&key, &source));
    plan.inputs.extend(source.commit.as_ref().map(|commit| checkouts.top_of(&source, commit)));
    let Some(top) = &source.checkout else {
        candidate.last_limits = checkouts.last_limits(&key);
        return;
    };
    candidate.folder = ToolkitFolder::open(source.folder_in(top));
    if !context.is_shared
        && let Ok(own) = candidate.toolkit_json()
    {
        checkouts.note_limits(key, own.as_ref().map(shipped::limits));
    }
}

/// Gives the candidate's source, with the variables in its address expanded.
pub fn read(values: &mut Expander, candidate: &Candidate) -> Result<Option<GitSource>, Diagnostic> {
    let (Some(node), Some(source)) = (candidate.source_node(), candidate.source.clone()) else {
        return Ok(None);
    };
    let source = source?;
    // The login is expanded by itself, since a password may hold a `/` or a `#`.
    let mut expand = |text: &str| values.expand(&node.with(Value::Text(text.into())))?.text();
    let own_login = expand(&source.login)?;
    let (mut url, login_in_variable) = split_login(&expand(&source.url)?);
    let login = if own_login.is_empty() { login_in_variable } else { own_login };
    values.sensitive.secret(login.split_once(':').map_or(&*login, |(_, password)| password));

    // The lock is read with no variables. git is given no address before it is checked once more.
    if !values.context.is_shared {
        GitAddress::check_url(&url).map_err(|why| unusable(node, why))?;
    }
    if url.starts_with('.') {
        url = node.origin.base.join(url).display().to_string();
    }
    Ok(Some(GitSource { url, login, ..source }))
}

fn unusable(node: &Node, why: Diagnostic) -> Diagnostic {
    why.within(node.remark("this `source` cannot be used"))
}
