//! Runs tests, and remembers each run by all that went into it.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use toolmend_core::digest;
use toolmend_core::fault::{Fault, separate};
use toolmend_core::process::{Command, Exit, Output};
use toolmend_core::text::shorten;
use toolmend_languages::{Purpose, Site, SuitePlan, TestRun};
use toolmend_sandbox::Jail;

use super::{BuildDir, Part, ResolvedTree, Silent};
use crate::disk;
use crate::replay::Reach;

/// For each suite of tests that have not been timed yet.
pub const UNMEASURED_TEST_DEADLINE: Duration = Duration::from_secs(600);

const KEPT_RUNS: usize = 200;

/// Programs come and go on a machine, and no key shows that.
const RUN_LIFETIME: Duration = Duration::from_secs(86_400);

impl BuildDir {
    /// The latest run of these very tests on these very sources, if it is recent.
    pub fn remembered_tests(
        &self,
        resolved: &ResolvedTree,
        part: Part,
        reach: Reach,
    ) -> Option<TestRun> {
        let path = self.run_path(resolved, part, reach);
        disk::age(&path).filter(|age| *age < RUN_LIFETIME)?;
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    /// Builds the tests in a build's jail, then runs each suite in a fresh one that can write
    /// neither the cache nor the sources. `deadline` is for each suite.
    pub async fn test(
        &self,
        resolved: &ResolvedTree,
        part: Part<'_>,
        reach: Reach,
        deadline: Duration,
    ) -> Result<TestRun, Fault> {
        self.place(resolved)?;
        self.run_suites(resolved, part, self.plan_tests(resolved, part).await?, reach, deadline)
            .await
    }

    /// Like [`Self::test`] for each part, but the tests of two run while the next one's are built:
    /// many mostly wait. An inner error means that a part's tests do not build.
    pub async fn test_each(
        &self,
        resolved: &ResolvedTree,
        parts: &[(Part<'_>, Duration)],
        reach: Reach,
    ) -> Result<Vec<Result<TestRun, Fault>>, Fault> {
        self.place(resolved)?;
        let (sender, planned) = tokio::sync::mpsc::unbounded_channel();
        let build = async move {
            for (at, &(part, _)) in parts.iter().enumerate() {
                let _ = sender.send((at, separate(self.plan_tests(resolved, part).await)?));
            }
            Ok::<_, Fault>(())
        };
        let planned = tokio::sync::Mutex::new(planned);
        let run = || async {
            let mut runs = Vec::new();
            while let Some((at, plans)) = async { planned.lock().await.recv().await }.await {
                let (part, deadline) = parts[at];
                runs.push(match plans {
                    Ok(plans) => {
                        (at, Ok(self.run_suites(resolved, part, plans, reach, deadline).await?))
                    }
                    Err(unbuildable) => (at, Err(unbuildable)),
                });
            }
            Ok(runs)
        };
        let ((), some, others) = tokio::try_join!(build, run(), run())?;
        Ok(BTreeMap::from_iter(some.into_iter().chain(others)).into_values().collect())
    }

    /// For an author with a shell: the commands that build and run a pack's tests in the checkout,
    /// and what they read.
    pub async fn test_commands(
        &self,
        resolved: &ResolvedTree,
        part: Part<'_>,
    ) -> Result<(Vec<Command>, Vec<PathBuf>), Fault> {
        part.project.check()?;
        let (language, mut target) = (part.project.language, self.target(resolved, part));
        let read = self.install(language, &target, Purpose::Testing).await?;
        let Site { sources, cache, .. } = self.toolbox.site(&self.config, "checkout");
        (target.site.sources, target.site.cache) = (sources, cache);
        let built = Output { exit: Exit::Code(0), stdout: String::new(), stderr: String::new() };
        let suites = language.suites(&target, &built)?.into_iter().map(|suite| suite.command);
        Ok(([language.build_tests(&target)?].into_iter().chain(suites).collect(), read))
    }

    async fn plan_tests(
        &self,
        resolved: &ResolvedTree,
        part: Part<'_>,
    ) -> Result<Vec<SuitePlan>, Fault> {
        part.project.check()?;
        let (language, target) = (part.project.language, self.target(resolved, part));
        let packages = self.install(language, &target, Purpose::Testing).await?;
        let (build, read) =
            (language.build_tests(&target)?, |built: &_| language.suites(&target, built));
        let mut plans =
            self.compile(part, &target, (Purpose::Testing, build), &Silent, read).await?;
        plans.iter_mut().for_each(|plan| plan.read.extend(packages.iter().cloned()));
        Ok(plans)
    }

    async fn run_suites(
        &self,
        resolved: &ResolvedTree,
        part: Part<'_>,
        plans: Vec<SuitePlan>,
        reach: Reach,
        deadline: Duration,
    ) -> Result<TestRun, Fault> {
        let (language, site) = (part.project.language, self.site(&part.project.folder));
        tracing::debug!("running the tests of {}", part.unit.folder);
        let (around, mut run) = (self.toolbox.surroundings(), TestRun::default());
        for SuitePlan { name, mut command, read, builds } in plans {
            let (mut policy, deadline) = match builds {
                true => (self.build_policy(language, &site, &[])?, UNMEASURED_TEST_DEADLINE),
                false => (reach.policy(&self.toolbox, part.pack.unwrap_or_default()), deadline),
            };
            policy.own_read.extend([self.sources(), site.cache.clone()].into_iter().chain(read));
            for (name, value) in [("PATH", site.machine.path()), ("LANG", "C.UTF-8")] {
                command.env.entry(name.into()).or_insert(value.into());
            }
            let started = Instant::now();
            let output = Jail::run_once(&around, &policy, command, "", deadline).await?;
            run.longest = run.longest.max(started.elapsed());
            let mut suite = language.read_suite(&output);
            if suite.output.is_empty() {
                suite.output = output.stdout + &output.stderr;
            }
            let said = format!("{}\nThe tests {}.", suite.output, output.exit);
            suite.output = self.toolbox.config().secrets.mask(&shorten(said.trim(), 6000));
            run.suites.insert(name, suite);
        }
        disk::check_space(&site.cache)?;
        let path = self.run_path(resolved, part, reach);
        disk::write_atomically(&path, &serde_json::to_vec(&run)?, 0o644)?;
        disk::keep_newest(&self.toolbox.data("build/tests"), KEPT_RUNS)?;
        Ok(run)
    }

    fn run_path(&self, resolved: &ResolvedTree, part: Part, reach: Reach) -> PathBuf {
        let sources = part.unit.test_key(&resolved.tree, part.project.language.conventions());
        let pack = part.pack.unwrap_or_default();
        let test = self.config.settings.pack(pack).test;
        let jail = format!("{:?} {test:?}", reach.policy(&self.toolbox, pack));
        let key = digest([&sources, &jail, self.toolbox.config().path()]);
        self.toolbox.data("build/tests").join(&key[..16])
    }
}
