//! Makes up calls that are like known ones, for comparing two binaries where no case does.

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::{Map, Value, json};
use toolmend_core::case::Case;

/// Values that are longer are there to test a limit, and varying them only takes time.
const MAX_CALL_BYTES: usize = 600;

const INSERTIONS: [&str; 12] = [" ", "  ", "\n", "-", ".", ",", "'", "0", "7", "a", "Z", "é"];

/// The same calls for the same one each time. The edges come first, since crashes are there.
pub fn around(center: &Case, schema: &Map<String, Value>, count: usize) -> Vec<Case> {
    let center = center.bare_call();
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let mut edges = Vec::new();
    for (name, value) in &center.arguments {
        let absent = (!required.contains(&json!(name))).then_some(None);
        let others = edges_of(value).into_iter().filter(|edge| edge != value).map(Some);
        edges.extend(others.chain(absent).enumerate().map(|(rank, edge)| {
            let mut call = center.clone();
            match edge {
                Some(edge) => call.arguments.insert(name.clone(), edge),
                None => call.arguments.shift_remove(name),
            };
            (rank, call)
        }));
    }
    edges.sort_by_key(|(rank, _)| *rank);
    let varied = calls(std::slice::from_ref(&center), schema, count, &mut Rng::with_seed(1));
    let (mut edges, mut varied) = (edges.into_iter().map(|edge| edge.1), varied.into_iter());
    // Two edges to each other call, so that a short run has some of both.
    let turns =
        (0..count * 3).filter_map(|turn| if turn % 3 < 2 { edges.next() } else { varied.next() });
    let mut seen = BTreeSet::new();
    turns.filter(|call| seen.insert(call.call_key())).take(count).collect()
}

fn edges_of(value: &Value) -> Vec<Value> {
    match value {
        Value::Bool(truth) => vec![json!(!truth)],
        Value::Number(_) => vec![json!(0), json!(-1), json!(1), json!(2)],
        Value::String(text) => {
            let first: String = text.chars().take(1).collect();
            vec![json!(""), json!(first), json!(" "), json!(format!("é{text}é"))]
        }
        Value::Array(items) => {
            let inner =
                items.first().map(edges_of).unwrap_or_default().into_iter().map(|it| json!([it]));
            [json!([]), json!(items[..items.len().min(1)])].into_iter().chain(inner).collect()
        }
        Value::Object(fields) => {
            let with = |name: &String, edge: Value| {
                let mut whole = fields.clone();
                whole.insert(name.clone(), edge);
                Value::from(whole)
            };
            let firsts = fields
                .iter()
                .filter_map(|(name, it)| Some(with(name, edges_of(it).into_iter().next()?)));
            firsts.collect()
        }
        Value::Null => Vec::new(),
    }
}

/// Up to `count` distinct calls, none of them in `known`, which are all to one tool.
pub fn calls(
    known: &[Case],
    schema: &Map<String, Value>,
    count: usize,
    random: &mut Rng,
) -> Vec<Case> {
    let mut seen: BTreeSet<_> = known.iter().map(Case::call_key).collect();
    let short: Vec<_> =
        known.iter().filter(|call| call.to_string().len() <= MAX_CALL_BYTES).collect();
    let Some(parameters) = schema.get("properties").and_then(Value::as_object) else {
        return Vec::new();
    };
    let mut made = Vec::new();
    // A tool with one flag has few calls, so the tries are bounded.
    for _ in 0..count * 5 {
        let Some(mut call) = random.choice(&short).map(|call| call.bare_call()) else { break };
        for _ in 0..random.usize(1..=2) {
            let Some((name, rules)) = random.choice(parameters) else { break };
            let other = random.choice(&short).and_then(|other| other.arguments.get(name));
            let value = match (call.arguments.get(name), other) {
                (Some(own), Some(other)) if own != other && random.u8(..3) == 0 => other.clone(),
                (Some(value), _) | (None, Some(value)) => vary(value, random),
                (None, None) if rules["type"] == "boolean" => random.bool().into(),
                (None, None) if rules["type"] == "integer" => random.u8(..10).into(),
                (None, None) => continue,
            };
            call.arguments.insert(name.clone(), value);
        }
        if made.len() < count && seen.insert(call.call_key()) {
            made.push(call);
        }
    }
    made
}

