mod haystack;
mod template;

use fancy_regex::{Captures, Regex, RegexBuilder};
use library::{Failure, Result, Value, json, tool};

use self::haystack::{Haystack, search, too_slow};
use self::template::Template;
use crate::limits::MAX_BYTES;

const MAX_PATTERN_BYTES: usize = 10_000;
const MAX_LISTED: usize = 1000;
const MAX_BACKTRACKS: usize = 1_000_000;

/// Finds every match of a regular expression, with its groups and its offset in characters.
/// Look-around and backreferences work. All matches are counted and the first 1000 listed,
/// or as many as fit in 16 MB.
#[tool(pure)]
pub async fn regex_match(
    pattern: String,
    text: String,
    /// Any of i (ignore case), m (^ and $ match at lines), s (. matches a line break), x (verbose).
    #[default]
    flags: String,
) -> Result<Value> {
    search(text, move |haystack| list_matches(&compile(&pattern, &flags)?, haystack)).await
}

fn list_matches(regex: &Regex, haystack: &Haystack) -> Result<Value> {
    let mut count = 0;
    let mut matches = Vec::new();
    let mut listed_bytes = 0;
    for found in regex.captures_iter(haystack) {
        let found = found.map_err(|_| too_slow())?;
        count += 1;
        if matches.len() == MAX_LISTED || listed_bytes > MAX_BYTES {
            continue;
        }
        let lengths = found.iter().map(|group| group.map_or(0, |group| group.as_str().len()));
        listed_bytes += lengths.map(|length| length + size_of::<Value>()).sum::<usize>();
        if listed_bytes <= MAX_BYTES {
            matches.push(describe(regex, &found, &haystack.text));
        }
    }
    Ok(json!({"count": count, "matches": matches}))
}

/// Replaces every match of a regular expression and gives the new text.
#[tool(pure)]
pub async fn regex_replace(
    pattern: String,
    /// Refer to groups as \1, $1, \g<name> or ${name}. Write a dollar sign as $$.
    replacement: String,
    text: String,
    /// Any of i (ignore case), m (^ and $ match at lines), s (. matches a line break), x (verbose).
    #[default]
    flags: String,
) -> Result<String> {
    search(text, move |haystack| replace(&compile(&pattern, &flags)?, &replacement, haystack)).await
}

fn replace(regex: &Regex, replacement: &str, haystack: &Haystack) -> Result<String> {
    let template = Template::parse(replacement, regex)?;
    let text = &haystack.text;
    let mut result = String::new();
    let mut copied = 0;
    for found in regex.captures_iter(haystack) {
        let found = found.map_err(|_| too_slow())?;
        let whole = found.get(0).expect("group 0 is the match");
        // A look-behind with \K can start a match before the previous one ended.
        result.push_str(text.get(copied..whole.start()).unwrap_or_default());
        template.expand(&found, &mut result)?;
        copied = whole.end();
    }
    result.push_str(&text[copied..]);
    Ok(result)
}

fn compile(pattern: &str, flags: &str) -> Result<Regex> {
    if pattern.len() > MAX_PATTERN_BYTES {
        let problem = format!("The pattern is over the limit of {MAX_PATTERN_BYTES} bytes.");
        return Err(Failure::bad_input(problem));
    }
    let mut builder = RegexBuilder::new(pattern);
    for flag in flag_letters(flags).chars() {
        match flag {
            'i' => builder.case_insensitive(true),
            'm' => builder.multi_line(true),
            's' => builder.dot_matches_new_line(true),
            'x' => builder.ignore_whitespace(true),
            // JavaScript's "global" and "Unicode" are always on.
            'g' | 'u' => continue,
            _ => return Err(Failure::bad_input(format!("Unknown flag `{flag}`. Use i, m, s, x."))),
        };
    }
    let built = builder.backtrack_limit(MAX_BACKTRACKS).build();
    built.map_err(|error| Failure::bad_input(format!("The pattern is invalid: {error}.")))
}

/// Reads Python's spellings, such as `re.IGNORECASE | re.M`, as letters.
fn flag_letters(flags: &str) -> String {
    let flags = flags.to_lowercase();
    let words = flags.split([' ', ',', '|']).map(|word| match word.trim_start_matches("re.") {
        "ignorecase" => "i",
        "multiline" => "m",
        "dotall" => "s",
        "verbose" => "x",
        "unicode" => "u",
        letters => letters,
    });
    words.collect()
}

fn describe(regex: &Regex, found: &Captures<'_, Haystack>, text: &str) -> Value {
    let whole = found.get(0).expect("group 0 is the match");
    let groups: Vec<_> = found.iter().skip(1).map(|group| group.map(|g| g.as_str())).collect();
    let start = text[..whole.start()].chars().count();
    let mut description = json!({"text": whole.as_str(), "start": start, "groups": groups});
    for name in regex.capture_names().flatten() {
        description["named"][name] = json!(found.name(name).map(|group| group.as_str()));
    }
    description
}
