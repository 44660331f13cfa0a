//! Keeps what an answer showed of the reporter's workspace out of git.

use std::collections::{BTreeSet, HashSet};

use serde_json::Value;
use toolmend_core::case::Case;
use toolmend_core::hold::Hold;
use toolmend_core::reply::Reply;
use toolmend_core::text::shorten;
use toolmend_core::tree::Tree;
use toolmend_languages::pack;

use crate::claim::Claim;

/// Shorter texts turn up by chance.
const TELLING_LENGTH: usize = 6;

/// So many plain words in a row are a passage.
const PASSAGE_WORDS: usize = 4;

/// More than an author is shown of a reply.
const READ_OF_REPLY: usize = 8000;

/// The parts of the reporters' answers that are not the tool's own words, longest first.
pub struct UserData(Vec<String>);

impl UserData {
    pub fn of(claim: &Claim, base: &Tree) -> Self {
        let mut parts = BTreeSet::new();
        for call in &claim.calls {
            if let Some(reply) = call.private_symptom() {
                let folder = pack::folder_of(claim.pack.as_deref().unwrap_or_default());
                let own = base.under(&folder).filter_map(|(path, _)| base.text(path));
                let known =
                    own.collect::<String>() + &Value::from(call.case.arguments.clone()).to_string();
                parts.extend(telling_parts(&reply, &call.case, &known));
            }
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_key(|part| std::cmp::Reverse(part.len()));
        Self(parts)
    }

    /// A hold for each file whose new lines have some of it.
    pub fn holds(&self, base: &Tree, candidate: &Tree) -> Vec<Hold> {
        let gains_some = |path: &String| {
            let old: HashSet<_> = base.text(path).unwrap_or_default().lines().collect();
            let new = candidate.files.get(path).map(|file| String::from_utf8_lossy(&file.bytes));
            let new = new.unwrap_or_default();
            let mut added = new.lines().filter(|line| !old.contains(line));
            added.any(|line| self.0.iter().any(|part| has_whole(&unescaped(line), part)))
        };
        let changed = if self.0.is_empty() { Vec::new() } else { base.changed_paths(candidate) };
        changed.into_iter().filter(gains_some).map(|path| Hold::CopiedData { path }).collect()
    }

    /// An author's own words, fit for a commit message.
    pub fn left_out_of(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, part| match has_whole(&text, part) {
            true => text.replace(part, "…"),
            false => text,
        })
    }
}

/// A line of a file inside a case or a string has `\n` where it ends.
fn unescaped(line: &str) -> String {
    ["\\n", "\\r", "\\t"].iter().fold(line.replace("\\\"", "\""), |line, it| line.replace(it, "\n"))
}

fn has_whole(text: &str, part: &str) -> bool {
    text.match_indices(part).any(|(at, _)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + part.len()..].starts_with(char::is_alphanumeric)
    })
}

fn words(text: &str) -> Vec<&str> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"_-.@".contains(c));
    parts.map(|word| word.trim_matches(['.', '-', '_'])).filter(|word| !word.is_empty()).collect()
}

/// `known` is the pack's code and the call's arguments.
fn telling_parts(reply: &Reply, case: &Case, known: &str) -> Vec<String> {
    let structured = reply.structured.iter().map(Value::to_string);
    let shown: Vec<_> = [reply.in_full()].into_iter().chain(structured).collect();
    let shown = unescaped(&shorten(&shown.join("\n"), READ_OF_REPLY));
    let as_text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let right: Vec<_> = case
        .expected
        .iter()
        .chain(&case.structured)
        .map(as_text)
        .chain(case.contains.clone())
        .collect();

    // A check may name words that the fix has to say, so only its codes, numbers and full
    // names count.
    let mut parts: Vec<&str> = right
        .iter()
        .chain([&shown])
        .flat_map(|text| words(text))
        .filter(|word| is_code(word))
        .collect();
    parts.extend(right.iter().flat_map(|text| full_names(text)));
    for line in shown.lines() {
        let quoted = ['"', '\''].into_iter().flat_map(|mark| quoted_values(line, mark));
        // The rest of an error is a program's own words.
        let data = if reply.is_error() {
            quoted.collect()
        } else {
            [quoted.collect(), vec![line.trim()]].concat()
        };
        for text in data {
            let all = words(text);
            let passages = all.windows(PASSAGE_WORDS).map(|run| span(text, run));
            let names = all.iter().copied().filter(|word| word.starts_with(char::is_uppercase));
            parts.extend(passages.chain(names).chain([text]));
        }
    }
    // "Unknown unit 'furlong'" is mended by adding that word.
    parts.retain(|part| !(reply.is_error() && part.chars().all(|c| c.is_ascii_lowercase())));
    let is_new = |word: &&str| word.chars().count() >= 4 && !known.contains(*word);
    let is_telling =
        |part: &&str| part.chars().count() >= TELLING_LENGTH && words(part).iter().any(is_new);
    parts.into_iter().filter(is_telling).map(str::to_owned).collect()
}

