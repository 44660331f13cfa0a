use std::collections::BTreeSet;

use library::testing::{Harness, run_cases};
use library::{Kind, json};
use uuid::Uuid;

use crate::chance::{coin_flip, dice_roll, random_choice};
use crate::color::color_convert;
use crate::identifiers::{generate_password, generate_uuid};
use crate::lorem::lorem_ipsum;
use crate::pack;

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn only_repeatable_tools_may_be_journalled() {
    let mut tools = Harness::new(pack()).tools();
    tools.retain(|tool| tool["annotations"]["idempotentHint"] == true);
    let names: Vec<_> = tools.iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["lorem_ipsum", "color_convert"]);
}

#[test]
fn uuids_have_their_version_and_differ() {
    for version in [4, 7] {
        let [first, second] = [(); 2].map(|()| generate_uuid(version).unwrap());
        assert_eq!(Uuid::parse_str(&first).unwrap().get_version_num(), version as usize);
        assert_ne!(first, second);
    }
}

#[test]
fn passwords_have_their_length_and_every_class() {
    for length in 4..100 {
        let symbols = length % 2 == 0;
        let password = generate_password(length, symbols).unwrap();
        let has = |class: fn(&u8) -> bool| password.as_bytes().iter().any(class);
        assert_eq!(password.len(), length);
        assert!(
            has(u8::is_ascii_lowercase) && has(u8::is_ascii_uppercase) && has(u8::is_ascii_digit)
        );
        assert_eq!(has(u8::is_ascii_punctuation), symbols);
    }
}

#[test]
fn filler_has_the_words_asked_for() {
    for words in [1, 5, 69, 70, 1000] {
        assert_eq!(lorem_ipsum(words).unwrap().split(' ').count(), words);
    }
}

#[test]
fn every_form_of_a_colour_round_trips() {
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..2000 {
        let answer =
            color_convert(format!("#{:08x}", rng.u32(..) | (rng.u32(..2) * 0xff))).unwrap();
        for form in ["hex", "rgb", "hsl"] {
            let again = color_convert(answer[form].as_str().unwrap().to_owned()).unwrap();
            assert_eq!(again["hex"], answer["hex"], "{answer}");
        }
    }
}

#[test]
fn chance_reaches_every_outcome_and_no_other() {
    fastrand::seed(2);
    let outcomes =
        |draw: fn() -> String| Vec::from_iter(BTreeSet::from_iter((0..300).map(|_| draw())));
    assert_eq!(outcomes(|| coin_flip().unwrap()), ["heads", "tails"]);
    assert_eq!(outcomes(|| random_choice(vec!["a".into(), "b".into()]).unwrap()), ["a", "b"]);
    let totals = outcomes(|| dice_roll("2d3 - d2 + 1".into()).unwrap()["total"].to_string());
    assert_eq!(totals, ["1", "2", "3", "4", "5", "6"]);
}

#[test]
fn no_argument_panics_a_tool() {
    let pieces: Vec<&str> =
        "d|+|-|0|1|4294967295|1e39|nan|%|#|é| |,|/|)|rgb(|hsl(|oklch(|calc(|from red "
            .split('|')
            .collect();
    let harness = Harness::new(pack());
    let mut rng = fastrand::Rng::with_seed(3);
    for tool in harness.tools() {
        for _ in 0..300 {
            let mut arguments = json!({});
            for (key, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
                let parts: Vec<&str> =
                    (0..rng.usize(..8)).map(|_| *rng.choice(&pieces).unwrap()).collect();
                arguments[key] = match schema["type"].as_str() {
                    Some("string") => parts.concat().into(),
                    Some("array") => parts.into(),
                    Some("boolean") => rng.bool().into(),
                    _ => rng.choice([0, 1, 4, 7, u64::MAX]).into(),
                };
            }
            let reply = harness.call(tool["name"].as_str().unwrap(), arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}
