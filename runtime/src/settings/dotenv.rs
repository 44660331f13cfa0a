//! Reads `.env`. The usual crate reads it as a shell would, which drops the `$` and the quotes from
//! a password.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use super::parse::decode;

type Variables = BTreeMap<String, String>;
const BLANKS: [char; 2] = [' ', '\t'];

pub(super) fn parse_dotenv(bytes: &[u8]) -> Result<Variables> {
    let (text, mut variables) = (decode(".env", bytes)?, Variables::new());
    let mut rest = text.trim_start();
    while !rest.is_empty() {
        let start = text.len() - rest.len();
        if !rest.starts_with('#') {
            // The line itself may hold a secret, so only its number is shown.
            let line = || text[..start].matches('\n').count() + 1;
            let (name, value) = entry(&mut rest, &variables)
                .map_err(|problem| anyhow!(".env, line {}: {problem}", line()))?;
            variables.insert(name.to_owned(), value);
        }
        rest = rest.split_once('\n').map_or("", |(_, next)| next.trim_start());
    }
    Ok(variables)
}

/// Reads up to the comment or the end of the entry's last line.
fn entry<'a>(rest: &mut &'a str, known: &Variables) -> Result<(&'a str, String), &'static str> {
    let (before, after) = rest.split_once('=').ok_or("expected NAME=value")?;
    let exported = before.strip_prefix("export").filter(|it| it.starts_with(BLANKS));
    let name = exported.filter(|it| !it.trim().is_empty()).unwrap_or(before).trim_matches(BLANKS);
    if name.is_empty() || !name.chars().all(|c| is_in_name(c) || c == '.') {
        return Err("expected NAME=value, with only letters, digits and _ in the name");
    }
    *rest = after.trim_start_matches(BLANKS);
    let line = rest.split('\n').next().unwrap_or_default();
    if line.starts_with('#') && (rest.len() < after.len() || line.trim_end().contains(BLANKS)) {
        return Ok((name, String::new()));
    }
    let comment = line.match_indices('#').find(|(at, _)| line[..*at].ends_with(BLANKS));
    let line = line[..comment.map_or(line.len(), |it| it.0)].trim_end();
    if !has_quoted_part(line) {
        return Ok((name, filled(line, known)));
    }
    let mut value = String::new();
    while let Some(next) = rest.chars().next().filter(|c| !c.is_whitespace()) {
        value += &match next {
            '\'' => quoted(rest, next)?.to_owned(),
            '"' => filled(quoted(rest, next)?, known),
            _ => filled(bare(rest), known),
        };
    }
    match rest.trim_start_matches(BLANKS).chars().next() {
        None | Some('#' | '\n') => Ok((name, value)),
        Some(_) => Err("text follows the closing quote. Put the whole value in one pair of quotes"),
    }
}

/// As `"a b"` and `/opt/bin:"$PATH"` have, and `it's` and `{"a":"b"}` have not.
fn has_quoted_part(value: &str) -> bool {
    let Some(at) = value.find(['\'', '"']) else { return false };
    let (before, quote) = (&value[..at], &value[at..=at]);
    at == 0
        || (before.ends_with([':', '=', '/'])
            && !before.contains(BLANKS)
            && value[at + 1..].contains(quote))
}

/// Where the first character that `ends` is, not counting those after a backslash.
fn unescaped(text: &str, ends: impl Fn(char) -> bool) -> Option<usize> {
    let mut is_escaped = false;
    text.find(|c| {
        let is_end = !is_escaped && ends(c);
        is_escaped = !is_escaped && c == '\\';
        is_end
    })
}

fn quoted<'a>(rest: &mut &'a str, quote: char) -> Result<&'a str, &'static str> {
    let inside = &rest[1..];
    let end = if quote == '"' { unescaped(inside, |c| c == quote) } else { inside.find(quote) };
    let end = end.ok_or("a quote is never closed")?;
    *rest = &inside[end + 1..];
    Ok(&inside[..end])
}

/// What stands between quoted parts, as in `'it'\''s'`.
fn bare<'a>(rest: &mut &'a str) -> &'a str {
    let end = unescaped(rest, |c| c.is_whitespace() || c == '\'' || c == '"');
    let part;
    (part, *rest) = rest.split_at(end.unwrap_or(rest.len()));
    part
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}

