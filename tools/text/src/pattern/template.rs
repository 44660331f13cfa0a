//! A replacement in the spellings of Python (`\1`, `\g<name>`) and JavaScript (`$1`, `${name}`).

use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use library::{Failure, Result};

use super::haystack::Haystack;
use crate::limits::check_size;

/// A group reference, whose name or number is captured, or else an escape.
static SPECIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\\g<(\w+)>|\$\{(\w+)\}|\$<(\w+)>|[\\$]([0-9]{1,2})|\$[$&]|\\[\\$nrt]")
        .expect("the pattern is valid")
});

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

pub struct Template<'a>(Vec<Piece<'a>>);

impl<'a> Template<'a> {
    pub fn parse(replacement: &'a str, regex: &Regex) -> Result<Self> {
        let mut pieces = Vec::new();
        let mut copied = 0;
        for special in SPECIAL.captures_iter(replacement).flatten() {
            let mut parts = special.iter().flatten();
            let whole = parts.next().expect("group 0 is the match");
            pieces.push(Piece::Text(&replacement[copied..whole.start()]));
            copied = whole.end();
            pieces.push(match (parts.next(), whole.as_str()) {
                (Some(group), _) => Piece::Group(group_number(group.as_str(), regex)?),
                (None, "$&") => Piece::Group(0),
                (None, "\\n") => Piece::Text("\n"),
                (None, "\\r") => Piece::Text("\r"),
                (None, "\\t") => Piece::Text("\t"),
                (None, escaped) => Piece::Text(&escaped[1..]),
            });
        }
        pieces.push(Piece::Text(&replacement[copied..]));
        Ok(Self(pieces))
    }

    pub fn expand(&self, found: &Captures<'_, Haystack>, result: &mut String) -> Result<()> {
        for piece in &self.0 {
            result.push_str(match *piece {
                Piece::Text(text) => text,
                Piece::Group(number) => found.get(number).map_or("", |group| group.as_str()),
            });
            check_size(result)?;
        }
        Ok(())
    }
}

fn group_number(group: &str, regex: &Regex) -> Result<usize> {
    let numbered = group.parse().ok().filter(|&number| number < regex.captures_len());
    let named = || regex.capture_names().position(|name| name == Some(group));
    numbered.or_else(named).ok_or_else(|| {
        Failure::bad_input(format!(
            "The replacement uses group {group}, which the pattern lacks. \
             Write a dollar sign as $$, and group 1 before a digit as ${{1}}."
        ))
    })
}
