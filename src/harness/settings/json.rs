//! JSON with comments, read into values that remember where they were written.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jsonc_parser::ast::Value as Ast;
use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions};

use crate::Diagnostic;
use crate::harness::text::syntax_hint;

/// The file that a node was read from.
#[derive(Debug)]
pub struct SourceFile {
    pub file: PathBuf,
    /// The folder at which the file's relative paths start.
    pub base: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub origin: Arc<SourceFile>,
    pub line: usize,
    /// The key that this value stands under. An item of a list has the list's key.
    pub key: String,
    pub value: Value,
}

#[derive(Clone, Debug)]
pub enum Value {
    Null,
    Flag(bool),
    /// A number as it was spelled, so that `1.10` stays a valid version.
    Number(String),
    Text(String),
    List(Vec<Node>),
    /// The members in the order in which they were written, repeated keys included.
    Object(Vec<Node>),
}

const DIALECT: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// Parses a file that holds one object. A text with no value in it counts as an empty object.
pub fn parse(text: &str, file: &Path, base: &Path) -> Result<Node, Diagnostic> {
    let empty = || Node {
        origin: Arc::new(SourceFile { file: file.into(), base: base.into() }),
        line: 1,
        key: String::new(),
        value: Value::Object(Vec::new()),
    };
    Ok(parse_optional(text, file, base)?.unwrap_or_else(empty))
}

/// Parses a file that must hold one object. A file with no value may be half saved, or cut short by
/// a full disk, and to take it for `{}` would drop every limit that it held.
pub fn parse_required(text: &str, file: &Path, base: &Path) -> Result<Node, Diagnostic> {
    parse_optional(text, file, base)?.ok_or_else(|| {
        Diagnostic::new(format!("{} is empty", file.display()))
            .hint("restore what it held; if it is to hold nothing, write {} in it")
    })
}

fn parse_optional(text: &str, file: &Path, base: &Path) -> Result<Option<Node>, Diagnostic> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &DIALECT);
    let parsed = parsed.map_err(|error| {
        let line = error.line_display();
        let column = error.column_display();
        Diagnostic::new(format!("{}:{line}:{column}: this is not valid JSON", file.display()))
            .cause(error.kind())
            .hint(syntax_hint(text, line))
    })?;
    let origin = Arc::new(SourceFile { file: file.into(), base: base.into() });
    let Some(ast) = parsed.value else { return Ok(None) };
    let breaks = memchr::memchr_iter(b'\n', text.as_bytes()).collect();
    let root = Builder { origin, breaks }.node(String::new(), ast.start(), ast);
    match root.value {
        Value::Object(_) => Ok(Some(root)),
        _ => Err(root.error("the file must hold one object").hint("put its content in { and }")),
    }
}

struct Builder {
    origin: Arc<SourceFile>,
    /// The offsets of the line ends in the text.
    breaks: Vec<usize>,
}

impl Builder {
    fn node(&self, key: String, offset: usize, ast: Ast) -> Node {
        let value = match ast {
            Ast::NullKeyword(_) => Value::Null,
            Ast::BooleanLit(flag) => Value::Flag(flag.value),
            Ast::NumberLit(number) => Value::Number(number.value.into()),
            Ast::StringLit(text) => Value::Text(text.value.into()),
            Ast::Array(list) => {
                let items = list.elements.into_iter();
                Value::List(items.map(|item| self.node(key.clone(), item.start(), item)).collect())
            }
            Ast::Object(object) => {
                let members = object.properties.into_iter();
                let node = |member: jsonc_parser::ast::ObjectProp| {
                    self.node(member.name.into_string(), member.range.start, member.value)
                };
                Value::Object(members.map(node).collect())
            }
        };
        let line = self.breaks.partition_point(|&at| at < offset) + 1;
        Node { origin: self.origin.clone(), line, key, value }
    }
}

impl Node {
    /// Puts this value's file and line before the problem.
    pub fn remark(&self, problem: impl Display) -> String {
        format!("{}:{}: {problem}", self.origin.file.display(), self.line)
    }

    pub fn error(&self, problem: impl Display) -> Diagnostic {
        Diagnostic::new(self.remark(problem))
    }

    /// Makes the error for a value of the wrong kind. It never quotes the value, which may be a
    /// secret.
    pub fn expected(&self, what: &str, example: &str) -> Diagnostic {
        self.error(format_args!("`{}` must be {what}", self.key))
            .hint(format!("for example, \"{}\": {example}", self.key))
    }

    /// Makes a node with another value, and with the same key, file and line.
    pub fn with(&self, value: Value) -> Self {
        Self { origin: self.origin.clone(), line: self.line, key: self.key.clone(), value }
    }

    pub fn is_null(&self) -> bool {
        matches!(self.value, Value::Null)
    }

    /// Finds a member. As in other JSON readers, the last of a repeated key counts. A member that
    /// is `null` counts as absent.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let Value::Object(members) = &self.value else { return None };
        members.iter().rfind(|member| member.key == key).filter(|member| !member.is_null())
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Flag(flag) => (*flag).into(),
            Value::Number(number) => serde_json::from_str(number).unwrap_or_default(),
            Value::Text(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Object(members) => members.iter().map(|m| (&*m.key, m.to_json())).collect(),
        }
    }
}
