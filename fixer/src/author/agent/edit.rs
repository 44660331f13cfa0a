//! Forgives white space, refuses ambiguity.

use std::ops::Range;

use anyhow::{Result, bail, ensure};

pub fn replace_once(text: &str, old: &str, new: &str) -> Result<String> {
    ensure!(!old.trim().is_empty(), "`old` is empty. Quote the passage to replace");
    let (old, new) = (&with_line_ends_of(text, old), &*with_line_ends_of(text, new));
    let exact = occurrences(text, old);
    let (places, new) =
        if exact.is_empty() { (loose_occurrences(text, old), new.trim()) } else { (exact, new) };
    match &places[..] {
        [] => bail!("`old` is not in the file, which is unchanged. Quote it without line numbers"),
        [place] => Ok([&text[..place.start], new, &text[place.end..]].concat()),
        _ => {
            let line =
                |place: &Range<usize>| (text[..place.start].matches('\n').count() + 1).to_string();
            let lines: Vec<_> = places.iter().take(20).map(line).collect();
            bail!(
                "`old` occurs at lines {}, so nothing was changed. Quote more of it",
                lines.join(", ")
            )
        }
    }
}

/// A model is shown no carriage returns, and writes none. Most of a file's lines decide.
pub fn with_line_ends_of(file: &str, passage: &str) -> String {
    match file.matches("\r\n").count() * 2 > file.matches('\n').count() {
        true => passage.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => passage.to_owned(),
    }
}

/// Overlapping ones too, since they are just as ambiguous.
fn occurrences(text: &str, part: &str) -> Vec<Range<usize>> {
    let starts = text.char_indices().map(|(at, _)| at).filter(|&at| text[at..].starts_with(part));
    starts.map(|at| at..at + part.len()).collect()
}

fn loose_occurrences(text: &str, part: &str) -> Vec<Range<usize>> {
    let visible = || text.char_indices().filter(|(_, character)| !character.is_whitespace());
    let squeezed: String = visible().map(|(_, character)| character).collect();
    let origin: Vec<usize> =
        visible().flat_map(|(at, character)| at..at + character.len_utf8()).collect();
    let found = occurrences(&squeezed, &part.split_whitespace().collect::<String>());
    found.into_iter().map(|place| origin[place.start]..origin[place.end - 1] + 1).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "fn a() {\n    é(1,\n      2);\n    b();\n    b();\n}\n";

    #[test]
    fn white_space_is_forgiven() {
        let edited = replace_once(TEXT, "\té(1, 2);\n", "\tc();\n").unwrap();
        assert_eq!(edited, "fn a() {\n    c();\n    b();\n    b();\n}\n");
    }

    #[test]
    fn a_file_keeps_its_carriage_returns() {
        let edited = replace_once("if a:\r\n    b\r\nc\r\n", "    b\nc\n", "    b\n    c\nd\n");
        assert_eq!(edited.unwrap(), "if a:\r\n    b\r\n    c\r\nd\r\n");
    }

    #[test]
    fn ambiguity_and_absence_are_refused() {
        assert!(replace_once(TEXT, "b();", "").unwrap_err().to_string().contains("lines 4, 5"));
        assert!(replace_once(TEXT, "z()", "").unwrap_err().to_string().contains("not in the file"));
    }
}
