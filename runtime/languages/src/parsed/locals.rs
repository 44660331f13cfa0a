//! Numbers the locals of a piece, so that renaming one changes nothing.

use std::collections::{HashMap, HashSet};

use super::node::Node;

const COMPREHENSIONS: [&str; 4] =
    ["list_comprehension", "set_comprehension", "dictionary_comprehension", "generator_expression"];

/// What a local is called in the source, and in a piece.
type Scope = HashMap<String, String>;

pub struct Locals {
    /// Each function that the file calls with a keyword, and that keyword.
    keywords: HashSet<(String, String)>,
    /// Functions that may be called with any keyword, as a tool is.
    handed_on: HashSet<String>,
}

impl Locals {
    pub fn of_file(statements: &[Node]) -> Self {
        let (mut keywords, mut uncalled) = (HashSet::new(), HashMap::<&str, i64>::new());
        for node in statements.iter().flat_map(Node::walk) {
            match node.kind {
                "identifier" | "property" => *uncalled.entry(&node.text).or_default() += 1,
                "call" if node.arguments().iter().all(|it| it.kind != "dictionary_splat") => {
                    *uncalled.entry(node.callee()).or_default() -= 1;
                    let named = node.arguments().iter().filter_map(|it| it.child("name"));
                    keywords.extend(named.map(|name| (node.callee().into(), name.text.clone())));
                }
                _ => {}
            }
        }
        let handed_on = uncalled.into_iter().filter(|(_, count)| *count > 0);
        Self { keywords, handed_on: handed_on.map(|(name, _)| name.into()).collect() }
    }

    pub fn number(&self, piece: &mut Node) {
        self.visit(piece, &mut Vec::new());
    }

    fn visit(&self, node: &mut Node, scopes: &mut Vec<Scope>) {
        if node.kind == "identifier" {
            match scopes.iter().rev().find_map(|scope| scope.get(&node.text)) {
                Some(numbered) => (node.kind, node.text) = ("local", numbered.clone()),
                None => node.kind = "name",
            }
            return;
        }
        let (scope, depth) = (self.scope(node, scopes.len()), scopes.len());
        if !scope.is_empty() {
            for part in evaluated_outside(node) {
                self.visit(part, scopes);
            }
            scopes.push(scope);
        }
        for child in &mut node.children {
            self.visit(child, scopes);
        }
        scopes.truncate(depth);
    }

    fn scope(&self, node: &Node, depth: usize) -> Scope {
        let mut scope = Scope::new();
        for parameter in node.child("parameters").iter().flat_map(|all| &all.children) {
            for name in pattern_names(parameter) {
                let is_public = self.is_public(node, parameter, name);
                let known_as = if is_public { name.into() } else { label(depth, &scope) };
                scope.insert(name.into(), known_as);
            }
        }
        for name in declared(node) {
            if !scope.contains_key(name) {
                scope.insert(name.into(), label(depth, &scope));
            }
        }
        scope
    }

    /// Whether other code may know a parameter by its name.
    fn is_public(&self, function: &Node, parameter: &Node, name: &str) -> bool {
        let Some(own) = function.child("name").filter(|_| function.kind == "function_definition")
        else {
            // In TypeScript, `constructor(private size)` declares a field.
            return parameter.has_token(&["readonly"])
                || parameter.children.iter().any(|part| part.kind == "accessibility_modifier");
        };
        function.children.iter().any(|part| part.kind == "decorator")
            || own.text.starts_with("test")
            || own.text == "__init__"
            || self.handed_on.contains(&own.text)
            || self.keywords.contains(&(own.text.clone(), name.into()))
    }
}

fn label(depth: usize, scope: &Scope) -> String {
    format!("{depth}.{}", scope.len())
}