/// With its escapes read and its variables replaced. What is neither stays as it is.
fn filled(whole: &str, known: &Variables) -> String {
    let look_up = |name: &str| match name.contains(['=', '\0']) || name.is_empty() {
        true => None,
        false => std::env::var(name).ok().or_else(|| known.get(name).cloned()),
    };
    let replacement = |text: &str| -> Option<(String, usize)> {
        if let Some(escaped) = text.strip_prefix('\\') {
            let next = escaped.chars().next().filter(|c| "n\\$ '\"".contains(*c))?;
            return Some((if next == 'n' { '\n' } else { next }.into(), 2));
        }
        let Some(braced) = text.strip_prefix("${") else {
            let name = text[1..].split(|c| !is_in_name(c)).next()?;
            let is_a_name = name.contains('_')
                && name == name.to_uppercase()
                && whole.strip_prefix('$') == Some(name);
            return Some((look_up(name).or(is_a_name.then(String::new))?, name.len() + 1));
        };
        let mut depth = 1;
        let inside = &braced[..braced.find(|c| {
            depth += i32::from(c == '{') - i32::from(c == '}');
            depth == 0
        })?];
        let length = inside.len() + 3;
        let value = match inside.split_once(":-") {
            Some((name, default)) => {
                look_up(name).filter(|it| !it.is_empty()).or_else(|| Some(filled(default, known)))
            }
            None => look_up(inside).or((length == whole.len()).then(String::new)),
        };
        Some((value?, length))
    };
    let (mut value, mut rest) = (String::new(), whole);
    while let Some(at) = rest.find(['\\', '$']) {
        let (text, length) = replacement(&rest[at..]).unwrap_or((rest[at..=at].to_owned(), 1));
        value.extend([&rest[..at], &text]);
        rest = &rest[at + length..];
    }
    value + rest
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_arrives_whole() {
        for (saved, value) in [
            ("\u{feff}# it's\r\nexport A=\"x y\"\r\n", "x y"),
            ("# keys\rB=1\rA=2\r", "2"),
            ("A='$z' # it's", "$z"),
            ("A = Zoë Smith  # who", "Zoë Smith"),
            ("A= # none", ""),
            ("A=dummy$pass1", "dummy$pass1"),
            ("A=dummy${pass1}x", "dummy${pass1}x"),
            ("A=\"pa$$ w$\"", "pa$$ w$"),
            ("A=$2b$10$é", "$2b$10$é"),
            ("A=a\\$b", "a$b"),
            ("A=#a#b", "#a#b"),
            ("A=C:\\Users", "C:\\Users"),
            ("A={\"k\":\"v\"}", "{\"k\":\"v\"}"),
            ("A=it's\nB=it's", "it's"),
            ("A='it'\\''s'", "it's"),
            ("A=\"one\n\\\"two\\\"\\n\"\nB=1", "one\n\"two\"\n"),
            ("export \t MY_TOP=/t\nA=$MY_TOP/a:${MY_TOP}/b", "/t/a:/t/b"),
            ("A=${NOT_SET_HERE:-usual}", "usual"),
            ("A=${NOT_SET_HERE}", ""),
            ("A=$NOT_SET_HERE", ""),
            ("A=#fill in later", ""),
            ("B=/b\nA=/a:\"$B\"", "/a:/b"),
            ("A=user:'pa$s'", "user:pa$s"),
            ("B=/b\nA=${B:-${B}/x}${NOT_SET_HERE:-${B}/x}", "/b/b/x"),
        ] {
            assert_eq!(parse_dotenv(saved.as_bytes()).unwrap()["A"], value, "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_never_echoed() {
        for line in ["B='hunter two", "B='hunter' two", "hunter two", "B: hunter", "B hunter=2"] {
            let saved = format!("# {line}\n{line}\nC=3\n");
            let error = parse_dotenv(saved.as_bytes()).unwrap_err().to_string();
            assert!(error.contains("line 2") && !error.contains("hunter"), "{error}");
        }
    }
}
