//! Reads what cargo printed, and says whose fault a failure is. In doubt it is not the patch's.

use cargo_metadata::diagnostic::{Diagnostic, DiagnosticLevel};
use cargo_metadata::{Artifact, Message};
use toolmend_core::fault::Fault;
use toolmend_core::process::{Exit, Output};
use toolmend_core::text::shorten;

/// How cargo says that manifests are wrong or cannot be satisfied. It has no code for that.
const ABOUT_MANIFESTS: [&str; 7] = [
    "failed to parse manifest",
    "failed to load manifest",
    "failed to parse lock file",
    "failed to select a version",
    "no matching package",
    "cyclic package dependency",
    "two packages named",
];

/// A compiled dependency is missing, stale or damaged.
const ABOUT_THE_CACHE: [&str; 4] = ["E0460", "E0463", "E0514", "E0786"];

const TOOLCHAIN_REMEDY: &str =
    "Check the toolchain with `toolmend doctor`, and that memory and disk suffice";

pub fn compiled_crate(line: &str) -> Option<String> {
    match serde_json::from_str(line) {
        Ok(Message::CompilerArtifact(artifact)) => Some(artifact.target.name),
        _ => None,
    }
}

/// What a compiling command made.
pub fn artifacts(output: &Output) -> Result<Vec<Artifact>, Fault> {
    let (mut artifacts, mut errors) = (Vec::new(), Vec::new());
    for message in output.stdout.lines().filter_map(|line| serde_json::from_str(line).ok()) {
        match message {
            Message::CompilerArtifact(artifact) => artifacts.push(artifact),
            Message::CompilerMessage(said) if said.message.level == DiagnosticLevel::Error => {
                errors.push(said.message);
            }
            _ => {}
        }
    }
    let rendered = |error: &Diagnostic| error.rendered.clone().unwrap_or(error.message.clone());
    let text: String = errors.iter().map(rendered).collect();
    match &output.exit {
        Exit::Code(0) => Ok(artifacts),
        Exit::Code(_)
            if errors.iter().any(is_about_sources) && !errors.iter().any(is_about_cache) =>
        {
            Err(Fault::patch(text))
        }
        exit => {
            let said = if text.is_empty() { &output.stderr } else { &text };
            let problem = format!("cargo {exit}: {}", shorten(said.trim(), 3000));
            Err(Fault::machine(problem, TOOLCHAIN_REMEDY))
        }
    }
}

/// An error that points nowhere in the sources is about the linker, the disk or memory, unless it
/// names a symbol that the sources lack.
fn is_about_sources(error: &Diagnostic) -> bool {
    let lacks_symbol = |note: &Diagnostic| {
        ["undefined symbol", "undefined reference"].iter().any(|words| note.message.contains(words))
    };
    !error.spans.is_empty() || error.code.is_some() || error.children.iter().any(lacks_symbol)
}

fn is_about_cache(error: &Diagnostic) -> bool {
    // `extern crate nothing;` gives one of those codes too, and points at itself.
    let is_written = error
        .spans
        .iter()
        .flat_map(|span| &span.text)
        .any(|line| line.text.contains("extern crate"));
    !is_written && error.code.as_ref().is_some_and(|code| ABOUT_THE_CACHE.contains(&&*code.code))
}

/// For `metadata`, `update` and `fetch`.
pub fn blame_cargo(failed: &Output) -> Fault {
    let said = failed.stderr.trim();
    // A manifest that is not TOML gets a diagnostic with an arrow to its line.
    let points_at_manifest = |line: &str| line.contains("--> ") && line.contains("Cargo.toml:");
    let is_about_manifests = ABOUT_MANIFESTS.iter().any(|words| said.contains(words))
        || said.lines().any(points_at_manifest);
    match failed.exit {
        Exit::Code(_) if is_about_manifests => Fault::patch(said),
        _ => Fault::machine(
            format!("cargo {}: {}", failed.exit, shorten(said, 3000)),
            "Check the network, the proxy variables in .env, and `toolmend doctor`",
        ),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use toolmend_core::fault::Blame;

    use super::*;

    fn diagnostic(message: &str, code: Option<&str>, children: Vec<Value>) -> Value {
        let code = code.map(|code| json!({"code": code}));
        json!({"message": message, "code": code, "level": "error", "spans": [], "children": children})
    }

    #[test]
    fn only_an_error_in_the_sources_is_the_patchs() {
        let linking =
            |note| diagnostic("linking failed", None, vec![diagnostic(note, None, vec![])]);
        for (error, blame) in [
            (diagnostic("`main` function not found", Some("E0601"), vec![]), Blame::Patch),
            (linking("undefined symbol: missing"), Blame::Patch),
            (linking("ld terminated with signal 9 [Killed]"), Blame::Machine),
            (diagnostic("linker `cc` not found", None, vec![]), Blame::Machine),
            (diagnostic("can't find crate for `std`", Some("E0463"), vec![]), Blame::Machine),
        ] {
            let target = json!({"name": "p", "kind": ["bin"], "src_path": "main.rs"});
            let line = json!({"reason": "compiler-message", "package_id": "p", "target": target, "message": error});
            let output =
                Output { exit: Exit::Code(101), stdout: line.to_string(), stderr: "".into() };
            assert_eq!(artifacts(&output).unwrap_err().blame, blame, "{error}");
        }
    }

    #[test]
    fn a_misspelt_feature_is_the_patchs_and_a_dead_network_is_not() {
        for (stderr, blame) in [
            ("error: failed to select a version for `serde`.", Blame::Patch),
            ("error: unclosed table\n --> tools/p/Cargo.toml:3:1", Blame::Patch),
            ("error: failed to get `itoa` as a dependency\nCould not resolve host", Blame::Machine),
            ("error: rustup could not choose a version of cargo to run", Blame::Machine),
        ] {
            let output = Output { exit: Exit::Code(101), stdout: "".into(), stderr: stderr.into() };
            assert_eq!(blame_cargo(&output).blame, blame, "{stderr}");
        }
    }
}
