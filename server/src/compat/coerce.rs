//! Reads arguments as their sender meant them. What cannot be read that way is passed on
//! unchanged, for the tool to accept or explain.

use rmcp::model::JsonObject;
use serde_json::Value;
use toolmend_core::text::{has_more_values, nearest, one_line};

use super::schema::{LOOSE, NULLABLE};

/// Added by hosts for their own use.
const HOST_KEYS: [&str; 2] = ["wait_for_previous", "_meta"];

/// A name means the same without these, as it does not without `exclude` or `max`.
const QUALIFIERS: [&str; 3] = ["rel", "relative", "file"];

/// So many unknown arguments are compared with the known ones.
const MAX_JUDGED_NAMES: usize = 100;

pub fn arguments(schema: &JsonObject, given: JsonObject) -> Result<JsonObject, String> {
    fields(schema, with_full_names(schema, given), true)
}

/// Reads `path` as `rel_path`, where the tool takes no other names and only one ends in that word.
fn with_full_names(schema: &JsonObject, mut given: JsonObject) -> JsonObject {
    let properties = schema.get("properties").and_then(Value::as_object);
    let Some(properties) = properties.filter(|_| schema.contains_key("additionalProperties"))
    else {
        return given;
    };
    let unknown = given.keys().filter(|name| !properties.contains_key(*name));
    for short in Vec::from_iter(unknown.take(MAX_JUDGED_NAMES).cloned()) {
        let longer = properties.keys().filter(|known| {
            known
                .split_once('_')
                .is_some_and(|(start, end)| end == short && QUALIFIERS.contains(&start))
        });
        if let [full] = Vec::from_iter(longer)[..]
            && !given.contains_key(full)
            && let Some(value) = given.shift_remove(&short)
        {
            given.insert(full.clone(), value);
        }
    }
    given
}

fn fields(schema: &JsonObject, given: JsonObject, is_root: bool) -> Result<JsonObject, String> {
    let Some(properties) = schema.get("properties").and_then(Value::as_object) else {
        return Ok(given);
    };
    let is_required = |name: &str| {
        schema
            .get("required")
            .and_then(Value::as_array)
            .is_some_and(|all| all.iter().any(|n| n == name))
    };
    let unknown = given.keys().filter(|name| {
        is_root && !properties.contains_key(*name) && !HOST_KEYS.contains(&name.as_str())
    });
    for name in unknown.take(MAX_JUDGED_NAMES) {
        let absent =
            properties.keys().map(String::as_str).filter(|known| !given.contains_key(*known));
        let advice = match nearest(name, absent) {
            Some(meant) => format!("Did you mean `{meant}`?"),
            None if !schema.contains_key("additionalProperties") => continue,
            None if properties.is_empty() => "It takes none.".to_owned(),
            None => {
                format!("It takes: {}.", properties.keys().cloned().collect::<Vec<_>>().join(", "))
            }
        };
        return Err(format!("has no argument `{}`. {advice}", one_line(name, 60)));
    }

    let mut coerced = JsonObject::with_capacity(given.len());
    for (name, value) in given {
        match properties.get(&name).and_then(Value::as_object) {
            Some(property) if !is_required(&name) && means_absent(property, &value) => {}
            Some(property) => drop(coerced.insert(name, one(property, value))),
            None if is_root && HOST_KEYS.contains(&name.as_str()) => {}
            None => drop(coerced.insert(name, value)),
        }
    }
    Ok(coerced)
}

/// A null or an empty string stays where it can be a value: a replacement, a field to clear.
fn means_absent(schema: &JsonObject, value: &Value) -> bool {
    let get = |key| schema.get(key).unwrap_or(&Value::Null);
    let cannot_be_empty = || {
        get("type").as_str().is_some_and(|kind| kind != "string")
            || get("enum").as_array().is_some_and(|choices| !choices.contains(value))
            || get("default")
                .as_str()
                .is_some_and(|default| default.chars().any(char::is_alphanumeric) || default == ".")
            || get("minLength").as_u64().is_some_and(|least| least > 0)
    };
    let cannot_be_null = || get("type").is_string() && !schema.contains_key(NULLABLE);
    (value.is_null() && cannot_be_null()) || (value == "" && cannot_be_empty())
}

