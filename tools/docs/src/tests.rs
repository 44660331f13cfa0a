use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, Pack, json};

fn pack() -> Pack {
    crate::pack().with_env("CONTEXT7_API_KEY", "key-for-tests")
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
fn only_documentation_is_given_as_documentation() {
    for (reply, kind) in [
        (json!({"status": 202, "body": "Not ready"}), Kind::Upstream),
        (json!({"status": 429}), Kind::Upstream),
        (json!({"body": {"snippets": []}}), Kind::Defect),
        (json!({"body": "<!DOCTYPE html><p>Welcome"}), Kind::Defect),
    ] {
        let harness = Mock::replying(reply).harness(pack());
        harness.call("docs", json!({"action": "query", "library": "/a/b"})).error(kind);
    }
}
