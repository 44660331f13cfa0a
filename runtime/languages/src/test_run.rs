//! Results test by test. An exit status proves nothing: it is 0 when tests are switched off,
//! ignored, or cut short by `exit(0)`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum TestResult {
    Passed,
    Failed,
    Ignored,
}

/// The run of one test program.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Suite {
    pub tests: BTreeMap<String, TestResult>,
    /// Whether it ended with a summary that agrees with its lines.
    pub finished: bool,
    pub output: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct TestRun {
    /// By name.
    pub suites: BTreeMap<String, Suite>,
    /// How long the slowest suite ran.
    pub longest: Duration,
}

impl Suite {
    pub fn fails(&self) -> bool {
        !self.finished || self.tests.values().any(|result| *result == TestResult::Failed)
    }
}

impl TestRun {
    pub fn result(&self, suite: &str, name: &str) -> Option<TestResult> {
        self.suites.get(suite)?.tests.get(name).copied()
    }

    /// The suite and name of each test with this result.
    pub fn with(&self, wanted: TestResult) -> impl Iterator<Item = (&String, &String)> {
        self.suites.iter().flat_map(move |(suite, results)| {
            let tests = results.tests.iter().filter(move |(_, result)| **result == wanted);
            tests.map(move |(name, _)| (suite, name))
        })
    }
}
