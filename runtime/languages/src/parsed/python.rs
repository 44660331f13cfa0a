//! One spelling for Python that differs only as a formatter would have it.

use super::node::Node;
use super::{Dialect, values};

/// Whether its first lines tell Python to read other characters than those that we see.
pub fn has_foreign_encoding(text: &str) -> bool {
    let comments = text.lines().take(2).filter(|line| line.trim_start().starts_with('#'));
    let mut names = comments.filter_map(|line| {
        line.split_once("coding")?.1.strip_prefix([':', '='])?.split_whitespace().next()
    });
    names.any(|name| {
        let name = name.to_lowercase().replace(['-', '_'], "");
        !["utf8", "ascii", "latin1", "iso8859"].iter().any(|known| name.starts_with(known))
    })
}

/// Its children are tidy already. `written` is its source.
pub fn tidy<'a>(mut node: Node<'a>, written: &str, reads_docstrings: bool) -> Node<'a> {
    match node.kind {
        // A docstring may describe a tool, but no call's answer depends on that.
        "module" | "block" => node.children.retain(|statement| {
            statement.kind != "pass_statement" && (statement.kind != "string" || reads_docstrings)
        }),
        "string_content" => return Node::leaf("string", written),
        "string" => return string(node),
        "concatenated_string" => {
            let is_bytes = node.children.iter().any(|part| part.kind == "bytes");
            let parts = node.children.into_iter().flat_map(|part| match part.kind {
                "template" => part.children,
                _ => vec![Node::leaf("string", part.text)],
            });
            let whole = values::joined(parts);
            return if is_bytes { Node { kind: "bytes", ..whole } } else { whole };
        }
        "format_specifier" => node.text = written.split(['{', '}']).step_by(2).collect(),
        "integer" => return Node::leaf("number", values::number(written)),
        "float" => node.text = values::number(written),
        "expression_list" => node.kind = "tuple",
        "pattern_list" => node.kind = "tuple_pattern",
        // Without a comma, `(a)` is `a`.
        "tuple_pattern" if node.children.len() == 1 => return node.children.remove(0),
        "argument_list" => node.kind = "arguments",
        "raise_statement" => node.kind = "raise",
        "attribute" => {
            node.kind = "member";
            if let Some(name) = node.child_mut("attribute") {
                (name.kind, name.field) = ("property", "property");
            }
        }
        "subscript" => {
            let indexes = node.children.iter_mut().filter(|part| part.field == "subscript");
            indexes.for_each(|index| index.field = "index");
        }
        "keyword_argument" | "keyword_pattern" => {
            node.children.iter_mut().take(1).for_each(|name| name.kind = "property");
        }
        "call" => {
            if let Some(lone) = node.child_mut("arguments").filter(|it| it.kind != "arguments") {
                let generator = std::mem::take(lone).in_field("");
                *lone = Node::branch("arguments", vec![generator]).in_field("arguments");
            }
        }
        "function_definition" | "class_definition" => {
            node.children.retain(|part| part.field != "superclasses" || !part.children.is_empty());
            node.child_mut("name").into_iter().for_each(|name| name.kind = "name");
        }
        "decorated_definition" => {
            let mut definition = node.children.pop().unwrap_or_default();
            definition.children.splice(..0, node.children);
            return definition;
        }
        "import_statement" | "import_from_statement" => return imports(&node),
        _ => {}
    }
    node
}

fn string(node: Node) -> Node {
    let prefix = node.children.first().map(|start| start.text.to_lowercase()).unwrap_or_default();
    let parts = node.children.into_iter().filter(|part| !part.kind.starts_with("string_"));
    let whole = values::joined(parts.map(|mut part| {
        if part.kind == "string" && prefix.contains(['f', 't']) {
            part.text = part.text.replace("{{", "{").replace("}}", "}");
        }
        if part.kind == "string" && !prefix.contains('r') {
            part.text = values::unescaped(Dialect::Python, &part.text);
        }
        part
    }));
    if prefix.contains('b') { Node { kind: "bytes", ..whole } } else { whole }
}

/// A `binding` for each name, with its module and what it takes from that.
fn imports<'a>(statement: &Node) -> Node<'a> {
    let spelt = |node: &Node| node.walk().map(|part| &*part.text).collect::<String>();
    let from = statement.child("module_name").map(spelt);
    let taken = statement.parts().filter(|part| part.field != "module_name");
    let bindings = taken.map(|part| {
        let name = spelt(part.child("name").unwrap_or(part));
        let bound = part.child("alias").map_or_else(|| name.replace('*', ""), spelt);
        let children = match &from {
            Some(module) => vec![Node::leaf("module", module), Node::leaf("property", name)],
            None => vec![Node::leaf("module", name)],
        };
        Node { children, ..Node::leaf("binding", bound) }
    });
    Node::branch("imports", bindings.collect())
}
