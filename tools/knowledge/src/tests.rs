use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, Pack, json};

fn pack() -> Pack {
    crate::pack().with_env("DATAMUSE_API_KEY", "")
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn services() {
    check_services(pack, &[]);
}

#[test]
fn no_argument_panics_a_tool() {
    check_awkward_arguments(pack());
}

#[test]
fn notices_and_blanks_are_never_passed_off_as_trivia() {
    for (tool, body, kind) in [
        ("random_quote", json!([{"q": "Too many requests.", "a": "zenquotes.io"}]), Kind::Upstream),
        ("random_joke", json!({"type": "error", "message": "Too many requests."}), Kind::Upstream),
        ("random_quote", json!([]), Kind::Defect),
        ("random_joke", json!({}), Kind::Defect),
        ("cat_fact", json!({}), Kind::Defect),
        ("random_useless_fact", json!({}), Kind::Defect),
    ] {
        let mock = Mock::replying(json!({"body": body}));
        mock.harness(pack()).call(tool, json!({})).error(kind);
    }
}

#[test]
fn countries_are_found_by_their_names_and_codes() {
    for line in include_str!("../data/countries.jsonl").lines().step_by(5) {
        let country: library::Value = serde_json::from_str(line).unwrap();
        for field in ["name", "alpha2", "alpha3"] {
            let found = crate::countries::country_info(country[field].as_str().unwrap().to_owned());
            assert_eq!(found.unwrap()["name"], country["name"]);
        }
    }
}
