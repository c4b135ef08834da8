//! The arguments of a tool or a script, as they are written on the command line.

use serde_json::Value;

use super::tools::types;
use crate::Diagnostic;
use crate::cli::terminal::input::RequestInput;
use crate::mcp::{Json, Object};

const HINT: &str = "give one JSON object in single quotes, or pairs such as limit=3";

#[derive(clap::Args)]
pub struct ArgumentWords {
    /// The arguments, as KEY=VALUE pairs or as one JSON object; `-` reads the object from stdin
    arguments: Vec<String>,
    /// Use a text file's whole content as an argument's value; the file `-` is stdin
    #[arg(long, value_name = "KEY=FILE")]
    arg_file: Vec<String>,
}

#[derive(Default)]
pub struct GivenArguments {
    object: Object,
    /// The `KEY=VALUE` pairs, whose types a schema has yet to decide.
    pairs: Vec<(String, String)>,
}

impl ArgumentWords {
    pub fn read(&self, input: &mut RequestInput) -> Result<GivenArguments, Diagnostic> {
        let mut given = GivenArguments::default();
        match &self.arguments[..] {
            [dash] if dash == "-" => given.object = parse_object(&input.read(dash)?)?,
            [json] if json.trim_start().starts_with(['{', '[']) => {
                given.object = parse_object(json)?
            }
            pairs => {
                for pair in pairs {
                    let malformed =
                        || Diagnostic::new(format!("`{pair}` is not KEY=VALUE")).hint(HINT);
                    let (key, value) = pair.split_once('=').ok_or_else(malformed)?;
                    given.pairs.push((key.into(), value.into()));
                }
            }
        }
        for pair in &self.arg_file {
            let malformed = || Diagnostic::new(format!("`--arg-file {pair}` is not KEY=FILE"));
            let (key, file) = pair.split_once('=').ok_or_else(malformed)?;
            if given.object.has(key) || given.pairs.iter().any(|(other, _)| other == key) {
                return Err(Diagnostic::new(format!("the argument `{key}` is given twice")));
            }
            given.pairs.push((key.into(), input.read(file)?));
        }
        Ok(given)
    }
}

impl GivenArguments {
    /// Tells whether a schema could change the type of any argument.
    pub fn needs_schema(&self) -> bool {
        !self.pairs.is_empty()
    }

    /// Makes one object of the arguments. A pair's value is a string if `schema` allows one, and
    /// otherwise JSON if it parses as such.
    pub fn typed_by(self, schema: Option<&Json>) -> Object {
        let schema: Value = schema.and_then(|it| it.decode().ok()).unwrap_or_default();
        let mut arguments = self.object;
        for (key, value) in self.pairs {
            let takes_text = types(&schema["properties"][&key]).iter().any(|kind| kind == "string");
            let json = if takes_text { None } else { serde_json::from_str(&value).ok() };
            arguments.push(&key, json.unwrap_or_else(|| Json::from(&*value)));
        }
        arguments
    }
}

fn parse_object(text: &str) -> Result<Object, Diagnostic> {
    let bad = |cause: String| {
        Diagnostic::new("the arguments are not a JSON object").cause(cause).hint(HINT)
    };
    let json: Json = serde_json::from_str(text).map_err(|error| bad(error.to_string()))?;
    json.object().ok_or_else(|| bad("they are JSON of another kind".into()))
}
