//! Compares what a pack offers before and after. Descriptions may always change.

use serde_json::{Value, json};
use toolmend_core::ItemKind;
use toolmend_core::case::Case;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::{Proof, Swap};
use toolmend_runtime::release::Release;

use crate::claim::Claim;

/// One pack before and after. Either side may be missing.
pub struct Pair {
    pub pack: String,
    pub old: Option<Release>,
    pub new: Option<Release>,
    /// Whether it had sources before, but no release of them or of any others.
    pub was_dead: bool,
}

impl Pair {
    /// `named` is the pack that the report names.
    pub fn owns(&self, case: &Case, named: Option<&str>) -> bool {
        named.or(case.pack.as_deref()).is_none_or(|pack| pack == self.pack)
            && self.old.iter().chain(&self.new).any(|release| release.offers(&case.tool))
    }

    pub fn swap(&self) -> Swap {
        Swap {
            pack: self.pack.clone(),
            key: self.new.as_ref().map(|release| release.key.clone()),
            sha256: self.new.as_ref().map(|release| release.sha256.clone()),
            predecessor: self.old.as_ref().map(|release| release.key.clone()),
        }
    }
}

/// `live` is every pack's live release.
pub fn holds(pairs: &[Pair], live: &[Release], kind: ItemKind) -> Vec<Hold> {
    let mut holds = Vec::new();
    for Pair { pack, old, new, was_dead } in pairs {
        let (before, after) = (tools(old), tools(new));
        for (name, was) in &before {
            let is = after.iter().find(|(other, _)| other == name);
            holds.extend(changes(name, was, is.map(|found| &found.1), kind));
        }
        for (name, _) in after.iter().filter(|(name, _)| !before.iter().any(|(old, _)| old == name))
        {
            let tool = (*name).to_owned();
            holds.extend(
                (kind == ItemKind::Bug && !was_dead)
                    .then(|| Hold::ToolAddedByBugFix { tool: tool.clone() }),
            );
            let owner = live.iter().find(|other| other.pack != *pack && other.offers(name));
            holds.extend(owner.map(|owner| Hold::NameTaken { tool, owner: owner.pack.clone() }));
        }
        let kept = if_removed(new);
        holds.extend(if_removed(old).into_iter().filter(|offer| !kept.contains(offer)));
    }
    holds
}

/// A pack that did not start has no call to report, so starting with tools is the proof.
pub fn first_starts(pairs: &[Pair], claim: &Claim) -> Vec<Proof> {
    let revived = pairs.iter().filter(|pair| pair.was_dead && !tools(&pair.new).is_empty());
    let proofs = revived.map(|pair| Proof::Starts { pack: pair.pack.clone() });
    proofs.filter(|_| claim.calls.is_empty()).collect()
}

/// For each resource and prompt, the hold that its removal would be.
fn if_removed(release: &Option<Release>) -> Vec<Hold> {
    let Some(Release { listing, .. }) = release else { return Vec::new() };
    let templates = listing.resource_templates.iter().map(|template| &template.uri_template);
    let uris = listing.resources.iter().map(|resource| &resource.uri).chain(templates);
    let prompts =
        listing.prompts.iter().map(|prompt| Hold::PromptRemoved { name: prompt.name.clone() });
    uris.map(|uri| Hold::ResourceRemoved { uri: uri.clone() }).chain(prompts).collect()
}

fn changes(name: &str, was: &Value, is: Option<&Value>, kind: ItemKind) -> Vec<Hold> {
    let tool = name.to_owned();
    let Some(is) = is else { return vec![Hold::ToolRemoved { tool }] };
    let mut holds = breakages(name, &was["inputSchema"], &is["inputSchema"]);
    if kind == ItemKind::Bug && holds.is_empty() && was != is {
        holds.push(Hold::InterfaceChangedByBugFix { tool });
    } else if was["annotations"] != is["annotations"] {
        holds.push(Hold::AnnotationsChanged { tool });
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

/// The ways in which a call that worked could stop working.
fn breakages(tool: &str, was: &Value, is: &Value) -> Vec<Hold> {
    let mut holds = Vec::new();
    for (name, before) in was["properties"].as_object().into_iter().flatten() {
        let (tool, argument) = (tool.to_owned(), name.clone());
        match is["properties"].get(name) {
            None => holds.push(Hold::ArgumentRemoved { tool, argument }),
            Some(after) if accepts_all(before, after) => {}
            Some(_) => holds.push(Hold::ArgumentRetyped { tool, argument }),
        }
    }
    let required = |schema: &Value| schema["required"].as_array().cloned().unwrap_or_default();
    for name in required(is).iter().filter(|name| !required(was).contains(name)) {
        let argument = name.as_str().unwrap_or_default().to_owned();
        holds.push(Hold::ArgumentRequired { tool: tool.to_owned(), argument });
    }
    holds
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

#[cfg(test)]
mod tests {
    use super::*;

    const LISTING: &str = r#"{"key": "", "sha256": "", "folders": [], "pack": "p",
        "tools": [{"name": "add", "description": "Adds.", "annotations": {"readOnlyHint": false},
            "inputSchema": {"properties": {"a": {"type": "integer"}}, "required": []}}],
        "resources": [{"uri": "doc://a", "name": "a"}], "prompts": [{"name": "ask"}]}"#;

    #[test]
    fn what_callers_rely_on_changes_only_with_a_person() {
        use ItemKind::{Bug, Feature};
        let release = |text: &str| serde_json::from_str::<Release>(text).unwrap();
        let other = release(&LISTING.replace(r#""p""#, r#""q""#).replace("add", "taken"));
        let tool = |name| format!(r#""tools": [{{"name": "{name}", "inputSchema": {{}}}}, "#);
        let optional = r#""b": {}, "a": {"#;
        for (kind, old, new, expected) in [
            (Bug, "Adds.", "Sums.", ""),
            (Feature, r#""a": {"#, optional, ""),
            (Feature, r#""integer""#, r#"["integer", "null"]"#, ""),
            (Feature, r#""tools": ["#, &tool("more"), ""),
            (Bug, r#""a": {"#, optional, "a bug fix changes the schema or annotations of `add`"),
            (Bug, r#""tools": ["#, &tool("more"), "a bug fix adds the tool `more`"),
            (
                Feature,
                r#""tools": ["#,
                &tool("taken"),
                "it adds `taken`, which the q pack has already",
            ),
            (Feature, r#""add""#, r#""sum""#, "it removes the tool `add`"),
            (Feature, r#""a": {"#, r#""b": {"#, "it removes the argument `a` of `add`"),
            (Feature, "integer", "string", "it changes the type of the argument `a` of `add`"),
            (
                Feature,
                r#"d": []"#,
                r#"d": ["a"]"#,
                r#"it makes the argument "a" of `add` required"#,
            ),
            (
                Feature,
                "false",
                "true",
                "it changes the annotations of `add`, by which hosts permit calls",
            ),
            (Feature, "doc://a", "doc://b", "it removes the resource `doc://a`"),
            (Feature, "ask", "tell", "it removes the prompt `ask`"),
        ] {
            let changed = Some(release(&LISTING.replace(old, new)));
            let pair = Pair {
                pack: "p".into(),
                old: Some(release(LISTING)),
                new: changed,
                was_dead: false,
            };
            let found = holds(&[pair], std::slice::from_ref(&other), kind);
            assert_eq!(toolmend_core::hold::in_words(&found), expected);
        }
    }
}
