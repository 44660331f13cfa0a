//! Reasons to let a person decide that show without running anything.

use std::collections::BTreeSet;

use anyhow::Result;
use proc_macro2::{TokenStream, TokenTree};
use serde_json::Value;
use toolmend_runtime::Toolbox;
use toolmend_runtime::settings::Deploy;
use toolmend_runtime::text::one_line;

use super::source::{Change, Form, Piece};
use super::{Claim, Pair};
use crate::git;

/// Shorter values appear in honest code too often.
const TELLING_LENGTH: usize = 6;

const BUILD_TIME_READERS: [&str; 5] =
    ["include", "include_str", "include_bytes", "env", "option_env"];

pub fn in_source(change: &Change, claim: &Claim) -> Vec<String> {
    let mut holds = BTreeSet::new();
    for piece in change.removed.iter().filter(|piece| piece.is_test && piece.form != Form::Import) {
        holds.insert(format!(
            "an existing test is edited, ignored or removed: {} in {}",
            piece.name, piece.path
        ));
    }
    for piece in
        change.added.iter().filter(|piece| piece.form == Form::Unparsable && !piece.is_test)
    {
        holds.insert(format!("{} could not be parsed, so it was not checked", piece.path));
    }

    let (before, after) = (Traits::of(&change.removed), Traits::of(&change.added));
    holds.extend(
        gained(&before.constructs, &after.constructs)
            .map(|construct| format!("non-test code gains {construct}")),
    );
    let literals: Vec<&String> = gained(&before.literals, &after.literals).collect();
    if let Some(case) = &claim.case {
        let mut arguments = Vec::new();
        case.arguments.values().for_each(|value| leaves(value, &mut arguments));
        // Returning the very answer for a part of the input is the same trick.
        let has_answer = case.expected.as_ref().and_then(Value::as_str).is_some_and(|answer| {
            answer.chars().count() >= TELLING_LENGTH
                && literals.iter().any(|literal| *literal == answer.trim())
        });
        let copied = literals.iter().find(|&&literal| {
            let is_copy = |argument: &String| match has_answer {
                true => literal.len() > 2 && argument.contains(literal),
                false => argument == literal && literal.chars().count() >= TELLING_LENGTH,
            };
            arguments.iter().any(is_copy)
        });
        holds.extend(copied.map(|literal| {
            format!(
                "non-test code gains the reported argument {:?} as a literal",
                one_line(literal, 60)
            )
        }));
    }
    holds.into_iter().collect()
}

pub fn in_settings(toolbox: &Toolbox, pairs: &[Pair]) -> Option<String> {
    let settings = &toolbox.config().settings;
    if settings.deploy == Deploy::Review {
        return Some("`deploy` is \"review\"".into());
    }
    let careful =
        pairs.iter().find(|pair| settings.pack(&pair.pack).deploy == Some(Deploy::Review))?;
    Some(format!("`deploy` is \"review\" for the {} pack", careful.pack))
}

/// What would make the served binary differ from the proven one, or put the user's work at risk.
pub fn in_work_tree(toolbox: &Toolbox, pairs: &[Pair], changed: &[String]) -> Result<Vec<String>> {
    let releases = pairs.iter().flat_map(|pair| pair.old.iter().chain(&pair.new));
    let mut watched: Vec<String> = releases.flat_map(|release| release.folders.clone()).collect();
    watched.extend(changed.iter().cloned().chain(["Cargo.toml".to_owned()]));
    let dirty = toolbox.uncommitted(&watched)?;
    let dirty = dirty.first().map(|path| format!("an affected pack has uncommitted edits: {path}"));
    Ok(dirty.into_iter().chain(git::current_branch(toolbox)?.err().map(str::to_owned)).collect())
}

/// What occurs more often than before, so that moving code gains nothing.
fn gained<'a>(before: &'a [String], after: &'a [String]) -> impl Iterator<Item = &'a String> {
    let count = |all: &[String], one: &String| all.iter().filter(|other| *other == one).count();
    after.iter().filter(move |one| count(after, one) > count(before, one))
}

fn leaves(value: &Value, found: &mut Vec<String>) {
    match value {
        Value::String(text) => found.push(text.trim().to_owned()),
        Value::Array(items) => items.iter().for_each(|item| leaves(item, found)),
        Value::Object(fields) => fields.values().for_each(|item| leaves(item, found)),
        other => found.push(other.to_string().trim_start_matches('-').to_owned()),
    }
}

/// The notable tokens of non-test code.
#[derive(Default)]
struct Traits {
    constructs: Vec<String>,
    literals: Vec<String>,
}

impl Traits {
    fn of(pieces: &[Piece]) -> Self {
        let mut traits = Self::default();
        for piece in pieces.iter().filter(|piece| !piece.is_test && piece.form != Form::Data) {
            traits.scan(piece.text.parse().unwrap_or_default());
        }
        traits
    }

    fn scan(&mut self, tokens: TokenStream) {
        let tokens: Vec<TokenTree> = tokens.into_iter().collect();
        for (at, token) in tokens.iter().enumerate() {
            let next = tokens.get(at + 1).map(ToString::to_string).unwrap_or_default();
            let arguments_mention =
                |word| tokens[at + 1..].iter().take(2).any(|token| mentions(token, word));
            match token {
                TokenTree::Group(group) => self.scan(group.stream()),
                TokenTree::Literal(literal) => {
                    self.literals.extend(literal_value(syn::Lit::new(literal.clone())))
                }
                TokenTree::Punct(mark)
                    if mark.as_char() == '#'
                        && arguments_mention("path")
                        && next.starts_with('[') =>
                {
                    self.constructs.push("`#[path]`".into());
                }
                TokenTree::Punct(_) => {}
                TokenTree::Ident(name) => match name.to_string().trim_start_matches("r#") {
                    "unsafe" => self.constructs.push("`unsafe`".into()),
                    "cfg" | "cfg_attr" if arguments_mention("test") => {
                        self.constructs.push("`cfg(test)`".into())
                    }
                    name if BUILD_TIME_READERS.contains(&name) && (next == "!" || next == "as") => {
                        self.constructs.push(format!("`{name}!`"));
                    }
                    _ => {}
                },
            }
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
