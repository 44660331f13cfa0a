use library::testing::{Harness, run_cases};
use library::{Kind, json};

use crate::encoding::{base64_decode, base64_encode, url_decode, url_encode};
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
