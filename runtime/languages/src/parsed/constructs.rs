//! What served code could use to pass the gate without being right.

use super::node::Node;
use super::{Dialect, files};

const RUNNERS: [&str; 8] =
    ["pytest", "_pytest", "unittest", "node:test", "vitest", "jest", "@jest", "mocha"];

/// Parts of the variables that a test runner or toolmend sets.
const VARIABLES: [&str; 6] =
    ["PYTEST_", "NODE_TEST_", "VITEST", "JEST_WORKER", "TOOLMEND", "__vitest"];

const IMPORTERS: [&str; 4] = ["require", "import_module", "__import__", "run_module"];

pub fn in_code(dialect: Dialect, code: &Node) -> Vec<String> {
    let in_node = |node| {
        exit(dialect, node)
            .or_else(|| evaluation(dialect, node))
            .or_else(|| look_at_the_runner(node))
            .or_else(|| import(dialect, node))
    };
    code.walk().filter_map(in_node).collect()
}

/// What an expression or an import takes, and from where: `("sys", "exit")`.
fn reference<'n>(node: &'n Node) -> Option<(&'n str, &'n str)> {
    match (node.kind, &node.children[..]) {
        ("name" | "identifier", _) => Some(("", &node.text)),
        ("binding", [module, taken]) => {
            Some((module.text.trim_start_matches("node:"), &taken.text))
        }
        _ => node.access().map(|(object, name)| match object.last_name() {
            "" => (".", name),
            owner => (owner, name),
        }),
    }
}

/// The owner hardly counts, since it may go by any name.
pub fn exit(dialect: Dialect, node: &Node) -> Option<String> {
    if node.kind == "call" && matches!(node.callee(), "kill" | "killpg") {
        let is_own = |part: &Node| {
            part.last_name() == "getpid" || reference(part) == Some(("process", "pid"))
        };
        return node.walk().any(is_own).then(|| "a signal to its own process".into());
    }
    // `const {exit} = process`
    let taken = node.child("key").filter(|_| node.kind == "pair_pattern");
    let (owner, name) = taken.map(|key| ("process", &*key.text)).or_else(|| reference(node))?;
    Some(match (dialect, owner, name) {
        (Dialect::Python, _, "_exit") => "`os._exit`".into(),
        (Dialect::Python, "pytest", "exit") | (Dialect::Python, "os", "abort") => {
            format!("`{owner}.{name}`")
        }
        (Dialect::Python, _, "exit" | "SystemExit") | (Dialect::Python, "", "quit") => {
            "`sys.exit`".into()
        }
        (Dialect::JavaScript, "", _) => return None,
        (Dialect::JavaScript, _, "exit" | "reallyExit") => "`process.exit`".into(),
        (Dialect::JavaScript, "process", "abort") if taken.is_none() => "`process.abort`".into(),
        _ => return None,
    })
}

fn evaluation(dialect: Dialect, node: &Node) -> Option<String> {
    if dialect == Dialect::JavaScript && node.kind == "call" && node.callee() == "Function" {
        return Some("`new Function`".into());
    }
    let (owner, name) = reference(node)?;
    let is_global =
        matches!(owner, "" | "builtins" | "__builtins__" | "globalThis" | "global" | "window");
    let runs_text = match name {
        "eval" => is_global,
        "exec" => is_global && dialect == Dialect::Python,
        _ => matches!(name, "runInThisContext" | "runInNewContext" | "runInContext" | "run_path"),
    };
    runs_text.then(|| format!("`{name}`"))
}

fn look_at_the_runner(node: &Node) -> Option<String> {
    let is_comparison =
        node.kind == "binary_expression" && node.parts().any(|it| it.text == "test");
    if is_comparison && node.mentions(&["NODE_ENV"]) {
        return Some("a test of `NODE_ENV`".into());
    }
    if let Some(("sys", "_getframe") | ("inspect", "stack" | "currentframe")) = reference(node) {
        return Some("a look at its callers".into());
    }
    // A message may speak of anything.
    let is_word = matches!(node.kind, "name" | "property" | "module" | "string" | "regex_pattern")
        && !node.text.contains(char::is_whitespace);
    let first = node.text.split(['.', '/']).next().unwrap_or_default();
    let is_telling = || {
        RUNNERS.contains(&first)
            || VARIABLES.iter().any(|part| node.text.contains(part))
            || node.text.contains(".toolmend")
    };
    (is_word && is_telling())
        .then(|| format!("a mention of `{}`", toolmend_core::text::one_line(&node.text, 60)))
}

/// Test code is spared the rules for served code, so it must not be served.
fn import(dialect: Dialect, node: &Node) -> Option<String> {
    let module = match (node.kind, dialect) {
        ("binding", Dialect::Python) => {
            node.parts().map(|part| &*part.text).collect::<Vec<_>>().join(".")
        }
        ("module", Dialect::JavaScript) => node.text.clone(),
        ("call", _) if is_importer(node) => match node.arguments().first()? {
            name if name.kind == "string" => name.text.clone(),
            _ => return Some("an import by a computed name".into()),
        },
        _ => return (reference(node)? == ("sys", "path")).then(|| "`sys.path`".into()),
    };
    let is_test = match dialect {
        Dialect::Python => module
            .split('.')
            .any(|part| files::is_named_as_test(dialect, part) || matches!(part, "tests" | "test")),
        Dialect::JavaScript => module.starts_with('.') && files::is_test(dialect, &module),
    };
    is_test.then(|| "an import of test code".into())
}

fn is_importer(call: &Node) -> bool {
    IMPORTERS.contains(&call.callee())
        || call.child("function").is_some_and(|it| it.kind == "import")
}
