//! Reads `.env`.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow};

use super::parse::decode;

pub(super) fn parse_dotenv(bytes: &[u8]) -> Result<BTreeMap<String, String>> {
    let text = with_plain_dollars(&decode(".env", bytes)?, |name| std::env::var_os(name).is_some());
    dotenvy::from_read_iter(text.as_bytes()).collect::<Result<_, _>>().map_err(|error| {
        // The line itself may hold a secret, so only its number is shown.
        let offset = match &error {
            dotenvy::Error::LineParse(part, _) => text.find(part.trim_end()),
            _ => None,
        };
        let line = text[..offset.unwrap_or(0)].matches('\n').count() + 1;
        anyhow!(
            ".env, line {line}: expected NAME=value, with single quotes around a value that has \
             spaces, quotes or backslashes"
        )
    })
}

fn name_at(text: &str) -> &str {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').next().unwrap_or_default()
}

/// dotenvy drops a `$word` that is no variable, and ends a name at `_`. So a variable gets braces,
/// and any other `$` is escaped, as the part of a password that it is.
fn with_plain_dollars(text: &str, is_inherited: impl Fn(&str) -> bool) -> String {
    let (mut plain, mut quote, mut at) = (String::new(), None, 0);
    let (mut defined, mut defining) = (BTreeSet::new(), "");
    while let Some(next) = text[at..].chars().next() {
        let (before, rest) = text.split_at(at);
        let starts_line = quote.is_none() && (at == 0 || before.ends_with('\n'));
        if starts_line {
            defined.insert(defining);
            defining = name_at(rest.trim_start_matches([' ', '\t']).trim_start_matches("export "));
        }
        let mut length = next.len_utf8();
        match (next, quote) {
            ('\'' | '"', None) => quote = Some(next),
            (_, Some(open)) if next == open => quote = None,
            (_, Some('\'')) => {}
            ('#', None) if starts_line || before.ends_with([' ', '\t']) => {
                length = rest.find('\n').unwrap_or(rest.len());
            }
            ('\\', _) => length += rest[1..].chars().next().map_or(0, char::len_utf8),
            ('$', _) if !rest.starts_with("${") => {
                let name = name_at(&rest[1..]);
                let is_variable =
                    !name.is_empty() && (defined.contains(name) || is_inherited(name));
                plain += &if is_variable { format!("${{{name}}}") } else { format!("\\${name}") };
                at += 1 + name.len();
                continue;
            }
            _ => {}
        }
        plain += &rest[..length];
        at += length;
    }
    plain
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
            ("A=dummy$pass1", "dummy$pass1"),
            ("A=\"pa$$ w$\"", "pa$$ w$"),
            ("A=$2b$10$é", "$2b$10$é"),
            ("A=a\\$b", "a$b"),
            ("A=a#b$c", "a#b$c"),
            ("MY_TOP=/t\nA=$MY_TOP/a:${MY_TOP}/b", "/t/a:/t/b"),
        ] {
            assert_eq!(parse_dotenv(saved.as_bytes()).unwrap()["A"], value, "{saved}");
        }
    }

    #[test]
    fn a_mistake_is_named_by_its_line_and_never_echoed() {
        let error = parse_dotenv(b"A=1\nB=hunter two\n").unwrap_err().to_string();
        assert!(error.contains("line 2") && !error.contains("hunter"), "{error}");
    }
}
