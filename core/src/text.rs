//! Other people's text, made fit for a terminal, a prompt, a commit message or Markdown.

/// Keeps the head and tail of a long text, and says how much is missing.
pub fn shorten(text: &str, max_bytes: usize) -> String {
    if text.len() <= max_bytes {
        return text.to_owned();
    }
    let head = text.floor_char_boundary(max_bytes / 2);
    let tail = text.ceil_char_boundary(text.len() - max_bytes / 2);
    format!("{}\n[{} bytes left out]\n{}", &text[..head], tail - head, &text[tail..])
}

/// Without its words that have a digit, such as times, hashes and addresses.
pub fn without_numbers(text: &str) -> String {
    let words = text.split_inclusive(|c: char| !c.is_alphanumeric());
    words.filter(|word| !word.contains(|c: char| c.is_ascii_digit())).collect()
}

/// Spells out what a terminal would obey or hide. Line breaks and tabs stay.
pub fn printable(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for character in text.replace("\r\n", "\n").chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if reorders || (character.is_control() && !matches!(character, '\n' | '\t')) {
            plain.extend(character.escape_default());
        } else {
            plain.push(character);
        }
    }
    plain
}

/// One printable line of at most `max_chars` characters.
pub fn one_line(text: &str, max_chars: usize) -> String {
    spaced_line(&printable(text).split_whitespace().collect::<Vec<_>>().join(" "), max_chars)
}

/// Like [`one_line`], for a text whose spaces matter, such as a call's arguments.
pub fn spaced_line(text: &str, max_chars: usize) -> String {
    let text = printable(text).replace('\t', " ");
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let line = lines.collect::<Vec<_>>().join(" ");
    if line.chars().count() <= max_chars {
        return line;
    }
    line.chars().take(max_chars.saturating_sub(1)).chain(['…']).collect()
}

/// One line as a Markdown code span, inside which nothing links, mentions or renders.
pub fn markdown_code(text: &str) -> String {
    let line = spaced_line(text, 500);
    let fence = "`".repeat(longest_run(&line, '`') + 1);
    format!("{fence} {line} {fence}")
}

/// A fenced block that its content cannot close.
pub fn fenced(text: &str) -> String {
    let fence = "`".repeat(longest_run(text, '`').max(2) + 1);
    format!("{fence}\n{}\n{fence}", text.trim_end())
}

/// The fenced blocks in one of these languages. A reply that was cut short may end inside one.
pub fn fenced_blocks<'a>(reply: &'a str, languages: &[&str]) -> Vec<&'a str> {
    let fenced = reply.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n'));
    fenced
        .filter(|(language, _)| languages.contains(&&*language.trim().to_lowercase()))
        .map(|block| block.1)
        .collect()
}

fn longest_run(text: &str, of: char) -> usize {
    text.split(|character| character != of).map(str::len).max().unwrap_or(0)
}

/// The candidate that a typo most likely meant, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_NAME_BYTES: usize = 200;
    let typed = Some(typed).filter(|typed| typed.len() <= LONGEST_NAME_BYTES)?.to_lowercase();
    let scored = candidates
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&typed, &candidate.to_lowercase()), candidate));
    scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)).map(|best| best.1)
}

/// " Did you mean `x`?", or nothing.
pub fn suggestion<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    nearest(typed, candidates).map(|name| format!(" Did you mean `{name}`?")).unwrap_or_default()
}

/// Every line behind a margin, so that other people's text cannot pose as toolmend's own.
pub fn indented(text: &str) -> String {
    printable(text).trim().lines().map(|line| format!("    {line}")).collect::<Vec<_>>().join("\n")
}

/// Whether JSON holds more than so many values. Once it is read, each takes some 70 bytes, and an
/// object as much as four.
pub fn has_more_values(json: &[u8], limit: usize) -> bool {
    let (mut rest, mut count) = (json, 0);
    while count <= limit && count + 4 * rest.len() > limit {
        let first = rest[0];
        rest = &rest[1..];
        match first {
            b'"' => rest = after_string(rest),
            b',' | b'[' => count += 1,
            b'{' => count += 4,
            _ => {}
        }
    }
    count > limit
}

/// What follows the quote that ends a JSON string.
fn after_string(mut rest: &[u8]) -> &[u8] {
    while let Some(at) = memchr::memchr2(b'"', b'\\', rest) {
        if rest[at] == b'"' {
            return &rest[at + 1..];
        }
        rest = rest.get(at + 2..).unwrap_or_default();
    }
    &[]
}

/// A version's leading numbers, which order it.
pub fn numbers(version: &str) -> Vec<u64> {
    version.split(['.', '-']).map_while(|part| part.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shortening_cuts_between_characters_and_counts_the_gap() {
        assert_eq!(shorten("ééééé", 6), "é\n[6 bytes left out]\né");
    }

    #[test]
    fn control_characters_are_spelt_out() {
        assert_eq!(printable("a\x1b[2J\r\u{202e}\n"), "a\\u{1b}[2J\\r\\u{202e}\n");
        assert_eq!(one_line("a\n\nFeedback: x", 10), "a Feedbac…");
    }

    #[test]
    fn markdown_cannot_leave_its_span_or_block() {
        assert_eq!(markdown_code("`` <b>\n# x"), "``` `` <b> # x ```");
        assert_eq!(fenced("```\nx"), "````\n```\nx\n````");
    }

    #[test]
    fn values_are_counted_outside_strings() {
        for (json, count) in [("[1,2,3]", 3), (r#"{"a":"x,\",[y\\","b":[1,2]}"#, 7), (r#"[",\"#, 1)]
        {
            assert!(has_more_values(json.as_bytes(), count - 1), "{json}");
            assert!(!has_more_values(json.as_bytes(), count), "{json}");
        }
    }
}
