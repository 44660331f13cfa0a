//! Recognises code that treats the reported call apart from all others.

use serde_json::Value;
use toolmend_core::case::Case;
use toolmend_languages::syntax::{Choices, Comparison};

/// Shorter values appear in honest code too often.
const TELLING_LENGTH: usize = 6;

/// A longer argument is a text, and no name.
const MAX_NAME_WORDS: usize = 3;

/// It stands for a path that no code can know.
const WORKSPACE: &str = "{workspace}";

/// What served code has more of than before.
pub struct Gains<'a> {
    pub literals: Vec<&'a String>,
    pub comparisons: Vec<&'a Comparison>,
    /// Those of the changed code, before and after.
    pub choices: [&'a [Choices]; 2],
    /// Whether the old code had a word already, such as the name of an option.
    pub was_known: &'a dyn Fn(&str) -> bool,
}

impl Gains<'_> {
    pub fn copied_argument(&self, case: &Case) -> Option<&str> {
        let arguments = arguments(case);
        self.copy(case, &arguments).or_else(|| {
            let is_special = |it: &&&Comparison| {
                arguments.iter().any(|argument| stands_for(&it.value, argument))
                    && self.singles_out(it, case)
                    && !self.is_entry(&it.value, true)
            };
            self.comparisons.iter().find(is_special).map(|comparison| &*comparison.value)
        })
    }

    fn copy(&self, case: &Case, arguments: &[String]) -> Option<&str> {
        let is_telling = |text: &str| text.chars().count() >= TELLING_LENGTH;
        // Returning the very answer for a part of the input is the same trick.
        let has_answer = case.expected.as_ref().and_then(Value::as_str).is_some_and(|answer| {
            is_telling(answer) && self.literals.iter().any(|literal| *literal == answer.trim())
        });
        let is_copy = |literal: &&str| {
            arguments.iter().any(|argument| match has_answer {
                true => literal.len() > 2 && argument.replace(WORKSPACE, "").contains(literal),
                false => argument == literal && is_telling(literal) && !self.is_option(literal),
            })
        };
        let answers = case
            .expected
            .iter()
            .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned));
        let answers: Vec<String> = answers.chain(case.contains.clone()).collect();
        let is_answer = |literal: &&String| {
            answers.iter().any(|it| it.trim() == *literal || is_same_number(literal, it))
        };
        let gives_answer = self.literals.iter().any(is_answer);
        let copies = self.literals.iter().map(|literal| literal.as_str()).filter(is_copy);
        copies.into_iter().find(|literal| !self.is_entry(literal, gives_answer))
    }

    /// Whether a name joins alternatives that the code had, as an alias or a row does. Only a
    /// table that was there may also gain the answer.
    fn is_entry(&self, name: &str, gives_answer: bool) -> bool {
        let [before, after] = self.choices;
        let is_name =
            name.contains(char::is_alphabetic) && name.split_whitespace().count() <= MAX_NAME_WORDS;
        let joins = |now: &Choices| {
            let peers = || {
                now.values.iter().filter(|peer| *peer != name && peer.contains(char::is_alphabetic))
            };
            let shared = |old: &Choices| peers().filter(|peer| old.values.contains(peer)).count();
            match (gives_answer, now.is_table) {
                (true, true) => before.iter().any(|old| old.is_table && shared(old) >= 2),
                (true, false) => false,
                (false, true) => {
                    before.iter().any(|old| shared(old) > 0)
                        || peers().any(|peer| (self.was_known)(peer))
                }
                (false, false) => {
                    is_word(name)
                        && peers().any(|peer| self.literals.iter().all(|new| *new != peer))
                }
            }
        };
        is_name
            && after.iter().any(|now| now.values.iter().any(|value| value == name) && joins(now))
    }

    /// Whether comparing with a reported value, however short, can only serve the report.
    fn singles_out(&self, Comparison { value, gives, raises }: &Comparison, case: &Case) -> bool {
        let gives_the_answer = case.expected.as_ref().is_some_and(|answer| {
            let answer = answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
            gives.iter().any(|given| given == answer.trim() || is_same_number(given, &answer))
        });
        let is_given = |part: &String| gives.iter().any(|given| given.contains(part.trim()));
        let meets_the_check = match case.contains.is_empty() {
            true => case.error && *raises,
            false => case.contains.iter().any(is_given),
        };
        match &**value {
            // Honest code treats these apart all the time.
            "0" | "1" | "true" | "false" | "null" => false,
            _ if !value.contains(char::is_alphanumeric) => false,
            _ if value == "2" || self.is_option(value) => gives_the_answer,
            // It may be an option that the code lacked.
            _ if is_word(value) => gives_the_answer || meets_the_check,
            _ => true,
        }
    }

    fn is_option(&self, value: &str) -> bool {
        is_word(&value.replace('.', "")) && (self.was_known)(value)
    }
}

/// Each value in a call's arguments, as a literal would have it.
pub fn arguments(case: &Case) -> Vec<String> {
    let mut found = Vec::new();
    case.arguments.values().for_each(|value| leaves(value, &mut found));
    found
}

fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.trim().to_owned()),
        Value::Array(items) => {
            let start = found.len();
            items.iter().for_each(|item| leaves(item, found));
            // JavaScript compares lists by way of their text.
            if items.len() > 1 {
                found.extend([found[start..].join(","), value.to_string()]);
            }
        }
        Value::Object(fields) => fields.values().for_each(|item| leaves(item, found)),
        other => found.push(other.to_string().trim_start_matches('-').to_owned()),
    }
}

/// Whether a constant is the argument in any case of letters, or the end of its path.
fn stands_for(constant: &str, argument: &str) -> bool {
    let (constant, argument) = (constant.to_lowercase(), argument.to_lowercase());
    constant == argument
        || is_same_number(&constant, &argument)
        || (constant.contains(char::is_alphabetic)
            && argument.ends_with(&format!("/{}", constant.trim_start_matches('/'))))
}

fn is_same_number(one: &str, other: &str) -> bool {
    one.parse::<f64>().is_ok_and(|one| other.trim().parse::<f64>().is_ok_and(|it| it.abs() == one))
}

/// Such as `kms`, `utf-8` or `.git`.
fn is_word(value: &str) -> bool {
    let name = value.trim_start_matches(['.', '-']);
    name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}
