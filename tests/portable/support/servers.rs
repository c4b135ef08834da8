//! The source of small servers, and arguments that are hard to pass to one.

/// Arguments that a shell, or Windows' one command line, would change.
pub const AWKWARD: [&str; 11] = [
    "two words",
    "",
    r#"say "hi""#,
    "a&b|c",
    "%PATH%",
    "100%",
    "^(x)<y>!z!",
    r"C:\a folder\",
    r#"\"\\""#,
    "it's",
    "één 世界",
];

/// A Node server whose tool `say` gives the value of this JavaScript `expression`.
pub fn saying(expression: &str) -> String {
    format!("const say = () => {expression};\n{}", include_str!("../../fixtures/tiny.cjs"))
}
