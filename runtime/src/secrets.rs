//! Replaces known secret values before text is stored, logged or sent to a model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub const MASK: &str = "[secret]";

/// Shorter values would mask ordinary words and numbers.
const MIN_LENGTH: usize = 6;

const URL_ESCAPED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Default, Clone)]
pub struct Secrets {
    /// Longest first, so that a secret inside another leaves no remainder.
    spellings: Vec<String>,
}

impl Secrets {
    pub fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let mut spellings = Vec::new();
        for value in values.into_iter().filter(|value| value.len() >= MIN_LENGTH) {
            let json = Value::from(value).to_string();
            spellings.push(value.to_owned());
            spellings.push(json[1..json.len() - 1].to_owned());
            spellings.push(utf8_percent_encode(value, URL_ESCAPED).to_string());
            spellings.push(STANDARD_NO_PAD.encode(value));
        }
        spellings.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        spellings.dedup();
        Self { spellings }
    }

    pub fn mask(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for spelling in &self.spellings {
            if text.contains(spelling) {
                text = text.replace(spelling, MASK);
            }
        }
        text
    }

    pub fn mask_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, item)| (self.mask(&key), self.mask_json(item)))
                .collect(),
            other => other,
        }
    }

    /// Masks every string inside a value of any shape.
    pub fn mask_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> serde_json::Result<T> {
        serde_json::from_value(self.mask_json(serde_json::to_value(value)?))
    }
}

/// Whether a variable's or setting's name says that it holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    let name = name.to_uppercase();
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
    ["KEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIALS", "AUTHORIZATION"]
        .iter()
        .any(|word| last_word.ends_with(word))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_secret_is_masked_in_each_spelling() {
        let secrets = Secrets::new(["pa ss\"word", "abc"]);
        let text = r#"pa ss"word pa ss\"word pa%20ss%22word cGEgc3Mid29yZA abc"#;
        assert_eq!(secrets.mask(text), "[secret] [secret] [secret] [secret] abc");
        assert_eq!(secrets.mask_json(json!({"a": ["pa ss\"word!"]})), json!({"a": ["[secret]!"]}));
    }

    #[test]
    fn names_of_files_and_variables_are_not_secrets() {
        assert!(["GITHUB_TOKEN", "sudo_password", "x-api-key"].into_iter().all(names_a_secret));
        assert!(!["key_file", "api_key_env", "PATH"].into_iter().any(names_a_secret));
    }
}
