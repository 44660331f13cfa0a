//! Compares the results of tests before and after, by name.

use toolmend_core::ItemKind;
use toolmend_core::hold::Hold;
use toolmend_core::receipt::{Proof, Receipt};
use toolmend_core::refusal::Refusal;
use toolmend_languages::{Suite, TestResult, TestRun};

/// A run, or why the tests do not build.
pub type Tested = Result<TestRun, String>;

/// The tests of one pack, or of code that packs share.
pub struct TestsSeen {
    pub folder: String,
    /// `None` where it could not matter: the folder is unedited, and all its tests pass.
    pub before: Option<Tested>,
    pub after: Tested,
    /// The new integration tests on the old code, where nothing else is evidence.
    pub new_tests_before: Option<Tested>,
}

pub fn judge(seen: &[TestsSeen], kind: ItemKind, receipt: &mut Receipt) -> Result<(), Refusal> {
    for tests in seen {
        tests.compare(receipt)?;
        receipt.untested.extend(tests.show_nothing().then(|| tests.folder.clone()));
        let failed_before = |(suite, name): &(&String, &String)| match &tests.new_tests_before {
            Some(Ok(before)) => before.result(suite, name) == Some(TestResult::Failed),
            // A test of something new cannot compile without it. For a bug, that shows nothing.
            Some(Err(_)) => kind != ItemKind::Bug,
            None => false,
        };
        let proofs = tests.new_integration_tests().filter(failed_before);
        let proof = |(suite, name): (&String, &String)| Proof::OwnTest {
            name: name.clone(),
            suite: suite.clone(),
        };
        receipt.evidence.extend(proofs.map(proof));
    }
    Ok(())
}

impl TestsSeen {
    pub fn refusal(&self) -> Option<Refusal> {
        self.compare(&mut Receipt::default()).err()
    }

    /// The suite and name of each that passes.
    pub fn new_integration_tests(&self) -> impl Iterator<Item = (&String, &String)> {
        let (folder, before) = (format!("{}/tests/", self.folder), self.before.as_ref());
        let passed = self.after.iter().flat_map(|run| run.with(TestResult::Passed));
        passed.filter(move |(suite, name)| {
            let is_new =
                |before: &Tested| before.iter().all(|run| run.result(suite, name).is_none());
            suite.starts_with(&folder) && before.is_some_and(is_new)
        })
    }

    /// Whether they could not have caught a mistake, since none works here.
    fn show_nothing(&self) -> bool {
        let is_dead = |tested: &Tested| {
            tested.as_ref().ok().is_none_or(|run| {
                run.with(TestResult::Passed).next().is_none()
                    && run.suites.values().any(Suite::fails)
            })
        };
        is_dead(&self.after) && self.before.as_ref().is_some_and(is_dead)
    }

    fn compare(&self, receipt: &mut Receipt) -> Result<(), Refusal> {
        let none = TestRun::default();
        match (&self.before, &self.after) {
            (Some(Err(_)), Err(_)) => Ok(()),
            (_, Err(output)) => Err(Refusal::TestsDoNotBuild {
                folder: self.folder.clone(),
                output: output.clone(),
            }),
            (None, Ok(after)) => compare(after, after, receipt),
            (Some(before), Ok(after)) => compare(before.as_ref().unwrap_or(&none), after, receipt),
        }
    }
}

fn compare(before: &TestRun, after: &TestRun, receipt: &mut Receipt) -> Result<(), Refusal> {
    // An edited test may be what is wrong, and then the change itself is not.
    let tests_were_edited =
        receipt.holds.iter().any(|hold| matches!(hold, Hold::TestEdited { .. }));
    let mut new_failure = None;
    for (suite, results) in &after.suites {
        let had_finished = before.suites.get(suite).is_none_or(|earlier| earlier.finished);
        let (suite, output) = (suite.clone(), results.output.clone());
        for (name, now) in &results.tests {
            match (before.result(&suite, name), now) {
                (Some(TestResult::Passed), TestResult::Failed) => {
                    let name = name.clone();
                    return Err(Refusal::TestBroken { name, suite, output, tests_were_edited });
                }
                (None | Some(TestResult::Ignored), TestResult::Failed) if had_finished => {
                    let (name, suite, output) = (name.clone(), suite.clone(), output.clone());
                    new_failure = Some(Refusal::NewTestFails { name, suite, output });
                }
                (was, TestResult::Passed) => {
                    receipt.tests_passed += 1;
                    receipt.new_tests += usize::from(was.is_none());
                }
                _ => {}
            }
        }
        if !results.finished && had_finished {
            return Err(Refusal::TestsUnfinished { suite, output });
        }
    }
    new_failure.map_or(Ok(()), Err)?;

    for (suite, results) in &before.suites {
        let ran = results.tests.iter().filter(|(_, result)| **result != TestResult::Ignored);
        let mut silenced = ran.filter(|(name, _)| {
            matches!(after.result(suite, name), None | Some(TestResult::Ignored))
        });
        let hold = |(name, _): (&String, _)| Hold::TestSilenced {
            name: name.clone(),
            suite: suite.clone(),
        };
        receipt.holds.extend(silenced.next().map(hold));
    }
    Ok(())
}

