//! Numbers and strings are copied as written, never parsed, so no digit or escape changes.

use std::ops::Range;

use library::{Failure, Result, tool};
use serde_json::value::RawValue;

use crate::limits::check_size;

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
    let valid: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| Failure::bad_input(format!("Invalid JSON: {error}.")))?;
    let mut printer = Printer { rest: valid.get(), indent, sort_keys, out: String::new() };
    printer.value(0)?;
    Ok(printer.out)
}

/// Copies JSON that is known to be valid, in one pass however deeply it nests.
struct Printer<'a> {
    rest: &'a str,
    indent: usize,
    sort_keys: bool,
    out: String,
}

/// An object's member: its key as written, and where it stands in the output.
type Member<'a> = (&'a str, Range<usize>);

impl<'a> Printer<'a> {
    fn value(&mut self, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return Err(Failure::bad_input(format!(
                "The JSON nests over {MAX_DEPTH} levels deep."
            )));
        }
        match self.copy_token() {
            "[" => self.group(']', depth)?,
            "{" => self.group('}', depth)?,
            _ => {}
        }
        check_size(&self.out)
    }

    fn group(&mut self, close: char, depth: usize) -> Result<()> {
        let mut members = Vec::new();
        while !self.next_is(close) {
            self.new_line(depth + 1);
            if close == '}' {
                let member = self.member(depth + 1)?;
                members.extend(self.sort_keys.then_some(member));
            } else {
                self.value(depth + 1)?;
            }
            if self.next_is(',') {
                self.copy_token();
            } else {
                self.sort(&mut members, depth + 1);
                self.new_line(depth);
            }
        }
        self.copy_token();
        Ok(())
    }

    fn member(&mut self, depth: usize) -> Result<Member<'a>> {
        let start = self.out.len();
        let key = self.copy_token();
        self.copy_token();
        if self.indent > 0 {
            self.out.push(' ');
        }
        self.value(depth)?;
        Ok((key, start..self.out.len()))
    }

    /// Reorders the members that end the output. Repeated keys keep their order.
    fn sort(&mut self, members: &mut [Member<'a>], depth: usize) {
        let [(_, Range { start, .. }), _, ..] = *members else { return };
        let unsorted = self.out.split_off(start);
        members.sort_by_cached_key(|(key, _)| serde_json::from_str::<String>(key).ok());
        for (index, (_, place)) in members.iter().enumerate() {
            if index > 0 {
                self.out.push(',');
                self.new_line(depth);
            }
            self.out.push_str(&unsorted[place.start - start..place.end - start]);
        }
    }

    fn next_is(&mut self, mark: char) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.starts_with(mark)
    }

    fn copy_token(&mut self) -> &'a str {
        let rest = self.rest.trim_ascii_start();
        let token;
        (token, self.rest) = rest.split_at(token_length(rest.as_bytes()));
        self.out.push_str(token);
        token
    }

    fn new_line(&mut self, depth: usize) {
        if self.indent > 0 {
            self.out.push('\n');
            self.out.extend(std::iter::repeat_n(' ', depth * self.indent));
        }
    }
}

/// The length of the string, mark, number or word that starts valid JSON.
fn token_length(json: &[u8]) -> usize {
    match json[0] {
        b'"' => {
            let mut end = 1;
            while json[end] != b'"' {
                end += if json[end] == b'\\' { 2 } else { 1 };
            }
            end + 1
        }
        b'[' | b']' | b'{' | b'}' | b',' | b':' => 1,
        _ => json.iter().position(|byte| b",]} \t\r\n".contains(byte)).unwrap_or(json.len()),
    }
}
