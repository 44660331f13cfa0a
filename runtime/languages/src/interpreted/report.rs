//! Reads a test runner's report: JUnit XML, or jest's own JSON.

use std::collections::BTreeMap;

use serde::Deserialize;
use toolmend_core::process::Output;

use crate::{Suite, TestResult};

pub fn read(ran: &Output) -> Suite {
    let results = junit(&ran.stdout).or_else(|| jest(&ran.stdout));
    let has_failure = results.iter().flatten().any(|(_, result)| *result == TestResult::Failed);
    // A runner that fails with no test to blame, as after a crash between tests, did not finish.
    let finished =
        results.as_ref().is_some_and(|all| has_failure || all.is_empty() || ran.succeeded());
    let mut tests = BTreeMap::new();
    for (name, result) in results.unwrap_or_default() {
        let namesakes = (2..).map(|number| format!("{name} ({number})"));
        let free = [name.clone()].into_iter().chain(namesakes).find(|n| !tests.contains_key(n));
        tests.extend(free.map(|name| (name, result)));
    }
    Suite { tests, finished, output: ran.stderr.clone() }
}

fn junit(report: &str) -> Option<Vec<(String, TestResult)>> {
    let document = roxmltree::Document::parse(report).ok()?;
    let cases = document.descendants().filter(|node| node.has_tag_name("testcase"));
    let read = |case: roxmltree::Node| {
        let has = |tag| case.children().any(|child| child.has_tag_name(tag));
        let result = match (has("skipped"), has("failure") || has("error")) {
            (true, _) => TestResult::Ignored,
            (false, true) => TestResult::Failed,
            (false, false) => TestResult::Passed,
        };
        // Node calls every class `test`, and names the groups in the suites around a test.
        let mut parts: Vec<_> = match case.attribute("classname") {
            Some("test") | None => {
                case.ancestors().filter_map(|node| node.attribute("name")).collect()
            }
            class => case.attribute("name").into_iter().chain(class).collect(),
        };
        parts.reverse();
        (parts.into_iter().map(in_pack).collect::<Vec<_>>().join(" > "), result)
    };
    Some(cases.map(read).collect())
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestRun {
    test_results: Vec<JestFile>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestFile {
    name: String,
    status: String,
    assertion_results: Vec<JestTest>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct JestTest {
    full_name: String,
    status: String,
}

fn jest(report: &str) -> Option<Vec<(String, TestResult)>> {
    let result = |status: &str| match status {
        "passed" => TestResult::Passed,
        "failed" => TestResult::Failed,
        _ => TestResult::Ignored,
    };
    let mut results = Vec::new();
    for file in serde_json::from_str::<JestRun>(report).ok()?.test_results {
        let path = in_pack(&file.name);
        if file.assertion_results.is_empty() {
            results.push((path.to_owned(), result(&file.status)));
        }
        let test = |test: &JestTest| (format!("{path} > {}", test.full_name), result(&test.status));
        results.extend(file.assertion_results.iter().map(test));
    }
    Some(results)
}

/// Each run has another folder.
fn in_pack(name: &str) -> &str {
    name.split_once("/pack/").filter(|_| name.starts_with('/')).map_or(name, |(_, inside)| inside)
}

#[cfg(test)]
mod tests {
    use toolmend_core::process::Exit;

    use super::*;

    #[test]
    fn each_runners_report_gives_lasting_names() {
        let pytest = r#"<testsuites><testsuite name="pytest"><testcase classname="tests.a" name="x"/>
            <testcase classname="tests.a" name="y"><skipped/></testcase></testsuite></testsuites>"#;
        let node = r#"<testsuites><testsuite name="sums"><testcase classname="test" name="x"/>
            <testcase classname="test" name="x"><failure/></testcase></testsuite>
            <testcase classname="test" name="/tmp/a1/pack/b.test.js"/></testsuites>"#;
        let jest = r#"{"testResults": [{"name": "/tmp/a1/pack/a.js", "status": "failed", "assertionResults": []},
            {"name": "/t/pack/b.js", "status": "passed", "assertionResults": [{"fullName": "x", "status": "pending"}]}]}"#;
        for (report, status, expected) in [
            (pytest, 0, r#"true {"tests.a > x": Passed, "tests.a > y": Ignored}"#),
            (pytest, 2, r#"false {"tests.a > x": Passed, "tests.a > y": Ignored}"#),
            (node, 1, r#"true {"b.test.js": Passed, "sums > x": Passed, "sums > x (2)": Failed}"#),
            (jest, 1, r#"true {"a.js": Failed, "b.js > x": Ignored}"#),
            ("", 0, "false {}"),
            ("<testsuites><testcase name=\"x\"/>", 0, "false {}"),
        ] {
            let ran = Output { exit: Exit::Code(status), stdout: report.into(), stderr: "".into() };
            let Suite { finished, tests, .. } = read(&ran);
            assert_eq!(format!("{finished} {tests:?}"), expected);
        }
    }
}
