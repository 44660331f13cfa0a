//! From a source file to nodes.

use toolmend_core::digest;
use tree_sitter::{Language, Parser, Tree, TreeCursor};

use super::node::Node;
use super::{Dialect, javascript, python};

/// Deeper code counts as unparsed, so that whatever reads nodes may recurse.
const MAX_DEPTH: usize = 300;

/// The children of these are statements.
const SEQUENCES: [&str; 6] =
    ["module", "program", "block", "statement_block", "class_body", "switch_case"];

/// The tree's shape says all that these do.
const PUNCTUATION: [&str; 9] = [",", ";", ":", "(", ")", "[", "]", "{", "}"];

pub struct Source {
    dialect: Dialect,
    text: String,
    tree: Tree,
}

pub struct Code<'a> {
    pub statements: Vec<Node<'a>>,
    /// A hash of each innermost statement that has a part which could not be read.
    pub unparsed: Vec<String>,
}

pub fn parse(grammar: &Language, text: &str) -> Option<Tree> {
    let mut parser = Parser::new();
    parser.set_language(grammar).ok()?;
    parser.parse(text, None)
}

impl Source {
    pub fn new(dialect: Dialect, grammar: &Language, text: &str) -> Option<Self> {
        // Both languages read any line end as `\n`, even inside a string.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        if dialect == Dialect::Python && python::has_foreign_encoding(&text) {
            return None;
        }
        Some(Self { dialect, tree: parse(grammar, &text)?, text })
    }

    pub fn code(&self) -> Code<'_> {
        let reads_docstrings = self.text.contains("__doc__") || self.text.contains("getdoc");
        let mut reader =
            Reader { source: self, reads_docstrings, unparsed: Vec::new(), is_flawed: false };
        let root = reader.statement(&mut self.tree.walk(), 0).unwrap_or_default();
        let statements = if root.kind == "unparsed" { vec![root] } else { root.children };
        Code { statements, unparsed: reader.unparsed }
    }
}

struct Reader<'a> {
    source: &'a Source,
    reads_docstrings: bool,
    unparsed: Vec<String>,
    /// Whether the innermost open statement has a part that could not be read.
    is_flawed: bool,
}

impl<'a> Reader<'a> {
    fn statement(&mut self, cursor: &mut TreeCursor<'a>, depth: usize) -> Option<Node<'a>> {
        let (outer, known) = (std::mem::take(&mut self.is_flawed), self.unparsed.len());
        let node = self.node(cursor, depth);
        // A missing line end or indent is no node of its own.
        if self.is_flawed || (cursor.node().has_error() && self.unparsed.len() == known) {
            self.unparsed.push(digest(node.iter().map(Node::to_string)));
        }
        self.is_flawed = outer;
        node
    }

    fn node(&mut self, cursor: &mut TreeCursor<'a>, depth: usize) -> Option<Node<'a>> {
        let (raw, field) = (cursor.node(), cursor.field_name().unwrap_or_default());
        let (kind, text) = (raw.kind(), self.source.text.get(raw.byte_range()).unwrap_or_default());
        if raw.is_error() || raw.is_missing() || depth > MAX_DEPTH {
            self.is_flawed = true;
            return Some(Node::leaf("unparsed", text));
        }
        if matches!(kind, "comment" | "line_continuation" | "hash_bang_line") {
            return None;
        }
        if !raw.is_named() {
            return Some(Node::leaf("token", kind).in_field(field));
        }
        let (mut node, is_sequence) = (Node::leaf(kind, ""), SEQUENCES.contains(&kind));
        if cursor.goto_first_child() {
            let read = if is_sequence { Self::statement } else { Self::node };
            loop {
                node.children.extend(read(self, cursor, depth + 1));
                if !cursor.goto_next_sibling() {
                    break;
                }
            }
            cursor.goto_parent();
        } else if !is_sequence {
            node.text = text.into();
        }
        Some(self.tidy(node, text).in_field(field))
    }

    fn tidy(&self, mut node: Node<'a>, text: &str) -> Node<'a> {
        drop_punctuation(&mut node);
        node.children.iter_mut().for_each(drop_parentheses);
        let mut node = match self.source.dialect {
            Dialect::Python => python::tidy(node, text, self.reads_docstrings),
            Dialect::JavaScript => javascript::tidy(node, text),
        };
        match (node.kind, &node.children[..]) {
            ("expression_statement", [_]) => node.children.remove(0),
            ("binary_operator" | "binary_expression", [left, _, right])
                if node.has_token(&["+"]) && left.kind == "string" && right.kind == "string" =>
            {
                Node::leaf("string", format!("{}{}", left.text, right.text))
            }
            _ => node,
        }
    }
}

/// It keeps what makes `a[1,]`, `a[1:]` and `[1, , 2]` differ from their neighbours.
fn drop_punctuation(node: &mut Node) {
    let (kind, parts) = (node.kind, node.parts().count());
    let makes_a_tuple = matches!(
        (kind, parts),
        ("subscript" | "match_statement", 2) | ("tuple_pattern" | "pattern_list", 1)
    );
    let mut follows_a_gap = false;
    node.children.retain(|child| {
        let mark = if child.kind == "token" { &*child.text } else { "" };
        let is_hole = follows_a_gap && matches!(kind, "array" | "array_pattern");
        follows_a_gap = matches!(mark, "," | "[");
        match mark {
            "," => makes_a_tuple || is_hole,
            ":" => kind == "slice",
            _ => !PUNCTUATION.contains(&mark),
        }
    });
}

fn drop_parentheses(node: &mut Node) {
    let is_wrapper = matches!(node.kind, "parenthesized_expression" | "parenthesized_type");
    // `(a?.b).c` fails where `a?.b.c` does not.
    let ends_a_chain = || {
        matches!(node.field, "object" | "function")
            && node.walk_here().any(|part| part.kind == "optional_chain" || part.has_token(&["?."]))
    };
    if is_wrapper && node.children.len() == 1 && !ends_a_chain() {
        *node = node.children.remove(0).in_field(node.field);
    }
}
