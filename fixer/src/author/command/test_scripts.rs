//! Shell scripts with which a coding agent runs the tests of packs that have an environment.

use std::path::{Path, PathBuf};

use toolmend_core::fault::{Fault, separate};
use toolmend_core::process::Command;
use toolmend_runtime::build::{BuildDir, ResolvedTree};

use crate::author::job::Job;

/// Writes one into `folder` for the reported pack, or with none reported for each pack. Adds what
/// they need to `readable`, and returns the sentences that tell of them.
pub async fn write(
    job: &Job<'_>,
    (build_dir, resolved): (&BuildDir, &ResolvedTree),
    folder: &Path,
    readable: &mut Vec<PathBuf>,
) -> Result<Vec<String>, Fault> {
    let mut told = Vec::new();
    for (pack, part) in resolved.packs() {
        let is_concerned = job.findings.pack.as_ref().is_none_or(|reported| reported == pack);
        if !is_concerned || part.project.language.conventions().test_command.is_some() {
            continue;
        }
        let Ok((commands, read)) = separate(build_dir.test_commands(resolved, part).await)? else {
            continue;
        };
        let path = folder.join(format!("test-{pack}.sh"));
        let lines: Vec<_> = commands.iter().map(for_shell).collect();
        toolmend_runtime::disk::write_atomically(&path, lines.join(" &&\n").as_bytes(), 0o644)?;
        readable.extend(read);
        told.push(format!(
            "`sh {}` builds and tests the {pack} pack.",
            quoted(&path.to_string_lossy())
        ));
    }
    Ok(told)
}

fn for_shell(Command { program, args, env, cwd }: &Command) -> String {
    let variables = env.iter().map(|(name, value)| format!("{name}={value}"));
    let words = variables.chain([program.display().to_string()]).chain(args.iter().cloned());
    let words: Vec<_> = words.map(|word| quoted(&word)).collect();
    let folder = cwd.as_deref().unwrap_or(Path::new(".")).to_string_lossy();
    format!("(cd {} && env {} >/dev/null)", quoted(&folder), words.join(" "))
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
