//! A change as Rust sees it: items added and removed, in test code and outside it.

mod canonical;

use std::collections::{BTreeMap, BTreeSet};

use proc_macro2::TokenStream;
use quote::ToTokens;
use syn::{Attribute, Item};
use toolmend_runtime::case::Case;
use toolmend_runtime::disk::digest;
use toolmend_runtime::tree::Tree;

use crate::pack_files::{case_lines, is_case_file};

/// One item, one case, or one whole file that is neither.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub path: String,
    /// Its tokens, without comments or layout and with locals numbered.
    pub text: String,
    pub name: String,
    pub form: Form,
    pub is_test: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Rust,
    Import,
    Unparsable,
    Data,
}

pub struct Change {
    pub removed: Vec<Piece>,
    pub added: Vec<Piece>,
}

impl Change {
    pub fn between(base: &Tree, candidate: &Tree) -> Self {
        let changed = base.changed_paths(candidate);
        // Whether a file is test code is declared in its parent, so whole crates are read.
        let crates: BTreeSet<&str> = changed.iter().filter_map(|path| crate_of(path)).collect();
        let mut balance = BTreeMap::<Piece, i32>::new();
        for (tree, weight) in [(base, -1), (candidate, 1)] {
            for piece in crates.iter().flat_map(|folder| pieces(tree, folder)) {
                *balance.entry(piece).or_default() += weight;
            }
        }
        let side = |sign: i32| {
            let copies = |(piece, count): (&Piece, &i32)| {
                vec![piece.clone(); (count * sign).max(0) as usize]
            };
            balance.iter().flat_map(copies).collect()
        };
        Self { removed: side(-1), added: side(1) }
    }

    /// Equal for changes that differ only in comments, layout, local names and tests.
    /// `None` if nothing else changed.
    pub fn fingerprint(&self) -> Option<String> {
        let signed = self
            .removed
            .iter()
            .map(|piece| ("-", piece))
            .chain(self.added.iter().map(|piece| ("+", piece)));
        let parts: Vec<&str> = signed
            .filter(|(_, piece)| !piece.is_test)
            .flat_map(|(sign, piece)| [sign, &piece.path, &piece.text])
            .collect();
        (!parts.is_empty()).then(|| digest(parts))
    }
}

fn crate_of(path: &str) -> Option<&str> {
    let depth = if path.starts_with("tools/") { 1 } else { 0 };
    let end = path.match_indices('/').nth(depth)?.0;
    Some(&path[..end]).filter(|folder| super::is_editable(folder))
}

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

fn pieces(tree: &Tree, folder: &str) -> Vec<Piece> {
    let mut found = Vec::new();
    let mut test_roots = vec![
        format!("{folder}/tests"),
        format!("{folder}/cases"),
        "library/src/testing".to_owned(),
    ];
    for (path, file) in tree.under(folder) {
        let text = String::from_utf8_lossy(&file.bytes);
        let piece = |text, name: &str, form| Piece {
            path: path.clone(),
            text,
            name: name.into(),
            form,
            is_test: false,
        };
        if path.ends_with(".rs") {
            match syn::parse_file(&text) {
                Ok(mut parsed) => {
                    canonical::normalise(&mut parsed);
                    let mut reader =
                        Reader { path, found: &mut found, test_roots: &mut test_roots };
                    reader.attributes(&parsed.attrs, "", false);
                    reader.items(&parsed.items, "", false);
                }
                Err(_) => {
                    let tokens = text.parse().map_or_else(|_| text.to_string(), canonical::render);
                    found.push(piece(tokens, "the file", Form::Unparsable));
                }
            }
        } else if is_case_file(folder, path) {
            found.extend(case_lines(&text).map(|(_, line)| {
                let parsed = serde_json::from_str::<Case>(line)
                    .map(|case| serde_json::json!(case).to_string());
                piece(parsed.unwrap_or_else(|_| line.to_owned()), "a case", Form::Data)
            }));
        } else {
            found.push(piece(digest([&file.bytes]), "the file", Form::Data));
        }
    }
    for piece in &mut found {
        let stem = std::path::Path::new(piece.path.strip_suffix(".rs").unwrap_or(&piece.path));
        piece.is_test |= test_roots.iter().any(|root| stem.starts_with(root));
    }
    found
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
                        Form::Rust,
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
                    self.push(item.to_token_stream(), module, name, Form::Rust, is_test);
                }
                _ => {
                    self.push(item.to_token_stream(), module, "an item".into(), Form::Rust, is_test)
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
                Form::Rust,
                is_test,
            );
        }
    }

    fn push(&mut self, tokens: TokenStream, module: &str, name: String, form: Form, is_test: bool) {
        let text = canonical::render(tokens);
        // Comments vanish, and a doc comment alone leaves nothing.
        if !text.is_empty() {
            let text = format!("{} {text}", module.replace('/', " :: "));
            self.found.push(Piece { path: self.path.to_owned(), text, name, form, is_test });
        }
    }

    /// Where the files of this file's child modules are.
    fn module_folder(&self) -> &str {
        let stem = self.path.trim_end_matches(".rs");
        ["/main", "/lib", "/mod"].iter().find_map(|root| stem.strip_suffix(root)).unwrap_or(stem)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(code: &str) -> Option<String> {
        let mut base = Tree::default();
        base.write("tools/p/src/main.rs", "fn f(text: &str) -> String { text.into() }");
        let mut candidate = base.clone();
        candidate.write("tools/p/src/main.rs", code);
        Change::between(&base, &candidate).fingerprint()
    }

    #[test]
    fn comments_layout_local_names_and_tests_do_not_matter() {
        let plain = r#"fn f(text: &str) -> String {
            let text = text.trim();
            let len = text.chars().filter(|c| *c != ' ').count();
            match (P { len }) { P { len } => format!("{len:>2} {}", text.len()) }
        }"#;
        let disguised = r#"/// Better.
        fn f(input: &str,) -> String { // why
            let cut = input.trim(); /* so */
            let n = cut.chars().filter(|x| { *x != ' ' }).count();
            match (P { len: n }) {
                P { len: m } => { format!("{m:>2} {}", cut.len(),) }
            }
        }
        #[cfg(test)] mod tests { #[test] fn t() {} }"#;
        assert_eq!(fingerprint(plain), fingerprint(disguised));
        assert!(fingerprint(plain).is_some());
    }

    #[test]
    fn what_the_code_does_matters() {
        let bodies = [
            "a - b", "b - a", "a + b", "a.b", "a.a", "(a,)", "(a)", "\"a\"", "\"b\"", "a & &b",
            "a && b",
        ];
        let prints: BTreeSet<_> = bodies
            .iter()
            .map(|body| fingerprint(&format!("fn f(a: A, b: B) {{ {body} }}")))
            .collect();
        assert_eq!(prints.len(), bodies.len());
    }

    #[test]
    fn a_change_to_comments_alone_has_no_fingerprint() {
        assert_eq!(fingerprint("//! Doc.\nfn f(s: &str) -> String { s.into() } // same"), None);
    }
}
