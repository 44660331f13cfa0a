//! Reads dates as people write them. Every word must be understood, and nothing is guessed.

mod date;
mod time_of_day;

use jiff::Timestamp;
use jiff::civil::Date;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use library::{Failure, Result, tool};

use self::time_of_day::Clock;
use crate::moment::{Moment, out_of_range};
use crate::zone::Zone;

const MAX_BYTES: usize = 200;

/// Rewrites a date in ISO 8601, keeping its time and offset if it has them. Reads English month
/// names, numeric forms, email and HTTP dates, ISO weeks and Unix times, but not words such as
/// tomorrow.
#[tool(pure)]
pub fn parse_date(
    text: String,
    /// Settles a date such as 03/04/2026: true reads 3 April, false reads 4 March.
    day_first: Option<bool>,
) -> Result<String> {
    Ok(parse(&text, day_first)?.to_string())
}

pub fn parse(text: &str, day_first: Option<bool>) -> Result<Moment> {
    if text.len() > MAX_BYTES {
        let problem = format!("A date has at most {MAX_BYTES} bytes. Give the date alone.");
        return Err(Failure::bad_input(problem));
    }
    let text = text.trim();
    let Some((rest, zone)) = text.strip_suffix(']').and_then(|text| text.split_once('[')) else {
        return without_zone(text, day_first);
    };
    let zone = Zone::parse(zone)?;
    Ok(Moment::Exact(match without_zone(rest.trim_end(), day_first)? {
        Moment::Exact(zoned) => zone.at(zoned.timestamp())?,
        local => zone.locate(local.datetime())?,
    }))
}

fn without_zone(text: &str, day_first: Option<bool>) -> Result<Moment> {
    if let Some(instant) = unix_time(text) {
        return Ok(Moment::Exact(instant.to_zoned_datetime(TimeZone::UTC)));
    }
    let (date, clock) = match Pieces::parse(text) {
        // jiff would read a leap second as the second before it.
        Ok(iso) if !text.contains(":60") && iso.time_zone_annotation().is_none() => {
            (iso.date(), iso.time().map(|time| (time, iso.to_numeric_offset())))
        }
        _ => loose(text, day_first).map_err(|problem| {
            Failure::bad_input(format!("Cannot read `{text}` as a date: {problem}."))
        })?,
    };
    Ok(match clock {
        None => Moment::Day(date),
        Some((time, None)) => Moment::Local(date.to_datetime(time)),
        Some((time, Some(offset))) => {
            let zoned = date.to_datetime(time).to_zoned_datetime(TimeZone::fixed(offset));
            Moment::Exact(zoned.map_err(out_of_range)?)
        }
    })
}

fn loose(text: &str, day_first: Option<bool>) -> Result<(Date, Option<Clock>), String> {
    let text = text.to_lowercase().replace(char::is_whitespace, " ").replace('−', "-");
    let (rest, clock) = time_of_day::extract(&text)?;
    Ok((date::parse(&rest, day_first)?, clock))
}

/// `@` and seconds; or bare seconds or milliseconds from 2001 to 2033, which look like no date.
fn unix_time(text: &str) -> Option<Timestamp> {
    if let Some(seconds) = text.strip_prefix('@') {
        return Timestamp::from_second(seconds.parse().ok()?).ok();
    }
    match text.parse().ok()? {
        seconds @ 1_000_000_000..2_000_000_000 => Timestamp::from_second(seconds).ok(),
        millis @ 1_000_000_000_000..2_000_000_000_000 => Timestamp::from_millisecond(millis).ok(),
        _ => None,
    }
}
