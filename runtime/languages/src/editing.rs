//! Edits that the host makes to code itself: for models that cannot call tools, and for the drill.

use std::collections::BTreeSet;
use std::ops::Range;

use serde::Serialize;
use toolmend_core::case::Case;
use toolmend_core::reply::Reply;
use toolmend_core::tree::Tree;

/// In its temporary folder, an instrumented pack adds a line to this for each spot that it reaches.
pub const PROBE_FILE: &str = "probes";

/// `folder` is a pack's.
pub trait Editing: Sync {
    fn prompts(&self) -> Prompts;

    /// The function named `tool` and those that it reaches in its pack, nearest first.
    fn functions_behind(&self, tree: &Tree, folder: &str, tool: &str) -> Vec<Function>;

    /// Puts the functions of a model's reply in their places, and returns their names.
    fn splice(
        &self,
        tree: &mut Tree,
        shown: &[Function],
        reply: &str,
    ) -> Result<Vec<String>, String>;

    fn parses(&self, text: &str) -> bool;

    /// The sources with a probe at each spot.
    fn instrument(&self, sources: &Tree, folder: &str) -> (Tree, Vec<Spot>);

    /// The most suspect first.
    fn rank(&self, spectrum: &Spectrum, report: &Case, reply: &Reply) -> Vec<SuspectLine>;

    /// The most promising first.
    fn questions<'a>(&self, sources: &Tree, suspects: &'a [SuspectLine]) -> Vec<Question<'a>>;

    /// Every small fault that could be planted in served code.
    fn mutations(&self, sources: &Tree, folder: &str) -> Vec<Mutation>;

    fn remove_tests(&self, tree: &mut Tree, folder: &str, names: &[&str]);
}

pub struct Prompts {
    pub function_system: &'static str,
    pub function_task: &'static str,
    pub line_system: &'static str,
    pub line_examples: &'static str,
}

/// About a thousand tokens, which a 4K context holds together with the reply.
const MAX_SHOWN_BYTES: usize = 4000;

/// A function, method, constant or struct, and where it stands in its file.
#[derive(Clone)]
pub struct Function {
    pub name: String,
    pub path: String,
    /// From its visibility to its end: attributes and doc comments lie before this.
    pub span: Range<usize>,
    /// A function's block, with the names of its parameters.
    pub body: Option<(Range<usize>, Vec<String>)>,
    /// Its text with no attribute that would distract a small model.
    pub plain: String,
    /// The names in it. A method call or field keeps its dot.
    pub mentions: BTreeSet<String>,
    /// For a method, its type.
    pub owner: Option<String>,
}

pub fn fit_a_prompt(functions: &[Function]) -> bool {
    functions.iter().map(|function| function.plain.len()).sum::<usize>() <= MAX_SHOWN_BYTES
}

/// The tool, which comes first, and then as many of the rest as fit, by their most suspect line.
pub fn most_suspect(mut functions: Vec<Function>, suspects: &[SuspectLine]) -> Vec<Function> {
    let mut shown = vec![functions.remove(0)];
    functions.sort_by_key(|function| {
        let is_inside = |line: &SuspectLine| {
            line.path == function.path && function.span.contains(&line.span.start)
        };
        suspects.iter().position(is_inside).unwrap_or(usize::MAX)
    });
    for function in functions {
        shown.push(function);
        if !fit_a_prompt(&shown) {
            shown.pop();
        }
    }
    shown
}

/// A statement, a match arm, or the way past an `if` with no `else`. Its number is its index.
pub struct Spot {
    pub path: String,
    pub span: Range<usize>,
    pub parent: Option<usize>,
}

/// A line that may hold the fault.
#[derive(Debug, Clone)]
pub struct SuspectLine {
    pub path: String,
    pub number: usize,
    /// The line in its file, without its indentation.
    pub span: Range<usize>,
    pub text: String,
    pub score: f64,
}

/// The spots that the failing call reached, and those that each passing case did.
pub struct Spectrum<'a> {
    pub sources: &'a Tree,
    pub folder: &'a str,
    pub spots: Vec<Spot>,
    pub failing: Vec<usize>,
    pub passing: Vec<Vec<usize>>,
}

/// One part of a suspect line, for a model to write anew.
pub struct Question<'a> {
    pub line: &'a SuspectLine,
    /// What is to be replaced, in the line's file.
    pub span: Range<usize>,
    pub round: u8,
}

impl Question<'_> {
    /// The line before the part, the part, and the line after it.
    pub fn pieces(&self) -> [&str; 3] {
        let (text, offset) = (&self.line.text, self.line.span.start);
        let (start, end) = (self.span.start - offset, self.span.end - offset);
        [&text[..start], &text[start..end], &text[end..]]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum MutationKind {
    Operator,
    Bound,
    Constant,
    DroppedCall,
}

impl MutationKind {
    pub const ALL: [Self; 4] = [Self::Operator, Self::Bound, Self::Constant, Self::DroppedCall];
}

/// A fault that changes one line.
#[derive(Debug, Clone, Serialize)]
pub struct Mutation {
    pub kind: MutationKind,
    pub path: String,
    pub line: usize,
    /// The line before and after, trimmed. `planted` is empty where the whole line is dropped.
    pub original: String,
    pub planted: String,
    #[serde(skip)]
    pub edit: (Range<usize>, String),
}

impl Mutation {
    pub fn applied_to(&self, sources: &Tree) -> Tree {
        let mut text = sources.text(&self.path).unwrap_or_default().to_owned();
        text.replace_range(self.edit.0.clone(), &self.edit.1);
        let mut tree = sources.clone();
        tree.write(&self.path, text);
        tree
    }
}
