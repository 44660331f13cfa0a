//! What commit messages say about fixes. Trailers last through rebases, and hashes do not.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;

use crate::case::Case;
use crate::request::Request;
use crate::{ItemId, ItemKind};

/// How the subject of toolmend's own revert starts. The item's id follows.
pub const ROLLBACK_SUBJECT: &str = "Roll back ";

/// The trailer of the commit that adopted a pack. Unlike its upstream branch, it is in every clone.
pub const ADOPTED: &str = "Toolmend-Adopted";

/// The trailer of a fix whose proof no case holds.
pub const PROVED_IN: &str = "Feedback-Proved-In";

#[derive(Debug, Clone, PartialEq)]
pub struct Commit {
    pub hash: String,
    pub message: String,
    /// The author's time, which a rebase keeps.
    pub written_at: i64,
}

/// The trailers of a commit message.
pub struct Trailers<'a>(pub &'a str);

impl Trailers<'_> {
    /// `git merge --squash` indents the messages that it gathers.
    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.lines().filter_map(move |line| line.trim().strip_prefix(key)?.strip_prefix(": "))
    }

    fn json<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.values(key).find_map(|value| serde_json::from_str(value).ok())
    }

    /// The id and UUID of each item that the commit fixes.
    pub fn items(&self) -> Vec<(ItemId, &str)> {
        let words =
            self.values("Feedback").map(|value| value.split_once(' ').unwrap_or((value, "")));
        words.filter_map(|(id, uuid)| Some((id.parse().ok()?, uuid.trim()))).collect()
    }

    /// Whether a squash holds as many reverts of the item as fixes.
    fn cancels(&self, id: ItemId) -> bool {
        let (rollback, revert) = (format!("{ROLLBACK_SUBJECT}{id}"), format!("Revert \"Fix {id}:"));
        let subjects = self.0.lines().map(|line| line.trim().trim_start_matches("* "));
        let reverts = subjects.filter(|line| *line == rollback || line.starts_with(&revert));
        reverts.count() >= self.items().iter().filter(|item| item.0 == id).count()
    }

    pub fn adopts(&self, pack: &str) -> bool {
        self.values(ADOPTED).any(|name| name == pack)
    }

    pub fn kind(&self) -> ItemKind {
        self.values("Feedback-Type").find_map(|kind| kind.parse().ok()).unwrap_or(ItemKind::Bug)
    }

    pub fn call(&self) -> Option<Case> {
        self.json("Feedback-Call")
    }

    pub fn is_proved_in_workspace(&self) -> bool {
        self.values(PROVED_IN).any(|place| place == "workspace")
    }

    pub fn request(&self) -> Request {
        self.json("Feedback-Request").unwrap_or_default()
    }
}

/// How a revert names what it undid: by hash, and in a way that outlasts the hash.
struct Revert {
    hash: String,
    subject: Option<String>,
    item: Option<ItemId>,
}

impl Revert {
    fn of(commit: &Commit) -> Option<Self> {
        let named = commit.message.lines().find_map(|l| l.strip_prefix("This reverts commit "))?;
        let subject = commit.message.lines().next()?;
        let quoted = subject.strip_prefix("Revert \"").and_then(|rest| rest.strip_suffix('"'));
        Some(Self {
            hash: named.chars().take_while(char::is_ascii_alphanumeric).collect(),
            subject: quoted.map(str::to_owned),
            item: subject.strip_prefix(ROLLBACK_SUBJECT).and_then(|id| id.parse().ok()),
        })
    }

    /// Two stores that were moved into one may have given one id twice, so a known hash decides.
    fn by_hash_if_among(self, hashes: &BTreeSet<&str>) -> Self {
        match hashes.contains(&*self.hash) {
            true => Self { subject: None, item: None, ..self },
            false => self,
        }
    }

