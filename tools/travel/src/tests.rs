use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, Pack, json};

use crate::dates::{parse_date, parse_time};

fn pack() -> Pack {
    crate::pack().with_env("DUFFEL_ACCESS_TOKEN", "key-for-tests")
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
fn flights_need_a_token() {
    let mock = Mock::replying(json!({}));
    let harness = mock.harness(pack().with_env("DUFFEL_ACCESS_TOKEN", ""));
    let trip = json!({"origin": "LHR", "destination": "JFK", "date": "2027-03-01"});
    assert!(harness.call("search_flights", trip).error(Kind::Upstream).contains("duffel.com"));
    assert!(mock.received().is_empty());
}

#[test]
fn an_overloaded_overpass_is_not_an_empty_town() {
    let mock =
        Mock::replying(json!({"body": {"elements": [], "remark": "runtime error: timed out"}}));
    let reply = mock.harness(pack()).call("search_hotels", json!({"place": "1,2"}));
    assert!(reply.error(Kind::Upstream).contains("timed out"));
}

#[test]
fn dates_and_times_have_one_reading_or_none() {
    for text in
        ["2027-03-25", "2027/3/25", "25.03.2027", "3/25/2027", "25th march 2027", "Mar 25, 2027"]
    {
        assert_eq!(parse_date(text).unwrap().to_string(), "2027-03-25", "{text}");
    }
    assert_eq!(parse_date("3/3/2027").unwrap().to_string(), "2027-03-03");
    for text in ["25/03/27", "2027-02-30", "March 2027", "1/2/2027", "tomorrow"] {
        assert!(parse_date(text).is_err(), "{text}");
    }
    for text in ["21:00", "9 PM", "9:00pm", "21:00:00"] {
        assert_eq!(parse_time(text).unwrap().to_string(), "21:00:00", "{text}");
    }
}
