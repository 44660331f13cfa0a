//! Code as its parser sees it, for the fingerprint of a change and for the holds.

use std::collections::BTreeSet;
use std::ops::Range;

use toolmend_core::tree::Tree;

pub trait Syntax: Sync {
    /// The code of one pack, or of `library`.
    fn outline(&self, tree: &Tree, folder: &str) -> Outline;

    /// The same, but it may leave out pieces that cannot depend on the `changed` paths.
    fn outline_of_changed(&self, tree: &Tree, folder: &str, _changed: &[String]) -> Outline {
        self.outline(tree, folder)
    }

    /// What stands out in a piece's text.
    fn notable(&self, text: &str) -> Notable;

    /// Whether a pack's served code is known to have this word as a string, as it has its options.
    fn has_word(&self, _tree: &Tree, _folder: &str, _word: &str) -> bool {
        false
    }

    fn retuning(&self, base: &Tree, fix: &Tree) -> Option<Retuning>;
}

#[derive(Default)]
pub struct Outline {
    pub pieces: Vec<Piece>,
    /// The files that the pieces are from. The gate compares the others as text.
    pub files: BTreeSet<String>,
    /// Folders whose other files serve only tests.
    pub test_folders: Vec<String>,
}

/// One item of code, one case, or one whole file that is neither.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Piece {
    pub path: String,
    /// Its tokens, without comments or layout and with locals numbered.
    pub text: String,
    pub name: String,
    pub form: Form,
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Code,
    Import,
    Unparsable,
    Case,
    /// A file that no parser here reads. Its text is a hash.
    Whole,
    /// Something that could change how other tests run or are counted. Its name says what.
    Tampering,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    Served,
    Test,
    /// It decides what tests prove, and is built into packs too. The rules for both apply.
    Harness,
}

#[derive(Default)]
pub struct Notable {
    /// What could make served code differ from tested code, or escape the language's checks.
    pub constructs: Vec<String>,
    pub literals: Vec<String>,
    pub comparisons: Vec<Comparison>,
    pub choices: Vec<Choices>,
}

/// Strings that stand side by side as alternatives.
#[derive(Debug, PartialEq)]
pub struct Choices {
    pub values: Vec<String>,
    /// A list, a map, a `match` or a `switch`, as opposed to a chain of conditions.
    pub is_table: bool,
}

/// A constant that code singles out, as in `if n == 7: return 14`.
#[derive(Debug, PartialEq)]
pub struct Comparison {
    pub value: String,
    /// The literals of the branch that depends on it.
    pub gives: Vec<String>,
    /// Whether that branch raises an error.
    pub raises: bool,
}

/// A change that replaces one whole number and nothing else.
#[derive(Debug, PartialEq)]
pub struct Retuning {
    pub path: String,
    pub span: Range<usize>,
    pub before: u64,
    pub after: u64,
}