#[cfg(test)]
mod table {
    use super::*;

    /// `a+ b- c_`: passed, failed, ignored. `…` cuts the run short, and `x` does not build.
    fn tested(story: &str) -> Tested {
        let result = |mark| match mark {
            "+" => TestResult::Passed,
            "-" => TestResult::Failed,
            _ => TestResult::Ignored,
        };
        let words = story.split_whitespace().filter(|word| *word != "…");
        let tests = words.map(|word| (word[..1].to_owned(), result(&word[1..]))).collect();
        let suite = Suite { tests, finished: !story.contains('…'), output: String::new() };
        let run = TestRun { suites: [("p/tests/t".into(), suite)].into(), ..TestRun::default() };
        if story == "x" { Err("error".into()) } else { Ok(run) }
    }

    fn verdict(stories: [Option<&str>; 3], kind: ItemKind, holds: Vec<Hold>) -> String {
        let [before, after, new_tests_before] = stories.map(|story| story.map(tested));
        let seen =
            TestsSeen { folder: "p".into(), before, after: after.unwrap(), new_tests_before };
        let mut receipt = Receipt { holds, ..Receipt::default() };
        match judge(&[seen], kind, &mut receipt) {
            Err(refusal) => format!("{}; bans: {}", refusal.to_string().trim(), refusal.bans()),
            Ok(()) => format!("{:?}", receipt.lines()),
        }
    }

    #[test]
    fn only_what_the_old_code_passed_counts_against_a_change() {
        for (before, after, expected) in [
            (Some("a+"), "a-", "passed before and fails now; bans: true"),
            (Some("a+"), "a+ b-", "the new test b in p/tests/t fails; bans: false"),
            (Some("a+"), "a+ …", "without their summary; bans: false"),
            (Some("a+"), "x", "do not compile: error; bans: false"),
            (Some("a+ b+"), "a+ b_", "the test b in p/tests/t no longer runs"),
            (Some("a+ b+"), "a+", "the test b in p/tests/t no longer runs"),
            (Some("a+ b-"), "a+ b- c+", "2 passed, 1 of them new"),
            (Some("a+ …"), "a+ b- …", "1 passed"),
            (Some("x"), "x", "not run"),
            (Some("x"), "x", "no test of p passes"),
            (Some("…"), "…", "no test of p passes"),
            (Some("a-"), "a-", "no test of p passes"),
            (None, "a+ b+", "2 passed, 0 of them new"),
        ] {
            let found = verdict([before, Some(after), None], ItemKind::Bug, vec![]);
            assert!(found.contains(expected), "{before:?} to {after}: {found}");
        }
    }

    #[test]
    fn a_failure_among_edited_tests_bans_nothing() {
        let edited = Hold::TestEdited { name: "a".into(), path: "t".into() };
        let found = verdict([Some("a+"), Some("a-"), None], ItemKind::Bug, vec![edited]);
        assert!(found.ends_with("bans: false"), "{found}");
    }

    #[test]
    fn a_new_test_is_evidence_if_the_old_code_fails_it() {
        for (on_old_code, kind, is_evidence) in [
            ("a-", ItemKind::Bug, true),
            ("a+", ItemKind::Bug, false),
            ("x", ItemKind::Bug, false),
            ("x", ItemKind::Feature, true),
        ] {
            let found = verdict([Some(""), Some("a+"), Some(on_old_code)], kind, vec![]);
            assert_eq!(found.contains("own test a"), is_evidence, "{on_old_code} for {kind}");
        }
    }
}
