//! Rewrites a person's diff, however it was made and saved, into the form that `git apply` takes.

mod line_ends;
mod names;
mod read;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail, ensure};
use toolmend_core::text::one_line;
use toolmend_core::tree::Tree;

use self::read::FileDiff;

/// Such a diff means each of its bytes, so it is tried as it is first.
pub fn is_as_git_wrote_it(patch: &str) -> bool {
    let mut headers =
        patch.split('\n').filter(|line| line.starts_with(read::GIT_HEADER)).peekable();
    headers.peek().is_some() && headers.all(|line| line.contains(" b/") && !line.ends_with('\r'))
}

/// `files` are those that it will be applied to, by their real paths.
pub fn normalise(patch: &str, files: &Tree) -> Result<String> {
    let is_left_out =
        |line: &&str| line.starts_with("Only in ") || line.starts_with("Binary files ");
    if let Some(line) = patch.lines().find(is_left_out) {
        bail!(
            "the patch leaves a file out: {:?}. Make it with `diff -N` or `git diff --binary`",
            one_line(line, 200)
        );
    }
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
