//! Runs the tests of all that a change affects. The old code's results are the baseline: they are
//! remembered, and are not asked for where they could not matter.

use std::time::Duration;

use toolmend_core::fault::{Fault, separate};
use toolmend_core::refusal::Refusal;
use toolmend_core::tree::is_within;
use toolmend_languages::{Suite, TestRun};
use toolmend_runtime::build::{Part, ResolvedTree, UNMEASURED_TEST_DEADLINE};

use super::Observer;
use crate::rules::tests::{Tested, TestsSeen};

/// With no baseline. A suite that needs longer gets one, and then a second run.
const FIRST_DEADLINE: Duration = Duration::from_secs(120);

impl Observer<'_> {
    /// `needs_evidence` also tries the change's new integration tests on the old code.
    pub async fn tests(&self, needs_evidence: bool) -> Result<Vec<TestsSeen>, Fault> {
        let parts = self.new.affected(self.changed);
        let parts = parts.filter(|part| part.pack.is_none_or(|pack| self.is_enabled(pack)));
        let mut seen: Vec<_> = parts.map(|part| self.remembered(part)).collect();

        self.run_new(&mut seen, |tests| !passes(&tests.after)).await?;
        self.run_old(&mut seen, |tests| match &tests.before {
            None => self.edits(&tests.folder) || !passes(&tests.after),
            // The machine may have changed since the baseline was remembered.
            Some(_) => is_blamed(tests),
        })
        .await?;
        // A test that fails only now and then must not get an honest change refused.
        self.run_new(&mut seen, is_blamed).await?;

        if needs_evidence && seen.iter().all(|tests| tests.refusal().is_none()) {
            for tests in seen.iter_mut().filter(|t| t.new_integration_tests().next().is_some()) {
                tests.new_tests_before = Some(self.run_new_tests_on_old_code(tests).await?);
            }
        }
        Ok(seen)
    }

    fn remembered(&self, part: Part) -> TestsSeen {
        let (folder, recall) = (&part.unit.folder, |sources, part| {
            self.build_dir.remembered_tests(sources, part, self.reach)
        });
        let before = match self.old.part_at(folder) {
            Some(former) => recall(self.old, former).map(Ok),
            None => Some(Ok(TestRun::default())),
        };
        let after = recall(self.new, part).ok_or_else(|| "not run".to_owned());
        TestsSeen { folder: folder.clone(), before, after, new_tests_before: None }
    }

    async fn run_new(
        &self,
        seen: &mut [TestsSeen],
        wanted: impl Fn(&TestsSeen) -> bool,
    ) -> Result<(), Fault> {
        let deadline = |tests: &TestsSeen| match &tests.before {
            Some(Ok(baseline)) => scaled(baseline),
            _ => FIRST_DEADLINE,
        };
        let wanted = seen.iter_mut().filter(|tests| wanted(tests)).collect();
        self.run(self.new, wanted, deadline, |tests, run| tests.after = run).await
    }

    async fn run_old(
        &self,
        seen: &mut [TestsSeen],
        wanted: impl Fn(&TestsSeen) -> bool,
    ) -> Result<(), Fault> {
        let wanted = seen.iter_mut().filter(|tests| wanted(tests)).collect();
        self.run(
            self.old,
            wanted,
            |_| UNMEASURED_TEST_DEADLINE,
            |tests, run| tests.before = Some(run),
        )
        .await
    }

    async fn run(
        &self,
        sources: &ResolvedTree,
        mut wanted: Vec<&mut TestsSeen>,
        deadline: impl Fn(&TestsSeen) -> Duration,
        record: impl Fn(&mut TestsSeen, Tested),
    ) -> Result<(), Fault> {
        wanted.retain(|tests| sources.part_at(&tests.folder).is_some());
        let with_deadline =
            |tests: &&mut TestsSeen| Some((sources.part_at(&tests.folder)?, deadline(tests)));
        let parts: Vec<_> = wanted.iter().filter_map(with_deadline).collect();
        // Even placing the sources would make the next build start over.
        if parts.is_empty() {
            return Ok(());
        }
        let runs = self.build_dir.test_each(sources, &parts, self.reach).await?;
        for (tests, run) in wanted.into_iter().zip(runs) {
            record(tests, run.map_err(|unbuildable| unbuildable.problem));
        }
        Ok(())
    }

    async fn run_new_tests_on_old_code(&self, tests: &TestsSeen) -> Result<Tested, Fault> {
        let (folder, mut tree) = (&tests.folder, self.old.tree.clone());
        let manifest =
            self.new.part_at(folder).map(|part| part.project.language.conventions().manifest);
        for name in ["tests"].into_iter().chain(manifest) {
            let paths =
                self.changed.iter().filter(|path| is_within(path, &format!("{folder}/{name}")));
            paths.for_each(|path| tree.copy_from(&self.new.tree, path));
        }
        let run = async {
            let mixed = self.build_dir.resolve(tree).await?;
            let part = mixed.part_at(folder).ok_or_else(|| Fault::patch("the pack is new"))?;
            let deadline = tests.after.as_ref().map_or(FIRST_DEADLINE, scaled);
            self.build_dir.test(&mixed, part, self.reach, deadline).await
        };
        Ok(separate(run.await)?.map_err(|unbuildable| unbuildable.problem))
    }
}

fn scaled(baseline: &TestRun) -> Duration {
    Duration::from_secs(60) + baseline.longest * 5
}

fn passes(tested: &Tested) -> bool {
    tested.as_ref().is_ok_and(|run| !run.suites.values().any(Suite::fails))
}

/// Whether something that worked before now counts against the change.
fn is_blamed(tests: &TestsSeen) -> bool {
    matches!(tests.refusal(), Some(Refusal::TestBroken { .. } | Refusal::TestsUnfinished { .. }))
}
