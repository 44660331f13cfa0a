//! Handlers that catch any exception, and neither raise again nor report an error.

use super::Dialect;
use super::node::Node;

/// Calls whose failure is itself an answer, such as "there is no such file", or which only tidy
/// up. JavaScript cannot catch by type, so these stand for catching one exception.
#[rustfmt::skip]
const PROBES: [&str; 15] = [
    "stat", "lstat", "access", "realpath", "readlink", "readdir", "opendir", "unlink", "rm",
    "rmdir", "mkdir", "chmod", "chown", "utimes", "close",
];

/// Calls that go with a probe, and fail for no input.
#[rustfmt::skip]
const COMPANIONS: [&str; 17] = [
    "join", "resolve", "dirname", "basename", "relative", "find", "filter", "some", "includes",
    "push", "unshift", "add", "then", "Error", "Boolean", "startsWith", "toLowerCase",
];

/// Calls that fail only for text in the wrong form.
const PARSERS: [&str; 7] =
    ["parse", "URL", "RegExp", "BigInt", "decodeURIComponent", "fileURLToPath", "DateTimeFormat"];

pub fn in_code(dialect: Dialect, code: &Node) -> Vec<String> {
    let in_node = |node: &Node| match (node.kind, dialect) {
        ("finally_clause", _) => node
            .walk_here()
            .any(|part| part.kind == "return_statement")
            .then_some("a `return` in `finally`, which swallows exceptions"),
        ("except_clause", _) => {
            except_swallows(node).then_some("an `except` that swallows any exception")
        }
        ("call", Dialect::Python) => (node.callee() == "suppress" && is_broad(node))
            .then_some("a `suppress` that swallows any exception"),
        ("try_statement", Dialect::JavaScript) => {
            catch_swallows(node)?.then_some("a `catch` that swallows any exception")
        }
        ("call", Dialect::JavaScript) => {
            handler_swallows(node)?.then_some("a handler that swallows any exception")
        }
        _ => None,
    };
    code.walk().filter_map(in_node).map(str::to_owned).collect()
}

fn is_broad(types: &Node) -> bool {
    types.mentions(&["Exception", "BaseException"])
}

fn except_swallows(clause: &Node) -> bool {
    let caught = clause.child("value");
    let error = caught.and_then(|caught| caught.child("alias"));
    caught.is_none_or(is_broad)
        && !clause.children.last().is_some_and(|body| reports(body, &locals(error)))
}

fn catch_swallows(statement: &Node) -> Option<bool> {
    let handler = statement.child("handler")?;
    let error = locals(handler.child("parameter"));
    Some(!reports(handler.child("body")?, &error) && !is_probe(statement.child("body")?))
}

/// `promise.catch(handler)`, `promise.then(_, handler)` and `process.on("uncaughtException")`.
fn handler_swallows(call: &Node) -> Option<bool> {
    let (receiver, method) = call.child("function")?.access()?;
    let handler = match (method, call.arguments()) {
        ("catch", [handler]) | ("then", [_, handler]) => handler,
        ("on" | "once", [event, handler])
            if matches!(&*event.text, "uncaughtException" | "unhandledRejection") =>
        {
            handler
        }
        _ => return None,
    };
    let error = locals(handler.child("parameters"));
    let is_reported = match handler.child("body") {
        Some(body) => reports(body, &error) || (body.kind != "block" && is_error_value(body)),
        // Such as a promise's own `reject`.
        None => handler.kind == "local" || makes_an_error(handler),
    };
    // Zod has a `catch` too, for a field's default.
    let is_function = handler.is_function() || matches!(handler.kind, "name" | "local" | "member");
    Some(is_function && !is_reported && !is_probe(receiver))
}

fn locals<'n>(pattern: Option<&'n Node>) -> Vec<&'n str> {
    let names = pattern.into_iter().flat_map(Node::walk);
    names.filter(|node| matches!(node.kind, "local" | "name")).map(|node| &*node.text).collect()
}

/// Whether it passes the failure on: always, or after a look at which `error` it is.
fn reports(statement: &Node, error: &[&str]) -> bool {
    match statement.kind {
        "raise" => true,
        "return_statement" => is_error_value(statement),
        "block" | "else_clause" | "await_expression" | "switch_body" | "switch_case"
        | "switch_default" => {
            let mut error = error.to_vec();
            for step in statement.parts() {
                if reports(step, &error) {
                    return true;
                } else if step.kind == "return_statement" {
                    break;
                } else if matches!(step.kind, "assignment" | "lexical_declaration")
                    && step.mentions(&error)
                {
                    // `const code = error.code`
                    error.extend(locals(Some(step)));
                }
            }
            false
        }
        "if_statement" | "elif_clause" | "switch_statement" => {
            let mut parts = statement.parts();
            let looks = parts.next().is_some_and(|condition| condition.mentions(error));
            let branches: Vec<bool> = parts.map(|branch| reports(branch, error)).collect();
            (looks && branches.contains(&true))
                || (branches.len() > 1 && !branches.contains(&false))
        }
        "call" => passes_on(statement, error),
        "assignment" | "assignment_expression" => statement.mentions(&["isError", "is_error"]),
        _ => false,
    }
}

fn passes_on(call: &Node, error: &[&str]) -> bool {
    let name = call.callee().trim_start_matches('_');
    let is_callback = call.child("function").is_some_and(|function| function.kind == "local");
    ["raise", "throw", "rethrow", "reject", "fail"].iter().any(|verb| name.starts_with(verb))
        || (is_callback && call.mentions(error))
        || (matches!(name, "push" | "append") && (is_error_value(call) || call.mentions(error)))
}

/// Whether a value is marked as an error, as `{isError: true}` and `failure(why)` are. Words in an
/// answer's text do not count, since the caller is still told that all went well.
fn is_error_value(value: &Node) -> bool {
    value.walk().any(|node| match node.kind {
        "call" => node.child("function").is_some_and(makes_an_error),
        "pair" | "keyword_argument" => {
            node.children.first().is_some_and(makes_an_error)
                && node
                    .children
                    .last()
                    .is_some_and(|it| !["false", "null", "none"].contains(&it.kind))
        }
        _ => false,
    })
}

fn makes_an_error(name: &Node) -> bool {
    let last = name.last_name().to_lowercase();
    ["error", "fail", "reject"].iter().any(|word| last.contains(word))
        && !matches!(name.first_name(), "console" | "logger" | "log" | "logging")
}

fn is_probe(attempt: &Node) -> bool {
    let calls: Vec<&Node> = attempt.walk().filter(|node| node.kind == "call").collect();
    let probes = |call: &&Node| PROBES.contains(&call.callee().trim_end_matches("Sync"));
    let goes_along = |call: &&Node| {
        let name = call.callee();
        COMPANIONS.contains(&name) || name.starts_with("is") || name.starts_with("normalize")
    };
    let only_parses = match calls[..] {
        [call] => {
            let uses_the_result = |node: &Node| node.access().is_some_and(|(it, _)| it == call);
            PARSERS.contains(&call.callee())
                && !attempt.walk().any(uses_the_result)
                && attempt
                    .children
                    .iter()
                    .skip(1)
                    .all(|rest| !rest.walk().any(|it| it.kind == "member"))
        }
        _ => false,
    };
    only_parses
        || (calls.iter().any(probes) && calls.iter().all(|call| probes(call) || goes_along(call)))
}
