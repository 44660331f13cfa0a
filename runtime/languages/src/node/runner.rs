//! Works out from a pack's `test` script how to run its tests and get a report of each.

use toolmend_core::tree::Tree;

use super::manifest::Manifest;
use crate::interpreted::suite::Runner;

pub const NODE_TEST: &str = r#"export NODE_OPTIONS="--test-reporter=junit --test-reporter-destination=$TOOLMEND_JUNIT --test-reporter=spec --test-reporter-destination=stdout""#;
const VITEST: &str = r#"vitest run "$@" --exclude='cases/**' --reporter=default --reporter=junit --outputFile.junit="$TOOLMEND_JUNIT""#;
const JEST: &str = r#"NODE_OPTIONS=--experimental-vm-modules jest "$@" --ci --json --outputFile="$TOOLMEND_JUNIT""#;

/// The starts of options that would keep a runner going, or make it report something else.
const UNWANTED: [&str; 5] = ["--watch", "--coverage", "--reporter", "--outputFile", "--ui"];

pub fn has_tests(files: &Tree) -> bool {
    let is_test = |path: &str| {
        let in_folder = path.split('/').any(|part| ["test", "tests", "__tests__"].contains(&part));
        let is_code = ["js", "ts", "tsx"].iter().any(|ending| path.ends_with(ending));
        is_code && (in_folder || path.contains(".test.") || path.contains(".spec."))
    };
    files.files.keys().any(|path| !path.starts_with("cases/") && is_test(path))
}

pub fn of(manifest: &Manifest) -> Runner {
    let locked = manifest.dependencies();
    let has = |package: &str| locked.iter().any(|(name, _)| name == package);
    let steps = steps(manifest, "test", 3);
    let step_with = |wanted: &dyn Fn(&str) -> bool| {
        let step = steps.iter().rfind(|step| step.split_whitespace().any(wanted))?;
        // The `tsx` program opens a Unix socket, which the sandbox denies. Its loader does not.
        let line = step.replace("npx ", "").replace("tsx --test", "node --import tsx --test");
        Some(vec!["sh".to_owned(), "-c".to_owned(), line])
    };
    if let Some(line) = step_with(&|word| word == "--test") {
        Runner::Reporting(r#""$@""#, line)
    } else if has("vitest") {
        Runner::Reporting(VITEST, options(&steps, "vitest"))
    } else if has("jest") {
        Runner::Reporting(JEST, options(&steps, "jest"))
    } else if let Some(line) = step_with(&has) {
        Runner::Other(line)
    } else {
        Runner::Reporting("node --test", Vec::new())
    }
}

/// The commands of a script, and of the scripts that it runs.
fn steps<'a>(manifest: &'a Manifest, script: &str, depth: usize) -> Vec<&'a str> {
    let expand = |step: &'a str| match step.split_whitespace().collect::<Vec<_>>()[..] {
        ["npm" | "pnpm" | "yarn", .., other] if depth > 0 && manifest.script(other).is_some() => {
            steps(manifest, other, depth - 1)
        }
        _ => vec![step.trim()],
    };
    manifest.script(script).unwrap_or_default().split("&&").flat_map(expand).collect()
}

/// What the script gives to a runner.
fn options(steps: &[&str], runner: &str) -> Vec<String> {
    let is_it =
        |word: &str| word.rsplit('/').next().map(|it| it.trim_end_matches(".js")) == Some(runner);
    let step = steps.iter().find(|step| step.split_whitespace().any(is_it));
    let mut words =
        step.unwrap_or(&"").split_whitespace().skip_while(|word| !is_it(word)).skip(1).peekable();
    words.next_if(|word| ["run", "watch"].contains(word));
    let mut kept = Vec::new();
    while let Some(word) = words.next() {
        if !UNWANTED.iter().any(|start| word.starts_with(start)) {
            kept.push(word.replace(['"', '\''], ""));
        } else if ["--reporter", "--reporters", "--outputFile"].contains(&word) {
            words.next();
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_script_says_which_runner_it_is_and_what_that_is_given() {
        for (package, script, expected) in [
            ("jest", "jest --testTimeout=10 --coverage", "jest: --testTimeout=10"),
            ("jest", "node --x node_modules/jest/bin/jest.js -c 'a.js'", "jest: -c a.js"),
            ("vitest", "vitest run --reporter dot --config a.ts", "vitest: --config a.ts"),
            ("vitest", "npm run unit", "vitest: unit"),
            ("vitest", "", "vitest: "),
            ("tsx", "tsx --test a/*.ts", "node: sh -c node --import tsx --test a/*.ts"),
            ("mocha", "npm run build && A=1 mocha dist", "other: sh -c A=1 mocha dist"),
            ("zod", "exit 1", "node: "),
        ] {
            let scripts = json!({"test": script, "build": "tsc", "unit": "vitest unit"});
            let manifest = json!({"devDependencies": {package: "1"}, "scripts": scripts});
            let (name, words) = match of(&Manifest::read(&manifest.to_string()).unwrap()) {
                Runner::Reporting(JEST, words) => ("jest", words),
                Runner::Reporting(VITEST, words) => ("vitest", words),
                Runner::Reporting(_, words) => ("node", words),
                Runner::Other(words) => ("other", words),
            };
            assert_eq!(format!("{name}: {}", words.join(" ")), expected);
        }
    }
}
