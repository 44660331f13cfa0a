//! Rewrites any JSON Schema into the flat subset that every host accepts. One tool with a
//! `$ref` or a list of types can make a host drop all of a server's tools.

use rmcp::model::JsonObject;
use serde_json::{Value, json};
use toolmend_core::digest;

const MAX_NAME_LENGTH: usize = 48;
const MAX_DEPTH: usize = 12;

/// Marks a schema that stands for several types, so that its values are never coerced.
pub const LOOSE: &str = "x-loose";

/// Marks one that allows `null`, which hosts cannot be told.
pub const NULLABLE: &str = "x-nullable";

const KEPT: [&str; 12] = [
    "type",
    "description",
    "default",
    "enum",
    "required",
    "minimum",
    "maximum",
    "minLength",
    "maxLength",
    "minItems",
    "maxItems",
    "pattern",
];

pub fn plain_name(name: &str) -> String {
    let plain: String =
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if (1..=MAX_NAME_LENGTH).contains(&plain.len()) {
        return plain;
    }
    format!("{:.41}_{:.6}", plain, digest([name]))
}

pub fn flatten(schema: &JsonObject) -> Result<JsonObject, &'static str> {
    let root = Value::Object(schema.clone());
    let mut flat =
        Flattener { root: &root, open_references: vec!["#"], budget: 5000 }.flatten(&root, 0)?;
    if flat.entry("type").or_insert("object".into()) != "object" {
        return Err("its arguments are not an object");
    }
    flat.entry("properties").or_insert(json!({}));
    Ok(flat)
}

/// A flattened schema without what only the gateway needs.
pub fn for_hosts(schema: &JsonObject) -> JsonObject {
    let nested = |value: &Value| Value::from(value.as_object().map(for_hosts).unwrap_or_default());
    let mut served = schema.clone();
    served.retain(|key, _| ![LOOSE, NULLABLE, "additionalProperties"].contains(&key.as_str()));
    served.get_mut("items").into_iter().for_each(|items| *items = nested(items));
    let properties = served.get_mut("properties").and_then(Value::as_object_mut);
    properties
        .into_iter()
        .flat_map(|properties| properties.values_mut())
        .for_each(|value| *value = nested(value));
    served
}

struct Flattener<'a> {
    root: &'a Value,
    open_references: Vec<&'a str>,
    /// References that share definitions can expand without end.
    budget: usize,
}

impl<'a> Flattener<'a> {
    fn flatten(&mut self, schema: &'a Value, depth: usize) -> Result<JsonObject, &'static str> {
        self.budget = self.budget.checked_sub(1).ok_or("its schema is too large")?;
        let mut flat = JsonObject::new();
        if depth > MAX_DEPTH {
            return Ok(flat);
        }
        if let Some(reference) = schema["$ref"].as_str() {
            flat = self.resolve(reference, depth)?;
        }
        for part in schema["allOf"].as_array().into_iter().flatten() {
            merge(&mut flat, self.flatten(part, depth)?);
        }
        let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
        let choices = choices.into_iter().flatten().filter(|choice| choice["type"] != "null");
        let choices =
            choices.map(|choice| self.flatten(choice, depth)).collect::<Result<_, _>>()?;
        merge(&mut flat, unite(choices));
        merge(&mut flat, self.own_keywords(schema, depth)?);

        if names_null(schema) {
            flat.insert(NULLABLE.into(), true.into());
        }
        if flat.get("type").is_some_and(|kind| kind == "array") {
            flat.entry("items").or_insert(json!({}));
        }
        Ok(flat)
    }

    fn resolve(&mut self, reference: &'a str, depth: usize) -> Result<JsonObject, &'static str> {
        let target = reference.strip_prefix('#').and_then(|pointer| self.root.pointer(pointer));
        let target = target.ok_or("its schema refers to one that it does not contain")?;
        if self.open_references.contains(&reference) {
            return Ok([("type".to_owned(), json!("object")), (LOOSE.to_owned(), true.into())]
                .into_iter()
                .collect());
        }
        self.open_references.push(reference);
        let resolved = self.flatten(target, depth);
        self.open_references.pop();
        resolved
    }

    fn own_keywords(
        &mut self,
        schema: &'a Value,
        depth: usize,
    ) -> Result<JsonObject, &'static str> {
        let present = KEPT.iter().filter(|key| !schema[key].is_null());
        let mut own: JsonObject =
            present.map(|&key| (key.to_owned(), schema[key].clone())).collect();
        if let Some(kinds) = schema["type"].as_array() {
            let typed = kinds
                .iter()
                .filter(|kind| *kind != "null")
                .map(|kind| [("type".to_owned(), kind.clone())]);
            own.shift_remove("type");
            own.extend(unite(typed.map(JsonObject::from_iter).collect()));
        }
        if !schema["const"].is_null() {
            own.insert("enum".into(), json!([schema["const"]]));
        }
        if let Some(Value::Array(mut choices)) = own.shift_remove("enum") {
            choices.retain(|choice| !choice.is_null());
            // Gemini takes only strings as choices.
            if choices.iter().all(Value::is_string) {
                own.entry("type").or_insert("string".into());
                own.insert("enum".into(), choices.into());
            } else {
                let said = own.get("description").and_then(Value::as_str).unwrap_or_default();
                own.insert(
                    "description".into(),
                    format!("{said} One of {}.", Value::from(choices)).trim().into(),
                );
            }
        }
        if let Some(properties) = schema["properties"].as_object() {
            let flat = properties.iter().map(|(name, property)| {
                Ok((name.clone(), Value::from(self.flatten(property, depth + 1)?)))
            });
            own.insert("properties".into(), flat.collect::<Result<JsonObject, &str>>()?.into());
            own.entry("type").or_insert("object".into());
        }
        if schema["items"].is_object() {
            own.insert("items".into(), self.flatten(&schema["items"], depth + 1)?.into());
        }
        if schema["additionalProperties"] == false {
            own.insert("additionalProperties".into(), false.into());
        }
        Ok(own)
    }
}

fn names_null(schema: &Value) -> bool {
    let list = |key: &str| schema[key].as_array().into_iter().flatten();
    schema["type"] == "null"
        || schema["nullable"] == true
        || list("type").any(|kind| kind == "null")
        || list("enum").any(Value::is_null)
        || list("anyOf").chain(list("oneOf")).any(names_null)
}

/// Both must hold.
fn merge(flat: &mut JsonObject, more: JsonObject) {
    for (key, value) in more {
        match (flat.get_mut(&key), value) {
            (Some(Value::Object(known)), Value::Object(added)) if key == "properties" => {
                known.extend(added)
            }
            (Some(Value::Array(known)), Value::Array(added)) if key == "required" => {
                known.retain(|name| !added.contains(name));
                known.extend(added);
            }
            (_, value) => drop(flat.insert(key, value)),
        }
    }
}

/// One schema that admits every choice, or as a host can be told of one type only, the loosest.
fn unite(mut choices: Vec<JsonObject>) -> JsonObject {
    if choices.len() < 2 {
        return choices.pop().unwrap_or_default();
    }
    let all = |test: &dyn Fn(&JsonObject) -> bool| choices.iter().all(test);
    let list = |choice: &JsonObject, key: &str| {
        choice.get(key).and_then(Value::as_array).cloned().unwrap_or_default()
    };
    let united = if all(&|choice| choice.contains_key("enum")) {
        json!({"type": "string", "enum": choices.iter().flat_map(|choice| list(choice, "enum")).collect::<Value>()})
    } else if all(&|choice| choice.contains_key("properties") || choice.contains_key("required")) {
        let mut required = list(&choices[0], "required");
        required.retain(|name| all(&|choice| list(choice, "required").contains(name)));
        let mut variants = std::collections::BTreeMap::<&String, Vec<JsonObject>>::new();
        for (name, property) in
            choices.iter().filter_map(|choice| choice.get("properties")?.as_object()).flatten()
        {
            let known = variants.entry(name).or_default();
            known
                .extend(property.as_object().filter(|property| !known.contains(property)).cloned());
        }
        let properties: JsonObject =
            variants.into_iter().map(|(name, each)| (name.clone(), unite(each).into())).collect();
        json!({"type": "object", "properties": properties, "required": required})
    } else {
        let of_type = |kind: &str| {
            choices.iter().find(|choice| choice.get("type").is_some_and(|own| own == kind))
        };
        let mut loosest = of_type("string").or(of_type("number")).unwrap_or(&choices[0]).clone();
        loosest.retain(|key, _| {
            matches!(key.as_str(), "type" | "items" | "properties" | "description")
        });
        loosest.insert(LOOSE.into(), true.into());
        loosest.into()
    };
    united.as_object().cloned().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn served(schema: Value) -> Result<Value, &'static str> {
        flatten(schema.as_object().unwrap()).map(|flat| for_hosts(&flat).into())
    }