fn vary(value: &Value, random: &mut Rng) -> Value {
    match value {
        Value::Bool(truth) => (!truth).into(),
        Value::Number(number) => match number.as_i64() {
            Some(whole) => vary_whole(whole, random).into(),
            None => json!(number.as_f64().unwrap_or_default() * 1.5 + f64::from(random.i8(-4..5))),
        },
        Value::String(text) => vary_text(text, random).into(),
        Value::Array(items) if !items.is_empty() => {
            let (mut items, at) = (items.clone(), random.usize(..items.len()));
            let varied = vary(&items[at], random);
            match random.u8(..4) {
                0 => drop(items.remove(at)),
                1 => items[at] = varied,
                _ => items.insert(random.usize(..=items.len()), varied),
            }
            items.into()
        }
        other => other.clone(),
    }
}

fn vary_whole(whole: i64, random: &mut Rng) -> i64 {
    match random.u8(..6) {
        0 => whole.saturating_add(1),
        1 => whole.saturating_sub(1),
        2 => whole.saturating_neg(),
        3 => whole.saturating_mul(random.i64(2..13)),
        _ => random.i64(0..40),
    }
}

fn vary_text(text: &str, random: &mut Rng) -> String {
    let mut characters: Vec<char> = text.chars().collect();
    let digits: Vec<_> =
        (0..characters.len()).filter(|&at| characters[at].is_ascii_digit()).collect();
    let somewhere = random.usize(..=characters.len());
    match (random.u8(..10), random.choice(digits)) {
        // Another digit mostly keeps a date, a number or an expression valid.
        (0..5, Some(at)) => characters[at] = random.digit(10),
        (0 | 5, _) => return format!(" {text} "),
        (6, _) if text == text.to_uppercase() => return text.to_lowercase(),
        (6, _) => return text.to_uppercase(),
        (1, _) => return format!("{text} {text}"),
        (2 | 7, _) if somewhere < characters.len() => drop(characters.remove(somewhere)),
        _ => {
            let insertion = INSERTIONS[random.usize(..INSERTIONS.len())];
            characters.splice(somewhere..somewhere, insertion.chars());
        }
    }
    characters.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn made_up(arguments: Value, parameters: Value, seed: u64) -> Vec<Case> {
        let known = json!([{"tool": "t", "arguments": arguments, "expected": "secret"}]);
        let known: Vec<Case> = serde_json::from_value(known).unwrap();
        let schema = json!({"properties": parameters});
        calls(&known, schema.as_object().unwrap(), 30, &mut Rng::with_seed(seed))
    }

    #[test]
    fn calls_are_new_keep_their_types_and_follow_the_seed() {
        let given = json!({"text": "é 12", "list": [i64::MAX, 0.5]});
        let made = |seed| made_up(given.clone(), json!({"text": {}, "list": {}}), seed);
        assert_eq!(made(1), made(1));
        assert_ne!(made(1), made(2));
        assert_eq!(made(1).iter().map(Case::call_key).collect::<BTreeSet<_>>().len(), 30);
        for call in made(1) {
            assert!(call.arguments["text"].is_string() && call.arguments["list"].is_array());
            assert!(!call.states_answer() && Value::from(call.arguments) != given);
        }
    }

    #[test]
    fn each_arguments_first_edge_comes_before_any_second() {
        let center = json!({"tool": "t", "arguments": {"a": "word", "n": 7, "list": [1]}});
        let schema = json!({"properties": {"a": {}, "n": {}}, "required": ["a", "list"]});
        let made =
            around(&serde_json::from_value(center).unwrap(), schema.as_object().unwrap(), 40);
        let has = |calls: &[Case], name, edge| {
            calls.iter().any(|it| it.arguments.get(name) == Some(&edge))
        };
        assert!(
            has(&made[..4], "a", json!(""))
                && has(&made[..4], "n", json!(0))
                && has(&made[..4], "list", json!([]))
        );
        let lacks = |name| made.iter().any(|call| !call.arguments.contains_key(name));
        assert_eq!((made.len(), lacks("n"), lacks("a")), (40, true, false));
    }

    #[test]
    fn a_flag_that_no_case_sets_is_tried_both_ways() {
        assert_eq!(made_up(json!({}), json!({"loud": {"type": "boolean"}}), 1).len(), 2);
    }
}
