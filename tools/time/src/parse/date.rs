//! The date in lower-case text that holds no time. Errors are clauses, for the caller to frame.

use jiff::civil::{Date, ISOWeekDate, Weekday};

const MONTHS: &str =
    "january february march april may june july august september october november december";
const WEEKDAYS: &str = "monday tuesday wednesday thursday friday saturday sunday";
const FILLERS: &[&str] = &["the", "of", "at", "on", "st", "nd", "rd", "th"];

const INCOMPLETE: &str = "it needs a day, a month and a four-digit year, as in 2026-03-04 or \
                          4 March 2026 14:30; current_time gives today's date";

pub fn parse(text: &str, day_first: Option<bool>) -> Result<Date, String> {
    if let Some(date) = iso_week_date(text.trim()) {
        return Ok(date);
    }
    let (mut numbers, mut months, mut weekdays) = (Vec::new(), Vec::new(), Vec::new());
    for word in words(text).filter(|word| !FILLERS.contains(word)) {
        if word.bytes().all(|byte| byte.is_ascii_digit()) {
            numbers.push(word);
        } else if let Some(month) = position(MONTHS, word) {
            months.push(month);
        } else if let Some(weekday) = position(WEEKDAYS, word) {
            weekdays.push(weekday);
        } else {
            return Err(format!(
                "`{word}` is not understood. Write it like 2026-03-04 or 4 March 2026 14:30 \
                 +01:00, with an offset for any zone; current_time gives today's date"
            ));
        }
    }
    let is_year = |digits: &str| digits.len() == 4;
    let date = match (&months[..], &numbers[..]) {
        (&[month], &[day, year] | &[year, day]) if is_year(year) => build(year, month, small(day)?),
        ([], &[year, month, day]) if is_year(year) => build(year, small(month)?, small(day)?),
        ([], &[a, b, year]) if is_year(year) => either_order(year, small(a)?, small(b)?, day_first),
        _ => Err(INCOMPLETE.to_owned()),
    }?;
    if weekdays.iter().any(|&weekday| weekday != date.weekday().to_monday_one_offset()) {
        return Err(format!(
            "{date} is a {}; correct the weekday or the date",
            date.strftime("%A")
        ));
    }
    Ok(date)
}

/// Splits at punctuation and wherever digits meet letters, as in `4th` and `04mar2026`.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split([' ', ',', '.', '/', '-']).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let digits = rest.chars().next()?.is_ascii_digit();
            let end = rest.find(|c: char| c.is_ascii_digit() != digits).unwrap_or(rest.len());
            let word;
            (word, rest) = rest.split_at(end);
            Some(word)
        })
    })
}

/// Which of the names, counting from 1, the word spells or shortens.
fn position(names: &str, word: &str) -> Option<i8> {
    let mut numbered = (1..).zip(names.split(' '));
    numbered.find(|(_, name)| word.len() >= 3 && name.starts_with(word)).map(|(number, _)| number)
}

fn small(digits: &str) -> Result<i8, &'static str> {
    digits.parse().ok().filter(|_| digits.len() <= 2).ok_or(INCOMPLETE)
}

fn build(year: &str, month: i8, day: i8) -> Result<Date, String> {
    let date = year.parse().ok().and_then(|year| Date::new(year, month, day).ok());
    date.ok_or_else(|| format!("{year} has no day {day} in month {month}; check both"))
}

fn either_order(year: &str, a: i8, b: i8, day_first: Option<bool>) -> Result<Date, String> {
    match (day_first, build(year, b, a), build(year, a, b)) {
        (Some(true), date, _) | (Some(false), _, date) => date,
        (None, Ok(one), Ok(other)) if one != other => Err(format!(
            "it could be {one} (day first) or {other} (month first). Write the one you mean, \
             or give parse_date `day_first`"
        )),
        (None, Ok(date), _) | (None, _, Ok(date)) => Ok(date),
        (None, Err(_), Err(_)) => Err("no such date exists, day first or month first".to_owned()),
    }
}

/// As in `2026-w10-3`.
fn iso_week_date(text: &str) -> Option<Date> {
    let (year, rest) = text.split_once("-w").filter(|(year, _)| year.len() == 4)?;
    let (week, weekday) = rest.split_once('-')?;
    let weekday = Weekday::from_monday_one_offset(weekday.parse().ok()?).ok()?;
    Some(ISOWeekDate::new(year.parse().ok()?, week.parse().ok()?, weekday).ok()?.date())
}
