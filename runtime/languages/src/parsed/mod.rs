//! Python, JavaScript and TypeScript as tree-sitter sees them.

use crate::syntax::Syntax;

pub fn python() -> Option<&'static dyn Syntax> {
    None
}

pub fn javascript() -> Option<&'static dyn Syntax> {
    None
}
