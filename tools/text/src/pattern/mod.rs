mod template;

use std::time::{Duration, Instant};

use fancy_regex::{Captures, Regex, RegexBuilder};
use library::{Failure, Result, Value, json, tool};

use self::template::Template;
use crate::check_size;

const MAX_PATTERN_BYTES: usize = 10_000;
const MAX_LISTED: usize = 1000;
const MAX_BACKTRACKS: usize = 1_000_000;
const SEARCH_TIME: Duration = Duration::from_secs(3);

/// Finds every match of a regular expression, with its groups and its offset in characters.
/// Look-around and backreferences work. All matches are counted and the first 1000 listed.
#[tool(pure)]
pub fn regex_match(
    pattern: String,
    text: String,
    /// Any of i (ignore case), m (^ and $ match at lines), s (. matches a line break), x (verbose).
    #[default]
    flags: String,
) -> Result<Value> {
    let regex = compile(&pattern, &flags)?;
    let mut count = 0;
    let mut matches = Vec::new();
    let mut listed_bytes = 0;
    for found in search(&regex, &text) {
        let found = found?;
        count += 1;
        if matches.len() < MAX_LISTED && listed_bytes < crate::MAX_BYTES {
            listed_bytes += found.iter().flatten().map(|group| group.as_str().len()).sum::<usize>();
            matches.push(describe(&regex, &found, &text));
        }
    }
    Ok(json!({"count": count, "matches": matches}))
}

/// Replaces every match of a regular expression and gives the new text.
#[tool(pure)]
pub fn regex_replace(
    pattern: String,
    /// Refer to groups as \1, $1, \g<name> or ${name}. Write a dollar sign as $$.
    replacement: String,
    text: String,
    /// Any of i (ignore case), m (^ and $ match at lines), s (. matches a line break), x (verbose).
    #[default]
    flags: String,
) -> Result<String> {
    let regex = compile(&pattern, &flags)?;
    let template = Template::parse(&replacement, &regex)?;
    let mut result = String::new();
    let mut copied = 0;
    for found in search(&regex, &text) {
        let found = found?;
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

fn search<'a>(regex: &'a Regex, text: &'a str) -> impl Iterator<Item = Result<Captures<'a, str>>> {
    let deadline = Instant::now() + SEARCH_TIME;
    regex.captures_iter(text).map(move |found| match found {
        Ok(found) if Instant::now() < deadline => check_size(text).map(|()| found),
        _ => Err(Failure::bad_input(
            "The pattern takes too long on this text. Remove nested repeats such as (a+)+, \
             or search less text.",
        )),
    })
}

fn describe(regex: &Regex, found: &Captures<'_, str>, text: &str) -> Value {
    let whole = found.get(0).expect("group 0 is the match");
    let groups: Vec<_> = found.iter().skip(1).map(|group| group.map(|g| g.as_str())).collect();
    let start = text[..whole.start()].chars().count();
    let mut description = json!({"text": whole.as_str(), "start": start, "groups": groups});
    for name in regex.capture_names().flatten() {
        description["named"][name] = json!(found.name(name).map(|group| group.as_str()));
    }
    description
}
