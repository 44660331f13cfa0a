//! Replaces known secret values before text is stored, logged or sent to a model.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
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

    pub fn is_one(&self, value: &str) -> bool {
        self.spellings.iter().any(|spelling| spelling == value)
    }

    pub fn mask(&self, text: &str) -> String {
        self.spellings.iter().fold(text.to_owned(), |text, spelling| mask_one(text, spelling))
    }

    /// A password that is a plain word is no reason to rename a field.
    fn mask_name(&self, name: String) -> String {
        self.spellings.iter().filter(|secret| !is_word(secret)).fold(name, |n, s| mask_one(n, s))
    }

    pub fn mask_json(&self, value: Value) -> Value {
        match value {
            Value::String(text) => self.mask(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.mask_json(item)).collect(),
            Value::Object(fields) => fields
                .into_iter()
                .map(|(key, item)| (self.mask_name(key), self.mask_json(item)))
                .collect(),
            other => other,
        }
    }

    /// Masks every string inside a value of any shape.
    pub fn mask_all<T: Serialize + DeserializeOwned>(&self, value: &T) -> serde_json::Result<T> {
        serde_json::from_value(self.mask_json(serde_json::to_value(value)?))
    }
}

/// Whether a secret could also be part of ordinary text or code, as `stable` is of `unstable`.
fn is_word(secret: &str) -> bool {
    let only = |allowed: fn(char) -> bool| secret.chars().all(allowed);
    secret.len() < 20
        && (only(|c| c.is_ascii_lowercase() || c == '_') || only(|c| c.is_ascii_digit()))
}

