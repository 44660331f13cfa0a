use std::fmt;

use jiff::ZonedDateTime;
use jiff::civil::{Date, DateTime, Time};
use library::Failure;

/// A date, and as much more as the caller gave. It is shown in ISO 8601 with the same parts.
#[derive(Clone)]
pub enum Moment {
    Day(Date),
    /// A clock's reading, in no particular place.
    Local(DateTime),
    /// An instant, at a fixed offset or in a named zone.
    Exact(ZonedDateTime),
}

impl Moment {
    pub fn datetime(&self) -> DateTime {
        match self {
            Self::Day(date) => date.to_datetime(Time::midnight()),
            Self::Local(datetime) => *datetime,
            Self::Exact(zoned) => zoned.datetime(),
        }
    }
}

impl fmt::Display for Moment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day(date) => date.fmt(formatter),
            Self::Local(datetime) => datetime.fmt(formatter),
            Self::Exact(zoned) => match zoned.time_zone().iana_name() {
                Some(name) if name != "UTC" => write!(formatter, "{}[{name}]", rfc3339(zoned)),
                _ => formatter.write_str(&rfc3339(zoned)),
            },
        }
    }
}

pub fn rfc3339(zoned: &ZonedDateTime) -> String {
    format!("{}{}", zoned.datetime(), zoned.strftime("%:z"))
}

pub fn out_of_range(_: jiff::Error) -> Failure {
    Failure::bad_input("That reaches outside the years -9999 to 9999. Use a nearer date.")
}
