//! What in test code, even in a new file, could change how other tests run or are counted.

use super::files::{self, CodeFile};
use super::node::Node;
use super::test_code::is_main_guard;
use super::{Dialect, constructs};

/// Modules that Python or pytest would load in the place of their own.
const RUNNER_MODULES: [&str; 6] =
    ["pytest", "_pytest", "pluggy", "unittest", "sitecustomize", "usercustomize"];

/// What judges a test, so that nothing in it may be replaced.
const JUDGES: [&str; 8] =
    ["pytest", "unittest", "TestCase", "builtins", "assert", "expect", "test", "it"];

/// Ways into pytest's own workings, and Node's.
#[rustfmt::skip]
const INTERNALS: [&str; 10] = [
    "_pytest", "pluggy", "pytest_plugins", "pluginmanager", "testsfailed", "exitstatus", "atexit",
    "settrace", "NODE_TEST_CONTEXT", "__vitest_worker__",
];

pub fn in_code(dialect: Dialect, file: &CodeFile, statements: &[Node]) -> Vec<String> {
    let mut found = Vec::new();
    for statement in statements.iter().filter(|statement| !is_main_guard(statement)) {
        found.extend(statement.walk().filter_map(|node| anywhere(dialect, file, node)));
        // Node's runners load each file apart. pytest loads them all before the first test.
        if dialect == Dialect::Python {
            found.extend(statement.walk_here().filter_map(while_loading));
        }
    }
    found
}

fn anywhere(dialect: Dialect, file: &CodeFile, node: &Node) -> Option<String> {
    let word = node.text.split('.').next().unwrap_or_default();
    if INTERNALS.contains(&word) {
        return Some(format!("`{word}`"));
    }
    if let Some(judge) = replaced(node).map(Node::first_name).filter(|it| JUDGES.contains(it)) {
        return Some(format!("a change to `{judge}`"));
    }
    match (node.kind, node.access()) {
        (_, Some((object, "only")))
            if ["test", "it", "describe", "suite"].contains(&object.first_name()) =>
        {
            Some("`.only`".into())
        }
        (_, Some((object, "session"))) if object.text == "request" => {
            Some("`request.session`".into())
        }
        ("arguments", _) if is_shared_fixture(dialect, file, node) => {
            Some("an autouse fixture for other files".into())
        }
        // A test may expect `SystemExit`, or stand in for `exit`.
        ("call", _) => constructs::exit(dialect, node)
            .or_else(|| constructs::exit(dialect, node.child("function")?)),
        ("binding", _) => constructs::exit(dialect, node),
        _ => None,
    }
}

fn is_shared_fixture(dialect: Dialect, file: &CodeFile, arguments: &Node) -> bool {
    let keyword =
        |name| arguments.parts().find(|it| it.child("name").is_some_and(|it| it.text == name));
    keyword("autouse").is_some()
        && (keyword("scope").is_some_and(|scope| scope.mentions(&["session", "package"]))
            || !files::is_named_as_test(dialect, file.inside))
}

/// The object of which a statement replaces a part for good.
fn replaced<'n, 'a>(node: &'n Node<'a>) -> Option<&'n Node<'a>> {
    match node.kind {
        "assignment" | "assignment_expression" => {
            node.child("left")?.access().map(|(object, _)| object)
        }
        "call" => match node.child("function")? {
            function if function.text == "setattr" => node.arguments().first(),
            function if function.first_name() == "Object" => node
                .arguments()
                .first()
                .filter(|_| ["assign", "defineProperty"].contains(&node.callee())),
            _ => None,
        },
        _ => None,
    }
}

fn while_loading(node: &Node) -> Option<String> {
    let starts_a_patch = node.kind == "call"
        && (node.callee() == "setattr" || (node.callee() == "start" && node.mentions(&["patch"])));
    let sets_an_attribute =
        node.kind == "assignment" && node.child("left").is_some_and(|left| left.kind == "member");
    let reaches_modules =
        node.access().is_some_and(|(object, name)| object.text == "sys" && name == "modules");
    (starts_a_patch || sets_an_attribute || reaches_modules)
        .then(|| "a patch outside any test".into())
}

/// A file that would be loaded in the place of the runner, or of the code under test.
pub fn by_its_place(dialect: Dialect, file: &CodeFile, all: &[CodeFile]) -> Option<String> {
    if dialect == Dialect::JavaScript {
        let is_mock = file.inside.split('/').any(|folder| folder == "__mocks__");
        return is_mock.then(|| "a mock of a whole module".into());
    }
    let module = top_module(file);
    let is_served = || all.iter().any(|other| !other.is_test && top_module(other) == module);
    (RUNNER_MODULES.contains(&module) || (file.is_test && module != "__init__" && is_served()))
        .then(|| format!("a stand-in for the module `{module}`"))
}

/// The name by which a file, or its package, is imported from the folders that tests search.
fn top_module<'a>(file: &CodeFile<'a>) -> &'a str {
    let root = files::test_folder(file.inside).unwrap_or("src");
    let below = file.inside.strip_prefix(root).and_then(|rest| rest.strip_prefix('/'));
    match below.unwrap_or(file.inside).split_once('/') {
        // `tests/app/test_a.py` mirrors the package `app`, and replaces nothing in it.
        Some(_) if file.is_test && file.bytes.trim_ascii().is_empty() => "",
        Some(_) if files::is_named_as_test(Dialect::Python, file.inside) => "",
        Some((package, _)) => package,
        None => files::name(file.inside).trim_end_matches(".py"),
    }
}
