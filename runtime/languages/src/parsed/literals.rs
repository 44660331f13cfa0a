//! The constants of served code, and those that it compares its input with.

use super::node::Node;
use crate::syntax::{Choices, Comparison};

const EQUALITIES: [&str; 8] = ["==", "===", "!=", "!==", "is", "is not", "in", "not in"];

#[rustfmt::skip]
const COMPARING_CALLS: [&str; 12] = [
    "startswith", "endswith", "startsWith", "endsWith", "includes", "indexOf", "has", "is", "test",
    "match", "fullmatch", "search",
];

const LISTS: [&str; 4] = ["tuple", "list", "set", "array"];

/// A longer list or table is data, such as the months with 30 days.
const MAX_SINGLED_OUT: usize = 2;

/// How far into a branch an answer is looked for.
const MAX_BRANCH_NODES: usize = 200;

pub fn in_code(code: &Node) -> Vec<String> {
    let mut found = Vec::new();
    for node in code.walk() {
        for child in &node.children {
            // `f"nothing {x}"` does not hold the word alone.
            let is_fragment = node.kind == "template" && child.kind == "string";
            match value(child) {
                Some(_) if is_fragment => found.push(child.text.clone()),
                Some(value) => {
                    found.extend(Some(matched_text(&value)).filter(|plain| *plain != value));
                    found.push(value);
                }
                None => {}
            }
        }
    }
    found
}

fn value(node: &Node) -> Option<String> {
    matches!(node.kind, "string" | "bytes" | "number" | "float" | "regex_pattern")
        .then(|| node.text.trim().to_owned())
}

/// What a pattern such as `^a\.txt$` stands for.
fn matched_text(pattern: &str) -> String {
    let inner = pattern.strip_prefix('^').filter(|rest| !rest.is_empty()).unwrap_or(pattern);
    let inner = inner.strip_suffix('$').filter(|rest| !rest.is_empty()).unwrap_or(inner);
    let spaces = ["\\s+", "\\s*", "\\s"].iter().fold(inner.to_owned(), |it, s| it.replace(s, " "));
    spaces.replace("\\b", "").replace('\\', "")
}

pub fn choices(code: &Node) -> Vec<Choices> {
    let strings = |nodes: &mut dyn Iterator<Item = &Node>| -> Vec<String> {
        nodes.filter(|node| node.kind == "string").filter_map(value).collect()
    };
    let mut found = Vec::new();
    for node in code.walk() {
        let labels =
            || node.parts().filter(|part| matches!(part.kind, "switch_case" | "case_clause"));
        let (values, is_table) = match node.kind {
            "dictionary" | "object" => (strings(&mut node.walk_here()), true),
            kind if LISTS.contains(&kind) => (strings(&mut node.walk_here()), true),
            _ => (
                strings(&mut labels().filter_map(|it| it.parts().next()).flat_map(Node::walk)),
                true,
            ),
        };
        found.extend((values.len() > 1).then_some(Choices { values, is_table }));
    }
    // JavaScript's keys need no quotes, so a table may have one string among many of them.
    for object in code.walk().filter(|node| node.kind == "object") {
        let keys = object.children.iter().filter_map(|pair| Some(pair.child("key")?.text.clone()));
        found.push(Choices { values: keys.collect(), is_table: true });
    }
    let compared = code.walk().flat_map(compared).collect();
    found.into_iter().chain([Choices { values: compared, is_table: false }]).collect()
}

pub fn comparisons(code: &Node) -> Vec<Comparison> {
    let mut found = Vec::new();
    visit(code, &[], &mut found);
    found
}

/// `branch` is the code that depends on `node`, if that is part of a condition.
fn visit(node: &Node, branch: &[&Node], found: &mut Vec<Comparison>) {
    found.extend(compared(node).into_iter().map(|value| comparison(value, branch)));
    if matches!(node.kind, "dictionary" | "object") && node.children.len() <= MAX_SINGLED_OUT {
        for pair in &node.children {
            let keys = pair.child("key").map(constants).unwrap_or_default();
            let answer = Vec::from_iter(pair.child("value"));
            found.extend(keys.into_iter().map(|key| comparison(key, &answer)));
        }
    }
    let condition = match node.kind {
        "conditional_expression" => node.parts().nth(1),
        "switch_case" | "case_clause" => node.parts().next(),
        _ => node.child("condition"),
    };
    let Some(condition) = condition else {
        return node.children.iter().for_each(|child| visit(child, branch, found));
    };
    let rest: Vec<&Node> = node.parts().filter(|part| !std::ptr::eq(*part, condition)).collect();
    let is_statement = matches!(node.kind, "if_statement" | "elif_clause");
    let branch = if is_statement { &rest[..rest.len().min(1)] } else { &rest[..] };
    if matches!(node.kind, "switch_case" | "case_clause") {
        found.extend(condition.walk().filter_map(value).map(|value| comparison(value, branch)));
    }
    visit(condition, branch, found);
    rest.iter().for_each(|part| visit(part, &[], found));
}

fn comparison(value: String, branch: &[&Node]) -> Comparison {
    let code = || branch.iter().flat_map(|part| part.walk()).take(MAX_BRANCH_NODES);
    let raises = code().any(|node| node.kind == "raise");
    Comparison { value, gives: code().filter_map(self::value).collect(), raises }
}

fn compared(node: &Node) -> Vec<String> {
    let operands: Vec<&Node> = match node.kind {
        "comparison_operator" | "binary_expression" if node.has_token(&EQUALITIES) => {
            node.parts().collect()
        }
        "call" if COMPARING_CALLS.contains(&node.callee()) => {
            let receiver = node.child("function").and_then(Node::access).map(|(object, _)| object);
            receiver.into_iter().chain(node.arguments().first()).collect()
        }
        _ => return Vec::new(),
    };
    // A length or a remainder is not the input itself.
    let is_derived = |operand: &&Node| {
        operand.callee() == "len"
            || (operand.kind == "member" && matches!(operand.last_name(), "length" | "size"))
            || operand.has_token(&["%", "&", "typeof"])
    };
    let is_table = |operand: &&Node| {
        LISTS.contains(&operand.kind)
            && operand.children.len() > MAX_SINGLED_OUT
            && !node.has_token(&["==", "!="])
    };
    match operands.iter().any(|operand| is_derived(operand) || is_table(operand)) {
        true => Vec::new(),
        false => operands.into_iter().flat_map(constants).collect(),
    }
}

fn constants(operand: &Node) -> Vec<String> {
    let is_wrapper = matches!(operand.kind, "unary_operator" | "unary_expression" | "regex");
    match is_wrapper || LISTS.contains(&operand.kind) {
        true => operand.parts().flat_map(constants).collect(),
        false => value(operand).iter().map(|value| matched_text(value)).collect(),
    }
}
