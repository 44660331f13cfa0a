//! Runs a pack's tests in a copy of its files, since tests write where they stand.

use std::path::{Path, PathBuf};

use toolmend_core::process::Command;

use crate::{SuitePlan, Target};

/// The runner's report goes to stdout, and all else to stderr.
const SCRIPT: &str = r#"
work=$(mktemp -d) && cp -R "$1" "$work/pack" && cd "$work/pack" || exit 1
shift
export TOOLMEND_JUNIT="$work/report"
{{prepare}}
{{run}} >&2 </dev/null
status=$?
cat "$TOOLMEND_JUNIT" 2>/dev/null || {{without_report}}
exit $status
"#;

/// A command that is not known to write a report counts as one test.
const BY_STATUS: &str = r#"printf '<testsuite><testcase name="the test command">%s</testcase></testsuite>' "$([ $status = 0 ] || echo '<failure/>')""#;

pub enum Runner {
    /// A shell line that writes its report to `$TOOLMEND_JUNIT`. `"$@"` stands for the words.
    Reporting(&'static str, Vec<String>),
    Other(Vec<String>),
}

/// `prepare` is shell lines that run in the copy of `from`.
pub fn plan(
    target: &Target,
    from: &Path,
    prepare: &str,
    runner: Runner,
    path: &[PathBuf],
) -> SuitePlan {
    let (run, without_report, words) = match runner {
        Runner::Reporting(line, words) => (line, ":", words),
        Runner::Other(words) => (r#""$@""#, BY_STATUS, words),
    };
    let script = (SCRIPT.replace("{{prepare}}", prepare).replace("{{run}}", run))
        .replace("{{without_report}}", without_report);
    let command = shell(target, &script, path).args([from]).args(words).env("CI", "1");
    // The gate looks for a fix's own tests under this name.
    let name = format!("{}/tests/", target.unit.folder);
    SuitePlan { name, command, read: Vec::new(), builds: false }
}

/// A script with no arguments yet, and with these folders first on `PATH`.
pub fn shell(target: &Target, script: &str, path: &[PathBuf]) -> Command {
    let own: String = path.iter().map(|folder| format!("{}:", folder.display())).collect();
    (Command::new("/bin/sh").args(["-c", script, "sh"]))
        .env("PATH", own + target.site.machine.path())
        .env("NO_COLOR", "1")
}
