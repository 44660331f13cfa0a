use jiff::civil::{Date, Time};
use library::http::arguments::phrase;
use library::{Failure, Result};

const DATE_FORMATS: [&str; 8] = [
    "%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %B %Y", "%d %b %Y", "%B %d %Y", "%b %d %Y", "%Y %b %d",
];
const TIME_FORMATS: [&str; 4] = ["%H:%M", "%H:%M:%S", "%I:%M%p", "%I%p"];

/// A date in any common spelling that has one reading, with the year in full.
pub fn parse_date(text: &str) -> Result<Date> {
    let text = phrase("date", text, 40)?;
    let words = text.split([' ', ',', '-', '/', '.']).filter(|word| !word.is_empty());
    let plain = words.map(without_ordinal).collect::<Vec<_>>().join(" ");
    let parsed = DATE_FORMATS.iter().filter_map(|format| Date::strptime(format, &plain).ok());
    let mut readings: Vec<Date> =
        parsed.filter(|date| (1900..3000).contains(&date.year())).collect();
    readings.dedup();
    match readings[..] {
        [only] => Ok(only),
        [first, second, ..] => Err(Failure::bad_input(format!(
            "`{text}` could be {first} or {second}. Give one of these."
        ))),
        [] => Err(Failure::bad_input(format!("`{text}` is not a date. Write it as YYYY-MM-DD."))),
    }
}

fn without_ordinal(word: &str) -> &str {
    let mut stems =
        ["st", "nd", "rd", "th"].into_iter().filter_map(|ending| word.strip_suffix(ending));
    stems.find(|stem| stem.parse::<u8>().is_ok()).unwrap_or(word)
}

pub fn parse_time(text: &str) -> Result<Time> {
    let plain = phrase("time", text, 20)?.replace(' ', "");
    let time = TIME_FORMATS.iter().find_map(|format| Time::strptime(format, &plain).ok());
    time.ok_or_else(|| {
        Failure::bad_input(format!("`{text}` is not a time of day. Write it as HH:MM."))
    })
}
