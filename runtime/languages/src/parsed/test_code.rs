//! A test file as pieces, so that a new test adds one and any other edit also removes one.
//!
//! A group is a file, a class or a `describe`. All definitions of one name in a group are one
//! piece, so a namesake changes it. Whatever acts on the whole group, such as a hook or a skip,
//! goes into one more piece, its set-up. A new group may therefore have any set-up.

use std::collections::{BTreeMap, BTreeSet};

use toolmend_core::text::one_line;

use super::Dialect;
use super::locals::{Locals, pattern_names};
use super::node::Node;

/// Names that pytest or unittest look for, in lower case and without underscores.
#[rustfmt::skip]
const HOOKS: [&str; 17] = [
    "setup", "setupmodule", "setupclass", "setupmethod", "setupfunction", "asyncsetup",
    "teardown", "teardownmodule", "teardownclass", "teardownmethod", "teardownfunction",
    "asyncteardown", "pytestmark", "pytestplugins", "pytestgeneratetests", "loadtests",
    "failureexception",
];

/// Calls that act on other tests, even where only their result seems to be kept.
#[rustfmt::skip]
const FAR_REACHING: [&str; 16] = [
    "skip", "importorskip", "xfail", "setattr", "start", "mock", "doMock", "method", "module",
    "spyOn", "stubGlobal", "useFakeTimers", "before", "beforeEach", "beforeAll", "assign",
];

/// What may follow `test.` or `describe.` in the start of a test or a group.
#[rustfmt::skip]
const MODIFIERS: [&str; 12] = [
    "skip", "todo", "each", "for", "concurrent", "sequential", "serial", "skipIf", "runIf",
    "fails", "failing", "only",
];

enum Part<'a> {
    Named(String, Node<'a>),
    Group { name: String, header: Node<'a>, body: Vec<Node<'a>> },
    Setup(Node<'a>),
}

/// The name and the text of each.
pub fn pieces(dialect: Dialect, statements: Vec<Node>) -> Vec<(String, String)> {
    let names = statements.iter().flat_map(Node::walk).filter(|node| node.kind == "identifier");
    let mut reader = Reader {
        dialect,
        locals: Locals::of_file(&[]),
        used: names.map(|name| name.text.clone()).collect(),
        groups: Vec::new(),
        found: Vec::new(),
    };
    reader.group("the file".into(), Node::default(), statements);
    reader.found
}

struct Reader {
    dialect: Dialect,
    locals: Locals,
    /// The names that the file uses.
    used: BTreeSet<String>,
    /// The open groups, with the names that each defines.
    groups: Vec<(String, BTreeSet<String>)>,
    found: Vec<(String, String)>,
}

impl Reader {
    fn group<'a>(&mut self, name: String, header: Node<'a>, body: Vec<Node<'a>>) {
        let (mut setup, mut inner) = (vec![header], Vec::new());
        let mut named = BTreeMap::<String, Vec<Node>>::new();
        for part in body.into_iter().flat_map(|statement| self.parts(statement)) {
            match part {
                Part::Named(name, node) if self.is_hook(&name) => setup.push(node),
                Part::Named(name, node) => named.entry(name).or_default().push(node),
                Part::Group { name, header, body } => inner.push((name, header, body)),
                Part::Setup(node) => setup.push(node),
            }
        }
        self.groups.push((name.clone(), named.keys().cloned().collect()));
        self.push(format!("the set-up of {name}"), setup);
        for (name, mut definitions) in named {
            definitions.dedup_by(|a, b| a.kind == "binding" && a == b);
            let is_used = self.used.contains(name.split('.').next().unwrap_or_default());
            if is_used || definitions.iter().any(|definition| definition.kind != "binding") {
                self.push(quoted(name.trim()), definitions);
            }
        }
        for (name, header, body) in inner {
            self.group(quoted(&name), header, body);
        }
        self.groups.pop();
    }

    /// The text also says which group defines each name, since a new helper may take one over.
    fn push(&mut self, name: String, nodes: Vec<Node>) {
        let mut code = Node::branch("piece", nodes);
        self.locals.number(&mut code);
        let names = code.walk().filter(|node| matches!(node.kind, "name" | "local"));
        let defined_at: Vec<_> = names
            .map(|name| self.groups.iter().rposition(|(_, names)| names.contains(&name.text)))
            .collect();
        let place: Vec<_> = self.groups.iter().map(|(name, _)| name).collect();
        self.found.push((name, format!("{code} {place:?} {defined_at:?}")));
    }

    fn is_hook(&self, name: &str) -> bool {
        let overrides = self.groups.len() == 1 && (name.starts_with("assert") || name == "run");
        self.dialect == Dialect::Python
            && (overrides
                || name.starts_with("__")
                || HOOKS.contains(&&*name.to_lowercase().replace('_', "")))
    }

    fn parts<'a>(&self, statement: Node<'a>) -> Vec<Part<'a>> {
        let named = |binding: Node<'a>| match binding.text.clone() {
            name if name.is_empty() => Part::Setup(binding),
            name => Part::Named(name, binding),
        };
        match (statement.kind, self.dialect) {
            ("imports", _) => statement.children.into_iter().map(named).collect(),
            (_, Dialect::Python) => python_parts(statement),
            (_, Dialect::JavaScript) => javascript_parts(statement),
        }
    }
}

