//! Asks for one field of a form, until the answer fits its schema.

use serde_json::Value;
use url::Url;

use crate::Diagnostic;
use crate::cli::calling::tools::types;
use crate::cli::terminal::{output, prompt};
use crate::mcp::Json;

/// The answer, and the choice in a list, that declines the whole form.
pub const DECLINE: &str = "/decline";
const LEAVE_OUT: &str = "(none)";

pub enum FieldAnswer {
    Value(Json),
    LeftOut,
    Declined,
}

pub struct FormField {
    label: String,
    schema: Value,
    /// The default as the toolkit wrote it, since decoding rounds long numbers.
    default: Option<Json>,
    is_required: bool,
}

struct FieldChoice {
    title: String,
    value: Value,
}

impl FormField {
    pub fn new(name: &str, written: &Json, is_required: bool) -> Self {
        let schema: Value = written.decode().unwrap_or_default();
        Self {
            label: schema["title"].as_str().unwrap_or(name).replace('\n', " "),
            default: written.get("default").filter(|default| !default.is_null()),
            schema,
            is_required,
        }
    }

    pub fn ask(&self) -> Result<FieldAnswer, Diagnostic> {
        if let Some(description) = self.schema["description"].as_str() {
            output::note(description);
        }
        let single = choices_in(&self.schema);
        let several = choices_in(&self.schema["items"]);
        if !single.is_empty() {
            self.choose_one(&single)
        } else if !several.is_empty() {
            self.choose_several(&several)
        } else {
            self.type_in()
        }
    }

    fn choose_one(&self, choices: &[FieldChoice]) -> Result<FieldAnswer, Diagnostic> {
        let mut rows: Vec<_> = choices.iter().map(|choice| choice.title.clone()).collect();
        let mut start = choices.iter().position(|choice| choice.value == self.schema["default"]);
        if !self.is_required {
            start = start.or(Some(rows.len()));
            rows.push(LEAVE_OUT.into());
        }
        rows.push(DECLINE.into());
        let chosen = prompt::choose_one(&self.label, &rows, start.unwrap_or(0))?;
        Ok(match choices.get(chosen) {
            Some(choice) => FieldAnswer::Value(Json::of(&choice.value)),
            None if chosen + 1 == rows.len() => FieldAnswer::Declined,
            None => FieldAnswer::LeftOut,
        })
    }

    fn choose_several(&self, choices: &[FieldChoice]) -> Result<FieldAnswer, Diagnostic> {
        let defaults = self.schema["default"].as_array();
        let row = |choice: &FieldChoice| {
            (choice.title.clone(), defaults.is_some_and(|all| all.contains(&choice.value)))
        };
        let rows: Vec<_> = choices.iter().map(row).chain([(DECLINE.into(), false)]).collect();
        loop {
            let chosen = prompt::choose_several(&self.label, &rows)?;
            if chosen.contains(&choices.len()) {
                return Ok(FieldAnswer::Declined);
            }
            if chosen.is_empty() && !self.is_required && defaults.is_none() {
                return Ok(FieldAnswer::LeftOut);
            }
            let values = chosen.iter().map(|&index| Json::of(&choices[index].value));
            match self.check_range(chosen.len() as f64, "minItems", "maxItems") {
                Ok(()) => return Ok(FieldAnswer::Value(Json::array(values))),
                Err(bound) => output::note(&format!("Choose {bound}.")),
            }
        }
    }

    fn type_in(&self) -> Result<FieldAnswer, Diagnostic> {
        let kind = types(&self.schema).into_iter().find(|kind| kind != "null");
        let kind = kind.as_deref().unwrap_or("string");
        let mut question = self.label.clone();
        if kind == "boolean" {
            question += " (y/n)";
        }
        match &self.default {
            Some(it) => question += &format!(" [{}]", it.as_str().unwrap_or(it.text().into())),
            None if !self.is_required => question += " (optional)",
            None => {}
        }
        loop {
            let typed = prompt::text(&question, None)?;
            let parsed = match (typed.as_str(), &self.default) {
                (DECLINE, _) => return Ok(FieldAnswer::Declined),
                ("", Some(default)) => Ok(default.clone()),
                ("", None) if self.is_required => Err("This needs an answer.".to_owned()),
                ("", None) => return Ok(FieldAnswer::LeftOut),
                (typed, _) => self.parse(kind, typed),
            };
            match parsed {
                Ok(value) => return Ok(FieldAnswer::Value(value)),
                Err(advice) => output::note(&advice),
            }
        }
    }

    /// Gives the value that `typed` stands for, or a sentence that says what to type instead.
    fn parse(&self, kind: &str, typed: &str) -> Result<Json, String> {
        let json = || serde_json::from_str::<Json>(typed.trim()).ok();
        match kind {
            "string" => {
                self.check_range(typed.chars().count() as f64, "minLength", "maxLength")
                    .map_err(|bound| format!("Type {bound} characters."))?;
                check_format(self.schema["format"].as_str().unwrap_or_default(), typed)?;
                Ok(Json::from(typed))
            }
            "boolean" => Ok(Json::of(&yes_or_no(typed.trim()).ok_or("Type y or n.")?)),
            "number" | "integer" => {
                let number = json().filter(Json::is_number).ok_or("Type a number.")?;
                if kind == "integer" && number.text().contains(['.', 'e', 'E']) {
                    return Err("Type a whole number.".into());
                }
                self.check_range(number.text().parse().unwrap_or_default(), "minimum", "maximum")
                    .map_err(|bound| format!("Type {bound}."))?;
                Ok(number)
            }
            _ => json().ok_or_else(|| format!("Type the {kind} as JSON.")),
        }
    }

    /// Fails with the bound that `amount` passes, as in "at least 3".
    fn check_range(&self, amount: f64, least: &str, most: &str) -> Result<(), String> {
        let least = &self.schema[least];
        let most = &self.schema[most];
        if least.as_f64().is_some_and(|least| amount < least) {
            return Err(format!("at least {least}"));
        }
        if most.as_f64().is_some_and(|most| amount > most) {
            return Err(format!("at most {most}"));
        }
        Ok(())
    }
}

/// Gives the values that a schema allows, in any of the ways that MCP has of listing them.
fn choices_in(schema: &Value) -> Vec<FieldChoice> {
    let choice = |value: &Value, title: &Value| FieldChoice {
        title: title.as_str().or(value.as_str()).map_or_else(|| value.to_string(), String::from),
        value: value.clone(),
    };
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    let mut choices = Vec::new();
    for (index, value) in list("enum").enumerate() {
        choices.push(choice(value, &schema["enumNames"][index]));
    }
    for option in list("oneOf").chain(list("anyOf")) {
        choices.extend(option.get("const").map(|value| choice(value, &option["title"])));
    }
    choices
}

fn check_format(format: &str, typed: &str) -> Result<(), String> {
    let (fits, example) = match format {
        "email" => (typed.trim_matches('@').contains('@'), "ada@example.com"),
        "uri" => (Url::parse(typed).is_ok(), "https://example.com"),
        "date" => {
            let date = typed.parse::<jiff::civil::Date>();
            (date.is_ok_and(|date| date.to_string() == typed), "2030-12-31")
        }
        "date-time" => (typed.parse::<jiff::Timestamp>().is_ok(), "2030-12-31T09:30:00Z"),
        _ => return Ok(()),
    };
    if fits { Ok(()) } else { Err(format!("Type it in the form of {example}.")) }
}

pub fn yes_or_no(typed: &str) -> Option<bool> {
    match typed.to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}
