//! Runs a package's tests and reads the result test by test. An exit status proves nothing:
//! it is 0 when tests are switched off, ignored, or cut short by `exit(0)`.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::workshop::{BUILD_DEADLINE, PROFILE};
use super::{Loaded, Package, Silent, Workshop};
use crate::sandbox::{self, Command, Jail, Output, Policy};
use crate::settings::SandboxMode;
use crate::text::shorten;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TestResult {
    Passed,
    Failed,
    Ignored,
}

/// The run of one test binary.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Suite {
    pub tests: BTreeMap<String, TestResult>,
    /// Whether it ended with a summary that agrees with its lines.
    pub finished: bool,
    pub output: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TestRun {
    /// By the path of each binary's root file.
    pub suites: BTreeMap<String, Suite>,
    /// How long the slowest suite ran.
    pub longest: Duration,
}

impl Workshop {
    /// Compiles the tests in the build's jail, then runs each binary in a fresh one that can
    /// write neither the build cache nor the sources.
    pub async fn test(
        &self,
        loaded: &Loaded,
        package: &Package,
        deadline: Duration,
    ) -> Result<TestRun> {
        let sources = self.place(loaded)?;
        let artifacts = self.compile(package, &["test", "--no-run"], &Silent).await?;
        let mut policy = Policy::trial(&self.toolbox, package.pack().unwrap_or_default());
        policy.own_read = vec![sources.clone(), self.target()];

        let mut run = TestRun::default();
        for artifact in artifacts.iter().filter(|artifact| artifact.profile.test) {
            let Some(binary) = &artifact.executable else { continue };
            let folder = sources.join(&package.folder);
            let command = Command::new(binary)
                .args(["--test-threads", "4"])
                .env("PATH", self.toolbox.config().path())
                .env("LANG", "C.UTF-8")
                .env("CARGO_MANIFEST_DIR", &folder)
                .cwd(folder);
            let started = Instant::now();
            let output = Jail::run_once(&self.toolbox, &policy, command, "", deadline).await?;
            run.longest = run.longest.max(started.elapsed());
            let root = artifact.target.src_path.as_std_path();
            let name = root.strip_prefix(&sources).unwrap_or(root).to_string_lossy().into_owned();
            run.suites.insert(name, Suite::read(&output));
        }
        if package.has_doctests {
            run.suites.insert(format!("{} doctests", package.folder), self.doctest(package).await?);
        }
        Ok(run)
    }

    async fn doctest(&self, package: &Package) -> Result<Suite> {
        let mut policy = self.build_policy()?;
        let mut command = self.cargo()?.args(["test", "--doc", "--offline"]).args(PROFILE);
        if policy.mode != SandboxMode::Off {
            let runner = sandbox::read_only_runner()?;
            policy.own_read.push(runner[0].clone().into());
            let setting = format!("target.'cfg(all())'.runner={}", serde_json::to_string(&runner)?);
            command = command.args(["--config", &setting]);
        }
        let command = command.args(package.spec(&self.sources()));
        Ok(Suite::read(
            &Jail::run_once(&self.toolbox, &policy, command, "", BUILD_DEADLINE / 8).await?,
        ))
    }
}

impl Suite {
    fn read(output: &Output) -> Self {
        let mut suite = Self::parse(&output.stdout);
        let said = format!("{}{}\nThe tests {}.", output.stdout, output.stderr, output.exit);
        suite.output = shorten(said.trim(), 6000);
        suite
    }

    fn parse(stdout: &str) -> Self {
        let mut suite = Self::default();
        let (mut announced, mut summarised) = (0, 0);
        // What failing tests printed comes after "failures:", and may look like anything.
        let mut in_failures = false;
        for line in stdout.lines() {
            let words: Vec<&str> = line.split(' ').collect();
            match words[..] {
                ["running", count, "test" | "tests"] if !in_failures => announced += number(count),
                ["failures:"] => in_failures = true,
                ["test", "result:", _, passed, "passed;", failed, "failed;", ignored, ..] => {
                    summarised += number(passed) + number(failed) + number(ignored);
                    suite.finished = true;
                    in_failures = false;
                }
                _ if !in_failures => suite.add(line),
                _ => {}
            }
        }
        suite.finished &= announced == summarised && summarised == suite.tests.len();
        suite
    }

    fn add(&mut self, line: &str) {
        let Some((name, verdict)) = line.split_once("test ").and_then(|l| l.1.split_once(" ... "))
        else {
            return;
        };
        let result = match verdict {
            _ if verdict.starts_with("ok") => TestResult::Passed,
            _ if verdict.starts_with("ignored") => TestResult::Ignored,
            _ => TestResult::Failed,
        };
        // A doctest's name ends in its line number, which any edit above it moves.
        let name = name.split(" (line ").next().unwrap_or(name).trim_end_matches(" - should panic");
        let mut unique = name.to_owned();
        while self.tests.contains_key(&unique) {
            unique.push('\'');
        }
        self.tests.insert(unique, result);
    }
}

fn number(word: &str) -> usize {
    word.parse().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINES: &str =
        "running 3 tests\ntest a ... ok\ntest b ... ignored, slow\ntest c ... FAILED\n";

    #[test]
    fn results_are_read_by_name_and_not_from_captured_output() {
        let summary = "test result: FAILED. 1 passed; 1 failed; 1 ignored; 0 measured\n";
        let suite = Suite::parse(&format!("{LINES}failures:\ntest d ... ok\n{summary}"));
        assert!(suite.finished);
        let results: Vec<_> = suite.tests.into_values().collect();
        assert_eq!(results, [TestResult::Passed, TestResult::Ignored, TestResult::Failed]);
    }

    #[test]
    fn a_run_needs_a_summary_that_agrees_with_its_lines() {
        assert!(!Suite::parse(LINES).finished);
        let invented =
            "running 3 tests\ntest result: ok. 3 passed; 0 failed; 0 ignored; 0 measured\n";
        assert!(!Suite::parse(invented).finished);
    }
}