fn one(schema: &JsonObject, value: Value) -> Value {
    let kind = schema.get("type").and_then(Value::as_str).filter(|_| !schema.contains_key(LOOSE));
    let items = schema.get("items").and_then(Value::as_object);
    match (kind.unwrap_or_default(), value) {
        ("string", Value::String(text)) => choice(schema, text).into(),
        // A float has already lost digits if it is large, and its text would hide that.
        ("string", Value::Number(number))
            if number.is_f64() && number.as_f64().is_some_and(|n| n.abs() > 9e15) =>
        {
            number.into()
        }
        ("string", other) if !other.is_null() => other.to_string().into(),
        ("boolean", Value::String(text)) => {
            text.trim().to_lowercase().parse().map_or(text.into(), Value::Bool)
        }
        ("integer", Value::Number(number)) => {
            let whole = number
                .as_f64()
                .filter(|float| number.is_f64() && float.fract() == 0.0 && float.abs() < 9e15);
            whole.map_or(number.into(), |whole| (whole as i64).into())
        }
        ("integer" | "number", Value::String(text)) => {
            exact_number(text.trim()).map_or(text.into(), |number| one(schema, number))
        }
        (kind @ ("array" | "object"), Value::String(text)) => match parsed_within_limit(&text) {
            Some(parsed @ (Value::Array(_) | Value::Object(_)))
                if parsed.is_array() == (kind == "array") =>
            {
                one(schema, parsed)
            }
            _ if items
                .is_some_and(|items| items.get("type").is_some_and(|kind| kind == "string"))
                && !text.starts_with('[') =>
            {
                vec![text].into()
            }
            _ => text.into(),
        },
        ("array", Value::Array(values)) => values
            .into_iter()
            .map(|value| match items {
                Some(items) => one(items, value),
                None => value,
            })
            .collect(),
        ("object", Value::Object(given)) => fields(schema, given, false).unwrap_or_default().into(),
        (_, other) => other,
    }
}

fn parsed_within_limit(text: &str) -> Option<Value> {
    let is_small = !has_more_values(text.as_bytes(), crate::transport::MAX_MESSAGE_VALUES);
    is_small.then(|| serde_json::from_str(text).ok())?
}

/// `None` if a JSON number would lose digits of it.
fn exact_number(text: &str) -> Option<Value> {
    let number: serde_json::Number = text.parse().ok()?;
    (!number.is_f64() || text.bytes().filter(u8::is_ascii_digit).count() <= 15)
        .then(|| number.into())
}

/// The one choice that differs from the text only in case.
fn choice(schema: &JsonObject, text: String) -> String {
    let choices = schema
        .get("enum")
        .and_then(Value::as_array)
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    match choices.filter(|choice| choice.eq_ignore_ascii_case(text.trim())).collect::<Vec<_>>()[..]
    {
        [only] => only.to_owned(),
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn coerce(property: Value, value: Value) -> Option<Value> {
        let (schema, given) = (
            json!({"properties": {"a": property}}),
            json!({"a": value, "wait_for_previous": true}),
        );
        let mut coerced =
            fields(schema.as_object().unwrap(), given.as_object().unwrap().clone(), true).unwrap();
        assert!(!coerced.contains_key("wait_for_previous"));
        coerced.remove("a")
    }

    #[test]
    fn values_are_read_by_their_schema() {
        let of = |kind: &str| json!({"type": kind});
        let list = |kind: &str| json!({"type": "array", "items": of(kind)});
        for (schema, given, read) in [
            (of("integer"), json!(" 5 "), Some(json!(5))),
            (of("integer"), json!(5.0), Some(json!(5))),
            (of("number"), json!("1,000"), Some(json!("1,000"))),
            (of("number"), json!("18446744073709551617"), Some(json!("18446744073709551617"))),
            (of("boolean"), json!("True"), Some(json!(true))),
            (list("number"), json!("[1, \"2\"]"), Some(json!([1, 2]))),
            (list("string"), json!("one"), Some(json!(["one"]))),
            (of("object"), json!("{\"k\": \"1\"}"), Some(json!({"k": "1"}))),
            (of("string"), json!("[1]"), Some(json!("[1]"))),
            (of("string"), json!(17), Some(json!("17"))),
            (of("string"), json!(""), Some(json!(""))),
            (json!({"type": "string", "enum": ["run"]}), json!("RUN"), Some(json!("run"))),
            (json!({}), json!(5), Some(json!(5))),
            (json!({"type": "string", "default": "UTC"}), json!(""), None),
            (of("integer"), json!(""), None),
            (of("string"), json!(null), None),
            (json!({"type": "string", NULLABLE: true}), json!(null), Some(json!(null))),
            (json!({}), json!(null), Some(json!(null))),
        ] {
            assert_eq!(coerce(schema.clone(), given.clone()), read, "{given} for {schema}");
        }
    }

    #[test]
    fn a_shorter_name_is_taken_only_where_it_can_mean_one_thing() {
        for (names, read_as) in [
            (json!({"rel_path": {}}), Some("rel_path")),
            (json!({"exclude_path": {}}), None),
            (json!({"rel_path": {}, "file_path": {}}), None),
        ] {
            let schema = json!({"properties": names, "additionalProperties": false});
            let given = JsonObject::from_iter([("path".to_owned(), json!("a"))]);
            let read = arguments(schema.as_object().unwrap(), given).ok().map(Value::from);
            assert_eq!(read, read_as.map(|name| json!({name: "a"})));
        }
    }

    #[test]
    fn a_typo_is_answered_with_the_nearest_name() {
        let (schema, given) = (json!({"properties": {"pattern": {}}}), json!({"patern": "a"}));
        let problem = fields(schema.as_object().unwrap(), given.as_object().unwrap().clone(), true)
            .unwrap_err();
        assert_eq!(problem, "has no argument `patern`. Did you mean `pattern`?");
    }
}
