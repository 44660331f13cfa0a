use jiff::civil::{Date, date};
use jiff::{Timestamp, ToSpan};
use library::testing::{Harness, run_cases};
use library::{Kind, Value, json};

use crate::arithmetic::{add_to_date, date_diff, working_days_between};
use crate::clock::{convert_timezone, current_time};
use crate::pack;
use crate::parse::parse_date;
use crate::zone::list_timezones;

fn any_date(rng: &mut fastrand::Rng) -> Date {
    date(1900, 1, 1) + rng.i32(0..73_000).days()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

#[test]
fn cases() {
    run_cases(pack());
}

#[test]
fn every_spelling_of_a_date_gives_that_date() {
    let mut rng = fastrand::Rng::with_seed(1);
    let days = ["%F", "%Y%m%d", "%Y/%-m/%-d", "%B %-d, %Y", "%a, %d %b %Y", "%d%b%Y", "%G-W%V-%u"];
    let times = ["%F %-I:%M %p", "%-I:%M%P on %A %-d %B %Y", "%a %b %e %T %Y", "%Y.%m.%d %R"];
    for _ in 0..200 {
        let moment = any_date(&mut rng).at(rng.i8(0..24), rng.i8(0..60), 0, 0);
        let read = |format: &str, day_first| {
            parse_date(moment.strftime(format).to_string(), day_first).unwrap()
        };
        for format in days {
            assert_eq!(read(format, None), moment.date().to_string());
        }
        for format in times {
            assert_eq!(read(format, None), moment.to_string());
        }
        assert_eq!(read("%d/%m/%Y", Some(true)), read("%m/%d/%Y", Some(false)));
    }
}

#[test]
fn every_zone_round_trips() {
    let mut rng = fastrand::Rng::with_seed(2);
    let names = list_timezones(String::new()).unwrap();
    assert!(names.lines().count() > 400);
    for zone in names.lines().filter(|name| name.contains('/')) {
        let instant = Timestamp::from_second(rng.i64(0..4_000_000_000)).unwrap();
        let there =
            convert_timezone(instant.to_string(), "UTC".into(), zone.to_lowercase()).unwrap();
        let time = text(&there["time"]);
        let back = |time: &str| convert_timezone(time.into(), zone.into(), "UTC".into());
        assert_eq!(back(&time).unwrap()["unix"], instant.as_second(), "{time} in {zone}");
        match back(&time[..19]) {
            Ok(answer) => assert_eq!(answer["unix"], instant.as_second(), "{time} in {zone}"),
            Err(failure) => assert!(failure.to_string().contains("happens twice"), "{failure}"),
        }
    }
}

#[test]
fn adding_a_difference_reaches_the_end() {
    let mut rng = fastrand::Rng::with_seed(3);
    for _ in 0..2000 {
        let (start, end) = (any_date(&mut rng).to_string(), any_date(&mut rng).to_string());
        let diff = date_diff(start.clone(), end.clone()).unwrap();
        let amount = |path| diff.pointer(path).unwrap().as_i64().unwrap() as i32;
        let add = |years, months, days| add_to_date(start.clone(), years, months, 0, days, 0, 0);
        assert_eq!(add(0, 0, amount("/days")).unwrap(), end);
        let [years, months, days] =
            ["/calendar/years", "/calendar/months", "/calendar/days"].map(amount);
        assert_eq!(add(years, months, days).unwrap(), end, "{start} + {diff}");
    }
}

#[test]
fn working_days_agree_with_counting_them() {
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..300 {
        let start = any_date(&mut rng);
        let days: Vec<Date> = start.series(1.day()).take(rng.usize(1..40)).collect();
        let holidays = [(); 4].map(|()| start + rng.i32(-5..45).days());
        let worked =
            |day: &&Date| day.weekday().to_monday_one_offset() < 6 && !holidays.contains(day);
        let (end, holiday_texts) = (days[days.len() - 1], holidays.map(|day| day.to_string()));
        let answer = working_days_between(start.to_string(), end.to_string(), holiday_texts.into());
        assert_eq!(answer.unwrap()["working_days"], days.iter().filter(worked).count());
    }
}

#[test]
fn the_current_time_is_the_system_clock_in_the_zone() {
    let before = Timestamp::now().as_second();
    let time = text(&current_time("asia/kolkata".into()).unwrap()["time"]);
    let second = time.parse::<Timestamp>().unwrap().as_second();
    assert!(time.ends_with("+05:30") && (before..=Timestamp::now().as_second()).contains(&second));
}

#[test]
fn no_argument_panics_a_tool() {
    let dates =
        ["9999-12-31", "-009999-01-01", "0000-01-01", "2026-03-29", "31 May", "@-1", "é", ""];
    let endings =
        ["", "", " 23:59", "T02:30", " 0:00-23:59", " 12am Z", "[Pacific/Apia]", " 99:99"];
    let zones = ["UTC", "+23:59", "-99", "PST", "Europe/Berlin", "Etc/Unknown", "é/", ""];
    let amounts = [0, 0, 0, 1, -1, 95_000, i32::MAX, i32::MIN];
    let harness = Harness::new(pack());
    let mut rng = fastrand::Rng::with_seed(5);
    for tool in harness.tools() {
        for _ in 0..300 {
            let mut arguments = json!({});
            for (key, schema) in tool["inputSchema"]["properties"].as_object().unwrap() {
                let date = [dates, endings].map(|parts| rng.choice(parts).unwrap()).concat();
                arguments[key] = match schema["type"].as_str() {
                    Some("string") if key.ends_with("zone") => rng.choice(zones).into(),
                    Some("string") => date.into(),
                    Some("integer") => rng.choice(amounts).into(),
                    Some("array") => json!([date]),
                    _ => rng.bool().into(),
                };
            }
            let reply = harness.call(&text(&tool["name"]), arguments.clone());
            assert_ne!(reply.failure, Some(Kind::Defect), "{arguments}: {}", reply.text);
        }
    }
}
