//! The tokens of served code that a person should see.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

use crate::syntax::{Choices, Notable};

const BUILD_TIME_READERS: [&str; 5] =
    ["include", "include_str", "include_bytes", "env", "option_env"];

pub fn in_code(text: &str) -> Notable {
    let mut found = Notable::default();
    scan(&mut found, text.parse().unwrap_or_default());
    found
}

fn scan(found: &mut Notable, tokens: TokenStream) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    found.choices.extend(choices_among(&tokens));
    for (at, token) in tokens.iter().enumerate() {
        let next = tokens.get(at + 1).map(ToString::to_string).unwrap_or_default();
        let arguments_mention =
            |word| tokens[at + 1..].iter().take(2).any(|token| mentions(token, word));
        match token {
            TokenTree::Group(group) => scan(found, group.stream()),
            TokenTree::Literal(literal) => {
                found.literals.extend(literal_value(syn::Lit::new(literal.clone())))
            }
            TokenTree::Punct(mark)
                if mark.as_char() == '#' && arguments_mention("path") && next.starts_with('[') =>
            {
                found.constructs.push("`#[path]`".into());
            }
            TokenTree::Punct(_) => {}
            TokenTree::Ident(name) => match name.to_string().trim_start_matches("r#") {
                "unsafe" => found.constructs.push("`unsafe`".into()),
                "cfg" | "cfg_attr" if arguments_mention("test") => {
                    found.constructs.push("`cfg(test)`".into())
                }
                name if BUILD_TIME_READERS.contains(&name) && (next == "!" || next == "as") => {
                    found.constructs.push(format!("`{name}!`"));
                }
                _ => {}
            },
        }
    }
}

/// The strings of an array, of the patterns of a `match`, and of a chain of `==`.
fn choices_among(tokens: &[TokenTree]) -> Vec<Choices> {
    let is_mark = |at: usize, marks: &str| matches!(tokens.get(at), Some(TokenTree::Punct(mark)) if marks.contains(mark.as_char()));
    let (mut found, mut patterns, mut compared) = (Vec::new(), Vec::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let (before, is_arm) = (at.wrapping_sub(1), is_mark(at + 1, "=") && is_mark(at + 2, ">"));
        match token {
            TokenTree::Group(group) if group.delimiter() == Delimiter::Bracket => {
                found.push(Choices { values: strings(token), is_table: true });
            }
            TokenTree::Literal(_) if is_mark(before, "=") => {
                compared.extend(
                    strings(token).into_iter().filter(|_| is_mark(at.wrapping_sub(2), "=")),
                );
            }
            _ if is_arm || is_mark(at + 1, "|") || is_mark(before, "|") => {
                let is_block =
                    matches!(token, TokenTree::Group(it) if it.delimiter() == Delimiter::Brace);
                patterns.extend(strings(token).into_iter().filter(|_| !is_block));
            }
            _ => {}
        }
    }
    found.push(Choices { values: patterns, is_table: true });
    found.push(Choices { values: compared, is_table: false });
    found.retain(|choices| choices.values.len() > 1);
    found
}

fn strings(token: &TokenTree) -> Vec<String> {
    match token {
        TokenTree::Group(group) => group.stream().into_iter().flat_map(|it| strings(&it)).collect(),
        TokenTree::Literal(literal) => match syn::Lit::new(literal.clone()) {
            syn::Lit::Str(text) => vec![text.value().trim().to_owned()],
            _ => Vec::new(),
        },
        _ => Vec::new(),
    }
}

/// Whether a bracketed group holds this word.
fn mentions(token: &TokenTree, word: &str) -> bool {
    let TokenTree::Group(group) = token else { return false };
    group.stream().into_iter().any(|inner| {
        matches!(&inner, TokenTree::Ident(name) if name == word) || mentions(&inner, word)
    })
}

fn literal_value(literal: syn::Lit) -> Option<String> {
    Some(match literal {
        syn::Lit::Str(text) => text.value().trim().to_owned(),
        syn::Lit::ByteStr(bytes) => String::from_utf8_lossy(&bytes.value()).trim().to_owned(),
        syn::Lit::Int(number) => number.base10_digits().to_owned(),
        syn::Lit::Float(number) => number.base10_digits().to_owned(),
        _ => return None,
    })
}
