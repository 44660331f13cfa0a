//! The parts of a file that a model is shown. A bundled one may have lines of any length.

use regex::Regex;
use toolmend_core::text::one_line;

const LINES_PER_READ: usize = 400;
const BYTES_PER_READ: usize = 17_000;
const MAX_LINE_BYTES: usize = 2000;

/// What a match shows before and after itself, and how many matches one line shows.
const CONTEXT_BYTES: usize = 150;
const MATCHES_PER_LINE: usize = 5;

/// As many lines as fit, from this one on, under a heading that says which they are.
pub fn lines_from(text: &str, start_line: usize) -> String {
    let (first, mut shown, mut count) = (start_line.max(1), String::new(), 0);
    for line in text.lines().skip(first - 1).take(LINES_PER_READ) {
        if shown.len() > BYTES_PER_READ {
            break;
        }
        shown += &numbered(first + count, line);
        count += 1;
    }
    let last = (first - 1).saturating_add(count);
    format!("lines {first} to {last} of {}:{shown}", text.lines().count())
}

/// A line after its number and a tab, with the line break before it.
pub fn numbered(number: usize, line: &str) -> String {
    match line.split_at(line.floor_char_boundary(MAX_LINE_BYTES)) {
        (whole, "") => format!("\n{number}\t{whole}"),
        (kept, rest) => {
            format!("\n{number}\t{kept} [{} more bytes, which `search` can show]", rest.len())
        }
    }
}

/// The surroundings of a line's matches.
pub fn around_matches(line: &str, regex: &Regex) -> Vec<String> {
    let (mut passages, mut shown_to) = (Vec::new(), None);
    while passages.len() < MATCHES_PER_LINE
        && shown_to != Some(line.len())
        && let Some(found) = regex.find_at(line, shown_to.unwrap_or(0))
    {
        let start = line.floor_char_boundary(found.start().saturating_sub(CONTEXT_BYTES));
        let end = found.end().min(found.start() + MAX_LINE_BYTES) + CONTEXT_BYTES;
        let end = line.floor_char_boundary(end);
        passages.push(one_line(&line[start..end], usize::MAX));
        shown_to = Some(end);
    }
    passages
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_says_how_far_it_got() {
        assert_eq!(lines_from("a\r\nb\r\nc", 2), "lines 2 to 3 of 3:\n2\tb\n3\tc");
        let read = lines_from(&("é".repeat(5000) + "\n").repeat(50), 1);
        assert!(read.starts_with("lines 1 to 9 of 50:") && read.contains("[8000 more bytes"));
    }

    #[test]
    fn a_search_shows_each_match_deep_inside_a_long_line() {
        let (filler, regex) = ("é".repeat(5000), Regex::new("call\\(.\\)").unwrap());
        let found = around_matches(&format!("{filler}call(1){filler}call(2)"), &regex);
        assert!(matches!(&found[..], [a, b] if a.contains("call(1)") && b.ends_with("call(2)")));
        assert_eq!(around_matches("  call(1); call(2)", &regex), ["call(1); call(2)"]);
        assert_eq!(around_matches("", &Regex::new("").unwrap()).len(), 1);
    }
}
