//! Rust code as syn sees it.

mod canonical;
mod notable;
mod outline;
mod tuning;

use toolmend_core::tree::Tree;

pub use self::outline::{is_test_item, served_files};
use super::spans::parsing;
use crate::syntax::{Notable, Outline, Retuning, Syntax};

pub struct RustSyntax;

impl Syntax for RustSyntax {
    fn outline(&self, tree: &Tree, folder: &str) -> Outline {
        parsing(|| outline::of(tree, folder))
    }

    fn notable(&self, text: &str) -> Notable {
        parsing(|| notable::in_code(text))
    }

    fn retuning(&self, base: &Tree, fix: &Tree) -> Option<Retuning> {
        parsing(|| tuning::between(base, fix))
    }
}
