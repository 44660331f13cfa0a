use jiff::{Timestamp, ZonedDateTime};
use library::{Failure, Result, Value, json, tool};

use crate::moment::{Moment, rfc3339};
use crate::parse::parse;
use crate::zone::{self, Zone};

/// Gives the date, time and weekday right now in a time zone, and the Unix time.
#[tool(reads)]
pub fn current_time(
    /// An IANA name such as Asia/Tokyo, or an offset such as +05:30.
    #[default("UTC")]
    timezone: String,
) -> Result<Value> {
    let now = Timestamp::from_second(Timestamp::now().as_second()).unwrap_or_default();
    Ok(describe(&Zone::parse(&timezone)?.at(now)?))
}

/// Converts a date and time from one time zone to another, following daylight saving.
/// The answer's `time` is in RFC 3339.
#[tool(pure)]
pub fn convert_timezone(
    /// A date with a time, such as 2026-07-01 9:00 AM. An offset in it overrides from_timezone.
    time: String,
    /// An IANA name such as America/New_York, or an offset such as -05:00.
    from_timezone: String,
    to_timezone: String,
) -> Result<Value> {
    let (from, to) = (Zone::parse(&from_timezone)?, Zone::parse(&to_timezone)?);
    let source = match parse(&time, None)? {
        Moment::Exact(zoned) => zoned,
        Moment::Local(local) => from.locate(local)?,
        Moment::Day(date) => {
            let problem = format!("`{time}` has no time of day. Add one, as in {date} 09:00.");
            return Err(Failure::bad_input(problem));
        }
    };
    let mut answer = describe(&to.at(source.timestamp())?);
    answer["from"] = rfc3339(&source).into();
    if !from.at(source.timestamp()).is_ok_and(|there| there.offset() == source.offset()) {
        let note = format!("The time's own offset was used, not that of {from_timezone}.");
        answer["note"] = note.into();
    }
    Ok(answer)
}

fn describe(zoned: &ZonedDateTime) -> Value {
    json!({
        "time": rfc3339(zoned),
        "timezone": zone::name(zoned),
        "abbreviation": zoned.strftime("%Z").to_string(),
        "weekday": zoned.strftime("%A").to_string(),
        "unix": zoned.timestamp().as_second(),
    })
}
