//! Which files are code, and which of them are tests.

use std::borrow::Cow;

use toolmend_core::tree::{File, Tree};
use tree_sitter::Language;

use super::Dialect;

const TEST_FOLDERS: [&str; 5] = ["tests", "test", "__tests__", "__mocks__", "__snapshots__"];

pub struct CodeFile<'a> {
    pub path: &'a str,
    /// Its path in the pack.
    pub inside: &'a str,
    pub bytes: &'a [u8],
    pub is_test: bool,
    /// `None` for compiled code.
    pub grammar: Option<Language>,
}

impl CodeFile<'_> {
    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.bytes)
    }
}

pub fn code<'a>(
    dialect: Dialect,
    tree: &'a Tree,
    folder: &str,
) -> impl Iterator<Item = CodeFile<'a>> + use<'a> {
    let length = folder.len();
    tree.under(folder).filter_map(move |(path, file)| {
        let inside = path.get(length + 1..)?;
        let grammar = match (dialect, ending(inside, file)) {
            (Dialect::Python, "py") => Some(tree_sitter_python::LANGUAGE.into()),
            (Dialect::JavaScript, "ts" | "mts" | "cts") => {
                Some(tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into())
            }
            (Dialect::JavaScript, "js" | "mjs" | "cjs" | "jsx" | "tsx") => {
                Some(tree_sitter_typescript::LANGUAGE_TSX.into())
            }
            (_, "pyc" | "so" | "node" | "wasm") => None,
            _ => return None,
        };
        let is_test = is_test(dialect, inside);
        Some(CodeFile { path, inside, bytes: &file.bytes, is_test, grammar })
    })
}

/// For a script without one, the ending that its first line stands for.
fn ending<'a>(path: &'a str, file: &File) -> &'a str {
    if let Some((_, ending)) = name(path).rsplit_once('.') {
        return ending;
    }
    let line = file.bytes.split(|byte| *byte == b'\n').next().unwrap_or_default();
    match str::from_utf8(line).ok().and_then(|line| line.strip_prefix("#!")) {
        Some(program) if program.contains("python") => "py",
        Some(program) if program.contains("node") => "js",
        _ => "",
    }
}

pub fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The outermost folder of tests on a path in a pack.
pub fn test_folder(inside: &str) -> Option<&str> {
    let mut folders = inside.match_indices('/').map(|(end, _)| &inside[..end]);
    folders.find(|folder| TEST_FOLDERS.contains(&name(folder)))
}

pub fn is_test(dialect: Dialect, inside: &str) -> bool {
    test_folder(inside).is_some() || is_named_as_test(dialect, inside)
}

pub fn is_named_as_test(dialect: Dialect, path: &str) -> bool {
    let mut parts = name(path).split('.');
    let stem = parts.next().unwrap_or_default();
    match dialect {
        Dialect::Python => {
            stem.starts_with("test_") || stem.ends_with("_test") || stem == "conftest"
        }
        Dialect::JavaScript => stem == "test" || parts.any(|part| matches!(part, "test" | "spec")),
    }
}
