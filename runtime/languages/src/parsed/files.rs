//! Which files are code, and which of them are tests.

use std::borrow::Cow;
use std::cell::LazyCell;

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
    let files: Vec<_> = tree.under(folder).collect();
    let length = folder.len();
    let served = files.iter().filter(|(path, _)| !is_test(dialect, &path[length..]));
    let served: Vec<&File> = served.map(|(_, file)| *file).collect();
    let imports =
        LazyCell::new(move || served.into_iter().flat_map(import_lines).collect::<Vec<_>>());
    files.into_iter().filter_map(move |(path, file)| {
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
        // A module such as `test_cases.py` is served if served code imports it.
        let is_test = test_folder(inside).is_some()
            || (is_named_as_test(dialect, inside)
                && !imports.iter().any(|it| names(dialect, it, inside)));
        Some(CodeFile { path, inside, bytes: &file.bytes, is_test, grammar })
    })
}

fn import_lines(file: &File) -> impl Iterator<Item = &str> {
    let lines = str::from_utf8(&file.bytes).unwrap_or_default().lines().map(str::trim_start);
    lines.filter(|line| {
        ["import ", "from ", "} from "].iter().any(|start| line.starts_with(start))
            || line.contains("require(")
    })
}

/// Whether a line that imports something names the module at this path.
fn names(dialect: Dialect, line: &str, path: &str) -> bool {
    let module = name(path).rsplit_once('.').map_or("", |(module, _)| module);
    match dialect {
        Dialect::Python => line.split([' ', '.', ',', '(', ')']).any(|word| word == module),
        Dialect::JavaScript => {
            [".", "\"", "'"].iter().any(|end| line.contains(&format!("/{module}{end}")))
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_that_is_only_named_like_a_test_is_served_code() {
        for (dialect, server, module, is_test) in [
            (Dialect::Python, ("p/a.py", "from . import test_cases"), "p/test_cases.py", false),
            (Dialect::Python, ("p/a.py", "from b.test_cases import c"), "p/b/test_cases.py", false),
            (Dialect::Python, ("p/a.py", "test_cases = 1"), "p/test_cases.py", true),
            (Dialect::Python, ("p/test_a.py", "import test_cases"), "p/test_cases.py", true),
            (Dialect::Python, ("p/a.py", "import tests.test_cases"), "p/tests/test_cases.py", true),
            (
                Dialect::JavaScript,
                ("p/a.ts", "import b from './api.spec.js'"),
                "p/api.spec.ts",
                false,
            ),
            (Dialect::JavaScript, ("p/a.ts", "import b from './api.js'"), "p/api.spec.ts", true),
        ] {
            let tree = Tree::from_iter([server, (module, "")]);
            let found = code(dialect, &tree, "p").find(|file| file.path == module);
            assert_eq!(found.unwrap().is_test, is_test, "{server:?}");
        }
    }
}