    #[test]
    fn each_construct_that_breaks_a_host_is_rewritten() {
        for (given, plain) in [
            (
                json!({"type": ["integer", "null"], "format": "uint32", "default": null}),
                json!({"type": "integer"}),
            ),
            (
                json!({"$ref": "#/$defs/Unit", "description": "d"}),
                json!({"type": "string", "enum": ["m", "s"], "description": "d"}),
            ),
            (
                json!({"anyOf": [{"type": "integer"}, {"type": "string"}, {"type": "null"}]}),
                json!({"type": "string"}),
            ),
            (json!({"type": "array"}), json!({"type": "array", "items": {}})),
            (
                json!({"type": "integer", "enum": [4, 7]}),
                json!({"type": "integer", "description": "One of [4,7]."}),
            ),
            (
                json!({"$ref": "#/$defs/Node"}),
                json!({"type": "object", "properties": {"next": {"type": "object"}}}),
            ),
        ] {
            let definitions = json!({
                "Unit": {"oneOf": [{"const": "m"}, {"const": "s"}]},
                "Node": {"properties": {"next": {"$ref": "#/$defs/Node"}}},
            });
            let schema = served(json!({"$defs": definitions, "properties": {"a": given}})).unwrap();
            assert_eq!(schema, json!({"type": "object", "properties": {"a": plain}}));
        }
    }

    #[test]
    fn a_root_of_choices_becomes_one_object() {
        let choice = |mode: &str, name: &str| json!({"properties": {"mode": {"const": mode}, name: {}}, "required": ["mode", name]});
        let schema = served(json!({"oneOf": [choice("x", "a"), choice("y", "b")]})).unwrap();
        let properties = json!({"a": {}, "b": {}, "mode": {"type": "string", "enum": ["x", "y"]}});
        assert_eq!(
            schema,
            json!({"type": "object", "properties": properties, "required": ["mode"]})
        );
    }

    #[test]
    fn what_cannot_be_rewritten_is_left_out_with_a_reason() {
        assert!(served(json!({"type": "string"})).unwrap_err().contains("not an object"));
        assert!(served(json!({"$ref": "other.json"})).unwrap_err().contains("refers to"));
    }

    #[test]
    fn names_are_short_plain_and_still_distinct() {
        assert_eq!(plain_name("a.b/c"), "a_b_c");
        let [first, second] = ["1", "2"].map(|end| plain_name(&("x".repeat(60) + end)));
        assert!(first.len() == 48 && first != second);
    }
}
