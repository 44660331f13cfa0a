use library::testing::{Mock, check_awkward_arguments, check_services, run_cases};
use library::{Kind, json};

use crate::pack;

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
fn columns_of_unequal_length_are_a_defect() {
    let daily = json!({
        "time": ["2026-01-05"],
        "weather_code": [],
        "temperature_2m_max": [1],
        "temperature_2m_min": [0],
        "precipitation_probability_max": [0],
    });
    let current = json!({"time": "2026-01-05T12:00", "temperature_2m": 1});
    let mock = Mock::replying(json!({"body": {"current": current, "daily": daily}}));
    let reply = mock.harness(pack()).call("get_weather", json!({"latitude": 0, "longitude": 0}));
    assert!(reply.error(Kind::Defect).contains("differ in length"));
}