fn mask_one(text: String, secret: &str) -> String {
    if !text.contains(secret) {
        return text;
    } else if !is_word(secret) {
        return text.replace(secret, MASK);
    }
    let (mut masked, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices(secret) {
        let (before, after) = text.as_bytes().split_at(at);
        let is_inner = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        // `\n` and `%20` end in a letter or digit, and yet part two words.
        let follows_escape = matches!(before, [.., b'\\', _] | [.., b'%', _, _]);
        let starts_word = follows_escape || !before.last().is_some_and(is_inner);
        if starts_word && !after.get(secret.len()).is_some_and(is_inner) {
            masked += &text[copied..at];
            masked += MASK;
            copied = at + secret.len();
        }
    }
    masked + &text[copied..]
}

/// A database's address that holds a password, and that password. One that is a plain word, such as
/// `postgres`, counts only in its place, or it would be masked in all code.
pub fn secrets_in_url(url: &str) -> Vec<String> {
    let before_host = || url.split_once("://")?.1.rsplit_once('@')?.0.split_once(':');
    let in_query = || url.split_once("password=")?.1.split('&').next();
    let password = before_host().map(|(_user, password)| password).or_else(in_query);
    let Some(password) = password.filter(|it| !it.is_empty() && !it.contains("${")) else {
        return Vec::new();
    };
    let alone = [password.into(), percent_decode_str(password).decode_utf8_lossy().into_owned()];
    let in_place = [url.to_owned(), format!(":{password}@"), format!("password={password}")];
    in_place.into_iter().chain(alone.into_iter().filter(|it: &String| !is_word(it))).collect()
}

/// Whether a variable's or setting's name says that it holds a secret.
pub fn names_a_secret(name: &str) -> bool {
    const WORDS: &str = "KEY TOKEN SECRET PASSWORD PASSWD PASSPHRASE CREDENTIALS AUTHORIZATION";
    let name = name.to_uppercase();
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default();
    WORDS.split(' ').any(|word| last_word.ends_with(word))
}

/// Whether an entry of `.env` is a secret. That file also holds paths, hosts, versions and plain
/// words, and masking those would garble messages and code.
pub fn is_secret_entry(name: &str, value: &str) -> bool {
    const HINTS: &str =
        "KEY TOKEN SECRET PASS PASSWORD PWD PW PIN AUTH COOKIE SESSION SALT WEBHOOK";
    let is_hinted = name.to_uppercase().split('_').any(|word| HINTS.split(' ').any(|h| h == word));
    let is_random = |run: &str| {
        let has = |class: fn(&u8) -> bool| run.as_bytes().iter().any(class);
        let has_letters = has(u8::is_ascii_alphabetic);
        run.len() >= 20
            || (run.len() >= 8 && has_letters && has(u8::is_ascii_digit))
            || (run.len() >= 12 && has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase))
    };
    let looks_random = |text: &str| text.split(|c: char| !c.is_ascii_alphanumeric()).any(is_random);
    match value.split_once("://") {
        _ if names_a_secret(name) => true,
        _ if value.starts_with(['/', '~']) => false,
        Some(_) if name.to_uppercase().contains("WEBHOOK") => true,
        Some((_, rest)) => {
            rest.contains(['@', '?']) || rest.split_once('/').is_some_and(|url| looks_random(url.1))
        }
        None => is_hinted || looks_random(value) || value.contains(['!', '#', '$', '%', '&', '^']),
    }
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
    fn an_ordinary_value_in_dotenv_is_no_secret() {
        for (name, value, is_secret) in [
            ("RUSTUP_TOOLCHAIN", "stable", false),
            ("RUSTUP_TOOLCHAIN", "1.95.0-x86_64-unknown-linux-gnu", false),
            ("NODE_ENV", "production", false),
            ("AWS_REGION", "us-east-1", false),
            ("NO_PROXY", "localhost,127.0.0.1", false),
            ("PIP_INDEX_URL", "https://packages.example/simple", false),
            ("KEY_FILE", "/keys/4f9a1c7e2b", false),
            ("DB_PASS", "sesame", true),
            ("SECRET_KEY_BASE", "open-sesame", true),
            ("ANYTHING", "dummy-4f9a1c7e2b", true),
            ("ANYTHING", "op3n!s", true),
            ("DATABASE_URL", "postgres://me:pw@db/app", true),
            ("CHAT_WEBHOOK", "https://chat.example/alerts", true),
            ("CHAT", "https://chat.example/hooks/T0a1b2c3d4", true),
        ] {
            assert_eq!(is_secret_entry(name, value), is_secret, "{name}={value}");
        }
    }

    #[test]
    fn a_password_that_is_a_word_leaves_longer_names_and_field_names_alone() {
        let secrets = Secrets::new(["stable", "expected"]);
        let text = r"sort_unstable stable_sort stable, \nstable a%20stable";
        assert_eq!(
            secrets.mask(text),
            r"sort_unstable stable_sort [secret], \n[secret] a%20[secret]"
        );
        assert_eq!(
            secrets.mask_json(json!({"expected": "stable"})),
            json!({"expected": "[secret]"})
        );
    }

    #[test]
    fn the_password_of_a_store_is_masked_and_a_plain_word_only_in_its_place() {
        for (url, text, masked) in [
            ("postgres://u:s3s%40me!@db/d", "s3s@me! s3s%40me!", "[secret] [secret]"),
            ("postgres://db/d?password=s3same&user=u", "s3same", "[secret]"),
            ("postgres://u:postgres@db/d", "postgres u:postgres@x", "postgres u[secret]x"),
            ("postgres://u:${PASSWORD}@db/d", "${PASSWORD}", "${PASSWORD}"),
        ] {
            let secrets = secrets_in_url(url);
            assert_eq!(Secrets::new(secrets.iter().map(String::as_str)).mask(text), masked);
        }
    }

    #[test]
    fn names_of_files_and_variables_are_not_secrets() {
        assert!(["GITHUB_TOKEN", "sudo_password", "x-api-key"].into_iter().all(names_a_secret));
        assert!(!["key_file", "api_key_env", "PATH"].into_iter().any(names_a_secret));
    }
}
