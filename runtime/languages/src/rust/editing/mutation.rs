//! The small faults that can be planted in a pack's sources. Each changes one line.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{BinOp, Expr, Lit, RangeLimits, Stmt};
use toolmend_core::tree::Tree;

use crate::editing::{Mutation, MutationKind};
use crate::rust::syntax::{is_test_item, served_files};

/// Methods whose result can usually stand in for their receiver, so that dropping one compiles.
const DROPPABLE: &str = "abs ceil clamp filter floor max min pow replace rev round skip sqrt take \
    to_ascii_lowercase to_ascii_uppercase to_lowercase to_uppercase trim trim_end \
    trim_end_matches trim_matches trim_start trim_start_matches";

/// Every mutation of a pack's non-test code, in the order of its sources.
pub fn all_in(sources: &Tree, folder: &str) -> Vec<Mutation> {
    let mut found = Vec::new();
    for (path, text) in served_files(sources, folder) {
        if let Ok(file) = syn::parse_file(text) {
            Finder { path, text, found: &mut found }.visit_file(&file);
        }
    }
    found
}

struct Finder<'a> {
    path: &'a str,
    text: &'a str,
    found: &'a mut Vec<Mutation>,
}

impl Finder<'_> {
    fn add(&mut self, kind: MutationKind, place: Range<usize>, replacement: &str) {
        let text = self.text;
        if text.get(place.clone()).is_none_or(|replaced| replaced.contains('\n')) {
            return;
        }
        let start = text[..place.start].rfind('\n').map_or(0, |at| at + 1);
        let end = text[place.end..].find('\n').map_or(text.len(), |at| place.end + at);
        let planted = [&text[start..place.start], replacement, &text[place.end..end]].concat();
        // A blank line would show where the call was.
        let place = if planted.trim().is_empty() { start..text.len().min(end + 1) } else { place };
        self.found.push(Mutation {
            kind,
            path: self.path.to_owned(),
            line: text[..start].matches('\n').count() + 1,
            original: text[start..end].trim().to_owned(),
            planted: planted.trim().to_owned(),
            edit: (place, replacement.to_owned()),
        });
    }
}

