//! The values of strings and numbers, however they are written.

use super::Dialect;
use super::node::Node;

/// One `string` where all the parts are, or else a `template` with neighbouring strings joined.
pub fn joined<'a>(parts: impl IntoIterator<Item = Node<'a>>) -> Node<'a> {
    let mut all: Vec<Node> = Vec::new();
    for part in parts {
        match all.last_mut() {
            _ if part.kind == "string" && part.text.is_empty() => {}
            Some(last) if last.kind == "string" && part.kind == "string" => last.text += &part.text,
            _ => all.push(part),
        }
    }
    match &all[..] {
        [] => Node::leaf("string", ""),
        [only] if only.kind == "string" => all.remove(0),
        _ => Node::branch("template", all),
    }
}

pub fn unescaped(dialect: Dialect, written: &str) -> String {
    let (mut value, mut rest) = (String::new(), written);
    while let Some((plain, after)) = rest.split_once('\\') {
        value += plain;
        let Some(letter) = after.chars().next() else { return value };
        rest = &after[letter.len_utf8()..];
        if let Some((coded, after)) = coded(after) {
            value.push(coded);
            rest = after;
            continue;
        }
        match letter {
            '\n' => {}
            'n' => value.push('\n'),
            'r' => value.push('\r'),
            't' => value.push('\t'),
            'b' => value.push('\x08'),
            'f' => value.push('\x0c'),
            'v' => value.push('\x0b'),
            '\\' | '\'' | '"' => value.push(letter),
            _ if dialect == Dialect::Python || letter == 'u' => value.extend(['\\', letter]),
            _ => value.push(letter),
        }
    }
    value + rest
}

/// A character by its number, such as `x41` or `u{41}`, and what follows it.
fn coded(escape: &str) -> Option<(char, &str)> {
    let octal = escape.bytes().take(3).take_while(|digit| matches!(digit, b'0'..=b'7')).count();
    let ((digits, rest), radix) = match escape.split_at_checked(1)? {
        ("u", rest) if rest.starts_with('{') => (rest[1..].split_once('}')?, 16),
        ("x", rest) => (rest.split_at_checked(2)?, 16),
        ("u", rest) => (rest.split_at_checked(4)?, 16),
        ("U", rest) => (rest.split_at_checked(8)?, 16),
        _ => (escape.split_at(octal), 8),
    };
    Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, rest))
}

/// In decimal, without separators or needless zeros.
pub fn number(written: &str) -> String {
    let plain = written.replace('_', "").to_lowercase();
    let (digits, radix) = match plain.split_at_checked(2) {
        Some(("0x", digits)) => (digits, 16),
        Some(("0o", digits)) => (digits, 8),
        Some(("0b", digits)) => (digits, 2),
        _ => (&*plain, 10),
    };
    match (u128::from_str_radix(digits, radix), plain.parse::<f64>()) {
        (Ok(whole), _) => whole.to_string(),
        (_, Ok(real)) if plain.contains(['.', 'e']) => real.to_string(),
        _ => plain,
    }
}
