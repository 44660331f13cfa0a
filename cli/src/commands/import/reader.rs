//! Reads the `feedback.json` of depoledna/toolbox. Scripts and people both edit that file, so a
//! doubtful field gets a stated guess, and only a wrong shape is an error.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::Value;
use toolmend_core::digest;
use toolmend_core::evidence::Report;
use toolmend_core::{ItemKind, Origin, Outcome, Status};
use toolmend_runtime::secrets::Secrets;
use toolmend_runtime::settings::{check_keys, parse_json};
use toolmend_store::{ImportedAttempt, ImportedItem, now};

/// In 1973. A smaller number is something else, such as a spreadsheet's day.
const LEAST_SECONDS: f64 = 1e8;

/// As seconds this would be after the year 5000.
const LEAST_MILLISECONDS: f64 = 1e11;

/// Those that cannot be read in two ways, as 01/03/2026 can.
const SPELLINGS: [&str; 6] =
    ["%Y/%m/%d %T", "%Y/%m/%d", "%d %b %Y %T", "%d %b %Y", "%d.%m.%Y %T", "%d.%m.%Y"];

pub struct Reader<'a> {
    secrets: &'a Secrets,
    /// What could not be understood, and what took its place.
    pub guesses: Vec<String>,
}

impl<'a> Reader<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, guesses: Vec::new() }
    }

    /// Each item with its id in the file.
    pub fn read(&mut self, json: &str) -> Result<Vec<(String, ImportedItem)>> {
        ensure!(!json.trim().is_empty(), "it is empty");
        let file = parse_json(json)?;
        check_keys(json)?;
        let Some(entries) = file["feedbacks"].as_object() else {
            bail!(r#"expected a feedback.json, which looks like {{"feedbacks": {{ID: {{…}}}}}}"#);
        };
        let read = |(id, entry): (&String, &Value)| -> Result<_> {
            let id = self.secrets.mask(id);
            let item = self.item(&id, entry).with_context(|| format!("mend or remove {id:?}"))?;
            Ok((id, item))
        };
        entries.iter().map(read).collect()
    }

    fn item(&mut self, id: &str, entry: &Value) -> Result<ImportedItem> {
        ensure!(entry.is_object(), "it is not an object");
        // Ids alone would collide between two files, and masks change with the secrets.
        let identity = digest([id, &text(&entry["created_at"]), &text(&entry["title"])]);
        let entry = self.secrets.mask_json(entry.clone());
        let attempts = match &entry["attempts"] {
            Value::Null => &[][..],
            Value::Array(attempts) if attempts.iter().all(Value::is_object) => attempts,
            _ => bail!("its `attempts` is not a list of objects"),
        };
        let description = text(&entry["description"]);
        let title = match text(&entry["title"]) {
            title if title.is_empty() => description.lines().next().unwrap_or(id).to_owned(),
            title => title,
        };
        let report = Report {
            description,
            context: text(&entry["context"]),
            ..Report::new(self.word(id, &entry, "type", ItemKind::Bug), Origin::Import, title)
        };
        let status = self.word(id, &entry, "status", Status::Open);
        let created_at = self.time(id, &entry, "created_at", now());
        Ok(ImportedItem {
            identity,
            report,
            status,
            resolution_notes: text(&entry["resolution_notes"]),
            created_at,
            updated_at: self.time(id, &entry, "updated_at", created_at),
            attempts: attempts.iter().map(|entry| self.attempt(id, entry, created_at)).collect(),
        })
    }

    fn attempt(&mut self, id: &str, entry: &Value, created_at: i64) -> ImportedAttempt {
        let started_at = self.time(id, entry, "started_at", created_at);
        let outcome = match entry["outcome"].as_str() {
            Some("resolved") => Outcome::Resolved,
            Some("in_progress") | None => Outcome::Interrupted,
            Some(_) => Outcome::Error,
        };
        let recorded = ["outcome", "test_result", "log"].into_iter().filter_map(|field| {
            let value = text(&entry[field]);
            (!value.is_empty()).then(|| format!("{field}: {value}"))
        });
        ImportedAttempt {
            started_at,
            finished_at: self.time(id, entry, "finished_at", started_at),
            outcome,
            approach: text(&entry["approach"]),
            reason: recorded.collect::<Vec<_>>().join("\n"),
            test_result: text(&entry["test_result"]),
        }
    }

    fn word<T>(&mut self, id: &str, entry: &Value, field: &str, usual: T) -> T
    where
        T: std::str::FromStr + std::fmt::Display,
    {
        let word = text(&entry[field]).parse().ok();
        if word.is_none() {
            self.note_guess(id, entry, field, &usual.to_string());
        }
        word.unwrap_or(usual)
    }

    fn time(&mut self, id: &str, entry: &Value, field: &str, otherwise: i64) -> i64 {
        parse_time(&text(&entry[field])).map(|time| time.as_second()).unwrap_or_else(|| {
            self.note_guess(id, entry, field, &toolmend_store::timestamp(otherwise));
            otherwise
        })
    }

    fn note_guess(&mut self, id: &str, entry: &Value, field: &str, guess: &str) {
        let given = text(&entry[field]);
        if !given.is_empty() {
            self.guesses.push(format!("{id}: {field} {given:?} is unknown; it became {guess}."));
        }
    }
}

/// Any value as text. `context` may be an object, and most fields may be null.
fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Object(fields) if fields.is_empty() => String::new(),
        Value::String(text) => text.trim().to_owned(),
        other => other.to_string(),
    }
}

/// A time without an offset counts as UTC.
fn parse_time(text: &str) -> Option<Timestamp> {
    let spelt_out = || SPELLINGS.iter().find_map(|format| DateTime::strptime(format, text).ok());
    let without_offset = || {
        let time =
            text.parse::<DateTime>().ok().or_else(spelt_out).filter(|it| it.year() > 1900)?;
        TimeZone::UTC.to_timestamp(time).ok()
    };
    let as_in_mail = || jiff::fmt::rfc2822::parse(text).ok().map(|time| time.timestamp());
    let since_1970 = || {
        let number = text.parse().ok().filter(|number: &f64| *number > LEAST_SECONDS)?;
        let seconds = if number < LEAST_MILLISECONDS { number } else { number / 1000.0 };
        Timestamp::from_second(seconds as i64).ok()
    };
    text.parse().ok().or_else(without_offset).or_else(as_in_mail).or_else(since_1970)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_in_their_usual_spellings() {
        for spelling in [
            "2026-03-01T00:00:00.123456+00:00",
            "2026-03-01T02:00:00+02:00",
            "2026-03-01 00:00:00",
            "2026-03-01",
            "2026/03/01 00:00:00",
            "1 Mar 2026",
            "01.03.2026 00:00:00",
            "Sun, 01 Mar 2026 00:00:00 GMT",
            "1772323200.5",
            "1772323200000",
        ] {
            let seconds = parse_time(spelling).map(|time| time.as_second());
            assert_eq!(seconds, Some(1_772_323_200), "{spelling}");
        }
        assert!(
            ["yesterday", "46082", "01/03/2026", "01/03/26", "NaN", "1e30", ""]
                .iter()
                .all(|text| parse_time(text).is_none())
        );
    }
}
