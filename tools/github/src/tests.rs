use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, Pack, json};

fn pack() -> Pack {
    crate::pack().with_env("GITHUB_TOKEN", "key-for-tests")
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
fn a_spent_search_quota_says_when_to_retry_and_spares_the_other_tools() {
    let spent = json!({"x-ratelimit-remaining": "0", "x-ratelimit-reset": u32::MAX.to_string()});
    let mock = Mock::answering(move |request| match request.target.starts_with("/search") {
        true => json!({"status": 403, "headers": spent}),
        false => json!({"body": []}),
    });
    let harness = mock.harness(pack());
    let message = harness.call("search_issues", json!({"query": "a"})).error(Kind::Upstream);
    assert!(message.contains("Retry in") && message.contains("GITHUB_TOKEN"), "{message}");
    harness.call("list_repo_issues", json!({"owner": "o", "repo": "r"})).answer();
    assert_eq!(mock.received()[1].headers["authorization"], "Bearer key-for-tests");
}
