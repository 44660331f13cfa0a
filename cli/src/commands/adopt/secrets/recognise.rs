//! Tells a secret from the rest of a server's arguments and variables.

use std::ops::Range;
use std::path::Path;

use toolmend_runtime::secrets::{is_secret_entry, names_a_secret};

use super::references;

/// What comes before the secret in an `Authorization` header.
pub const SCHEMES: [&str; 4] = ["Bearer", "Basic", "Token", "token"];

/// Whether an option or a label says that a secret follows.
pub fn announces_a_secret(name: &str) -> bool {
    let last_word = name.rsplit(['_', '-']).next().unwrap_or_default().to_uppercase();
    names_a_secret(name) || ["PASS", "PWD", "PW", "PIN", "AUTH", "COOKIE"].contains(&&*last_word)
}

/// The secrets within a shell line, a connection string or JSON, each with its label if it has one.
pub fn inner_secrets(text: &str) -> Vec<(Option<&str>, Range<usize>)> {
    let ends_value = |c: char| c.is_whitespace() || "\"'{}[],;".contains(c);
    let is_gap = |c: char| ends_value(c) || "&=:".contains(c);
    let (mut found, mut at, mut before) = (Vec::new(), 0, "");
    while let Some(length) = text[at..].find(|c| !is_gap(c)) {
        let (gap, rest) = text[at..].split_at(length);
        let is_value = (gap.contains(['=', ':']) || before.starts_with('-')) && !gap.contains('{');
        let is_labelled = (is_value && announces_a_secret(before)) || before == SCHEMES[0];
        let first = rest.find(is_gap).unwrap_or(rest.len());
        let length = match gap.chars().last() {
            _ if SCHEMES.contains(&&rest[..first]) && !gap.ends_with('=') => Some(first),
            Some(quote @ ('"' | '\'')) if is_labelled => rest.find(quote),
            _ if is_labelled || rest[first..].starts_with("://") => rest.find(ends_value),
            _ => Some(first),
        };
        let (word, start) = (&rest[..length.unwrap_or(rest.len())], at + gap.len());
        at = start + word.len();
        if is_labelled && SCHEMES.contains(&word) {
            before = SCHEMES[0];
            continue;
        }
        if !word.starts_with(['$', '-']) && (is_labelled || looks_like_a_key(word)) {
            let label = Some(before.trim_start_matches('-')).filter(|it| announces_a_secret(it));
            found.push((label, start..at));
        }
        before = word;
    }
    found
}

/// False for a path, a small number, a switch, and what must be expanded.
pub fn could_be_secret(value: &str) -> bool {
    // A key in Base64 can start with a slash too.
    let is_below_root = |at: &Path| at.parent().is_some() && at.exists();
    let is_path = value.starts_with('/') && Path::new(value).ancestors().any(is_below_root);
    !is_path
        && !["", "true", "false"].contains(&value)
        && value.parse::<u16>().is_err()
        && !["{workspace}", "{data}"].iter().any(|name| value.contains(name))
        && references(value).next().is_none()
}

/// For a value with no name to go by: a URL with a secret in it, or a long run of random text.
pub fn looks_like_a_key(value: &str) -> bool {
    let is_random = |run: &str| {
        run.len() >= 20 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic)
    };
    match value.contains("://") {
        true => is_secret_entry("", value),
        false => !value.contains(['/', '@']) && value.split(['-', '_', '.']).any(is_random),
    }
}

/// Where `--option=`, `NAME=` or `Header:` ends, if the text starts with one.
pub fn label_end(text: &str) -> Option<usize> {
    let at = text.find(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c))?;
    let (rest, is_key) = (&text[at..], looks_like_a_key(&text[..at]));
    let is_label = rest.starts_with('=') || (rest.starts_with(':') && !rest.starts_with("://"));
    (at > 0 && is_label && !is_key && !rest.trim_matches('=').is_empty()).then_some(at)
}
