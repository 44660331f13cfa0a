use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, Pack, json};

fn pack() -> Pack {
    crate::pack().with_env("COINGECKO_API_KEY", "key-for-tests")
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
fn a_renamed_price_is_a_defect_and_not_an_unknown_coin() {
    let mock = Mock::replying(json!({"body": {"bitcoin": {"price_usd": 1}}}));
    let reply = mock.harness(pack()).call("crypto_price", json!({"coin": "bitcoin"}));
    assert!(reply.error(Kind::Defect).contains("price_usd"));
    assert_eq!(mock.received()[0].headers["x-cg-demo-api-key"], "key-for-tests");
}
