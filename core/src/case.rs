//! A call and its right answer. `library` reads the same format for a pack's own tests; the gate
//! uses this reader because no fix can edit it.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::reply::{Reply, ReplyKind};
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
}

impl Case {
    /// Whether it asks for more than "no defect".
    pub fn states_answer(&self) -> bool {
        self.expected.is_some() || !self.contains.is_empty() || self.error
    }

    pub fn accepts(&self, reply: &Reply) -> bool {
        let right_kind = match reply.kind {
            ReplyKind::Answer => !self.error,
            ReplyKind::BadInput | ReplyKind::Unmarked => self.error || !self.states_answer(),
            ReplyKind::Upstream | ReplyKind::Defect => false,
        };
        right_kind
            && self.contains.iter().all(|part| reply.text.contains(part))
            && self.expected.as_ref().is_none_or(|expected| matches(expected, &reply.text))
    }

    /// The same call with no wish for its answer.
    pub fn bare_call(&self) -> Self {
        Self { expected: None, contains: Vec::new(), error: false, ..self.clone() }
    }

    /// The same for equal calls, whatever the order of their arguments.
    pub fn call_key(&self) -> String {
        let mut arguments = Value::from(self.arguments.clone());
        arguments.sort_all_objects();
        crate::digest([&self.tool, &arguments.to_string()])
    }

    pub fn is_same_call(&self, other: &Self) -> bool {
        self.tool == other.tool && self.arguments == other.arguments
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
        let same_answer = (&self.expected, &self.contains, self.error)
            == (&earlier.expected, &earlier.contains, earlier.error);
        self.is_same_call(earlier) && (same_answer || !earlier.states_answer())
    }

    /// The right answer, in words that follow "should".
    pub fn expectation(&self) -> String {
        let mut wishes = Vec::new();
        if self.error {
            wishes.push("fail with a bad-input error".to_owned());
        }
        match &self.expected {
            Some(fields @ Value::Object(_)) => wishes.push(format!("give the fields {fields}")),
            Some(answer) => wishes.push(format!("give {answer}")),
            None => {}
        }
        wishes.extend(self.contains.iter().map(|part| format!("contain {}", Value::from(&**part))));
        if wishes.is_empty() {
            "not crash".to_owned()
        } else {
            shorten(&wishes.join(" and "), 2000)
        }
    }
}

/// The call, as `tool({"argument": 1})`.
impl fmt::Display for Case {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let arguments = Value::from(self.arguments.clone()).to_string();
        write!(formatter, "{}({})", self.tool, shorten(&arguments, 2000))
    }
}

fn matches(expected: &Value, text: &str) -> bool {
    match (expected, serde_json::from_str::<Value>(text)) {
        (Value::String(whole), _) => whole.trim() == text.trim(),
        (Value::Object(fields), Ok(answer)) => includes(&answer, fields),
        (_, answer) => answer.is_ok_and(|answer| equal(expected, &answer)),
    }
}

fn includes(answer: &Value, fields: &Map<String, Value>) -> bool {
    fields.iter().all(|(name, wanted)| answer.get(name).is_some_and(|found| equal(wanted, found)))
}

/// JSON equality under which 4 and 4.0 are one number.
fn equal(wanted: &Value, found: &Value) -> bool {
    if wanted.is_number() && (wanted.is_f64() || found.is_f64()) {
        return wanted.as_f64() == found.as_f64();
    }
    match (wanted, found) {
        (Value::Object(fields), Value::Object(all)) => {
            fields.len() == all.len() && includes(found, fields)
        }
        (Value::Array(items), Value::Array(all)) => {
            items.len() == all.len() && std::iter::zip(items, all).all(|(a, b)| equal(a, b))
        }
        _ => wanted == found,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_case_accepts_by_the_documented_rules() {
        for (wish, kind, text, accepted) in [
            (r#","expected":"a""#, ReplyKind::Answer, " a\n", true),
            (r#","expected":"a""#, ReplyKind::BadInput, "a", false),
            (r#","expected":{"n":[4]}"#, ReplyKind::Answer, r#"{"n":[4.0],"m":1}"#, true),
            (r#","expected":{"n":4}"#, ReplyKind::Answer, r#"{"m":4}"#, false),
            (r#","expected":9007199254740993"#, ReplyKind::Answer, "9007199254740992", false),
            (r#","contains":["a","b"]"#, ReplyKind::Answer, "a", false),
            (r#","error":true"#, ReplyKind::Unmarked, "no", true),
            (r#","error":true"#, ReplyKind::Defect, "no", false),
            (r#","error":true"#, ReplyKind::Upstream, "no", false),
            ("", ReplyKind::BadInput, "no", true),
            ("", ReplyKind::Upstream, "no", false),
        ] {
            let case: Case = serde_json::from_str(&format!(r#"{{"tool":"t"{wish}}}"#)).unwrap();
            let reply = Reply::new(kind, text);
            assert_eq!(case.accepts(&reply), accepted, "{wish} against {reply}");
        }
    }
}
