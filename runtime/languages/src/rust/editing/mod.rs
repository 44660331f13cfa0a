//! Direct mode's and the drill's edits to Rust code.

mod functions;
mod mutation;
mod probes;
mod questions;
mod ranking;
mod splice;
mod witnesses;

use toolmend_core::case::Case;
use toolmend_core::reply::Reply;
use toolmend_core::text::fenced_blocks;
use toolmend_core::tree::Tree;

use super::spans::parsing;
use crate::editing::{Editing, Function, Mutation, Prompts, Question, Spectrum, Spot, SuspectLine};

pub struct RustEditing;

impl Editing for RustEditing {
    fn prompts(&self) -> Prompts {
        Prompts {
            function_system: include_str!("../prompts/direct_system.md"),
            function_task: include_str!("../prompts/direct.md"),
            line_system: include_str!("../prompts/line_system.md"),
            line_examples: include_str!("../prompts/line_examples.md"),
        }
    }

    fn functions_behind(&self, tree: &Tree, folder: &str, tool: &str) -> Vec<Function> {
        parsing(|| functions::behind(tree, folder, tool))
    }

    fn splice(
        &self,
        tree: &mut Tree,
        shown: &[Function],
        reply: &str,
    ) -> Result<Vec<String>, String> {
        parsing(|| splice::apply(tree, shown, &fenced_blocks(reply, &["rust", "rs", ""])))
    }

    fn parses(&self, text: &str) -> bool {
        parsing(|| syn::parse_file(text).is_ok())
    }

    fn instrument(&self, sources: &Tree, folder: &str) -> (Tree, Vec<Spot>) {
        parsing(|| probes::instrument(sources, folder))
    }

    fn rank(&self, spectrum: &Spectrum, report: &Case, reply: &Reply) -> Vec<SuspectLine> {
        parsing(|| spectrum.rank(report, reply))
    }

    fn questions<'a>(&self, sources: &Tree, suspects: &'a [SuspectLine]) -> Vec<Question<'a>> {
        parsing(|| questions::about(sources, suspects))
    }

    fn mutations(&self, sources: &Tree, folder: &str) -> Vec<Mutation> {
        parsing(|| mutation::all_in(sources, folder))
    }

    fn remove_tests(&self, tree: &mut Tree, folder: &str, names: &[&str]) {
        parsing(|| witnesses::remove(tree, folder, names));
    }
}
