//! Makes a planted fault look like a real one: no case or test has noticed it.

use std::ops::Range;
use std::time::Duration;

use anyhow::{Context, Result};
use syn::spanned::Spanned;
use syn::visit::{self, Visit};
use toolmend_fixer::{Runner, is_case_file};
use toolmend_runtime::Toolbox;
use toolmend_runtime::build::{Loaded, TestResult, Workshop};
use toolmend_runtime::case::Case;
use toolmend_runtime::release::Release;
use toolmend_runtime::tree::Tree;

use crate::mutation::Mutation;

const TEST_DEADLINE: Duration = Duration::from_secs(60);

/// Whether some file, such as a page of docs or a twin function, still holds the original line.
pub fn is_revealed(faulty: &Tree, mutation: &Mutation) -> bool {
    let mut texts = faulty.files.keys().filter_map(|path| faulty.text(path));
    texts.any(|text| text.contains(&mutation.original))
}

/// The sources without the cases and tests that fail. `None` if the tests hang or abort.
pub async fn without_witnesses(
    toolbox: &Toolbox,
    workshop: &Workshop,
    mut loaded: Loaded,
    faulty: Release,
) -> Result<Option<Tree>> {
    let package = loaded.layout.pack(&faulty.pack).context("the pack is gone")?.clone();
    let paths: Vec<_> = loaded.tree.under(&package.folder).map(|(path, _)| path.clone()).collect();

    let mut runner = Runner::new(toolbox, Some(faulty), &workshop.place(&loaded)?);
    for path in paths.iter().filter(|path| is_case_file(&package.folder, path)) {
        let mut kept = String::new();
        for line in loaded.tree.text(path).unwrap_or_default().lines() {
            match serde_json::from_str::<Case>(line) {
                Ok(case) if !case.accepts(&runner.call(&case).await?) => {}
                _ => kept += &format!("{line}\n"),
            }
        }
        loaded.tree.write(path, kept);
    }

    let run = workshop.test(&loaded, &package, TEST_DEADLINE).await?;
    if run.suites.values().any(|suite| !suite.finished) {
        return Ok(None);
    }
    let results = run.suites.values().flat_map(|suite| &suite.tests);
    let failed = results.filter(|(_, result)| **result == TestResult::Failed);
    let failed: Vec<&str> = failed.filter_map(|(name, _)| name.rsplit("::").next()).collect();
    for path in paths.iter().filter(|path| path.ends_with(".rs")) {
        if let Some(text) = loaded.tree.text(path) {
            let rest = without_tests(text, &failed);
            loaded.tree.write(path, rest);
        }
    }
    Ok(Some(loaded.tree))
}

fn without_tests(text: &str, names: &[&str]) -> String {
    struct Finder<'a>(&'a [&'a str], Vec<Range<usize>>);

    impl<'ast> Visit<'ast> for Finder<'_> {
        fn visit_item(&mut self, item: &'ast syn::Item) {
            match item {
                syn::Item::Fn(test) if toolmend_fixer::is_test_item(item) => {
                    let is_named = self.0.iter().any(|name| test.sig.ident == name);
                    self.1.extend(is_named.then(|| item.span().byte_range()));
                }
                _ => visit::visit_item(self, item),
            }
        }
    }

    let mut finder = Finder(names, Vec::new());
    syn::parse_file(text).iter().for_each(|file| finder.visit_file(file));
    let mut rest = text.to_owned();
    for test in finder.1.into_iter().rev() {
        rest.replace_range(rest[..test.start].trim_end().len()..test.end, "");
    }
    rest
}

#[cfg(test)]
mod tests {
    use super::without_tests;

    #[test]
    fn a_named_test_goes_with_its_attributes_and_a_namesake_stays() {
        let kept = "fn sums() {}\nmod tests {\n    #[test]\n    fn other() {}";
        let text = format!("{kept}\n\n    /// 1 + 1\n    #[test]\n    fn sums() {{}}\n}}\n");
        assert_eq!(without_tests(&text, &["sums"]), format!("{kept}\n}}\n"));
    }
}
