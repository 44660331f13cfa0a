use std::collections::BTreeSet;

use jiff::civil::{Date, Weekday};
use jiff::{Span, Unit};
use library::{Failure, Result, Value, json, tool};

use crate::moment::{Moment, out_of_range};
use crate::parse::parse;

const MAX_HOLIDAYS: usize = 10_000;

/// Measures the time from one date to another: whole `days` in all, and the same span as
/// `calendar` years, months and days. Negative if the end comes first. Times of day count.
#[tool(pure)]
pub fn date_diff(
    /// A date such as 2026-03-04 or 4 March 2026, with a time if it matters.
    start: String,
    end: String,
) -> Result<Value> {
    let (start, end) = (parse(&start, None)?, parse(&end, None)?);
    let span = |largest| between(&start, &end, largest);
    let parts = span(Unit::Year)?;
    let mut answer = json!({
        "days": span(Unit::Day)?.get_days(),
        "calendar": {
            "years": parts.get_years(),
            "months": parts.get_months(),
            "days": parts.get_days(),
        },
    });
    if !matches!((&start, &end), (Moment::Day(_), Moment::Day(_))) {
        answer["calendar"]["hours"] = parts.get_hours().into();
        answer["calendar"]["minutes"] = parts.get_minutes().into();
        answer["calendar"]["seconds"] = parts.get_seconds().into();
        answer["seconds"] = span(Unit::Second)?.get_seconds().into();
    }
    Ok(answer)
}

fn between(start: &Moment, end: &Moment, largest: Unit) -> Result<Span> {
    let span = match (start, end) {
        (Moment::Exact(start), Moment::Exact(end)) => {
            start.until((largest, &end.with_time_zone(start.time_zone().clone())))
        }
        (Moment::Exact(_), _) | (_, Moment::Exact(_)) => {
            return Err(Failure::bad_input(
                "Only one of the two has a UTC offset, so the other could be anywhere. \
                 Give both a time and an offset, or neither an offset.",
            ));
        }
        _ => start.datetime().until((largest, end.datetime())),
    };
    span.map_err(out_of_range)
}

/// Adds to a date, or with negative amounts subtracts, and gives the result in ISO 8601.
/// Years and months go first and clamp to the month's end: 31 January plus a month is the
/// last of February.
#[tool(pure)]
pub fn add_to_date(
    /// A date, with a time if it matters. To follow daylight saving, name a zone as in
    /// 2026-03-28T12:00[Europe/Berlin].
    date: String,
    #[default] years: i32,
    #[default] months: i32,
    #[default] weeks: i32,
    #[default] days: i32,
    #[default] hours: i32,
    #[default] minutes: i32,
) -> Result<String> {
    let start = parse(&date, None)?;
    let total = |large: i32, ratio: i64, small: i32| i64::from(large) * ratio + i64::from(small);
    let amounts = [total(years, 12, months), total(weeks, 7, days), total(hours, 60, minutes)];
    Ok(advance(&start, amounts).map_err(out_of_range)?.to_string())
}

/// In steps, because a `Span` has one sign and the amounts may not.
fn advance(start: &Moment, [months, days, minutes]: [i64; 3]) -> Result<Moment, jiff::Error> {
    let date = start.datetime().date().checked_add(Span::new().try_months(months)?)?;
    let date = date.checked_add(Span::new().try_days(days)?)?;
    let time = Span::new().try_minutes(minutes)?;
    Ok(match start {
        Moment::Day(_) if minutes == 0 => Moment::Day(date),
        Moment::Exact(zoned) => Moment::Exact(zoned.with().date(date).build()?.checked_add(time)?),
        _ => Moment::Local(date.to_datetime(start.datetime().time()).checked_add(time)?),
    })
}

/// Counts the working days, Monday to Friday, from start to end with both included.
/// It knows no public holidays: pass those to leave out.
#[tool(pure)]
pub fn working_days_between(
    /// A date such as 2026-03-04 or 4 March 2026.
    start: String,
    end: String,
    /// Dates that are not worked.
    #[default]
    holidays: Vec<String>,
) -> Result<Value> {
    let day = |text: &String| parse(text, None).map(|moment| moment.datetime().date());
    let (start, end) = (day(&start)?, day(&end)?);
    if start > end {
        return Err(Failure::bad_input(format!("{start} is after {end}. Swap start and end.")));
    }
    if holidays.len() > MAX_HOLIDAYS {
        return Err(Failure::bad_input(format!("Give at most {MAX_HOLIDAYS} holidays.")));
    }
    let mut holidays: BTreeSet<Date> = holidays.iter().map(day).collect::<Result<_>>()?;
    holidays.retain(|holiday| (start..=end).contains(holiday) && is_worked(holiday.weekday()));

    let days = (end - start).get_days() as usize + 1;
    let odd_days = start.weekday().cycle_forward().take(days % 7);
    let weekdays = days / 7 * 5 + odd_days.filter(|&weekday| is_worked(weekday)).count();
    Ok(json!({
        "working_days": weekdays - holidays.len(),
        "weekend_days": days - weekdays,
        "holidays": holidays.len(),
    }))
}

fn is_worked(weekday: Weekday) -> bool {
    !matches!(weekday, Weekday::Saturday | Weekday::Sunday)
}
