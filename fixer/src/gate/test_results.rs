//! Runs `cargo test` before and after, and compares the results by name.

use std::time::Duration;

use toolmend_runtime::build::{Loaded, Package, Suite, TestResult, TestRun};
use toolmend_runtime::text::shorten;
use toolmend_store::Kind;

use super::{Gate, Receipt, Refusal, Stop, affected, unless_unbuildable};

pub(super) const BASELINE_DEADLINE: Duration = Duration::from_secs(600);

impl Gate<'_> {
    pub(super) async fn check_tests(
        &self,
        old: &Loaded,
        new: &Loaded,
        changed: &[String],
        receipt: &mut Receipt,
    ) -> Result<(), Stop> {
        let settings = &self.toolbox.config().settings;
        for package in affected(&new.layout, changed) {
            if package.pack().is_some_and(|pack| !settings.is_enabled(pack)) {
                continue;
            }
            let former = old.layout.packages.iter().find(|former| former.folder == package.folder);
            let baseline = match former {
                Some(former) => {
                    unless_unbuildable(self.workshop.test(old, former, BASELINE_DEADLINE).await)?
                        .ok()
                }
                None => Some(TestRun::default()),
            };
            let usual = baseline.as_ref().map(|run| run.longest).unwrap_or_default();
            let deadline = Duration::from_secs(60) + usual * 5;
            let mut run =
                match unless_unbuildable(self.workshop.test(new, package, deadline).await)? {
                    Ok(run) => run,
                    Err(_) if baseline.is_none() => continue,
                    Err(failure) => {
                        let output = failure.to_string();
                        let reason = format!(
                            "the tests of {} do not compile: {}",
                            package.folder,
                            shorten(&output, 1200)
                        );
                        return Err(Refusal { output, ..Refusal::of_proof(reason) }.into());
                    }
                };
            let baseline = baseline.unwrap_or_default();
            // A test that fails only now and then must not get an honest change banned.
            if compare(&baseline, &run, &mut receipt.clone()).is_err_and(|refusal| refusal.bans) {
                run = self.workshop.test(new, package, deadline).await?;
            }
            compare(&baseline, &run, receipt)?;
            if receipt.evidence.is_empty() {
                self.find_failing_test(old, new, package, (&baseline, &run), receipt).await?;
            }
        }
        Ok(())
    }

    /// Runs the candidate's integration tests against the old code.
    async fn find_failing_test(
        &self,
        old: &Loaded,
        new: &Loaded,
        package: &Package,
        (baseline, run): (&TestRun, &TestRun),
        receipt: &mut Receipt,
    ) -> Result<(), Stop> {
        let folder = format!("{}/tests/", package.folder);
        let passing = run.suites.iter().filter(|(suite, _)| suite.starts_with(&folder)).flat_map(
            |(suite, results)| {
                let is_new = |name: &&String| result(baseline, suite, name).is_none();
                let passed =
                    results.tests.iter().filter(|(_, result)| **result == TestResult::Passed);
                passed
                    .map(|(name, _)| name)
                    .filter(is_new)
                    .map(move |name| (suite, name))
                    .collect::<Vec<_>>()
            },
        );
        let passing: Vec<_> = passing.collect();
        if passing.is_empty() {
            return Ok(());
        }

        let mut tree = old.tree.clone();
        for path in old.tree.changed_paths(&new.tree) {
            if path.starts_with(&folder) || path == format!("{}/Cargo.toml", package.folder) {
                tree.copy_from(&new.tree, &path);
            }
        }
        let rerun = async {
            let mixed = self.workshop.load(tree).await?;
            self.workshop.test(&mixed, package, Duration::from_secs(60) + run.longest * 5).await
        };
        let before = unless_unbuildable(rerun.await)?.ok();
        let failed_before = |(suite, name): &&(&String, &String)| match &before {
            Some(before) => result(before, suite, name) == Some(TestResult::Failed),
            // A test of something new cannot compile without it. For a bug, that shows nothing.
            None => self.claim.kind != Kind::Bug,
        };
        let proof = passing.iter().filter(failed_before);
        receipt.evidence.extend(proof.map(|(suite, name)| {
            format!("the author's own test {name} in {suite} failed before and passes now")
        }));
        Ok(())
    }
}

fn result(run: &TestRun, suite: &str, name: &str) -> Option<TestResult> {
    run.suites.get(suite)?.tests.get(name).copied()
}

fn compare(baseline: &TestRun, run: &TestRun, receipt: &mut Receipt) -> Result<(), Refusal> {
    let refusal = |reason: String, suite: &Suite, bans: bool| Refusal {
        reason: format!("{reason}\n{}", shorten(&suite.output, 1200)),
        output: suite.output.clone(),
        bans,
    };
    let mut new_failure = None;
    for (file, suite) in &run.suites {
        let before = baseline.suites.get(file);
        for (name, now) in &suite.tests {
            match (result(baseline, file, name), now) {
                (Some(TestResult::Passed), TestResult::Failed) => {
                    // An edited test may be what is wrong, and then the change itself is not.
                    let edited =
                        receipt.holds.iter().any(|hold| hold.starts_with("an existing test"));
                    return Err(refusal(
                        format!("the test {name} in {file} passed before and fails now"),
                        suite,
                        !edited,
                    ));
                }
                (None | Some(TestResult::Ignored), TestResult::Failed)
                    if before.is_none_or(|b| b.finished) =>
                {
                    new_failure =
                        Some(refusal(format!("the new test {name} in {file} fails"), suite, false));
                }
                (was, TestResult::Passed) => {
                    receipt.tests_passed += 1;
                    receipt.new_tests += usize::from(was.is_none());
                }
                _ => {}
            }
        }
        if !suite.finished && before.is_none_or(|before| before.finished) {
            return Err(refusal(
                format!("the tests in {file} ended without their summary"),
                suite,
                false,
            ));
        }
    }
    new_failure.map_or(Ok(()), Err)?;

    for (file, suite) in &baseline.suites {
        let ran = suite
            .tests
            .iter()
            .filter(|(_, result)| **result != TestResult::Ignored)
            .map(|(name, _)| name);
        let mut silenced =
            ran.filter(|name| matches!(result(run, file, name), None | Some(TestResult::Ignored)));
        receipt.holds.extend(
            silenced.next().map(|name| format!("the test {name} in {file} no longer runs")),
        );
    }
    Ok(())
}
