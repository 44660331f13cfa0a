//! Reads settings as people save them, and names the line when they are wrong.

use anyhow::{Result, anyhow, bail};
use jsonc_parser::ParseOptions;
use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};
use serde_path_to_error::Segment;
use toolmend_core::text::suggestion;

use super::Settings;

/// JSON with comments and trailing commas, and no other liberty.
pub const JSON_AS_SAVED: ParseOptions = ParseOptions {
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

/// Decodes UTF-8, or the UTF-16 that Windows tools write, without its byte-order mark.
pub(super) fn decode(name: &str, bytes: &[u8]) -> Result<String> {
    let wide = |rest: &[u8], unit: fn([u8; 2]) -> u16| {
        String::from_utf16(&rest.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>()).ok()
    };
    let text = match bytes {
        [0xff, 0xfe, rest @ ..] => wide(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => wide(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => String::from_utf8(rest.to_vec()).ok(),
    };
    let text = text.ok_or_else(|| anyhow!("{name} is not Unicode text. Save it as UTF-8"))?;
    Ok(text.replace("\r\n", "\n").replace('\r', "\n"))
}

/// Null for a text with no value. An error starts with the line at fault.
pub fn parse_json(text: &str) -> Result<Value> {
    jsonc_parser::parse_to_serde_value(text, &JSON_AS_SAVED).map_err(|error| {
        // More of the line could be a secret.
        let found = text.get(error.range().start..).and_then(|rest| rest.chars().next());
        let place = found.map_or("the end".to_owned(), |found| format!("{found:?}"));
        anyhow!("line {}: not JSON at {place}: {}", error.line_display(), error.kind())
    })
}

/// Fails if an object has a key twice, of which a reader keeps only the last.
pub fn check_keys(text: &str) -> Result<()> {
    use jsonc_parser::ast;
    let parsed = jsonc_parser::parse_to_ast(text, &Default::default(), &JSON_AS_SAVED)?;
    let mut open = Vec::from_iter(&parsed.value);
    while let Some(value) = open.pop() {
        match value {
            ast::Value::Array(list) => open.extend(&list.elements),
            ast::Value::Object(object) => {
                let mut names = std::collections::HashSet::new();
                if let Some(again) =
                    object.properties.iter().find(|it| !names.insert(it.name.as_str()))
                {
                    let line = text[..again.range.start].matches('\n').count() + 1;
                    bail!("line {line}: {:?} is there twice", again.name.as_str());
                }
                open.extend(object.properties.iter().map(|property| &property.value));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Checks one settings file and returns what it sets.
pub fn parse_settings(name: &str, bytes: &[u8]) -> Result<Value> {
    let text = decode(name, bytes)?;
    let value = parse_json(&text).map_err(|error| anyhow!("{name}, {error}"))?;
    if let Err(error) = check_keys(&text) {
        tracing::warn!("{name}, {error}, and only the last counts");
    }
    let value = match value {
        Value::Null => Map::new().into(),
        Value::Object(_) => value,
        _ => bail!("{name}, line 1: the settings must be a JSON object"),
    };
    if let Err(error) = serde_path_to_error::deserialize::<_, Settings>(&value) {
        let keys = error.path().iter().filter_map(|segment| match segment {
            Segment::Map { key } => Some(key.as_str()),
            _ => None,
        });
        let line = line_of(&text, keys);
        bail!("{name}, line {line}: `{}`: {}", error.path(), explain(&error.inner().to_string()));
    }
    Ok(value)
}

fn line_of<'a>(text: &str, keys: impl Iterator<Item = &'a str>) -> usize {
    let offset = keys.fold(0, |from, key| {
        text[from..].find(&format!("\"{key}\"")).map_or(from, |found| from + found)
    });
    text[..offset].matches('\n').count() + 1
}

/// Serde lists the names that it expected in backticks, after the one that it found.
fn explain(problem: &str) -> String {
    const WHOLE: &str = "a whole number, with no point or quotes";
    let plain = [
        ("u16", WHOLE),
        ("u32", WHOLE),
        ("u64", WHOLE),
        ("usize", WHOLE),
        ("f64", "a number, with no quotes"),
    ];
    let in_words =
        plain.iter().find_map(|(name, words)| Some(problem.strip_suffix(name)?.to_owned() + words));
    let problem = in_words.as_deref().unwrap_or(problem);
    let mut names = problem.split('`').skip(1).step_by(2);
    let hint = names.next().map(|typed| suggestion(typed, names)).unwrap_or_default();
    match problem.starts_with("unknown field") && !hint.is_empty() {
        true => format!("there is no such key.{hint}"),
        false => format!("{problem}.{hint}"),
    }
}

/// In a list of grants, it stands for the list that this one would replace.
pub const INHERITED: &str = "...";
const EXTENSIBLE: [&str; 4] = ["read", "write", "env", "programs"];

/// Objects merge key by key; anything else in `overlay` replaces what `base` has.
pub(super) fn merge(base: &mut Value, overlay: Value) {
    let Value::Object(overlay) = overlay else { return *base = overlay };
    if !base.is_object() {
        *base = Map::new().into();
    }
    for (key, mut value) in overlay {
        if let Some(list) = value.as_array_mut().filter(|_| EXTENSIBLE.contains(&key.as_str()))
            && let Some(at) = list.iter().position(|entry| entry == INHERITED)
        {
            list.splice(at..=at, base[&key].as_array().cloned().unwrap_or_default());
        }
        merge(&mut base[&key], value);
    }
}

pub(super) fn dollars<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    optional_dollars(input)?.ok_or_else(|| de::Error::custom("expected an amount of dollars"))
}

pub(super) fn optional_dollars<'de, D: Deserializer<'de>>(
    input: D,
) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(input)? {
        Some(amount) if !(0.0..=1e6).contains(&amount) => {
            Err(de::Error::custom("expected dollars from 0 to 1000000"))
        }
        amount => Ok(amount),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn settings_may_have_a_byte_order_mark_comments_and_trailing_commas() {
        let saved = "\u{feff}{\r\n  // off for now\r\n  \"feedback_agent\": false,\r\n}\r\n";
        let wide: Vec<u8> = saved.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [saved.as_bytes(), &wide] {
            assert_eq!(parse_settings("s", bytes).unwrap(), json!({"feedback_agent": false}));
        }
    }

    #[test]
    fn a_mistake_is_named_with_its_line() {
        for (text, message) in [
            ("{\n\"packs\": {\"a\": {\n\"netwrok\": true}}}", "line 3: `packs.a.netwrok`"),
            ("{\"feedback_agnet\": true}", "Did you mean `feedback_agent`?"),
            ("{\n\"deploy\": \"reveiw\"}", "Did you mean `review`?"),
            ("{\n\"budget\": {\"bug_usd\": -1}}", "line 2: `budget.bug_usd`: expected dollars"),
            ("{\n\n\"journal\" false}", "line 3"),
            ("```json\n{}\n```", "line 1: not JSON at '`'"),
            ("{\"budget\": {\"max_steps\": 2.0}}", "expected a whole number"),
            ("[]", "must be a JSON object"),
        ] {
            let error = parse_settings("s", text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(message), "{error}");
        }
    }

    #[test]
    fn a_repeated_key_is_found_at_any_depth() {
        assert!(check_keys(r#"{"a": {"a": 1}, "b": [{"a": 1}, {"a": 2}]}"#).is_ok());
        let error = check_keys("[{\"a\": {\"b\": 1,\n\"b\": 2}}]").unwrap_err();
        assert_eq!(error.to_string(), "line 2: \"b\" is there twice");
    }

    #[test]
    fn three_dots_keep_the_shared_list() {
        let mut settings = json!({});
        merge(&mut settings, json!({"a": {"read": ["x"], "write": ["x"], "args": ["x"]}}));
        let more = json!(["...", "y"]);
        let local = json!({"a": {"read": more, "write": ["y"], "args": more}, "b": {"env": more}});
        merge(&mut settings, local);
        let merged = json!({"read": ["x", "y"], "write": ["y"], "args": more});
        assert_eq!(settings, json!({"a": merged, "b": {"env": ["y"]}}));
    }
}
