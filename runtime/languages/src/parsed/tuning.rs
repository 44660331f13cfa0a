//! Recognises a change of one whole number.

use std::ops::Range;

use toolmend_core::tree::Tree;
use tree_sitter::Language;

use super::read::{self, Source};
use super::{Dialect, files, outline, values};
use crate::pack;
use crate::syntax::Retuning;

pub fn between(dialect: Dialect, base: &Tree, fix: &Tree) -> Option<Retuning> {
    let changed = base.changed_paths(fix);
    let served = changed.iter().filter_map(|path| {
        let mut code = files::code(dialect, fix, pack::owning_folder(path)?);
        code.find(|file| file.path == path && !file.is_test)
    });
    let [file] = &served.collect::<Vec<_>>()[..] else { return None };
    let (grammar, old, new) = (file.grammar.as_ref()?, base.text(file.path)?, fix.text(file.path)?);
    let (earlier, later) = (numbers(grammar, old)?, numbers(grammar, new)?);
    let differing: Vec<_> = earlier.iter().zip(&later).filter(|(a, b)| a.0 != b.0).collect();
    let [((before, _), (after, span))] = differing[..] else { return None };

    let mut undone = new.to_owned();
    undone.replace_range(span.clone(), before);
    let meaning =
        |text| Some(outline::served_texts(Source::new(dialect, grammar, text)?.code().statements));
    let (before, after) = (before.parse().ok()?, after.parse().ok()?);
    (meaning(old)? == meaning(&undone)?).then(|| Retuning {
        path: file.path.into(),
        span: span.clone(),
        before,
        after,
    })
}

/// Each number's value and place.
fn numbers(grammar: &Language, text: &str) -> Option<Vec<(String, Range<usize>)>> {
    let tree = read::parse(grammar, text)?;
    let (mut cursor, mut found) = (tree.walk(), Vec::new());
    loop {
        let node = cursor.node();
        if node.is_named() && matches!(node.kind(), "integer" | "number") {
            found.push((values::number(text.get(node.byte_range())?), node.byte_range()));
        }
        if !cursor.goto_first_child() {
            while !cursor.goto_next_sibling() {
                if !cursor.goto_parent() {
                    return Some(found);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_whole_number_is_a_retuning() {
        for (dialect, path) in
            [(Dialect::Python, "tools/p/a.py"), (Dialect::JavaScript, "tools/p/a.ts")]
        {
            let tree = |text| Tree::from_iter([(path, text)]);
            let to = |text| between(dialect, &tree("g('a', n < 2)"), &tree(text));
            let found = Retuning { path: path.into(), span: 13..18, before: 2, after: 1000 };
            assert_eq!(to("\r\ng(\"a\", n < 1_000,);"), Some(found));
            for other in ["g('a', n > 2)", "g('a', n > 3)", "g('b', n < 3)", "g('a', n < 2.5)"] {
                assert_eq!(to(other), None, "{other}");
            }
        }
    }
}
