//! Rewrites a person's diff, however it was made and saved, into the form that `git apply` takes.

mod line_ends;
mod names;
mod read;
#[cfg(test)]
mod tests;

use anyhow::{Result, ensure};
use toolmend_core::tree::Tree;

use self::read::FileDiff;

/// `files` are those that it will be applied to, by their real paths.
pub fn normalise(patch: &str, files: &Tree) -> Result<String> {
    let diffs = read::file_diffs(patch.trim_start_matches('\u{feff}'))?;
    if diffs.is_empty() {
        ensure!(
            !patch.contains("\u{1b}["),
            "the patch holds a terminal's colour codes. Make it with `git diff --no-color`"
        );
        ensure!(
            patch.trim().is_empty(),
            "the patch is not a unified diff. Make one with `git diff` or `diff -u`"
        );
    }
    let rewritten: Vec<_> = diffs.iter().map(|diff| rewrite(diff, files)).collect::<Result<_>>()?;
    // When git counts a hunk's lines, only such a line tells it the next `---` from a removal.
    Ok(rewritten
        .into_iter()
        .reduce(|all, next| match next.starts_with(read::GIT_HEADER) {
            true => all + &next,
            false => all + "diff -u\n" + &next,
        })
        .unwrap_or_default())
}

fn rewrite(diff: &FileDiff, files: &Tree) -> Result<String> {
    let (mut text, path) = names::header(diff, files)?;
    let target = path.and_then(|path| files.files.get(&path));
    let target = target.map(|file| String::from_utf8_lossy(&file.bytes)).unwrap_or_default();
    text += &line_ends::hunks_for(diff, &target);
    Ok(text)
}
