use std::sync::LazyLock;

use jiff::civil::Time;
use jiff::tz::Offset;
use regex::{Captures, Regex};

use crate::zone::parse_offset;

pub type Clock = (Time, Option<Offset>);

/// A time is known by its colon, its am or pm, or its name. An offset may follow it.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x-u)
        (?: ^ | [\ ,t_] )
        (?<time>
            (?<hour> \d\d? ) (?:
                : (?<minute> \d\d ) (?: : (?<second> \d\d ) (?: [.,] (?<fraction> \d{1,9} ) )? )?
                (?: \ * (?<half> [ap] ) \.?m\b\.? )?
              | \ * (?<bare_half> [ap] ) \.?m\b\.?
            )
          | (?<name> noon | midnight )
        )
        (?: \ * (?<offset> (?: utc | gmt )? [+-] \d\d? (?: :? \d\d )? | utc | gmt | z ) )?
        (?: $ | [\ ,] )";
    Regex::new(pattern).expect("a valid pattern")
});

/// Takes the time of day out of lower-case text, and gives what is left with it.
pub fn extract(text: &str) -> Result<(String, Option<Clock>), String> {
    let Some(parts) = CLOCK.captures(text) else { return Ok((text.to_owned(), None)) };
    let time = time(&parts).ok_or_else(|| {
        format!(
            "{} is no time of day; use 00:00 to 23:59:59, or 1 to 12 with am or pm",
            &parts["time"]
        )
    })?;
    let offset = parts
        .name("offset")
        .map(|offset| parse_offset(offset.as_str()).ok_or("its UTC offset is not one like +05:30"));
    let rest = CLOCK.replace(text, " ").into_owned();
    Ok((rest, Some((time, offset.transpose()?))))
}

fn time(parts: &Captures<'_>) -> Option<Time> {
    let text = |name| parts.name(name).map(|part| part.as_str());
    let number = |name| text(name).unwrap_or("0").parse::<i8>().ok();
    let hour = match (number("hour")?, text("half").or(text("bare_half"))) {
        _ if text("name") == Some("noon") => 12,
        (hour, None) => hour,
        (hour @ 1..=12, Some("a")) => hour % 12,
        (hour @ 1..=12, Some(_)) => hour % 12 + 12,
        _ => return None,
    };
    let nanoseconds = format!("{:0<9}", text("fraction").unwrap_or_default()).parse().ok()?;
    Time::new(hour, number("minute")?, number("second")?, nanoseconds).ok()
}
