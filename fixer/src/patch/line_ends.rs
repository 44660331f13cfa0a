//! Gives a diff's lines the line ends of the file that it changes.

use std::collections::HashSet;

use super::read::{FileDiff, without_cr};

pub fn hunks_for(diff: &FileDiff, file: &str) -> String {
    let present: HashSet<_> = file.split_inclusive('\n').collect();
    let (crlf, all) = (file.matches("\r\n").count(), file.matches('\n').count());
    let as_in_file = |text: &str| {
        let bare = without_cr(text);
        let spellings = [text.to_owned(), bare.to_owned(), format!("{bare}\r")];
        spellings
            .into_iter()
            .find(|line| present.contains(&*format!("{line}\n")))
            .unwrap_or_else(|| bare.into())
    };
    let is_as_in_file = |old: &str| as_in_file(old) == old;
    // Such a diff means the CRs that it adds, as test data may need them.
    let is_exact = !diff.is_saved_with_crlf
        && (crlf == 0 || crlf < all)
        && diff.hunks.iter().filter_map(|line| line.strip_prefix([' ', '-'])).all(is_as_in_file);

    let rewrite = |(at, line): (usize, &&str)| {
        let is_unended = diff.hunks.get(at + 1).is_some_and(|next| next.starts_with('\\'));
        match line.split_at_checked(1).unwrap_or_default() {
            ("+", _) if is_exact => format!("{line}\n"),
            ("+", _) if crlf * 2 > all && !is_unended => format!("{}\r\n", without_cr(line)),
            (" " | "-", _) if is_unended => format!("{}\n", without_cr(line)),
            (mark @ (" " | "-"), text) => format!("{mark}{}\n", as_in_file(text)),
            // An editor has trimmed the space before an empty line.
            ("" | "\r", _) => format!(" {}\n", as_in_file(if crlf * 2 > all { "\r" } else { "" })),
            _ => format!("{}\n", without_cr(line)),
        }
    };
    diff.hunks.iter().enumerate().map(rewrite).collect()
}
