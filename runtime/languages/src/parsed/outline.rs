//! A pack as its statements, in test code and outside it.

use toolmend_core::digest;
use toolmend_core::tree::Tree;

use super::files::{self, CodeFile};
use super::locals::Locals;
use super::node::Node;
use super::read::{Code, Source};
use super::{Dialect, tampering, test_code};
use crate::syntax::{Form, Outline, Piece, Role};

/// It has pieces only from the `wanted` files.
pub fn of(dialect: Dialect, tree: &Tree, folder: &str, wanted: impl Fn(&str) -> bool) -> Outline {
    let mut outline = Outline::default();
    let paths = tree.under(folder).filter_map(|(path, _)| path.get(folder.len() + 1..));
    outline
        .test_folders
        .extend(paths.filter_map(files::test_folder).map(|it| format!("{folder}/{it}")));
    outline.test_folders.dedup();
    let all: Vec<CodeFile> = files::code(dialect, tree, folder).collect();
    for file in &all {
        outline.files.insert(file.path.into());
        if wanted(file.path) {
            outline.pieces.extend(pieces(dialect, file));
            let stand_in = tampering::by_its_place(dialect, file, &all);
            outline.pieces.extend(stand_in.map(|construct| tampers(file, construct)));
        }
    }
    outline
}

fn pieces(dialect: Dialect, file: &CodeFile) -> Vec<Piece> {
    let source = file.grammar.as_ref().and_then(|it| Source::new(dialect, it, &file.text()));
    let Some(source) = source else { return vec![unparsable(file, digest([file.bytes]))] };
    let Code { statements, unparsed } = source.code();
    let unparsed = unparsed.into_iter().map(|hash| unparsable(file, hash));
    let mut pieces: Vec<Piece> = unparsed.collect();
    if file.is_test {
        let constructs = tampering::in_code(dialect, file, &statements);
        pieces.extend(constructs.into_iter().map(|construct| tampers(file, construct)));
        let tests = test_code::pieces(dialect, statements).into_iter();
        pieces.extend(tests.map(|(name, text)| piece(file, name, text, Form::Code, Role::Test)));
    } else {
        let mut texts = served_texts(statements);
        // Pieces have no order, and statements do.
        texts.extend((!texts.is_empty()).then(|| digest(&texts)));
        let served = |text| piece(file, "a statement".into(), text, Form::Code, Role::Served);
        pieces.extend(texts.into_iter().map(served));
    }
    pieces
}

pub fn served_texts(statements: Vec<Node>) -> Vec<String> {
    let locals = Locals::of_file(&statements);
    let text = |mut statement: Node| {
        locals.number(&mut statement);
        statement.to_string()
    };
    statements.into_iter().map(text).collect()
}

/// Even in a test, what could not be read may do anything.
fn unparsable(file: &CodeFile, text: String) -> Piece {
    let role = if file.is_test { Role::Harness } else { Role::Served };
    piece(file, "the file".into(), text, Form::Unparsable, role)
}

fn tampers(file: &CodeFile, construct: String) -> Piece {
    piece(file, construct, String::new(), Form::Tampering, Role::Test)
}

fn piece(file: &CodeFile, name: String, text: String, form: Form, role: Role) -> Piece {
    Piece { path: file.path.into(), text, name, form, role }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::Syntax;

    #[test]
    fn code_too_deep_to_read_is_unparsable_and_overflows_nothing() {
        let (open, close) = ("f([".repeat(20_000), "])".repeat(20_000));
        let chain = format!("a{}", " + a.b()".repeat(20_000));
        for (dialect, path) in
            [(Dialect::Python, "tools/p/a.py"), (Dialect::JavaScript, "tools/p/a.js")]
        {
            for code in [&format!("{open}{close}"), &chain] {
                let pieces = dialect.outline(&Tree::from_iter([(path, &**code)]), "tools/p").pieces;
                assert!(pieces.iter().any(|piece| piece.form == Form::Unparsable));
                assert!(
                    pieces.iter().all(|piece| dialect.notable(&piece.text).constructs.is_empty())
                );
            }
        }
    }

    #[test]
    fn only_changed_files_are_parsed() {
        let tree = Tree::from_iter([("tools/p/bundle.js", "a()"), ("tools/p/index.js", "b()")]);
        let changed = ["tools/p/index.js".to_owned()];
        let outline = Dialect::JavaScript.outline_of_changed(&tree, "tools/p", &changed);
        assert_eq!(outline.files.len(), 2);
        assert_eq!(
            outline.pieces.iter().map(|piece| &piece.path).collect::<Vec<_>>(),
            [&changed[0]; 2]
        );
    }
}
