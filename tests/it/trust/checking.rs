//! `kitbag check` runs nothing that waits for trust.

use super::*;

#[test]
fn check_starts_neither_an_untrusted_project_nor_pulled_source_nor_pulled_examples() {
    let team = Team::untrusted(|_| {});
    let refuses = |said: &str| {
        let starts = team.world.starts("a");
        assert_contains(team.kitbag(&["check", "a"]).exits(1).stdout, said);
        assert_eq!(team.world.starts("a"), starts);
    };
    refuses("its project is untrusted");
    team.trust();
    team.pull_source();
    refuses("kitbag trust");
    team.trust();
    team.pull_settings(&json!({"toolkits": {"a": {"examples": [{"tool": "echo"}]}}}));
    refuses("kitbag trust");
    team.trust();
    assert_contains(team.kitbag(&["check", "a"]).ok().stdout, "1 example passed");
}
