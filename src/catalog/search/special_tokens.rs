//! The tokens that a model expects around a text.
//!
//! rten-text always uses BERT's `[CLS]` and `[SEP]`, whatever `tokenizer.json` says. MPNet and its
//! relatives have those in their vocabulary too, but were trained with `<s>` and `</s>`.

use std::error::Error;

use serde::Deserialize;
use serde_json::Value;

use crate::util::json::items;

#[derive(Default)]
pub struct SpecialTokens {
    pub before: Vec<u32>,
    pub after: Vec<u32>,
}

/// The parts of `tokenizer.json` that rten-text does not go by.
#[derive(Deserialize)]
struct TokenizerFile {
    #[serde(default)]
    post_processor: Value,
    model: TokenizerModel,
}

#[derive(Deserialize)]
struct TokenizerModel {
    #[serde(rename = "type")]
    kind: String,
    unk_token: Option<String>,
    continuing_subword_prefix: Option<String>,
}

impl SpecialTokens {
    /// Reads the text of a `tokenizer.json`. It gives `None` if that names no such tokens, and fails
    /// for a tokenizer that rten-text would turn into the wrong tokens.
    pub fn read(json: &str) -> Result<Option<Self>, Box<dyn Error>> {
        let TokenizerFile { post_processor, model } = serde_json::from_str(json)?;
        if model.kind != "WordPiece" {
            return Err(format!("its tokenizer is {:.40}, not WordPiece", model.kind).into());
        }
        if model.unk_token.is_some_and(|token| token != "[UNK]")
            || model.continuing_subword_prefix.is_some_and(|prefix| prefix != "##")
        {
            return Err("its tokenizer does not use `[UNK]` and `##`, as BERT's does".into());
        }
        if post_processor.is_null() {
            return Ok(None);
        }
        let mut tokens = Self::default();
        tokens.add(&post_processor).ok_or("its tokenizer's `post_processor` is not understood")?;
        Ok(Some(tokens))
    }

    fn add(&mut self, processor: &Value) -> Option<()> {
        let id = |value: &Value| u32::try_from(value.as_u64()?).ok();
        match processor["type"].as_str()? {
            "BertProcessing" | "RobertaProcessing" => {
                self.before.push(id(&processor["cls"][1])?);
                self.after.push(id(&processor["sep"][1])?);
            }
            "TemplateProcessing" => {
                let mut side = &mut self.before;
                for piece in items(&processor["single"]) {
                    let Some(name) = piece["SpecialToken"]["id"].as_str() else {
                        side = &mut self.after;
                        continue;
                    };
                    for token in processor["special_tokens"][name]["ids"].as_array()? {
                        side.push(id(token)?);
                    }
                }
            }
            "Sequence" => {
                for inner in items(&processor["processors"]) {
                    self.add(inner)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}
