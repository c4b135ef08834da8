//! What a client's rules say of one server, and which of them kitbag's `excludeTools` and `tools`
//! can replace.

use serde_json::{Map, Value, json};

use crate::setup::clients::interface::ClientApp;
use crate::setup::clients::interface::rule::{ClientRule, Decision, ListedTool, as_glob, matcher};
use crate::setup::clients::interface::section::SettingsLevel;

/// In search mode, every tool is called through these.
pub const CALL_TOOLS: [&str; 2] = ["kitbag__call", "kitbag__call_readonly"];

pub struct ServerRules<'a> {
    pub client: &'static ClientApp,
    /// The name of kitbag's entry in the client.
    pub kitbag: &'a str,
    pub server: &'a str,
    /// The server's tools. The list is empty when the server has not been started.
    pub tools: &'a [ListedTool],
    /// The rules, in rising precedence.
    pub rules: Vec<ClientRule>,
}

impl ServerRules<'_> {
    /// Gives the server's denied tools, as globs for `excludeTools`.
    pub fn denied(&self) -> Vec<String> {
        let mut denied: Vec<String> = Vec::new();
        let globs = (0..self.rules.len()).filter_map(|index| self.exclusion(index));
        for glob in globs.map(as_glob) {
            if !denied.contains(&glob) {
                denied.push(glob);
            }
        }
        let matchers: Vec<_> = denied.iter().filter_map(|glob| matcher(glob)).collect();
        for ListedTool { own, .. } in self.tools {
            let name = self.client.tool_name(self.server, own);
            let matching = self.rules.iter().rev().filter(|rule| rule.matches(&name));
            let mut deciding =
                matching.skip_while(|it| it.is_conditional && it.decision == Decision::Deny);
            let is_covered = denied.contains(own) || matchers.iter().any(|it| it.is_match(own));
            if !is_covered && deciding.next().is_some_and(|rule| self.is_exclusion(rule)) {
                denied.push(globset::escape(own));
            }
        }
        denied
    }

    /// Gives globs of the server's own names for the tools that any rule denies or asks about.
    pub fn limited(&self) -> Vec<String> {
        let mut globs = self.denied();
        for rule in &self.rules {
            let is_excluded = self.is_exclusion(rule) && !self.tools.is_empty();
            if rule.decision != Decision::Allow && !is_excluded && !self.covers_kitbag(rule) {
                globs.extend(self.own_pattern(rule).map(as_glob));
            }
        }
        globs
    }

    /// Gives globs of the server's own names in the rules with this decision, whatever their
    /// conditions and exceptions. A rule that covers all of kitbag's tools holds as it is, and is
    /// left out.
    pub fn globs_with(&self, decision: Decision) -> Vec<String> {
        let rules =
            self.rules.iter().filter(|it| it.decision == decision && !self.covers_kitbag(it));
        rules.filter_map(|rule| self.own_pattern(rule)).map(as_glob).collect()
    }

    /// Gives the denials that have no condition, and to which no later rule makes an exception.
    pub fn outright_denials(&self) -> impl Iterator<Item = &ClientRule> {
        let is_outright = |(index, rule): &(usize, &ClientRule)| {
            let is_exception = |later: &ClientRule| {
                later.decision != Decision::Deny
                    && (rule.matches(&later.pattern) || later.matches(&rule.pattern))
            };
            self.is_exclusion(rule) && !self.rules[index + 1..].iter().any(is_exception)
        };
        self.rules.iter().enumerate().filter(is_outright).map(|(_, rule)| rule)
    }

    /// Tells whether the rule may match some of kitbag's tools, though not those that call the
    /// others.
    pub fn names_some_of_kitbag(&self, rule: &ClientRule) -> bool {
        rule.may_match_from(&self.client.tool_name(self.kitbag, "")) && !self.covers_kitbag(rule)
    }

    /// Gives the decision of the unconditional rules about a tool, by the server's own name for it.
    pub fn decision(&self, tool: &str) -> Option<Decision> {
        let name = self.client.tool_name(self.server, tool);
        let rule = self.rules.iter().rfind(|rule| !rule.is_conditional && rule.matches(&name));
        rule.map(|rule| rule.decision)
    }

    /// Gives the server's ask rules, with the exceptions to them, as the `tools` of a toolkit's
    /// entry.
    pub fn policies(&self) -> Map<String, Value> {
        let mut carried: Vec<(&ClientRule, &str)> = Vec::new();
        for rule in self.rules.iter().filter(|rule| self.is_portable(rule)) {
            let is_exception = |(ask, glob): &(&ClientRule, &str)| {
                glob.contains(['*', '?'])
                    && ask.matches(&rule.pattern)
                    && [ask.place.level, Some(SettingsLevel::User)].contains(&rule.place.level)
            };
            if rule.decision == Decision::Ask || carried.iter().any(is_exception) {
                carried.extend(self.own_pattern(rule).map(|pattern| (rule, pattern)));
            }
        }
        let mut policies = Map::new();
        for (rule, pattern) in carried.into_iter().rev() {
            let policy = if rule.decision == Decision::Ask { "ask" } else { "allow" };
            policies.entry(as_glob(pattern)).or_insert(json!({"policy": policy}));
        }
        policies
    }

    /// Gives kitbag's names for the tools that kitbag asks about, and that the client need not ask
    /// about too.
    pub fn asked_by_kitbag(&self) -> impl Iterator<Item = &str> {
        let is_enough =
            |rule: &ClientRule| rule.decision == Decision::Allow || self.is_taken_over(rule);
        let asked =
            self.tools.iter().filter(move |it| it.asks && self.deciding(it).is_none_or(is_enough));
        asked.filter_map(|tool| tool.exposed.as_deref())
    }

    /// Gives the client's ask rules that kitbag's own rules now replace.
    pub fn taken_over(&self) -> impl Iterator<Item = &ClientRule> {
        self.rules.iter().filter(|rule| self.is_taken_over(rule))
    }

    /// Gives the denials and ask rules that only the client can enforce, and which an indirect call
    /// would miss.
    pub fn restrictions(&self) -> impl Iterator<Item = &ClientRule> {
        self.remaining().filter(|rule| rule.decision != Decision::Allow)
    }

    /// Gives the rules that concern the server, and that neither `excludeTools` nor `tools`
    /// replaces.
    pub fn remaining(&self) -> impl Iterator<Item = &ClientRule> {
        let rules = self.rules.iter().enumerate();
        rules
            .filter(|(index, rule)| self.concerns(rule) && self.exclusion(*index).is_none())
            .map(|it| it.1)
            .filter(|rule| !self.is_taken_over(rule))
    }

    /// Tells whether a `policy` of kitbag's can say the same as the rule. An administrator's rule
    /// is not the user's to move.
    fn is_portable(&self, rule: &ClientRule) -> bool {
        rule.decision != Decision::Deny
            && !rule.is_conditional
            && rule.place.level.is_some()
            && !self.covers_kitbag(rule)
    }

    fn is_taken_over(&self, rule: &ClientRule) -> bool {
        let has_exception = |tool: &ListedTool| {
            let deciding = self.deciding(tool);
            deciding.is_some_and(|it| it.decision == Decision::Allow && !it.is_conditional)
        };
        rule.decision == Decision::Ask
            && self.is_portable(rule)
            && self.matching(rule).any(|tool| tool.asks)
            && self.matching(rule).all(|it| it.asks || it.exposed.is_none() || has_exception(it))
    }

    fn deciding(&self, tool: &ListedTool) -> Option<&ClientRule> {
        let name = self.client.tool_name(self.server, &tool.own);
        self.rules.iter().rfind(|rule| rule.matches(&name))
    }

    /// Gives the glob for `excludeTools` that can replace the whole rule at `index`. There is one
    /// only for a denial to which no later rule can make an exception.
    fn exclusion(&self, index: usize) -> Option<&str> {
        let rule = &self.rules[index];
        let pattern = self.own_pattern(rule)?;
        let is_exception =
            |later: &ClientRule| later.decision != Decision::Deny && self.concerns(later);
        if !self.is_exclusion(rule) || self.rules[index + 1..].iter().any(is_exception) {
            return None;
        }
        Some(pattern)
    }

    /// Tells whether the rule is a denial that kitbag should enforce. One that covers all of
    /// kitbag's tools holds as it is, and should not reach other clients.
    fn is_exclusion(&self, rule: &ClientRule) -> bool {
        rule.decision == Decision::Deny && !rule.is_conditional && !self.covers_kitbag(rule)
    }

    pub(super) fn covers_kitbag(&self, rule: &ClientRule) -> bool {
        rule.matches(&self.client.tool_name(self.kitbag, CALL_TOOLS[0]))
    }

    pub(super) fn concerns(&self, rule: &ClientRule) -> bool {
        self.own_pattern(rule).is_some() || self.matching(rule).next().is_some()
    }

    fn matching(&self, rule: &ClientRule) -> impl Iterator<Item = &ListedTool> {
        self.tools
            .iter()
            .filter(move |it| rule.matches(&self.client.tool_name(self.server, &it.own)))
    }

    /// Gives the rule as a glob of the server's own tool names, where it can be written so.
    pub(super) fn own_pattern<'r>(&self, rule: &'r ClientRule) -> Option<&'r str> {
        let start = self.client.tool_name(self.server, "");
        if let Some(own) = rule.pattern.strip_prefix(&start)
            && !own.is_empty()
        {
            return Some(own);
        }
        let covers_all = rule.pattern.strip_suffix('*').is_some_and(|head| start.starts_with(head));
        if covers_all { Some("*") } else { None }
    }

    /// Gives the rule's tools under kitbag's names. `prefix` starts most of those, as in `notes__`.
    pub(super) fn new_names(&self, rule: &ClientRule, prefix: Option<&str>) -> Vec<String> {
        let is_matched = self.matching(rule).next().is_some();
        let own = self.own_pattern(rule).filter(|own| {
            if own.contains(['*', '?']) { rule.place.takes_globs } else { !is_matched }
        });
        let glob = prefix.zip(own).map(|(prefix, own)| format!("{prefix}{own}"));
        let covered = glob.as_deref().and_then(matcher);
        let exposed = self.matching(rule).filter_map(|tool| tool.exposed.clone());
        let others = exposed.filter(|name| !covered.as_ref().is_some_and(|it| it.is_match(name)));
        glob.into_iter().chain(others).collect()
    }
}
