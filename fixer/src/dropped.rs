//! How an upgrade's commit records the local fixes that it made needless.

use toolmend_core::ItemId;
use toolmend_core::history::Commit;

const TRAILER: &str = "Dropped-Fix: ";

pub fn trailer(id: ItemId, uuid: &str) -> String {
    format!("{TRAILER}{id} {uuid}")
}

/// The upgrade that dropped the fix of the item with this UUID, unless it has been reverted or the
/// item was fixed again.
pub fn upgrade_that_dropped<'a>(newest_first: &'a [Commit], uuid: &str) -> Option<&'a Commit> {
    let names_it = |commit: &Commit, trailer: &str| {
        commit.message.lines().any(|line| line.trim().starts_with(trailer) && line.ends_with(uuid))
    };
    let is_reverted = |commit: &Commit| {
        let revert = format!("This reverts commit {}", commit.hash);
        newest_first.iter().any(|later| later.message.contains(&revert))
    };
    let mut since_the_fix =
        newest_first.iter().take_while(|commit| !names_it(commit, "Feedback: "));
    since_the_fix.find(|commit| names_it(commit, TRAILER) && !is_reverted(commit))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_is_dropped_until_the_upgrade_is_reverted_or_it_is_made_again() {
        let (fix, upgrade) = ("Fix\n\nFeedback: FB-001 u1\n", &*trailer(ItemId(1), "u1"));
        for (newest_first, dropped_by) in [
            (&[fix][..], None),
            (&["Other", upgrade, fix], Some("1")),
            (&["This reverts commit 1.", upgrade, fix], None),
            (&[fix, upgrade, fix], None),
            (&[&trailer(ItemId(2), "u2"), fix], None),
        ] {
            let commit = |(at, message): (usize, &&str)| Commit {
                hash: at.to_string(),
                message: (*message).to_owned(),
                written_at: 0,
            };
            let commits: Vec<_> = newest_first.iter().enumerate().map(commit).collect();
            assert_eq!(upgrade_that_dropped(&commits, "u1").map(|c| &*c.hash), dropped_by);
        }
    }
}
