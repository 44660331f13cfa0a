//! Zones come from the copy of the IANA database in this program, so every machine agrees.

use std::sync::LazyLock;

use jiff::civil::DateTime;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone, TimeZoneDatabase};
use jiff::{Timestamp, ZonedDateTime};
use library::{Failure, Result, tool};
use regex::Regex;

use crate::moment::{out_of_range, rfc3339};

static DATABASE: LazyLock<TimeZoneDatabase> = LazyLock::new(TimeZoneDatabase::bundled);

/// A zone, its abbreviations for one offset, and its names for the whole year.
const SHORT_NAMES: &[(&str, &[&str], &[&str])] = &[
    ("America/New_York", &["EST", "EDT"], &["ET", "EASTERN"]),
    ("America/Chicago", &["CST", "CDT"], &["CT", "CENTRAL"]),
    ("America/Denver", &["MST", "MDT"], &["MT", "MOUNTAIN"]),
    ("America/Los_Angeles", &["PST", "PDT"], &["PT", "PACIFIC"]),
    ("America/Anchorage", &["AKST", "AKDT"], &[]),
    ("America/Halifax", &["AST", "ADT"], &[]),
    ("America/St_Johns", &["NST", "NDT"], &[]),
    ("America/Havana", &["CST"], &[]),
    ("America/Sao_Paulo", &[], &["BRT"]),
    ("Pacific/Honolulu", &["HST"], &[]),
    ("Pacific/Auckland", &["NZST", "NZDT"], &[]),
    ("Europe/London", &["BST"], &[]),
    ("Europe/Dublin", &["IST"], &[]),
    ("Europe/Lisbon", &["WET", "WEST"], &[]),
    ("Europe/Berlin", &["CET", "CEST"], &[]),
    ("Europe/Athens", &["EET", "EEST"], &[]),
    ("Europe/Moscow", &["MSK"], &[]),
    ("Africa/Lagos", &["WAT"], &[]),
    ("Africa/Maputo", &["CAT"], &[]),
    ("Africa/Nairobi", &["EAT"], &[]),
    ("Africa/Johannesburg", &["SAST"], &[]),
    ("Asia/Jerusalem", &["IST", "IDT"], &[]),
    ("Asia/Riyadh", &[], &["AST"]),
    ("Asia/Karachi", &["PKT"], &[]),
    ("Asia/Kolkata", &["IST"], &[]),
    ("Asia/Dhaka", &[], &["BST"]),
    ("Asia/Jakarta", &["WIB"], &[]),
    ("Asia/Singapore", &[], &["SGT"]),
    ("Asia/Shanghai", &["CST"], &[]),
    ("Asia/Hong_Kong", &["HKT"], &[]),
    ("Asia/Seoul", &["KST"], &[]),
    ("Asia/Tokyo", &["JST"], &[]),
    ("Australia/Perth", &["AWST"], &[]),
    ("Australia/Adelaide", &["ACST", "ACDT"], &[]),
    ("Australia/Sydney", &["AEST", "AEDT"], &[]),
];

/// Lists IANA time zone names, one a line. Use it to find the zone of a city or region.
#[tool(pure)]
pub fn list_timezones(
    /// Part of a name, such as europe or new york. Empty lists them all.
    #[default]
    filter: String,
) -> Result<String> {
    Ok(names_containing(&filter).join("\n"))
}

fn names_containing(part: &str) -> Vec<String> {
    let part = part.trim().to_lowercase().replace(' ', "_");
    let mut names: Vec<String> = DATABASE.available().map(|name| name.to_string()).collect();
    names.retain(|name| name.to_lowercase().contains(&part));
    names.sort();
    names
}

/// A time zone as the caller named it.
pub struct Zone {
    rules: TimeZone,
    /// Set when the name, like PST, is right for only a part of the year.
    abbreviation: Option<&'static str>,
}

