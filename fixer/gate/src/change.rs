//! A change as the pieces that it adds and removes, and its fingerprint.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use toolmend_core::attempt::Ban;
use toolmend_core::case::Case;
use toolmend_core::case_files::{case_lines, is_case_file};
use toolmend_core::digest;
use toolmend_core::evidence::Evidence;
use toolmend_core::item::Item;
use toolmend_core::tree::{Tree, is_within};
use toolmend_languages::syntax::{Form, Outline, Piece, Role, Syntax};
use toolmend_languages::{Languages, pack};

pub struct Change<'a> {
    languages: Languages,
    pub base: &'a Tree,
    pub candidate: &'a Tree,
    pub removed: Vec<Piece>,
    pub added: Vec<Piece>,
}

impl<'a> Change<'a> {
    pub fn between(languages: Languages, base: &'a Tree, candidate: &'a Tree) -> Self {
        let changed = base.changed_paths(candidate);
        // Whether a file is test code may be declared in another, so whole folders are read.
        let folders: BTreeSet<&str> =
            changed.iter().filter_map(|p| pack::owning_folder(p)).collect();
        let mut balance = BTreeMap::<Piece, i32>::new();
        for (tree, weight) in [(base, -1), (candidate, 1)] {
            for piece in folders.iter().flat_map(|it| pieces(languages, tree, it, &changed)) {
                *balance.entry(piece).or_default() += weight;
            }
        }
        let side = |sign: i32| {
            let copies = |(piece, count): (&Piece, &i32)| {
                vec![piece.clone(); (count * sign).max(0) as usize]
            };
            balance.iter().flat_map(copies).collect()
        };
        Self { languages, base, candidate, removed: side(-1), added: side(1) }
    }

    /// The parser that this path's code went through.
    pub fn syntax(&self, path: &str) -> Option<&'static dyn Syntax> {
        syntax_at(self.languages, self.candidate, path)
    }

    /// Whether a pack that it changes had this word as a string already.
    pub fn base_has_word(&self, word: &str) -> bool {
        let folders = self.added.iter().filter_map(|piece| pack::owning_folder(&piece.path));
        folders.collect::<BTreeSet<_>>().into_iter().any(|folder| {
            let syntax = self.syntax(&format!("{folder}/"));
            syntax.is_some_and(|syntax| syntax.has_word(self.base, folder, word))
        })
    }

    /// Equal for changes that differ only in comments, layout, local names and tests.
    /// `None` if nothing else changed.
    pub fn fingerprint(&self) -> Option<String> {
        let removed = self.removed.iter().map(|piece| ("-", piece));
        let signed = removed.chain(self.added.iter().map(|piece| ("+", piece)));
        let parts: Vec<&str> = signed
            .filter(|(_, piece)| piece.role != Role::Test)
            .flat_map(|(sign, piece)| [sign, &piece.path, &piece.text])
            .collect();
        (!parts.is_empty()).then(|| digest(parts))
    }
}

/// How a change is recognised if it comes again for this item, its evidence and this base.
pub fn ban_for(languages: Languages, item: &Item, base: &Tree, changed: &Tree) -> Option<Ban> {
    let calls = item.evidence.iter().flat_map(Evidence::calls);
    let evidence: String = calls.map(|call| json!(call).to_string()).collect();
    let files = pack::EDITABLE.iter().flat_map(|folder| base.under(folder));
    let parts = files.flat_map(|(path, file)| [path.as_bytes(), &file.bytes]);
    let scope = digest([evidence.as_bytes()].into_iter().chain(parts));
    Some(Ban { fingerprint: Change::between(languages, base, changed).fingerprint()?, scope })
}

fn syntax_at(languages: Languages, tree: &Tree, path: &str) -> Option<&'static dyn Syntax> {
    pack::languages_at(languages, tree, path).into_iter().find_map(|language| language.syntax())
}

fn pieces(languages: Languages, tree: &Tree, folder: &str, changed: &[String]) -> Vec<Piece> {
    let syntax = syntax_at(languages, tree, &format!("{folder}/"));
    let Outline { mut pieces, files, mut test_folders } =
        syntax.map(|syntax| syntax.outline_of_changed(tree, folder, changed)).unwrap_or_default();
    test_folders.extend(["tests", "cases"].map(|name| format!("{folder}/{name}")));
    for (path, file) in tree.under(folder).filter(|(path, _)| !files.contains(*path)) {
        let is_test = test_folders.iter().any(|tests| is_within(path, tests));
        let role = if is_test { Role::Test } else { Role::Served };
        let piece = |text, name: &str, form| Piece {
            path: path.clone(),
            text,
            name: name.into(),
            form,
            role,
        };
        if is_case_file(folder, path) {
            pieces.extend(case_lines(&String::from_utf8_lossy(&file.bytes)).map(|(_, line)| {
                let plain = serde_json::from_str::<Case>(line).map(|case| json!(case).to_string());
                piece(plain.unwrap_or_else(|_| line.to_owned()), "a case", Form::Case)
            }));
        } else {
            pieces.push(piece(digest([&file.bytes]), "the file", Form::Whole));
        }
    }
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fingerprint(code: &str) -> Option<String> {
        let mut base = Tree::default();
        base.write("tools/p/src/main.rs", "fn f(text: &str) -> String { text.into() }");
        let mut candidate = base.clone();
        candidate.write("tools/p/src/main.rs", code);
        Change::between(toolmend_languages::SHIPPED, &base, &candidate).fingerprint()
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
