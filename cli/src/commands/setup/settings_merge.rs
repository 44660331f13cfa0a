//! Merges two edits of a settings file key by key, keeping the user's comments and layout.

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};
use toolmend_runtime::settings::JSON_AS_SAVED;

type Object = Map<String, Value>;

/// `None` if both changed one key, or a side is not a JSON object.
pub fn merge(ancestor: &str, ours: &str, theirs: &str) -> Option<String> {
    let parse = |text: &str| CstRootNode::parse(text, &JSON_AS_SAVED).ok();
    let (ancestor, theirs) = (parse(ancestor)?.to_serde_value()?, parse(theirs)?.to_serde_value()?);
    let document = parse(ours)?;
    apply(ancestor.as_object()?, theirs.as_object()?, &document.object_value()?)?;
    Some(document.to_string())
}

fn apply(ancestor: &Object, theirs: &Object, ours: &CstObject) -> Option<()> {
    let (empty, removed) =
        (Object::new(), ancestor.keys().filter(|key| !theirs.contains_key(*key)));
    for key in theirs.keys().chain(removed) {
        let (old, new, property) = (ancestor.get(key), theirs.get(key), ours.get(key));
        let own = property.as_ref().and_then(|property| property.value()?.to_serde_value());
        if old == new || own.as_ref() == new {
            continue;
        }
        if let (Some(Value::Object(new)), Some(own)) = (new, ours.object_value(key)) {
            apply(old.and_then(Value::as_object).unwrap_or(&empty), new, &own)?;
            continue;
        }
        match (property, new) {
            _ if own.as_ref() != old => return None,
            (Some(property), Some(new)) => property.set_value(input(new)),
            (Some(property), None) => property.remove(),
            (None, new) => drop(ours.append(key, input(new?))),
        }
    }
    Some(())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, at)| (key.clone(), input(at))).collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolmend_runtime::settings::parse_settings;

    use super::*;

    #[test]
    fn packs_that_both_sides_add_are_kept_and_a_key_that_both_change_is_a_conflict() {
        let ancestor = r#"{"journal": true, "packs": {}}"#;
        let ours = r#"{"journal": true, "packs": {/* mine */ "git": {"network": true}}}"#;
        let merged = merge(ancestor, ours, r#"{"packs": {"text": {"listed": false}}}"#).unwrap();
        let both = json!({"packs": {"git": {"network": true}, "text": {"listed": false}}});
        assert_eq!(parse_settings("s", merged.as_bytes()).unwrap(), both);
        assert!(merged.contains("/* mine */"));
        assert_eq!(merge(ancestor, ours, r#"{"packs": {"git": {"network": false}}}"#), None);
    }
}
