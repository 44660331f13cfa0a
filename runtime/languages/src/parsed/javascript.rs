//! One spelling for JavaScript and TypeScript that differ only as a formatter would have it.

use super::node::Node;
use super::{Dialect, values};

/// Its children are tidy already. `written` is its source.
pub fn tidy<'a>(mut node: Node<'a>, written: &str) -> Node<'a> {
    let value = |text| Node::leaf("string", values::unescaped(Dialect::JavaScript, text));
    match node.kind {
        "program" | "statement_block" => {
            node.kind = "block";
            node.children.retain(|statement| statement.kind != "empty_statement");
        }
        "string" => return value(written.get(1..written.len().max(1) - 1).unwrap_or_default()),
        "string_fragment" | "escape_sequence" => return value(written),
        "template_string" => {
            return values::joined(node.children.into_iter().filter(|part| part.kind != "token"));
        }
        "number" => return Node::leaf("number", values::number(written)),
        "regex_flags" => {
            let mut flags: Vec<char> = written.chars().collect();
            flags.sort_unstable();
            node.text = flags.into_iter().collect();
        }
        "jsx_text" => node.text = written.split_whitespace().collect::<Vec<_>>().join(" "),
        "property_identifier" => node.kind = "property",
        "member_expression" => node.kind = "member",
        "subscript_expression" => node.kind = "subscript",
        "call_expression" => node.kind = "call",
        "throw_statement" => node.kind = "raise",
        "new_expression" => {
            node.kind = "call";
            node.child_mut("constructor").into_iter().for_each(|class| class.field = "function");
            node.children.retain(|part| part.kind != "arguments" || !part.children.is_empty());
        }
        "shorthand_property_identifier" => return pair("pair", "string", written),
        "shorthand_property_identifier_pattern" => {
            return pair("pair_pattern", "property", written);
        }
        // `{a = 1}` is `{a: a = 1}`.
        "object_assignment_pattern" if node.children[0].kind == "pair_pattern" => {
            let mut pair = node.children.remove(0);
            node.children.splice(..0, pair.children.pop().map(|name| name.in_field("left")));
            pair.children.push(Node { kind: "assignment_pattern", field: "value", ..node });
            return pair;
        }
        "pair" | "pair_pattern" => {
            let kind = if node.kind == "pair" { "string" } else { "property" };
            let key = node.child_mut("key").filter(|key| key.children.is_empty());
            key.into_iter().for_each(|key| key.kind = kind);
        }
        "arrow_function" => {
            if let Some(lone) = node.child_mut("parameter") {
                let name = std::mem::take(lone).in_field("pattern");
                let parameters = vec![Node::branch("required_parameter", vec![name])];
                *lone = Node::branch("formal_parameters", parameters).in_field("parameters");
            }
        }
        "if_statement" | "else_clause" | "for_statement" | "for_in_statement"
        | "while_statement" => {
            let blocks = node.children.iter_mut().filter(|part| part.kind == "block");
            for block in blocks.filter(|block| block.children.len() == 1) {
                *block = block.children.remove(0).in_field(block.field);
            }
        }
        // A leading `|`.
        "union_type" if node.children.len() == 2 => return node.children.remove(1),
        "export_statement" => {
            node.child_mut("source").into_iter().for_each(|source| source.kind = "module");
        }
        "import_statement" => return imports(&node),
        _ => {}
    }
    node
}

fn pair<'a>(kind: &'a str, key: &'a str, name: &str) -> Node<'a> {
    let (key, value) = (Node::leaf(key, name), Node::leaf("identifier", name));
    Node::branch(kind, vec![key.in_field("key"), value.in_field("value")])
}

/// A `binding` for each name, with its module and what it takes from that.
fn imports<'a>(statement: &Node<'a>) -> Node<'a> {
    let source = statement.walk().find(|part| part.field == "source");
    let module = Node::leaf("module", source.map_or("", |source| &*source.text));
    let binding = |bound: &str, taken: &str| Node {
        children: vec![module.clone(), Node::leaf("property", taken)],
        ..Node::leaf("binding", bound)
    };
    let mut all = Node::branch("imports", Vec::new());
    for part in statement.walk() {
        let mut names = part.parts().filter(|name| name.children.is_empty());
        let Some(first) = names.next() else { continue };
        let last = names.last().unwrap_or(first);
        all.children.extend(match part.kind {
            "import_specifier" => Some(binding(&last.text, &first.text)),
            "import_clause" if first.kind == "identifier" => Some(binding(&first.text, "default")),
            "namespace_import" | "import_require_clause" => Some(binding(&first.text, "*")),
            _ => None,
        });
    }
    if all.children.is_empty() {
        all.children.push(binding("", ""));
    }
    // These decide whether it compiles and loads.
    let is_detail = |part: &&Node| part.kind == "import_attribute" || part.has_token(&["type"]);
    for detail in statement.walk().filter(is_detail) {
        all.text += detail.kind;
    }
    all
}
