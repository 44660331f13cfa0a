//! The tokens of served code that a person should see.

use proc_macro2::{TokenStream, TokenTree};

use crate::syntax::Notable;

const BUILD_TIME_READERS: [&str; 5] =
    ["include", "include_str", "include_bytes", "env", "option_env"];

pub fn in_code(text: &str) -> Notable {
    let mut found = Notable::default();
    scan(&mut found, text.parse().unwrap_or_default());
    found
}

fn scan(found: &mut Notable, tokens: TokenStream) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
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
