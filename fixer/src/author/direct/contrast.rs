//! Says how an answer differs from the right one. A small model does not see it unaided.

use serde_json::Value;

/// A longer difference says no more than the two answers do.
const MAX_CHARS: usize = 40;

pub fn contrast(answer: &str, expected: &Value) -> Option<String> {
    match expected {
        Value::String(right) => of_texts(answer.trim(), right.trim()),
        Value::Object(fields) => {
            let answer: Value = serde_json::from_str(answer).ok()?;
            let wrong = fields.iter().filter(|(name, right)| answer[name] != **right);
            let wrong = wrong
                .map(|(name, right)| format!("`{name}` is {} but must be {right}.", answer[name]));
            Some(wrong.collect::<Vec<_>>().join(" "))
        }
        _ => None,
    }
}

fn of_texts(wrong: &str, right: &str) -> Option<String> {
    if wrong.to_lowercase() == right {
        return Some("The answer is in upper case but must be in lower case.".into());
    } else if wrong.to_uppercase() == right {
        return Some("The answer is in lower case but must be in upper case.".into());
    }
    let (mut wrong, mut right) = (wrong.chars(), right.chars());
    while wrong.clone().next().is_some_and(|first| right.clone().next() == Some(first)) {
        wrong.next().and(right.next());
    }
    while wrong.clone().next_back().is_some_and(|last| right.clone().next_back() == Some(last)) {
        wrong.next_back().and(right.next_back());
    }
    let is_short = wrong.clone().count().max(right.clone().count()) <= MAX_CHARS;
    is_short.then(|| match (Value::from(wrong.as_str()), Value::from(right.as_str())) {
        (wrong, right) if wrong == "" => format!("The answer lacks {right}."),
        (wrong, right) if right == "" => format!("The answer must not have {wrong}."),
        (wrong, right) => format!("The answer has {wrong} where it must have {right}."),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_named() {
        for (answer, expected, said) in [
            ("é+b", json!("é/b"), r#"The answer has "+" where it must have "/"."#),
            ("aa", json!("aaa"), r#"The answer lacks "a"."#),
            ("AB", json!("ab"), "The answer is in upper case but must be in lower case."),
            (r#"{"a": 1, "b": 2}"#, json!({"a": 1, "b": 3}), "`b` is 2 but must be 3."),
        ] {
            assert_eq!(contrast(answer, &expected).unwrap(), said);
        }
    }
}