fn quoted(name: &str) -> String {
    format!("`{}`", one_line(name, 60))
}

/// `if __name__ == "__main__":`, which no test runner enters.
pub fn is_main_guard(statement: &Node) -> bool {
    let is_guard = |condition: &Node| {
        condition.has_token(&["=="])
            && condition.parts().map(|part| &*part.text).eq(["__name__", "__main__"])
    };
    statement.child("condition").is_some_and(is_guard) && statement.child("alternative").is_none()
}

fn python_parts(mut statement: Node) -> Vec<Part> {
    let name = statement.child("name").map(|name| name.text.clone()).unwrap_or_default();
    match statement.kind {
        "future_import_statement" | "string" => Vec::new(),
        "if_statement" if is_main_guard(&statement) => Vec::new(),
        "function_definition" if !statement.mentions(&["autouse"]) => {
            vec![Part::Named(name, statement)]
        }
        "class_definition" => {
            let body = take_body(&mut statement);
            let class = Part::Named(name.clone(), Node::leaf("class", ""));
            vec![class, Part::Group { name, header: statement, body }]
        }
        "assignment" => match statement.child("left") {
            Some(left) if left.kind == "identifier" && !reaches_far(&statement) => {
                vec![Part::Named(left.text.clone(), statement)]
            }
            _ => vec![Part::Setup(statement)],
        },
        _ => vec![Part::Setup(statement)],
    }
}

fn javascript_parts(mut statement: Node) -> Vec<Part> {
    match (statement.kind, statement.child("name")) {
        ("await_expression" | "export_statement", _) if statement.children.len() == 2 => {
            javascript_parts(statement.children.remove(1).in_field(""))
        }
        ("lexical_declaration" | "variable_declaration", _) if !reaches_far(&statement) => {
            statement.parts().flat_map(variables).collect()
        }
        (kind, Some(name)) if kind.ends_with("_declaration") => {
            vec![Part::Named(name.text.clone(), statement)]
        }
        ("call", _) => vec![call(statement)],
        // One test for each row of a table.
        ("for_in_statement", _) => {
            match statement.child("body").cloned().map(javascript_parts).as_deref() {
                Some([Part::Named(title, test)]) if test.kind == "call" => {
                    vec![Part::Named(title.clone(), statement)]
                }
                _ => vec![Part::Setup(statement)],
            }
        }
        _ => vec![Part::Setup(statement)],
    }
}

/// One part for each name, so that `const {a} = require("x")` may gain another.
fn variables<'a>(declarator: &Node<'a>) -> Vec<Part<'a>> {
    let (Some(target), value) = (declarator.child("name"), declarator.child("value")) else {
        return Vec::new();
    };
    let patterns = match target.kind {
        "object_pattern" => target.parts().collect(),
        _ => vec![target],
    };
    let parts = patterns.into_iter().flat_map(|pattern| {
        let code = Node::branch("variable", [pattern].into_iter().chain(value).cloned().collect());
        pattern_names(pattern).into_iter().map(move |name| Part::Named(name.into(), code.clone()))
    });
    parts.collect()
}

fn call(mut call: Node) -> Part {
    let Some(head) = call.child("function") else { return Part::Setup(call) };
    let is_plain = head
        .walk_into(|node| node.kind != "arguments")
        .all(|node| node.kind != "property" || MODIFIERS.contains(&&*node.text));
    let title = call.arguments().iter().take(1).flat_map(Node::walk_here);
    let title: String = title.filter(|it| it.kind != "token").map(|it| &*it.text).collect();
    match head.first_name() {
        // The space keeps a title apart from the names of variables.
        "test" | "it" | "xit" | "xtest" if is_plain => Part::Named(format!(" {title}"), call),
        "describe" | "suite" | "context" | "xdescribe" if is_plain => {
            let arguments = call.child_mut("arguments");
            let function =
                arguments.and_then(|it| it.children.iter_mut().find(|it| it.is_function()));
            let body = function.map(take_body).unwrap_or_default();
            Part::Group { name: title, header: call, body }
        }
        _ => Part::Setup(call),
    }
}

fn take_body<'a>(definition: &mut Node<'a>) -> Vec<Node<'a>> {
    let block = definition.child_mut("body").filter(|body| body.kind == "block");
    block.map(|block| std::mem::take(&mut block.children)).unwrap_or_default()
}

fn reaches_far(statement: &Node) -> bool {
    statement.walk_here().skip(1).any(|node| {
        matches!(node.kind, "assignment" | "assignment_expression" | "named_expression")
            || (node.kind == "call" && FAR_REACHING.contains(&node.callee()))
    })
}