/// The names that a pattern or a parameter binds.
pub fn pattern_names<'n>(pattern: &'n Node) -> Vec<&'n str> {
    let binds = |part: &&Node| match part.field {
        "value" => pattern.kind == "pair_pattern",
        field => !matches!(field, "type" | "right" | "key" | "decorator"),
    };
    match pattern.kind {
        "identifier" => vec![&pattern.text],
        "member" | "subscript" => Vec::new(),
        _ => pattern.children.iter().filter(binds).flat_map(pattern_names).collect(),
    }
}

/// What a node declares for the code inside it, other than parameters.
fn declared<'n>(node: &'n Node) -> Vec<&'n str> {
    let names = |field| node.child(field).map(pattern_names).unwrap_or_default();
    let body = node.child("body");
    match node.kind {
        "function_definition" | "lambda" => body.map(assigned).unwrap_or_default(),
        kind if COMPREHENSIONS.contains(&kind) => {
            let clauses = node.children.iter().filter(|part| part.kind == "for_in_clause");
            clauses.filter_map(|clause| clause.child("left")).flat_map(pattern_names).collect()
        }
        _ if node.is_function() => {
            let inside = body.into_iter().flat_map(Node::walk_here);
            let hoisted = inside.filter(|it| it.kind == "variable_declaration").flat_map(variables);
            let own = if node.kind.ends_with("declaration") { Vec::new() } else { names("name") };
            own.into_iter().chain(hoisted).collect()
        }
        "block" | "for_statement" => node.children.iter().flat_map(lexical).collect(),
        "switch_body" => node.parts().flat_map(Node::parts).flat_map(lexical).collect(),
        "for_in_statement" if node.child("kind").is_some() => names("left"),
        "catch_clause" => names("parameter"),
        _ => Vec::new(),
    }
}

/// What a JavaScript statement declares for its block.
fn lexical<'n>(statement: &'n Node) -> Vec<&'n str> {
    match statement.kind {
        "lexical_declaration" => variables(statement),
        "function_declaration" => statement.child("name").map(pattern_names).unwrap_or_default(),
        _ => Vec::new(),
    }
}

fn variables<'n>(declaration: &'n Node) -> Vec<&'n str> {
    declaration.parts().filter_map(|one| one.child("name")).flat_map(pattern_names).collect()
}

/// The locals of a Python function with this body.
fn assigned<'n>(body: &'n Node) -> Vec<&'n str> {
    let (mut names, mut shared) = (Vec::new(), Vec::new());
    for node in body.walk_into(|node| !node.is_function() && node.kind != "class_definition") {
        let target = match node.kind {
            "assignment" | "augmented_assignment" | "for_statement" => node.child("left"),
            "named_expression" => node.child("name"),
            "as_pattern" => node.children.last(),
            "splat_pattern" => Some(node),
            "case_pattern" => node
                .children
                .first()
                .filter(|it| it.kind == "dotted_name" && it.children.len() == 1),
            "global_statement" | "nonlocal_statement" => {
                shared.extend(pattern_names(node));
                None
            }
            _ => None,
        };
        names.extend(target.into_iter().flat_map(pattern_names));
    }
    names.retain(|name| !shared.contains(name));
    names
}

/// The parts of a node that do not see its own locals, such as `x` in `[x for x in x]`.
fn evaluated_outside<'n, 'a>(node: &'n mut Node<'a>) -> Vec<&'n mut Node<'a>> {
    let (kind, mut parts) = (node.kind, node.children.iter_mut());
    match kind {
        "function_definition" | "lambda" => parts
            .flat_map(|part| match (part.kind, part.field) {
                ("decorator", _) | (_, "return_type") => vec![part],
                (_, "parameters") => {
                    let details = part.children.iter_mut().flat_map(|one| &mut one.children);
                    details.filter(|detail| matches!(detail.field, "value" | "type")).collect()
                }
                _ => Vec::new(),
            })
            .collect(),
        "function_declaration" => parts.filter(|part| part.field == "name").collect(),
        _ => {
            let first = parts.find(|part| part.kind == "for_in_clause");
            first.and_then(|clause| clause.child_mut("right")).into_iter().collect()
        }
    }
}
