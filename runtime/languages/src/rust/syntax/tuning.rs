//! Recognises a change of one whole number.

use std::ops::Range;

use proc_macro2::{TokenStream, TokenTree};
use toolmend_core::tree::Tree;

use crate::syntax::Retuning;

pub fn between(base: &Tree, fix: &Tree) -> Option<Retuning> {
    let mut paths = base.changed_paths(fix);
    paths.retain(|path| path.ends_with(".rs"));
    let [path] = <[String; 1]>::try_from(paths).ok()?;
    let tokens = |tree: &Tree| Some(flatten(tree.text(&path)?.parse().ok()?));
    let (old, new) = (tokens(base)?, tokens(fix)?);
    let differing: Vec<_> = old.iter().zip(&new).filter(|(old, new)| old.0 != new.0).collect();
    let [(before, after)] = differing[..] else { return None };
    let number = |token: &str| token.replace('_', "").parse().ok();
    let (span, before, after) = (after.1.clone(), number(&before.0)?, number(&after.0)?);
    (old.len() == new.len()).then_some(Retuning { path, span, before, after })
}

/// Each token's text and place.
fn flatten(tokens: TokenStream) -> Vec<(String, Range<usize>)> {
    let leaves = |token| match token {
        TokenTree::Group(group) => flatten(group.stream()),
        leaf => vec![(leaf.to_string(), leaf.span().byte_range())],
    };
    tokens.into_iter().flat_map(leaves).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_whole_number_is_a_retuning() {
        let tree = |text: &str| {
            let mut tree = Tree::default();
            tree.write("f.rs", text);
            tree
        };
        let to = |text| between(&tree("fn f() { g(n < 2) }"), &tree(text));
        let found = Retuning { path: "f.rs".into(), span: 16..21, before: 2, after: 1000 };
        assert_eq!(to("fn f() {  g(n < 1_000) } // why"), Some(found));
        for other in ["fn f() { g(n > 2) }", "fn f() { g(n > 3) }", "fn f() { g(n < 3); }"] {
            assert_eq!(to(other), None, "{other}");
        }
    }
}
