//! A syntax tree without comments or punctuation, and its form as a piece's text.
//!
//! Kinds are tree-sitter's, but for those that the languages share: `block`, `call`, `arguments`,
//! `member`, `subscript`, `property`, `raise`, `string`, `template`, `number`, `token`, `imports`,
//! `binding` and `module`. Once locals are numbered, an `identifier` is a `local` or a `name`.

use std::fmt::{self, Display};

const FUNCTIONS: [&str; 8] = [
    "function_definition",
    "lambda",
    "function_declaration",
    "function_expression",
    "generator_function",
    "generator_function_declaration",
    "arrow_function",
    "method_definition",
];

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Node<'a> {
    pub kind: &'a str,
    /// What it is to its parent, such as `condition`.
    pub field: &'a str,
    pub text: String,
    pub children: Vec<Node<'a>>,
}

impl<'a> Node<'a> {
    pub fn leaf(kind: &'a str, text: impl Into<String>) -> Self {
        Self { kind, text: text.into(), ..Self::default() }
    }

    pub fn branch(kind: &'a str, children: Vec<Self>) -> Self {
        Self { kind, children, ..Self::default() }
    }

    pub fn in_field(self, field: &'a str) -> Self {
        Self { field, ..self }
    }

    pub fn child(&self, field: &str) -> Option<&Self> {
        self.children.iter().find(|child| child.field == field)
    }

    pub fn child_mut(&mut self, field: &str) -> Option<&mut Self> {
        self.children.iter_mut().find(|child| child.field == field)
    }

    /// Its children other than keywords and operators.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        self.children.iter().filter(|child| child.kind != "token")
    }

    pub fn has_token(&self, tokens: &[&str]) -> bool {
        self.children.iter().any(|child| child.kind == "token" && tokens.contains(&&*child.text))
    }

    pub fn is_function(&self) -> bool {
        FUNCTIONS.contains(&self.kind)
    }

    /// It and all below it, in the order of the source.
    pub fn walk(&self) -> impl Iterator<Item = &Self> {
        self.walk_into(|_| true)
    }

    /// The same without the insides of functions, which run at another time.
    pub fn walk_here(&self) -> impl Iterator<Item = &Self> {
        self.walk_into(|node| !node.is_function())
    }

    pub fn walk_into(&self, enters: fn(&Self) -> bool) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let node = pending.pop()?;
            if enters(node) {
                pending.extend(node.children.iter().rev());
            }
            Some(node)
        })
    }

    /// Whether a name, property or string in it is one of these.
    pub fn mentions(&self, words: &[&str]) -> bool {
        self.walk().any(|node| node.kind != "token" && words.contains(&&*node.text))
    }

    pub fn arguments(&self) -> &[Self] {
        self.child("arguments").map_or(&[], |arguments| &arguments.children)
    }

    /// The last name of what a call calls.
    pub fn callee(&self) -> &str {
        self.child("function").map_or("", Self::last_name)
    }

    /// `a` and `b` for `a.b`, `a["b"]` and `getattr(a, "b")`.
    pub fn access(&self) -> Option<(&Self, &str)> {
        let parts = match self.kind {
            "member" | "subscript" => {
                (self.children.first()?, self.child("property").or(self.child("index"))?)
            }
            "call" if self.child("function")?.text == "getattr" => {
                (self.arguments().first()?, self.arguments().get(1)?)
            }
            _ => return None,
        };
        matches!(parts.1.kind, "property" | "string").then_some((parts.0, &parts.1.text))
    }

    /// `c` for `a.b.c`.
    pub fn last_name(&self) -> &str {
        self.access().map_or(&self.text, |(_, name)| name)
    }

    /// `a` for `a.b().c`.
    pub fn first_name(&self) -> &str {
        match (self.kind, self.children.first()) {
            ("member" | "subscript" | "call", Some(first)) => first.first_name(),
            _ => &self.text,
        }
    }

    /// Reads what [`Display`] wrote.
    pub fn from_text(text: &'a str) -> Option<Self> {
        let (mut open, mut rest) = (Vec::<Self>::new(), text);
        loop {
            if let Some(after) = rest.strip_prefix(')') {
                let node = open.pop()?;
                let Some(parent) = open.last_mut() else { return Some(node) };
                parent.children.push(node);
                rest = after;
            } else {
                let (kind, after) = rest.strip_prefix('(')?.split_once(' ')?;
                let (field, after) = after.split_once(' ')?;
                let (length, after) = after.split_once(':')?;
                let (text, after) = after.split_at_checked(length.parse().ok()?)?;
                open.push(Self::leaf(kind, text).in_field(field));
                rest = after;
            }
        }
    }
}

impl Display for Node<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "({} {} {}:{}", self.kind, self.field, self.text.len(), self.text)?;
        for child in &self.children {
            child.fmt(formatter)?;
        }
        formatter.write_str(")")
    }
}
