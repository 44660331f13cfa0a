//! What a case asks of a reply.

use serde_json::{Map, Value};

use super::{After, Case};
use crate::reply::{Reply, ReplyKind};
use crate::text::shorten;

impl Case {
    /// Whether it asks for more than "no defect".
    pub fn states_answer(&self) -> bool {
        self.expected.is_some()
            || !self.contains.is_empty()
            || self.error
            || !self.not_contains.is_empty()
            || self.structured.is_some()
            || !self.types.is_empty()
            || self.after.is_some()
    }

    pub fn accepts(&self, reply: &Reply) -> bool {
        let right_kind = match reply.kind {
            ReplyKind::Answer => !self.error,
            ReplyKind::BadInput | ReplyKind::Unmarked => self.error || !self.states_answer(),
            ReplyKind::Upstream | ReplyKind::Defect => false,
        };
        let is_structured_as = |wanted| reply.structured.as_ref().is_some_and(|s| equal(wanted, s));
        let printed = reply.after.as_deref();
        right_kind
            && self.contains.iter().all(|part| self.finds(part, reply))
            && !self.not_contains.iter().any(|part| self.finds(part, reply))
            && self.expected.as_ref().is_none_or(|expected| matches(expected, &reply.text))
            && self.structured.as_ref().is_none_or(is_structured_as)
            && (self.types.is_empty() || self.types == reply.types)
            && self.after.as_ref().is_none_or(|after| printed.is_some_and(|out| after.accepts(out)))
    }

    /// A picture's base64 holds most short words by chance, so it counts only beside `types`.
    fn finds(&self, part: &str, reply: &Reply) -> bool {
        let is_media = |block: &Value| block["type"] == "image" || block["type"] == "audio";
        let mut blocks =
            reply.attachments.iter().filter(|block| !self.types.is_empty() || !is_media(block));
        reply.text.contains(part) || blocks.any(|block| holds(block, part))
    }

    /// The right answer, in words that follow "should".
    pub fn expectation(&self) -> String {
        let quoted = |text: &String| Value::from(&**text);
        let mut wishes = Vec::new();
        if self.error {
            wishes.push("fail with a bad-input error".to_owned());
        }
        match &self.expected {
            Some(fields @ Value::Object(_)) => wishes.push(format!("give the fields {fields}")),
            Some(answer) => wishes.push(format!("give {answer}")),
            None => {}
        }
        wishes.extend(self.contains.iter().map(|part| format!("contain {}", quoted(part))));
        wishes.extend(self.not_contains.iter().map(|part| format!("not contain {}", quoted(part))));
        wishes
            .extend(self.structured.iter().map(|all| format!("have the structured content {all}")));
        if !self.types.is_empty() {
            wishes.push(format!("have blocks of the types {}", self.types.join(", ")));
        }
        wishes.extend(self.after.iter().map(|After { shell, expected }| {
            format!("leave the command {} to print {}", quoted(shell), quoted(expected))
        }));
        if wishes.is_empty() {
            "not crash".to_owned()
        } else {
            shorten(&wishes.join(" and "), 2000)
        }
    }
}

impl After {
    /// Exact, since a file's white space may be the bug. A last line break may go unstated.
    fn accepts(&self, printed: &str) -> bool {
        let without_break = printed.strip_suffix('\n').filter(|_| !self.expected.ends_with('\n'));
        printed == self.expected || without_break == Some(&self.expected)
    }
}

/// Whether one of a content block's values includes `part`.
fn holds(value: &Value, part: &str) -> bool {
    match value {
        Value::String(text) => text.contains(part),
        Value::Array(items) => items.iter().any(|item| holds(item, part)),
        Value::Object(all) => all.iter().any(|(name, item)| name != "type" && holds(item, part)),
        _ => false,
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
    use serde_json::json;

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

    #[test]
    fn the_further_checks_look_at_the_whole_result() {
        let reply = Reply {
            structured: Some(json!({"n": 4.0, "m": 1})),
            types: ["text", "resource", "image"].map(String::from).into(),
            attachments: vec![
                json!({"type": "resource", "resource": {"blob": "aGk="}}),
                json!({"type": "image", "data": "cG5n"}),
            ],
            after: Some("3\n".into()),
            ..Reply::new(ReplyKind::Answer, "done")
        };
        for (wish, accepted) in [
            (r#""not_contains":["failed","resource"]"#, true),
            (r#""not_contains":["failed","done"]"#, false),
            (r#""not_contains":["aGk="]"#, false),
            (r#""contains":["done","aGk="]"#, true),
            (r#""contains":["cG5n"]"#, false),
            (r#""contains":["cG5n"],"types":["text","resource","image"]"#, true),
            (r#""types":["text"]"#, false),
            (r#""structured":{"m":1,"n":4}"#, true),
            (r#""structured":{"n":4}"#, false),
            (r#""after":{"shell":"x","expected":"3\n"}"#, true),
            (r#""after":{"shell":"x","expected":"3"}"#, true),
            (r#""after":{"shell":"x","expected":"3\n\n"}"#, false),
            (r#""after":{"shell":"x","expected":" 3\n"}"#, false),
        ] {
            let case: Case = serde_json::from_str(&format!(r#"{{"tool":"t",{wish}}}"#)).unwrap();
            assert_eq!(case.accepts(&reply), accepted, "{wish}");
            // An error lacks many a text, and is no right answer for that.
            assert!(!case.accepts(&Reply { kind: ReplyKind::Unmarked, ..reply.clone() }), "{wish}");
        }
    }
}
