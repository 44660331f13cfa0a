//! Tools for dates, times and time zones.

mod arithmetic;
mod clock;
mod moment;
mod parse;
mod zone;

use std::process::ExitCode;

use library::Pack;

fn pack() -> Pack {
    library::pack![
        clock::current_time,
        zone::list_timezones,
        clock::convert_timezone,
        arithmetic::date_diff,
        arithmetic::add_to_date,
        arithmetic::working_days_between,
        parse::parse_date,
    ]
}

fn main() -> ExitCode {
    pack().serve()
}

#[cfg(test)]
mod tests;
