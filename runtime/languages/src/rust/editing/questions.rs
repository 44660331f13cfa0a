//! Chooses which parts of the suspect lines to ask a model about, and in what order.

use std::ops::Range;

use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use syn::{Expr, Lit};
use toolmend_core::tree::Tree;

use crate::editing::{Question, SuspectLine};

const MAX_LINES: usize = 40;

/// A longer string is a message or a table's row, and not a constant to guess at.
const MAX_LITERAL_BYTES: usize = 12;

/// A small model gives other answers when asked again, each less likely to be the right one.
const ROUNDS: u8 = 4;
const LATER_ROUND: f64 = 0.55;

/// An expression takes longer to write than an operator, and is more often miswritten.
const EXPRESSION: f64 = 0.5;

/// The most promising first.
pub fn about<'a>(sources: &Tree, suspects: &'a [SuspectLine]) -> Vec<Question<'a>> {
    let mut weighed = Vec::new();
    for line in suspects.iter().take(MAX_LINES) {
        let mut parts = Parts { line: &line.span, tokens: Vec::new(), expression: None };
        let file = syn::parse_file(sources.text(&line.path).unwrap_or_default());
        file.iter().for_each(|file| parts.visit_file(file));

        let share = 1.0 / (parts.tokens.len() as f64).powf(0.25);
        let whole = parts.expression.unwrap_or(line.span.clone());
        let whole = (!parts.tokens.contains(&whole)).then_some((whole, EXPRESSION));
        for (span, weight) in parts.tokens.into_iter().map(|span| (span, share)).chain(whole) {
            weighed.extend((0..ROUNDS).map(|round| {
                let promise = line.score * weight * LATER_ROUND.powi(round.into());
                (promise, Question { line, span: span.clone(), round })
            }));
        }
    }
    weighed.sort_by(|a, b| b.0.total_cmp(&a.0));
    weighed.into_iter().map(|(_, question)| question).collect()
}

/// A line's operators and constants, and its longest expression.
struct Parts<'a> {
    line: &'a Range<usize>,
    tokens: Vec<Range<usize>>,
    expression: Option<Range<usize>>,
}

impl Parts<'_> {
    fn on_line(&self, node: &impl Spanned) -> Option<Range<usize>> {
        let span = node.span().byte_range();
        (self.line.start <= span.start && span.end <= self.line.end).then_some(span)
    }
}

impl<'ast> Visit<'ast> for Parts<'_> {
    fn visit_expr(&mut self, expression: &'ast Expr) {
        let longest = self.expression.as_ref().map_or(0, Range::len);
        if let Some(span) = self.on_line(expression).filter(|span| span.len() > longest) {
            self.expression = Some(span);
        }
        visit::visit_expr(self, expression);
    }

    fn visit_bin_op(&mut self, operator: &'ast syn::BinOp) {
        self.tokens.extend(self.on_line(operator));
    }

    fn visit_range_limits(&mut self, limits: &'ast syn::RangeLimits) {
        self.tokens.extend(self.on_line(limits));
    }

    fn visit_lit(&mut self, literal: &'ast Lit) {
        self.tokens.extend(self.on_line(literal).filter(|span| span.len() <= MAX_LITERAL_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_parts_of_the_most_suspect_line_come_first_and_are_asked_again() {
        let text = "fn é() {\n    let a = f(0..n) + 1;\n    g(a);\n}";
        let mut sources = Tree::default();
        sources.write("f.rs", text);
        let suspect = |line: &str, score| {
            let start = text.find(line).unwrap();
            let span = start..start + line.len();
            SuspectLine { path: "f.rs".into(), number: 0, span, text: line.into(), score }
        };
        let suspects = [suspect("let a = f(0..n) + 1;", 1.0), suspect("g(a);", 0.8)];
        let questions = about(&sources, &suspects);
        let asked: Vec<_> = questions.iter().map(|each| (each.pieces()[1], each.round)).collect();
        assert_eq!(
            asked[..7],
            [("0", 0), ("..", 0), ("+", 0), ("1", 0), ("f(0..n) + 1", 0), ("g(a)", 0), ("0", 1)]
        );
        assert_eq!(questions[2].pieces(), ["let a = f(0..n) ", "+", " 1;"]);
    }
}
