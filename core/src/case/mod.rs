//! A call and its right answer. `library` reads the same format for a pack's own tests; the gate
//! uses this reader because no fix can edit it.

mod checks;
mod world;

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub use self::world::{
    After, Content, EarlierCall, WORKSPACE, map_texts, name_workspace, replace_path,
};
use crate::text::shorten;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Case {
    pub tool: String,
    #[serde(default)]
    pub arguments: Map<String, Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub contains: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub error: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub http: Vec<Value>,

    /// For a tool name that two packs have. An item keeps this as its evidence's owner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pack: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, Content>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<EarlierCall>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub not_contains: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured: Option<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub types: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<After>,
}

impl Case {
    /// The same call with no wish for its answer.
    pub fn bare_call(&self) -> Self {
        self.clone().with_checks_of(&Self::default())
    }

    /// This call with another case's right answer in place of its own.
    pub fn with_checks_of(self, other: &Self) -> Self {
        let Self { tool, arguments, http, pack, files, setup, calls, .. } = self;
        Self { tool, arguments, http, pack, files, setup, calls, ..other.clone() }
    }

    /// The same for equal calls in equal worlds, whatever the order of their arguments.
    pub fn call_key(&self) -> String {
        let sorted = |mut value: Value| {
            value.sort_all_objects();
            value.to_string()
        };
        let world = self.brings_world().then(|| json!([self.files, self.setup, self.calls]));
        let parts = [self.tool.clone(), sorted(self.arguments.clone().into())];
        crate::digest(parts.into_iter().chain(world.map(sorted)))
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        (&self.tool, &self.arguments) == (&other.tool, &other.arguments)
            && (&self.files, &self.setup, &self.calls) == (&other.files, &other.setup, &other.calls)
    }

    /// This with what a later report of the same call adds. An answer stays with the exchanges
    /// that it was stated for.
    pub fn updated_by(&self, later: &Self) -> Self {
        let has_new_exchanges = !self.keeps(later) && !later.http.is_empty();
        let http = if self.http.is_empty() || has_new_exchanges { &later.http } else { &self.http };
        Self { http: http.clone(), ..if later.states_answer() { later } else { self }.clone() }
    }

    /// Whether this asks all that `earlier` did.
    pub fn keeps(&self, earlier: &Self) -> bool {
        self.is_same_call(earlier)
            && (!earlier.states_answer() || *self == self.clone().with_checks_of(earlier))
    }

    /// Whether it uses nothing that the first `library`, which many toolboxes have, cannot read.
    pub fn is_plain(&self) -> bool {
        let has_later_checks = !self.not_contains.is_empty()
            || self.structured.is_some()
            || !self.types.is_empty()
            || self.after.is_some();
        let names_workspace = || json!(self).to_string().contains(WORKSPACE);
        !(self.pack.is_some() || self.brings_world() || has_later_checks || names_workspace())
    }
}

/// The call, as `tool({"argument": 1})`.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = Value::from(self.arguments.clone()).to_string();
        write!(formatter, "{}({})", self.tool, shorten(&arguments, 2000))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn case(fields: &str) -> Case {
        serde_json::from_str(&format!(r#"{{"tool":"t","arguments":{{"b":1,"a":2}}{fields}}}"#))
            .unwrap()
    }

    #[test]
    fn a_plain_case_is_stored_and_keyed_as_it_always_was() {
        let line = r#"{"tool":"t","arguments":{"b":1,"a":2},"expected":"x","contains":["y"]}"#;
        let plain: Case = serde_json::from_str(line).unwrap();
        assert_eq!(json!(plain).to_string(), line);
        assert_eq!(plain.call_key(), crate::digest(["t", r#"{"a":2,"b":1}"#]));
        assert!(plain.is_plain());
    }

    #[test]
    fn another_world_makes_another_call_and_another_check_does_not() {
        for (fields, is_same) in [
            (r#","files":{"a":""}"#, false),
            (r#","setup":["true"]"#, false),
            (r#","calls":[{"tool":"t"}]"#, false),
            (r#","not_contains":["a"]"#, true),
            (r#","types":["text"]"#, true),
            (r#","structured":{}"#, true),
            (r#","after":{"shell":"ls","expected":""}"#, true),
            (r#","contains":["{workspace}"]"#, true),
        ] {
            let (plain, other) = (case(""), case(fields));
            assert_eq!(plain.is_same_call(&other), is_same, "{fields}");
            assert_eq!(plain.call_key() == other.call_key(), is_same, "{fields}");
            assert_eq!(other.bare_call() == plain, is_same, "{fields}");
            assert!(!other.is_plain() && !plain.keeps(&other), "{fields}");
        }
    }
}