/// Each two capitalised words that stand side by side.
fn full_names(text: &str) -> Vec<&str> {
    let is_name = |word: &str| word.starts_with(char::is_uppercase) && word != word.to_uppercase();
    let all = words(text);
    let pairs = all.windows(2).filter(|pair| pair.iter().all(|word| is_name(word)));
    pairs.map(|pair| span(text, pair)).filter(|name| name.split(' ').count() == 2).collect()
}

/// The part of a text from the first of these words of it to the last.
fn span<'a>(text: &'a str, words: &[&str]) -> &'a str {
    let start = |word: &str| word.as_ptr() as usize - text.as_ptr() as usize;
    let last = words[words.len() - 1];
    &text[start(words[0])..start(last) + last.len()]
}

/// Without the names of a JSON object's fields.
fn quoted_values(line: &str, mark: char) -> Vec<&str> {
    let (mut found, mut start) = (Vec::new(), None);
    for (at, _) in line.match_indices(mark) {
        match start.take() {
            Some(_) if mark == '"' && line[at + 1..].starts_with(':') => {}
            Some(start) => found.push(&line[start..at]),
            // An apostrophe opens nothing.
            None => start = Some(at + 1).filter(|_| !line[..at].ends_with(char::is_alphanumeric)),
        }
    }
    found
}

/// Such as an id, an address or an amount, and not the name of an encoding or a place in the code.
fn is_code(word: &str) -> bool {
    const ENCODINGS: [&str; 6] = ["utf", "iso-", "latin", "cp", "windows-", "base"];
    let is_encoding = ENCODINGS.iter().any(|start| word.to_lowercase().starts_with(start));
    let digits = word.chars().filter(char::is_ascii_digit).count();
    !is_encoding
        && (digits >= 2
            || word.contains('@')
            || (word.contains('-') && word == word.to_uppercase()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolmend_core::reply::ReplyKind::{Answer, Unmarked};

    use super::*;

    #[test]
    fn names_codes_and_passages_are_the_users_and_a_programs_words_are_not() {
        let rows = r#"{"customer": "Zebulon Quarrel", "note": "ships in the blue crate", "total": 10452.25}"#;
        let failure =
            "UnicodeDecodeError: 'utf-8' codec can't decode: Invalid row 'marmalade' of ORDER-7731";
        for (kind, reply, line, is_copied) in [
            (Answer, rows, r#"{"files": {"a.csv": "name\nZebulon,3\n"}}"#, true),
            (Answer, rows, "# such as: it ships in the blue crate", true),
            (Answer, rows, "if total == 10452.25:", true),
            (Answer, rows, "return 99120.75", true),
            (Answer, rows, r#"{"customer": "Ada", "note": "blue", "total": 3}"#, false),
            (Answer, rows, "print('Skipped')", false),
            (Answer, rows, r#"{"expected": "Marisol Vandermeer"}"#, true),
            (Answer, "Total: 3 rows", r#"{"expected": "Total: 3 rows"}"#, false),
            (Answer, "quokka,7", r#"{"a.csv": "quokka,7\n"}"#, true),
            (
                Unmarked,
                failure,
                "except UnicodeDecodeError: raise Error('Invalid row, not utf-8')",
                false,
            ),
            (Unmarked, "Invalid row 'Marisol,x'", "rows = ['Marisol,x']", true),
            (Unmarked, "Unknown unit 'furlong'", "UNITS['furlong'] = 201", false),
            (Unmarked, failure, "if id == 'ORDER-7731':", true),
        ] {
            let case =
                json!({"tool": "t", "contains": ["Skipped", "99120.75", "by Marisol Vandermeer"]});
            let case = serde_json::from_value(case).unwrap();
            let data = UserData(telling_parts(&Reply::new(kind, reply), &case, "Total: {n} rows"));
            let holds = data.holds(&Tree::default(), &Tree::from_iter([("tools/p/a", line)]));
            assert_eq!(!holds.is_empty(), is_copied, "{line}");
            assert_eq!(data.left_out_of(&unescaped(line)) != unescaped(line), is_copied, "{line}");
        }
    }
}
