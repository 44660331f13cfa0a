//! Numbers and strings are copied as written, never parsed, so no digit or escape changes.

use std::fmt;

use library::{Failure, Result, tool};
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::check_size;

const MAX_DEPTH: usize = 128;
const MAX_INDENT: usize = 16;

/// Checks and re-indents JSON, keeping the order of keys and every digit of every number.
/// An error gives the line and column.
#[tool(pure)]
pub fn json_format(
    text: String,
    /// Spaces for each level; 0 puts everything on one line.
    #[default(2)]
    indent: usize,
    /// Sort the keys of every object.
    #[default]
    sort_keys: bool,
) -> Result<String> {
    check_size(&text)?;
    if indent > MAX_INDENT {
        return Err(Failure::bad_input(format!("Use an indent from 0 to {MAX_INDENT}.")));
    }
    let mut printer = Printer { indent, sort_keys, out: String::new() };
    printer.value(parse(text.trim_start_matches('\u{feff}'))?, 0)?;
    Ok(printer.out)
}

fn parse<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
    serde_json::from_str(text)
        .map_err(|error| Failure::bad_input(format!("Invalid JSON: {error}.")))
}

/// A key, which an array's element lacks, and its value.
type Entry<'a> = (Option<&'a RawValue>, &'a RawValue);

struct Printer {
    indent: usize,
    sort_keys: bool,
    out: String,
}

impl Printer {
    fn value(&mut self, value: &RawValue, depth: usize) -> Result<()> {
        let text = value.get();
        if depth > MAX_DEPTH {
            return Err(Failure::bad_input(format!(
                "The JSON nests over {MAX_DEPTH} levels deep."
            )));
        } else if text.starts_with('[') {
            let elements: Vec<&RawValue> = parse(text)?;
            self.group(['[', ']'], elements.into_iter().map(|element| (None, element)), depth)?;
        } else if text.starts_with('{') {
            let Members(mut members) = parse(text)?;
            if self.sort_keys {
                members.sort_by_cached_key(|(key, _)| parse::<String>(key.get()).ok());
            }
            self.group(['{', '}'], members.into_iter().map(|(k, v)| (Some(k), v)), depth)?;
        } else {
            self.out.push_str(text);
        }
        check_size(&self.out)
    }

    fn group<'a>(
        &mut self,
        [open, close]: [char; 2],
        entries: impl Iterator<Item = Entry<'a>>,
        depth: usize,
    ) -> Result<()> {
        self.out.push(open);
        let mut empty = true;
        for (key, value) in entries {
            if !std::mem::take(&mut empty) {
                self.out.push(',');
            }
            self.new_line(depth + 1);
            if let Some(key) = key {
                self.out.push_str(key.get());
                self.out.push_str(if self.indent == 0 { ":" } else { ": " });
            }
            self.value(value, depth + 1)?;
        }
        if !empty {
            self.new_line(depth);
        }
        self.out.push(close);
        Ok(())
    }

    fn new_line(&mut self, depth: usize) {
        if self.indent > 0 {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', depth * self.indent));
        }
    }
}

/// An object's members as written. A map would drop repeated keys.
struct Members<'a>(Vec<(&'a RawValue, &'a RawValue)>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::new()))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(mut self, mut object: M) -> Result<Self, M::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
