//! Starts the test programs that cargo built, and reads what libtest prints.

use cargo_metadata::Artifact;
use toolmend_core::fault::Fault;
use toolmend_core::process::Command;

use super::layout;
use super::toolchain::Cargo;
use crate::{Site, Suite, SuitePlan, TestResult, Unit};

/// The host starts each binary itself, so that no test can write the build cache.
pub fn plans(site: &Site, unit: &Unit, built: &[Artifact]) -> Result<Vec<SuitePlan>, Fault> {
    let folder = site.sources.join(&unit.folder);
    let plan = |artifact: &Artifact| {
        let command = Command::new(artifact.executable.as_ref().filter(|_| artifact.profile.test)?)
            .args(["--test-threads", "4"])
            .env("CARGO_MANIFEST_DIR", &folder)
            .cwd(&folder);
        let root = artifact.target.src_path.as_std_path();
        let name = root.strip_prefix(&site.sources).unwrap_or(root).to_string_lossy().into_owned();
        Some(SuitePlan { name, command, read: Vec::new(), builds: false })
    };
    let mut plans: Vec<_> = built.iter().filter_map(plan).collect();
    if layout::has_doctests(unit) {
        let mut command = Cargo::find(site)?.compiling(unit, &["test", "--doc"]);
        let mut read = Vec::new();
        if let Some(runner) = &site.read_only_runner {
            read.push(runner[0].clone().into());
            let setting = format!("target.'cfg(all())'.runner={}", serde_json::to_string(runner)?);
            command = command.args(["--config", &setting]);
        }
        let name = format!("{} doctests", unit.folder);
        plans.push(SuitePlan { name, command, read, builds: true });
    }
    Ok(plans)
}

pub fn parse(stdout: &str) -> Suite {
    let mut suite = Suite::default();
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
            _ if !in_failures => add(&mut suite, line),
            _ => {}
        }
    }
    suite.finished &= announced == summarised && summarised == suite.tests.len();
    suite
}

fn add(suite: &mut Suite, line: &str) {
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
    while suite.tests.contains_key(&unique) {
        unique.push('\'');
    }
    suite.tests.insert(unique, result);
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
        let suite = parse(&format!("{LINES}failures:\ntest d ... ok\n{summary}"));
        assert!(suite.finished);
        let results: Vec<_> = suite.tests.into_values().collect();
        assert_eq!(results, [TestResult::Passed, TestResult::Ignored, TestResult::Failed]);
    }

    #[test]
    fn a_run_needs_a_summary_that_agrees_with_its_lines() {
        assert!(!parse(LINES).finished);
        let invented =
            "running 3 tests\ntest result: ok. 3 passed; 0 failed; 0 ignored; 0 measured\n";
        assert!(!parse(invented).finished);
    }
}