    fn undoes(&self, commit: &Commit) -> bool {
        self.hash == commit.hash
            || self.subject.as_deref().is_some_and(|own| commit.message.lines().next() == Some(own))
            || Trailers(&commit.message).items().iter().any(|(id, _)| Some(*id) == self.item)
    }
}

/// A pack that was removed and adopted again has none of its earlier fixes.
pub fn since_adoption(mut newest_first: Vec<Commit>, pack: &str) -> Vec<Commit> {
    // A squash may hold the adoption and later fixes too.
    let adoption = newest_first.iter().position(|commit| Trailers(&commit.message).adopts(pack));
    newest_first.truncate(adoption.map_or(usize::MAX, |at| at + 1));
    newest_first
}

/// Those that no later commit reverts, still newest first.
pub fn unreverted(newest_first: &[Commit]) -> Vec<&Commit> {
    let (mut kept, mut reverts) = (Vec::new(), Vec::<Revert>::new());
    let hashes = newest_first.iter().map(|commit| &*commit.hash).collect();
    for commit in newest_first {
        if let Some(at) = reverts.iter().position(|revert| revert.undoes(commit)) {
            reverts.remove(at);
            continue;
        }
        reverts.extend(Revert::of(commit).map(|revert| revert.by_hash_if_among(&hashes)));
        kept.push(commit);
    }
    kept
}

/// By an item's UUID, its latest fix that no later commit reverts.
pub fn standing_fixes(newest_first: impl IntoIterator<Item = Commit>) -> BTreeMap<String, Commit> {
    let mut standing = BTreeMap::new();
    for commit in unreverted(&Vec::from_iter(newest_first)) {
        let trailers = Trailers(&commit.message);
        for (_, uuid) in trailers.items().into_iter().filter(|(id, _)| !trailers.cancels(*id)) {
            standing.entry(uuid.to_owned()).or_insert_with(|| commit.clone());
        }
    }
    standing
}

#[cfg(test)]
mod tests {
    use super::*;

    const FIX: &str = "Fix FB-001: x\n\nFeedback: FB-001 u1\n";
    const SQUASH: &str = "Squashed commit of the following:\n\n    Feedback: FB-001 u1\n";
    const UNDONE: &str = "Squashed\n\n    Roll back FB-001\n\n    Feedback: FB-001 u1\n";
    const REDONE: &str = "S\n\nFeedback: FB-001 u1\n\n* Roll back FB-001\n\nFeedback: FB-001 u1\n";
    const ROLLBACK: &str = "Roll back FB-001\n\nThis reverts commit rebased.\n";
    const REVERT: &str = "Revert \"Fix FB-001: x\"\n\nThis reverts commit rebased.\n";
    const RESTORE: &str = "Revert \"Roll back FB-001\"\n\nThis reverts commit rebased.\n";
    const BY_HASH: &str = "Undo it\n\nThis reverts commit 1.\n";

    #[test]
    fn a_fix_stands_until_it_is_reverted_whatever_its_hash_has_become() {
        for (newest_first, standing) in [
            (&[FIX][..], Some("0")),
            (&["Other", SQUASH], Some("1")),
            (&[UNDONE], None),
            (&[REDONE], Some("0")),
            (&[ROLLBACK, FIX], None),
            (&[REVERT, FIX], None),
            (&[BY_HASH, FIX], None),
            (&[FIX, ROLLBACK, FIX], Some("0")),
            (&[ROLLBACK, FIX, FIX], Some("2")),
            (&[RESTORE, ROLLBACK, FIX], Some("2")),
            (&["Roll back FB-001\n\nThis reverts commit 2.\n", FIX, "Other"], Some("1")),
        ] {
            let commits = newest_first.iter().enumerate().map(|(at, message)| Commit {
                hash: at.to_string(),
                message: (*message).to_owned(),
                written_at: 0,
            });
            let found = standing_fixes(commits).remove("u1").map(|commit| commit.hash);
            assert_eq!(found.as_deref(), standing, "{newest_first:?}");
        }
    }
}