impl Zone {
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        if let Some(offset) = parse_offset(text) {
            return Ok(Self { rules: TimeZone::fixed(offset), abbreviation: None });
        }
        let upper = text.to_uppercase();
        let short = upper.trim_end_matches(" TIME");
        let meanings = SHORT_NAMES.iter().filter_map(|&(zone, seasonal, all_year)| {
            let abbreviation = seasonal.iter().copied().find(|&name| name == short);
            (abbreviation.is_some() || all_year.contains(&short)).then_some((zone, abbreviation))
        });
        let (name, abbreviation) = match meanings.collect::<Vec<_>>()[..] {
            [] => (text, None),
            [only] => only,
            ref several => {
                let zones: Vec<&str> = several.iter().map(|&(zone, _)| zone).collect();
                let problem = format!("`{text}` could mean {}. Use one.", zones.join(" or "));
                return Err(Failure::bad_input(problem));
            }
        };
        let rules = DATABASE.get(&name.replace(' ', "_")).ok().filter(|rules| !rules.is_unknown());
        Ok(Self { rules: rules.ok_or_else(|| unknown(text))?, abbreviation })
    }

    /// What this zone's clocks show at an instant.
    pub fn at(&self, instant: Timestamp) -> Result<ZonedDateTime> {
        let zoned = instant.to_zoned_datetime(self.rules.clone());
        let info = self.rules.to_offset_info(instant);
        match self.abbreviation {
            Some(asked) if asked != info.abbreviation() => Err(Failure::bad_input(format!(
                "On {}, {zone} is on {} ({}), not {asked}. Use {zone} for its local time, \
                 or an offset such as -05:00 for a fixed one.",
                zoned.date(),
                info.abbreviation(),
                zoned.strftime("%:z"),
                zone = name(&zoned),
            ))),
            _ => Ok(zoned),
        }
    }

    /// The instant at which this zone's clocks show `local`, if there is exactly one.
    pub fn locate(&self, local: DateTime) -> Result<ZonedDateTime> {
        let (fault, before, after) = match self.rules.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } => {
                return self.at(offset.to_timestamp(local).map_err(out_of_range)?);
            }
            AmbiguousOffset::Gap { before, after } => {
                ("does not exist, because the clocks skip it going forward", before, after)
            }
            AmbiguousOffset::Fold { before, after } => {
                ("happens twice, because the clocks go back", before, after)
            }
        };
        let reading =
            |offset| local.to_zoned_datetime(TimeZone::fixed(offset)).map_err(out_of_range);
        Err(Failure::bad_input(format!(
            "In {}, {local} {fault}. Give the offset you mean: {} or {}.",
            self.rules.iana_name().unwrap_or("this zone"),
            rfc3339(&reading(before)?),
            rfc3339(&reading(after)?),
        )))
    }
}

pub fn name(zoned: &ZonedDateTime) -> String {
    zoned.strftime("%:Q").to_string()
}

/// Reads Z, UTC, +05:30, -0800 or GMT+2, in which plus is east of Greenwich.
pub fn parse_offset(text: &str) -> Option<Offset> {
    static OFFSET: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?i-u)^(?:utc|gmt)? ?([+-])(\d\d?)(?::?([0-5]\d))?$").expect("a valid pattern")
    });
    if ["z", "utc", "gmt"].iter().any(|name| text.eq_ignore_ascii_case(name)) {
        return Some(Offset::UTC);
    }
    let text = text.replace('−', "-");
    let parts = OFFSET.captures(&text)?;
    let number = |group| parts.get(group).map_or(Some(0), |part| part.as_str().parse::<i32>().ok());
    let seconds = number(2).filter(|&hours| hours < 24)? * 3600 + number(3)? * 60;
    Offset::from_seconds(if &parts[1] == "-" { -seconds } else { seconds }).ok()
}

fn unknown(text: &str) -> Failure {
    let advice = match &names_containing(text.rsplit('/').next().unwrap_or(text))[..] {
        similar if (1..=5).contains(&similar.len()) => format!("Try {}.", similar.join(" or ")),
        _ => "Use an IANA name such as Europe/Paris, which list_timezones finds.".to_owned(),
    };
    Failure::bad_input(format!("Unknown time zone `{text}`. {advice}"))
}
