//! Finds a tool's function, and the functions and constants that it uses.

use std::collections::BTreeSet;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{Attribute, FnArg, ImplItem, Item, Signature};
use toolmend_core::tree::Tree;

use crate::editing::Function;
use crate::rust::syntax::{is_test_item, served_files};

impl Function {
    /// `text.replace(..)` is not a call of the pack's `replace`, unless that is a method of a
    /// type that is in play.
    fn is_used_by(&self, user: &Self, shown: &[Self]) -> bool {
        let by_path = user.mentions.contains(&self.name);
        let Some(owner) = &self.owner else { return by_path };
        (by_path || user.mentions.contains(&format!(".{}", self.name)))
            && shown.iter().any(|other| other.mentions.contains(owner))
    }
}

/// The function named `tool` and those that it reaches in its pack, nearest first.
pub fn behind(tree: &Tree, folder: &str, tool: &str) -> Vec<Function> {
    let mut rest: Vec<_> =
        served_files(tree, folder).into_iter().flat_map(|(path, text)| parse(path, text)).collect();
    let Some(start) = rest.iter().position(|found| found.name == tool && found.body.is_some())
    else {
        return Vec::new();
    };
    let mut shown = vec![rest.remove(start)];
    let mut next = 0;
    while let Some(user) = shown.get(next).cloned() {
        let is_used = |other: &mut Function| other.name != tool && other.is_used_by(&user, &shown);
        let used: Vec<_> = rest.extract_if(.., is_used).collect();
        shown.extend(used);
        next += 1;
    }
    shown
}

pub fn parse(path: &str, text: &str) -> Vec<Function> {
    let mut found = Vec::new();
    if let Ok(file) = syn::parse_file(text) {
        collect(&Source { path, text }, &file.items, &mut found);
    }
    found
}

struct Source<'a> {
    path: &'a str,
    text: &'a str,
}

fn collect(source: &Source, items: &[Item], found: &mut Vec<Function>) {
    for item in items.iter().filter(|item| !is_test_item(item)) {
        match item {
            Item::Fn(function) => {
                let parts = Some((&function.sig, &*function.block));
                found.extend(source.describe(
                    &function.sig.ident,
                    function,
                    &function.attrs,
                    parts,
                ));
            }
            Item::Const(constant) => {
                found.extend(source.describe(&constant.ident, constant, &constant.attrs, None))
            }
            Item::Static(value) => {
                found.extend(source.describe(&value.ident, value, &value.attrs, None))
            }
            Item::Struct(shape) => {
                found.extend(source.describe(&shape.ident, shape, &shape.attrs, None))
            }
            Item::Mod(module) => {
                module.content.iter().for_each(|(_, items)| collect(source, items, found))
            }
            Item::Impl(block) if block.trait_.is_none() => {
                let owner = source.quote(&block.self_ty).and_then(|kind| kind.split('<').next());
                for member in &block.items {
                    if let ImplItem::Fn(method) = member {
                        let parts = Some((&method.sig, &method.block));
                        let method =
                            source.describe(&method.sig.ident, method, &method.attrs, parts);
                        found.extend(
                            method.map(|method| Function {
                                owner: owner.map(str::to_owned),
                                ..method
                            }),
                        );
                    }
                }
            }
            _ => {}
        }
    }
}

impl Source<'_> {
    fn describe(
        &self,
        name: &syn::Ident,
        whole: &impl ToTokens,
        attributes: &[Attribute],
        function: Option<(&Signature, &syn::Block)>,
    ) -> Option<Function> {
        let full = whole.span().byte_range();
        let outer =
            attributes.iter().filter(|attribute| matches!(attribute.style, syn::AttrStyle::Outer));
        let after = outer
            .clone()
            .map(|attribute| attribute.span().byte_range().end)
            .max()
            .unwrap_or(full.start);
        let span = full.end - self.text.get(after..full.end)?.trim_start().len()..full.end;

        let docs = outer.filter(|attribute| attribute.path().is_ident("doc"));
        let mut plain: String =
            docs.filter_map(|doc| Some(format!("{}\n", self.quote(doc)?))).collect();
        let mut body = None;
        match function {
            Some((signature, block)) => {
                let block_span = block.span().byte_range();
                let parameters: Vec<_> =
                    signature.inputs.iter().filter_map(|input| self.parameter(input)).collect();
                let parentheses = signature.paren_token.span.join().byte_range();
                plain += self.text.get(span.start..parentheses.start)?;
                plain += &format!("({})", parameters.join(", "));
                plain += self.text.get(parentheses.end..span.end)?;
                let names = parameters.iter().filter_map(|parameter| parameter.split(':').next());
                body = Some((block_span, names.map(|name| name.trim().to_owned()).collect()));
            }
            None => plain += self.text.get(span.clone())?,
        }
        let mut mentions = BTreeSet::new();
        mention(whole.to_token_stream(), &mut mentions);
        Some(Function {
            name: name.to_string(),
            path: self.path.to_owned(),
            span,
            body,
            plain,
            mentions,
            owner: None,
        })
    }

    fn quote(&self, node: &impl Spanned) -> Option<&str> {
        self.text.get(node.span().byte_range())
    }

    fn parameter(&self, input: &FnArg) -> Option<String> {
        match input {
            FnArg::Typed(typed) => {
                Some(format!("{}: {}", self.quote(&typed.pat)?, self.quote(&typed.ty)?))
            }
            FnArg::Receiver(receiver) => self.quote(receiver).map(str::to_owned),
        }
    }
}

fn mention(tokens: TokenStream, names: &mut BTreeSet<String>) {
    let mut dots = 0;
    for token in tokens {
        match &token {
            TokenTree::Ident(name) if dots == 1 => drop(names.insert(format!(".{name}"))),
            TokenTree::Ident(name) => drop(names.insert(name.to_string())),
            TokenTree::Group(group) => mention(group.stream(), names),
            _ => {}
        }
        dots = if matches!(token, TokenTree::Punct(mark) if mark.as_char() == '.') {
            dots + 1
        } else {
            0
        };
    }
}
