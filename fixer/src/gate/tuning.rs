//! Catches a number that was tuned until the reported call passed. If the next number passes
//! too, nothing shows which of them is right.

use std::ops::Range;

use anyhow::Result;
use proc_macro2::{TokenStream, TokenTree};
use toolmend_runtime::build::{Loaded, Silent, TestResult};
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Release;
use toolmend_runtime::tree::Tree;

use super::test_results::BASELINE_DEADLINE;
use super::{Gate, Pair, Runner, unless_unbuildable};
use crate::pack_files::cases_of;

/// A change to Rust code that replaces one whole number and nothing else.
#[derive(Debug, PartialEq)]
struct Retuning {
    path: String,
    span: Range<usize>,
    before: u64,
    after: u64,
}

impl Gate<'_> {
    /// The hold, if there is one.
    pub(super) async fn check_tuning(
        &self,
        base: &Tree,
        new: &Loaded,
        pairs: &[Pair],
    ) -> Result<Option<String>> {
        let report =
            self.claim.case.as_ref().filter(|case| self.claim.binding && case.states_answer());
        let (Some(report), [Pair { new: Some(fixed), .. }], Some(change)) =
            (report, pairs, Retuning::between(base, &new.tree))
        else {
            return Ok(None);
        };
        let Retuning { path, span, before, after } = change;
        // A number that the reporter asked for is no guess.
        if self
            .claim
            .words
            .split(|c: char| !c.is_ascii_digit())
            .any(|said| said.parse() == Ok(after))
        {
            return Ok(None);
        }
        let neighbours = [after.checked_sub(1), after.checked_add(1)];
        for other in neighbours.into_iter().flatten().filter(|other| *other != before) {
            let mut text = new.tree.text(&path).unwrap_or_default().to_owned();
            text.replace_range(span.clone(), &other.to_string());
            let mut rival = new.clone();
            rival.tree.write(&path, text);
            if self.does_as_well(&rival, (new, fixed), report).await? {
                return Ok(Some(format!(
                    "it only changes {before} to {after} in {path}, and every case and test \
                     passes with {other} as well"
                )));
            }
        }
        Ok(None)
    }

    async fn does_as_well(
        &self,
        rival: &Loaded,
        (fix, fixed): (&Loaded, &Release),
        report: &Case,
    ) -> Result<bool> {
        let (workshop, pack) = (self.workshop, &fixed.pack);
        let built = unless_unbuildable(workshop.release(rival, pack, &Silent).await)?;
        let (Ok(release), Some(package)) = (built, fix.layout.pack(pack)) else { return Ok(false) };
        let sources = workshop.place(rival)?;
        let mut ours = Runner::new(self.toolbox, Some(fixed.clone()), &sources);
        let mut theirs = Runner::new(self.toolbox, Some(release), &sources);
        for case in [report.clone()].into_iter().chain(cases_of(&fix.tree, pack)) {
            if !case.accepts(&theirs.call(&case).await?) && case.accepts(&ours.call(&case).await?) {
                return Ok(false);
            }
        }
        let passed = async |sources: &Loaded| {
            let run = workshop.test(sources, package, BASELINE_DEADLINE).await;
            let suites = unless_unbuildable(run)?.unwrap_or_default().suites;
            let results = suites.into_values().flat_map(|suite| suite.tests.into_values());
            anyhow::Ok(results.filter(|result| *result == TestResult::Passed).count())
        };
        Ok(passed(rival).await? >= passed(fix).await?)
    }
}

impl Retuning {
    fn between(base: &Tree, fix: &Tree) -> Option<Self> {
        let mut paths = base.changed_paths(fix);
        paths.retain(|path| path.ends_with(".rs"));
        let [path] = <[String; 1]>::try_from(paths).ok()?;
        let tokens = |tree: &Tree| Some(flatten(tree.text(&path)?.parse().ok()?));
        let (old, new) = (tokens(base)?, tokens(fix)?);
        let differing: Vec<_> = old.iter().zip(&new).filter(|(old, new)| old.0 != new.0).collect();
        let [(before, after)] = differing[..] else { return None };
        let number = |token: &str| token.replace('_', "").parse().ok();
        let (span, before, after) = (after.1.clone(), number(&before.0)?, number(&after.0)?);
        (old.len() == new.len()).then_some(Self { path, span, before, after })
    }
}

/// Each token's text and place.
fn flatten(tokens: TokenStream) -> Vec<(String, Range<usize>)> {
    let leaves = |token| match token {
        TokenTree::Group(group) => flatten(group.stream()),
        leaf => vec![(leaf.to_string(), leaf.span().byte_range())],
    };
    tokens.into_iter().flat_map(leaves).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_lone_whole_number_is_a_retuning() {
        let tree = |text: &str| {
            let mut tree = Tree::default();
            tree.write("f.rs", text);
            tree
        };
        let to = |text| Retuning::between(&tree("fn f() { g(n < 2) }"), &tree(text));
        let found = Retuning { path: "f.rs".into(), span: 16..21, before: 2, after: 1000 };
        assert_eq!(to("fn f() {  g(n < 1_000) } // why"), Some(found));
        for other in ["fn f() { g(n > 2) }", "fn f() { g(n > 3) }", "fn f() { g(n < 3); }"] {
            assert_eq!(to(other), None, "{other}");
        }
    }
}
