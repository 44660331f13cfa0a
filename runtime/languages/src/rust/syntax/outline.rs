//! A crate as its items, in test code and outside it.

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Item};
use toolmend_core::tree::{Tree, is_within};

use super::canonical;
use crate::syntax::{Form, Outline, Piece, Role};

/// Packs' tests call it, and every pack is linked with it.
const HARNESS: &str = "library/src/testing";

/// A `#[test]` function or a `#[cfg(test)]` module. Any other item under `cfg(test)` makes
/// the tested code differ from the served code, so it is not test code.
pub fn is_test_item(item: &Item) -> bool {
    match item {
        Item::Mod(module) => module.attrs.iter().any(is_cfg_test),
        Item::Fn(function) => {
            let names = function
                .attrs
                .iter()
                .map(|attribute| attribute.path().to_token_stream().to_string());
            names.into_iter().any(|name| name == "test" || name == "tokio :: test")
        }
        _ => false,
    }
}

fn is_cfg_test(attribute: &Attribute) -> bool {
    attribute.meta.to_token_stream().to_string() == "cfg (test)"
}

pub fn of(tree: &Tree, folder: &str) -> Outline {
    let mut outline =
        Outline { test_folders: vec![format!("{folder}/tests")], ..Outline::default() };
    let Outline { pieces, files, test_folders } = &mut outline;
    for (path, file) in tree.under(folder).filter(|(path, _)| path.ends_with(".rs")) {
        files.insert(path.clone());
        let text = String::from_utf8_lossy(&file.bytes);
        match syn::parse_file(&text) {
            Ok(mut parsed) => {
                canonical::normalise(&mut parsed);
                let mut reader = Reader { path, found: pieces, test_roots: test_folders };
                reader.attributes(&parsed.attrs, "", false);
                reader.items(&parsed.items, "", false);
            }
            Err(_) => pieces.push(Piece {
                path: path.clone(),
                text: text.parse().map_or_else(|_| text.to_string(), canonical::render),
                name: "the file".into(),
                form: Form::Unparsable,
                role: Role::Served,
            }),
        }
    }
    // Whether a file is test code is declared in its parent, which may come later.
    test_folders.push(format!("{folder}/cases"));
    for piece in pieces.iter_mut().filter(|piece| piece.role == Role::Served) {
        let module = piece.path.trim_end_matches(".rs");
        if test_folders.iter().any(|root| is_within(module, root)) {
            piece.role = Role::Test;
        } else if is_within(module, HARNESS) {
            piece.role = Role::Harness;
        }
    }
    outline
}

/// The path and text of each Rust file that goes into a pack's binary.
pub fn served_files<'a>(tree: &'a Tree, folder: &str) -> Vec<(&'a str, &'a str)> {
    let tests = of(tree, folder).test_folders;
    let is_served = |module: &str| !tests.iter().any(|root| is_within(module, root));
    let paths = tree.under(&format!("{folder}/src")).map(|(path, _)| path.as_str());
    let served = paths.filter(|path| path.strip_suffix(".rs").is_some_and(is_served));
    served.filter_map(|path| Some((path, tree.text(path)?))).collect()
}

struct Reader<'a> {
    path: &'a str,
    found: &'a mut Vec<Piece>,
    test_roots: &'a mut Vec<String>,
}

impl Reader<'_> {
    /// `module` is the path of inline modules around the items, such as `/tests`.
    fn items(&mut self, items: &[Item], module: &str, in_test: bool) {
        for item in items {
            let is_test = in_test || is_test_item(item);
            match item {
                Item::Mod(inner) => {
                    let nested = format!("{module}/{}", inner.ident);
                    let (attributes, name) = (&inner.attrs, &inner.ident);
                    self.push(
                        quote::quote!(#(#attributes)* mod #name;),
                        module,
                        format!("`mod {name}`"),
                        Form::Code,
                        is_test,
                    );
                    match &inner.content {
                        Some((_, items)) => self.items(items, &nested, is_test),
                        None if is_test => {
                            self.test_roots.push(format!("{}{nested}", self.module_folder()))
                        }
                        None => {}
                    }
                }
                Item::Use(_) => self.push(
                    item.to_token_stream(),
                    module,
                    "an import".into(),
                    Form::Import,
                    is_test,
                ),
                Item::Fn(function) => {
                    let name = format!("`{}`", function.sig.ident);
                    self.push(item.to_token_stream(), module, name, Form::Code, is_test);
                }
                _ => {
                    self.push(item.to_token_stream(), module, "an item".into(), Form::Code, is_test)
                }
            }
        }
    }

    fn attributes(&mut self, attributes: &[Attribute], module: &str, is_test: bool) {
        for attribute in attributes {
            self.push(
                attribute.to_token_stream(),
                module,
                "an attribute".into(),
                Form::Code,
                is_test,
            );
        }
    }

    fn push(&mut self, tokens: TokenStream, module: &str, name: String, form: Form, is_test: bool) {
        let text = canonical::render(tokens);
        // Comments vanish, and a doc comment alone leaves nothing.
        if !text.is_empty() {
            let text = format!("{} {text}", module.replace('/', " :: "));
            let role = if is_test { Role::Test } else { Role::Served };
            self.found.push(Piece { path: self.path.to_owned(), text, name, form, role });
        }
    }

    /// Where the files of this file's child modules are.
    fn module_folder(&self) -> &str {
        let stem = self.path.trim_end_matches(".rs");
        ["/main", "/lib", "/mod"].iter().find_map(|root| stem.strip_suffix(root)).unwrap_or(stem)
    }
}
