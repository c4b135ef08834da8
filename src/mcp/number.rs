//! Comparing and preserving the exact values of JSON numbers, which a float would round.

use super::Json;

/// A number is not written out in full if that takes more zeros than this.
const MOST_ZEROS: u64 = 400;

/// A number of any size and precision. Two spellings of one number are equal.
#[derive(Debug, PartialEq)]
pub struct Decimal {
    is_negative: bool,
    /// The digits have no zero at either end, so zero itself has none.
    digits: String,
    /// The power of ten that the digits are multiplied by.
    exponent: i64,
}

impl Decimal {
    /// Reads a JSON number, and also what lenient servers take for one, such as `+022.`.
    pub fn parse(text: &str) -> Option<Self> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let written = [whole, fraction].concat();
        if written.is_empty() || !written.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let exponent = i64::from(exponent.parse::<i32>().ok()?);
        let digits = written.trim_matches('0').to_owned();
        if digits.is_empty() {
            return Some(Self { is_negative: false, digits, exponent: 0 });
        }
        let final_zeros = written.len() - written.trim_end_matches('0').len();
        let exponent = exponent + final_zeros as i64 - fraction.len() as i64;
        Some(Self { is_negative: text.starts_with('-'), digits, exponent })
    }

    /// Writes the number with no exponent and no needless zero, as a person writes it in a rule.
    /// Returns `None` if that would take more than [`MOST_ZEROS`] zeros.
    pub fn plain(&self) -> Option<String> {
        if self.exponent.unsigned_abs() > MOST_ZEROS {
            return None;
        }
        let sign = if self.is_negative { "-" } else { "" };
        let places = self.exponent.unsigned_abs() as usize;
        if self.exponent >= 0 {
            return Some(format!("{sign}{:0>1}{}", self.digits, "0".repeat(places)));
        }
        let padded = format!("{:0>width$}", self.digits, width = places + 1);
        let (whole, fraction) = padded.split_at(padded.len() - places);
        Some(format!("{sign}{whole}.{fraction}"))
    }
}

impl Json {
    /// Tells whether two values are equal, apart from their spelling and the order of their keys.
    /// Numbers are compared to the last digit.
    pub fn is_same_value(&self, other: &Self) -> bool {
        let decoded = |json: &Self| {
            let exact = |number: &str| Some(Self::from(&*format!("{:?}", Decimal::parse(number)?)));
            json.replace_numbers(exact).decode::<serde_json::Value>().ok()
        };
        self == other || decoded(self).is_some_and(|own| Some(own) == decoded(other))
    }

    /// Makes a string of each number that `serde_json` would round, so that decoding keeps its digits.
    pub fn with_long_numbers_quoted(&self) -> Self {
        self.replace_numbers(|number| is_rounded(number).then(|| Self::from(number)))
    }

    /// Restores the spelling that each number has in `original`. This value must have been made by
    /// decoding and editing `original`, which may have rounded its numbers.
    pub fn with_numbers_of(&self, original: &Self) -> Self {
        let mut spellings = std::collections::HashMap::<String, Option<Self>>::new();
        // This pass only visits the numbers, and replaces none.
        original.replace_numbers(|number| {
            let own = Self::parse(number.to_owned(), 1).ok();
            let known = spellings.entry(as_decoded(number)?).or_insert(own.clone());
            // Two numbers that were rounded to one can no longer be told apart.
            if *known != own {
                *known = None;
            }
            None
        });
        self.replace_numbers(|number| spellings.get(number)?.clone())
    }

    /// Copies the value, and calls `replace` with the text of each number. A number for which it
    /// returns `None` is kept.
    fn replace_numbers(&self, mut replace: impl FnMut(&str) -> Option<Self>) -> Self {
        let text = self.text();
        let bytes = text.as_bytes();
        let mut copy = Vec::with_capacity(bytes.len());
        let mut at = 0;
        while at < bytes.len() {
            let start = at;
            at += 1;
            match bytes[start] {
                b'"' => {
                    while bytes[at] != b'"' {
                        at += if bytes[at] == b'\\' { 2 } else { 1 };
                    }
                    at += 1;
                }
                b'-' | b'0'..=b'9' => {
                    let is_in_number = |byte: &&u8| b"0123456789+-.eE".contains(byte);
                    at += bytes[at..].iter().take_while(is_in_number).count();
                    if let Some(replacement) = replace(&text[start..at]) {
                        copy.extend_from_slice(replacement.bytes());
                        continue;
                    }
                }
                _ => {}
            }
            copy.extend_from_slice(&bytes[start..at]);
        }
        Self(copy.into())
    }
}

/// Returns the text that `serde_json` writes for `number` after it has read it.
fn as_decoded(number: &str) -> Option<String> {
    Some(serde_json::from_str::<serde_json::Number>(number).ok()?.to_string())
}

fn is_rounded(number: &str) -> bool {
    as_decoded(number).is_none_or(|decoded| Decimal::parse(&decoded) != Decimal::parse(number))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> Json {
        Json::parse(text.to_owned(), usize::MAX).unwrap()
    }

    #[test]
    fn every_spelling_has_one_plain_form() {
        for (written, plain) in [
            ("+022.0", "22"),
            ("2.2e1", "22"),
            ("-0.0", "0"),
            ("1200", "1200"),
            ("-15E-4", "-0.0015"),
            ("9007199254740993.50", "9007199254740993.5"),
        ] {
            assert_eq!(Decimal::parse(written).unwrap().plain().unwrap(), plain);
        }
        for text in ["", "-", ".", "1e", "0x1", "1.2.3", "NaN"] {
            assert_eq!(Decimal::parse(text), None, "{text}");
        }
        assert_eq!(Decimal::parse("1e999999999").unwrap().plain(), None);
    }

    #[test]
    fn values_are_the_same_only_to_the_last_digit() {
        let first = json(r#"{"a": 1.0, "b\"1": [18446744073709551617, true]}"#);
        assert!(first.is_same_value(&json(r#"{"b\"1":[18446744073709551617.0,true],"a":1}"#)));
        assert!(!first.is_same_value(&json(r#"{"a":1,"b\"1":[18446744073709551616,true]}"#)));
    }
}