impl<'ast> Visit<'ast> for Finder<'_> {
    fn visit_item(&mut self, item: &'ast syn::Item) {
        if !is_test_item(item) {
            visit::visit_item(self, item);
        }
    }

    /// Attributes and types are a tool's interface, which a bug fix may not change.
    fn visit_attribute(&mut self, _: &'ast syn::Attribute) {}

    fn visit_type(&mut self, _: &'ast syn::Type) {}

    fn visit_bin_op(&mut self, operator: &'ast BinOp) {
        let (kind, other) = match operator {
            BinOp::Add(_) => (MutationKind::Operator, "-"),
            BinOp::Sub(_) => (MutationKind::Operator, "+"),
            BinOp::Mul(_) => (MutationKind::Operator, "/"),
            BinOp::Div(_) => (MutationKind::Operator, "*"),
            BinOp::Rem(_) => (MutationKind::Operator, "/"),
            BinOp::AddAssign(_) => (MutationKind::Operator, "-="),
            BinOp::SubAssign(_) => (MutationKind::Operator, "+="),
            BinOp::And(_) => (MutationKind::Operator, "||"),
            BinOp::Or(_) => (MutationKind::Operator, "&&"),
            BinOp::Eq(_) => (MutationKind::Operator, "!="),
            BinOp::Ne(_) => (MutationKind::Operator, "=="),
            BinOp::Lt(_) => (MutationKind::Bound, "<="),
            BinOp::Le(_) => (MutationKind::Bound, "<"),
            BinOp::Gt(_) => (MutationKind::Bound, ">="),
            BinOp::Ge(_) => (MutationKind::Bound, ">"),
            _ => return,
        };
        self.add(kind, operator.span().byte_range(), other);
    }

    fn visit_expr_unary(&mut self, unary: &'ast syn::ExprUnary) {
        if let syn::UnOp::Not(not) = &unary.op {
            self.add(MutationKind::Operator, not.span().byte_range(), "");
        }
        visit::visit_expr_unary(self, unary);
    }

    fn visit_expr_range(&mut self, range: &'ast syn::ExprRange) {
        let other = if matches!(range.limits, RangeLimits::Closed(_)) { ".." } else { "..=" };
        if range.end.is_some() {
            self.add(MutationKind::Bound, range.limits.span().byte_range(), other);
        }
        visit::visit_expr_range(self, range);
    }

    fn visit_lit(&mut self, literal: &'ast Lit) {
        let other = match literal {
            Lit::Bool(truth) => Some((!truth.value).to_string()),
            Lit::Int(whole) => {
                let next = whole.base10_parse::<u32>().map(|value| u64::from(value) + 1);
                next.ok().map(|next| format!("{next}{}", whole.suffix()))
            }
            Lit::Float(real) => {
                let next = real.base10_parse::<f64>().map(|value| value + 1.0);
                next.ok().map(|next| format!("{next:?}{}", real.suffix()))
            }
            Lit::Char(mark) => other_mark(mark.value()).map(|mark| format!("{mark:?}")),
            Lit::Str(text) => {
                text.value().parse().ok().and_then(other_mark).map(|mark| format!("\"{mark}\""))
            }
            _ => None,
        };
        if let Some(other) = other {
            self.add(MutationKind::Constant, literal.span().byte_range(), &other);
        }
    }

    fn visit_expr_method_call(&mut self, call: &'ast syn::ExprMethodCall) {
        if DROPPABLE.split_whitespace().any(|name| call.method == name) {
            let place = call.dot_token.span().byte_range().start..call.span().byte_range().end;
            self.add(MutationKind::DroppedCall, place, "");
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_stmt(&mut self, statement: &'ast Stmt) {
        if let Stmt::Expr(Expr::Call(_) | Expr::MethodCall(_) | Expr::Try(_), Some(_)) = statement {
            self.add(MutationKind::DroppedCall, statement.span().byte_range(), "");
        }
        visit::visit_stmt(self, statement);
    }
}

fn other_mark(mark: char) -> Option<char> {
    mark.is_ascii_punctuation().then_some(if mark == '_' { '-' } else { '_' })
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "#[tool(pure)]
fn é(#[default(3)] n: [u8; 2]) -> bool {
    check(n)?;
    !name.trim().ends_with('-') && (0..=9).len() < 1.5
}
#[cfg(test)]
mod tests { const N: u8 = 1 + 1; }
";

    #[test]
    fn each_kind_changes_one_line_of_served_code() {
        let mut sources = Tree::default();
        sources.write("tools/p/src/main.rs", FILE);
        let found = all_in(&sources, "tools/p");
        let planted = |kind| -> Vec<&str> {
            found.iter().filter(|each| each.kind == kind).map(|each| &*each.planted).collect()
        };
        assert_eq!(
            planted(MutationKind::DroppedCall),
            ["", "!name.ends_with('-') && (0..=9).len() < 1.5"]
        );
        assert_eq!(
            planted(MutationKind::Operator),
            [
                "name.trim().ends_with('-') && (0..=9).len() < 1.5",
                "!name.trim().ends_with('-') || (0..=9).len() < 1.5"
            ]
        );
        assert_eq!(
            planted(MutationKind::Bound),
            [
                "!name.trim().ends_with('-') && (0..9).len() < 1.5",
                "!name.trim().ends_with('-') && (0..=9).len() <= 1.5"
            ]
        );
        assert_eq!(planted(MutationKind::Constant).len(), 4);

        let dropped = found[0].applied_to(&sources);
        assert_eq!(
            dropped.text("tools/p/src/main.rs").unwrap(),
            FILE.replace("    check(n)?;\n", "")
        );
    }
}
