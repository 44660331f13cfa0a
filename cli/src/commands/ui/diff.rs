//! A unified diff as files of numbered lines.

use serde::Serialize;

#[derive(Default, Serialize)]
pub struct File<'a> {
    path: &'a str,
    added: usize,
    removed: usize,
    lines: Vec<Line<'a>>,
}

#[derive(Serialize)]
struct Line<'a> {
    kind: Kind,
    old: Option<u32>,
    new: Option<u32>,
    text: &'a str,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Same,
    Added,
    Removed,
    /// A hunk's heading, or anything else that is no line of the file.
    Remark,
}

/// One side of a hunk.
#[derive(Default)]
struct Side {
    next_number: u32,
    lines_left: u32,
}

impl Side {
    /// From `-12,3` or `+12`.
    fn parse(range: &str) -> Option<Self> {
        let (first, count) = range.get(1..)?.split_once(',').unwrap_or((&range[1..], "1"));
        Some(Self { next_number: first.parse().ok()?, lines_left: count.parse().ok()? })
    }

    fn take(&mut self) -> Option<u32> {
        self.lines_left = self.lines_left.checked_sub(1)?;
        self.next_number = self.next_number.saturating_add(1);
        Some(self.next_number - 1)
    }
}

/// No line is lost but the `---` and `+++` that name a file. Inside a hunk, those are content.
pub fn files(diff: &str) -> Vec<File<'_>> {
    let (mut files, mut lines) = (vec![File::default()], diff.split_terminator('\n').peekable());
    let (mut old, mut new) = (Side::default(), Side::default());
    while let Some(text) = lines.next() {
        let is_in_hunk = old.lines_left > 0 || new.lines_left > 0;
        if let Some(from) = text.strip_prefix("--- ").filter(|_| !is_in_hunk)
            && let Some(to) = lines.next_if(|next| next.starts_with("+++ "))
        {
            let path = to[4..].strip_prefix("b/").or(from.strip_prefix("a/")).unwrap_or(&to[4..]);
            files.push(File { path, ..File::default() });
            continue;
        }
        let (kind, old_number, new_number) = match text.as_bytes().first() {
            Some(b'+') => (Kind::Added, None, new.take()),
            Some(b'-') => (Kind::Removed, old.take(), None),
            Some(b' ') => (Kind::Same, old.take(), new.take()),
            _ => (Kind::Remark, None, None),
        };
        if let ["@@", before, after, ..] = Vec::from_iter(text.splitn(4, ' '))[..] {
            (old, new) = Side::parse(before).zip(Side::parse(after)).unwrap_or_default();
        }
        let file = files.last_mut().expect("there is always one");
        file.added += usize::from(kind == Kind::Added);
        file.removed += usize::from(kind == Kind::Removed);
        file.lines.push(Line { kind, old: old_number, new: new_number, text });
    }
    files.retain(|file| !file.lines.is_empty() || !file.path.is_empty());
    // The code is what a person has to judge.
    files.sort_by_key(|file| file.path.contains("cases/"));
    files
}

#[cfg(test)]
mod tests {
    use super::Kind::*;
    use super::*;

    #[test]
    fn a_line_of_code_cannot_pose_as_a_file_name() {
        let diff = "--- a/one\n+++ b/one\n@@ -7,2 +7,2 @@\n x\n--- a/y\n+++ b/y\n\
            \\ No newline at end of file\n--- a/two\n+++ /dev/null\n@@ -1 +0,0 @@\n-z\n";
        let found = files(diff);
        let counts = Vec::from_iter(found.iter().map(|it| (it.path, it.added, it.removed)));
        assert_eq!(counts, [("one", 1, 1), ("two", 0, 1)]);
        let lines = Vec::from_iter(found[0].lines.iter().map(|it| (it.kind, it.old, it.new)));
        let remark = (Remark, None, None);
        let changed = [(Same, Some(7), Some(7)), (Removed, Some(8), None), (Added, None, Some(8))];
        assert_eq!(lines, [&[remark], &changed[..], &[remark]].concat());
    }
}
