//! Python, JavaScript and TypeScript as tree-sitter sees them.
//!
//! [`read`] turns a file into [`node::Node`]s, which have one spelling for code that does the
//! same, and the same kinds for what the languages share. A piece's text is such a node.

mod constructs;
mod files;
mod javascript;
mod literals;
mod locals;
mod node;
mod outline;
mod python;
mod read;
mod swallowing;
mod tampering;
mod test_code;
mod tuning;
mod values;

use toolmend_core::tree::Tree;

use self::node::Node;
use crate::syntax::{Notable, Outline, Retuning, Syntax};

pub fn python() -> Option<&'static dyn Syntax> {
    Some(&Dialect::Python)
}

pub fn javascript() -> Option<&'static dyn Syntax> {
    Some(&Dialect::JavaScript)
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Dialect {
    Python,
    /// With TypeScript.
    JavaScript,
}

impl Syntax for Dialect {
    fn outline(&self, tree: &Tree, folder: &str) -> Outline {
        outline::of(*self, tree, folder, |_| true)
    }

    fn outline_of_changed(&self, tree: &Tree, folder: &str, changed: &[String]) -> Outline {
        outline::of(*self, tree, folder, |path| changed.iter().any(|other| other == path))
    }

    fn notable(&self, text: &str) -> Notable {
        let Some(code) = Node::from_text(text) else { return Notable::default() };
        let mut constructs = constructs::in_code(*self, &code);
        constructs.extend(swallowing::in_code(*self, &code));
        let (literals, comparisons) = (literals::in_code(&code), literals::comparisons(&code));
        Notable { constructs, literals, comparisons, choices: literals::choices(&code) }
    }

    fn has_word(&self, tree: &Tree, folder: &str, word: &str) -> bool {
        let quoted = ['"', '\''].map(|quote| format!("{quote}{word}{quote}"));
        let mut served = files::code(*self, tree, folder).filter(|file| !file.is_test);
        served.any(|file| quoted.iter().any(|word| file.text().contains(word)))
    }

    fn retuning(&self, base: &Tree, fix: &Tree) -> Option<Retuning> {
        tuning::between(*self, base, fix)
    }
}
