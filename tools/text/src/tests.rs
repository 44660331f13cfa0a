use library::testing::{Harness, run_cases};
use library::{Kind, Value, json};

use crate::encoding::{base64_decode, base64_encode, url_decode, url_encode};
use crate::json::json_format;
use crate::pack;

fn awkward_text(rng: &mut fastrand::Rng) -> String {
    let alphabet: Vec<char> = "ab1 %+/=-_\\$(){}[]<>*?^|\",:\n\r\0é漢👩\u{301}".chars().collect();
    (0..rng.usize(..12)).map(|_| alphabet[rng.usize(..alphabet.len())]).collect()
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn encodings_round_trip() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..500 {
        let text = awkward_text(&mut rng);
        assert_eq!(url_encode(text.clone()).and_then(url_decode).unwrap(), text);
        assert_eq!(base64_encode(text.clone(), rng.bool()).and_then(base64_decode).unwrap(), text);
    }
}

fn any_json(rng: &mut fastrand::Rng, depth: u8) -> Value {
    match rng.u8(..if depth == 0 { 3 } else { 6 }) {
        0 => awkward_text(rng).into(),
        1 => rng.i64(..).into(),
        2 => Value::Null,
        3 => (0..rng.u8(..4)).map(|_| any_json(rng, depth - 1)).collect(),
        _ => (0..rng.u8(..4)).map(|_| (awkward_text(rng), any_json(rng, depth - 1))).collect(),
    }
}

#[test]
fn json_is_laid_out_as_serde_lays_it_out() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let mut value = any_json(&mut rng, 4);
        let (compact, pretty) = (value.to_string(), format!("{value:#}"));
        assert_eq!(json_format(pretty.clone(), 0, false).unwrap(), compact);
        assert_eq!(json_format(compact.clone(), 2, false).unwrap(), pretty);
        value.sort_all_objects();
        assert_eq!(json_format(compact, 2, true).unwrap(), format!("{value:#}"));
    }
}

#[test]
fn no_text_panics_a_tool() {
    let harness = Harness::new(pack());
    let mut rng = fastrand::Rng::with_seed(2);
    for tool in harness.tools() {
        for _ in 0..100 {
            let mut arguments = json!({});
            for name in tool["inputSchema"]["required"].as_array().unwrap() {
                arguments[name.as_str().unwrap()] = awkward_text(&mut rng).into();
            }
            let reply = harness.call(tool["name"].as_str().unwrap(), arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}

#[test]
fn results_that_would_explode_are_refused() {
    let harness = Harness::new(pack());
    let grow = json!({"pattern": "a", "replacement": "b".repeat(9000), "text": "a".repeat(9000)});
    assert!(harness.call("regex_replace", grow).error(Kind::BadInput).contains("16 MB"));
    let deep = json!({"text": "[".repeat(500) + &"]".repeat(500)});
    assert!(harness.call("json_format", deep).error(Kind::BadInput).contains("128 levels"));
}

/// Dropping the harness waits for the search's thread, so this also shows that it ends.
#[test]
fn a_look_ahead_that_rescans_the_text_is_stopped() {
    let harness = Harness::new(pack());
    let search = |length| {
        harness.call("regex_match", json!({"pattern": "(?!a*$)a", "text": "a".repeat(length)}))
    };
    assert!(search(900_000).error(Kind::BadInput).contains("too long"));
    assert_eq!(search(100).json()["count"], 0);
}
