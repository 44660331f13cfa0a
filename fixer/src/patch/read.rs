//! Finds the diffs in a text, and leaves out what surrounds them: mail, prose or a Markdown fence.

use anyhow::{Context, Result, ensure};

#[derive(Default)]
pub struct FileDiff<'a> {
    /// From `diff --git` on, with any binary patch. Empty if git did not make the diff.
    pub git_header: Vec<&'a str>,
    /// What follows `--- ` and `+++ `.
    pub names: Option<[&'a str; 2]>,
    /// The `@@` lines and their bodies, with any CR that they came with.
    pub hunks: Vec<&'a str>,
    /// Whether even its headers end in CR, which then says nothing about the file.
    pub is_saved_with_crlf: bool,
}

pub const GIT_HEADER: &str = "diff --git ";

pub fn without_cr(line: &str) -> &str {
    line.trim_end_matches('\r')
}

pub fn file_diffs(patch: &str) -> Result<Vec<FileDiff<'_>>> {
    let lines: Vec<_> = patch.split_terminator('\n').collect();
    let (mut diffs, mut at) = (Vec::<FileDiff>::new(), 0);
    while let Some(&line) = lines.get(at) {
        let lacks_names = diffs.last().is_some_and(|diff| diff.names.is_none());
        let names = names_at(&lines[at..]);
        if line.starts_with(GIT_HEADER) || (names.is_some() && !lacks_names) {
            diffs.push(FileDiff { is_saved_with_crlf: line.ends_with('\r'), ..Default::default() });
        }
        at += match diffs.last_mut() {
            Some(diff) if names.is_some() => {
                diff.names = names;
                2
            }
            Some(diff) if diff.names.is_none() => {
                diff.git_header.push(without_cr(line));
                1
            }
            Some(diff) if line.starts_with("@@") => {
                let length = hunk_length(&lines, at)?;
                diff.hunks.extend(&lines[at..at + length]);
                length
            }
            _ => 1,
        };
    }
    Ok(diffs)
}

fn names_at<'a>(lines: &[&'a str]) -> Option<[&'a str; 2]> {
    let [old, new, hunk, ..] = lines else { return None };
    let names = [old.strip_prefix("--- ")?, new.strip_prefix("+++ ")?];
    hunk.starts_with("@@").then(|| names.map(without_cr))
}

/// The counts in a hunk's `@@` line may be off after an edit by hand. They only decide whether a
/// blank line or a mail's signature belongs to it.
fn hunk_length(lines: &[&str], start: usize) -> Result<usize> {
    let [mut old, mut new] = stated_counts(lines[start]).with_context(|| {
        format!(
            "line {} of the patch lacks its line numbers, as in `@@ -7,3 +7,4 @@`. \
             Make the patch with `git diff`",
            start + 1
        )
    })?;
    let mut end = start + 1;
    for (at, line) in lines.iter().enumerate().skip(end) {
        let (line, is_complete) = (without_cr(line), old <= 0 && new <= 0);
        if names_at(&lines[at..]).is_some() || (is_complete && line.trim_end() == "--") {
            break;
        }
        match line.chars().next() {
            None if is_complete => continue,
            None | Some(' ') => (old, new) = (old - 1, new - 1),
            Some('-') => old -= 1,
            Some('+') => new -= 1,
            Some('\\') => {}
            Some(_) => {
                let is_boundary = ["@@", "diff ", "```"].iter().any(|next| line.starts_with(next));
                ensure!(
                    is_complete || is_boundary,
                    "line {} of the patch is inside a hunk, but does not start with a space, + or -. \
                     It may have been wrapped or lost its indent, so save the patch again",
                    at + 1
                );
                break;
            }
        }
        end = at + 1;
    }
    Ok(end - start)
}

fn stated_counts(line: &str) -> Option<[i64; 2]> {
    let count = |range: &str| match range.split_once(',') {
        Some((_, count)) => count.parse().ok(),
        None => range.parse::<i64>().ok().map(|_| 1),
    };
    let mut ranges = line.split(' ').skip(1);
    Some([count(ranges.next()?.strip_prefix('-')?)?, count(ranges.next()?.strip_prefix('+')?)?])
}
