//! Compares what a pack offers before and after. Descriptions may always change.

use serde_json::{Value, json};
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::{Release, Releases};
use toolmend_store::Kind;

use super::Pair;

pub fn holds(toolbox: &Toolbox, pairs: &[Pair], kind: Kind) -> Vec<String> {
    let live = Releases::of(toolbox).all_live();
    let mut holds = Vec::new();
    for Pair { pack, old, new } in pairs {
        let (before, after) = (tools(old), tools(new));
        for (name, was) in &before {
            match after.iter().find(|(other, _)| other == name) {
                None => holds.push(format!("it removes the tool `{name}`")),
                Some((_, is)) => holds.extend(breakage(name, was, is).or_else(|| {
                    (kind == Kind::Bug && was != is)
                        .then(|| format!("a bug fix changes the schema or annotations of `{name}`"))
                })),
            }
        }
        for (name, _) in after.iter().filter(|(name, _)| !before.iter().any(|(old, _)| old == name))
        {
            if kind == Kind::Bug {
                holds.push(format!("a bug fix adds the tool `{name}`"));
            }
            let owner =
                live.iter().find(|other| other.pack != *pack && other.listing.tool(name).is_some());
            holds.extend(owner.map(|owner| {
                format!("it adds `{name}`, which the {} pack has already", owner.pack)
            }));
        }
    }
    holds
}

fn tools(release: &Option<Release>) -> Vec<(&str, Value)> {
    let tools = release.iter().flat_map(|release| &release.listing.tools);
    tools.map(|tool| (&*tool.name, without_descriptions(json!(tool)))).collect()
}

fn without_descriptions(value: Value) -> Value {
    match value {
        Value::Object(mut fields) => {
            // An argument that is itself named "description" has an object here.
            fields.retain(|key, value| !(key == "description" && value.is_string()));
            fields.into_iter().map(|(key, value)| (key, without_descriptions(value))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_descriptions).collect(),
        other => other,
    }
}

/// The first way in which a call that worked could stop working.
fn breakage(tool: &str, was: &Value, is: &Value) -> Option<String> {
    let (was, is) = (&was["inputSchema"], &is["inputSchema"]);
    for (name, before) in was["properties"].as_object().into_iter().flatten() {
        let Some(after) = is["properties"].get(name) else {
            return Some(format!("it removes the argument `{name}` of `{tool}`"));
        };
        if !accepts_all(before, after) {
            return Some(format!("it changes the type of the argument `{name}` of `{tool}`"));
        }
    }
    let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    let newly = required(is).into_iter().find(|name| !required(was).contains(name))?;
    Some(format!("it makes the argument {newly} of `{tool}` required"))
}

/// Becoming optional, or gaining choices, is no change of type.
fn accepts_all(before: &Value, after: &Value) -> bool {
    let choices = |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
    let kept = |key: &str| {
        after[key].is_null()
            || choices(&before[key]).iter().all(|old| choices(&after[key]).contains(old))
    };
    ["type", "enum", "anyOf", "oneOf"].into_iter().all(kept)
        && (before["items"].is_null() || accepts_all(&before["items"], &after["items"]))
}
