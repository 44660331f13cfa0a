//! Where a reported call was made, and what came of it there.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::case::name_workspace;
use crate::reply::{Reply, ReplyKind};
use crate::text::{shorten, without_numbers};

/// What the journal keeps of a failure's text.
pub const KEPT_OF_FAILURE: usize = 4000;

/// What is compared of it. Its middle may be cut.
const COMPARED_CHARS: usize = 500;

#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sighting {
    pub workspace: String,
    /// In a team, the id of the machine that has that workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Whether its pack reads files, so that the same call elsewhere is another call.
    pub is_local: bool,
    /// `None` if it answered, or if the journal does not say.
    pub failure: Option<Symptom>,
    /// `None` if it failed, or if the journal does not say.
    pub answer: Option<AnswerHash>,
    /// A hash of the files that it names, as they were when it was reported.
    pub files: Option<String>,
    /// Whether those had changed between the call and its report.
    #[serde(default)]
    pub is_stale: bool,
    /// Those that the call itself changed, as it found them.
    #[serde(default)]
    pub originals: Originals,
}

/// By real path.
pub type Originals = BTreeMap<String, Original>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Original {
    Absent {},
    /// Its content is kept apart, under this hash.
    File {
        hash: String,
        mode: u32,
    },
}

/// Enough of an answer to know it again, and none of its text.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct AnswerHash {
    pub release: String,
    /// A hash of the sizes and times of the files that the call names, as it left them.
    pub files: Option<String>,
    exact: String,
    without_numbers: String,
}

impl AnswerHash {
    /// `text` has its secrets masked, and says `{workspace}` for that path.
    pub fn of(release: &str, text: &str) -> Self {
        let start: String = text.chars().take(COMPARED_CHARS).collect();
        let hash = |text: &str| format!("{:.16}", crate::digest([text]));
        let outline: String = without_numbers(text).chars().take(COMPARED_CHARS / 2).collect();
        let (exact, without_numbers) = (hash(&start), hash(&outline));
        Self { release: release.into(), files: None, exact, without_numbers }
    }

    pub fn beside(self, files: Option<String>) -> Self {
        Self { files, ..self }
    }

    pub fn is_of(&self, text: &str, numbers_count: bool) -> bool {
        let other = Self::of(&self.release, text);
        self.exact == other.exact
            || (!numbers_count && self.without_numbers == other.without_numbers)
    }
}

/// A failure as the journal had it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Symptom {
    pub text: String,
    /// For a defect.
    pub cause: Option<String>,
}

impl Sighting {
    /// Of a call about which the journal knows nothing.
    pub fn new(workspace: String, is_local: bool) -> Self {
        Self { workspace, is_local, ..Self::default() }
    }

    /// The failure that its reporter met.
    pub fn reply(&self) -> Option<Reply> {
        let Symptom { text, cause } = self.failure.clone()?;
        let kind = if cause.is_some() { ReplyKind::Defect } else { ReplyKind::Unmarked };
        Some(Reply { cause, ..Reply::new(kind, name_workspace(&text, &self.workspace)) })
    }

    /// Whether this reply fails as the reporter's call did.
    pub fn recurs_in(&self, reply: &Reply) -> bool {
        let reply = reply.clone().with_texts(&|text| name_workspace(text, &self.workspace));
        self.reply().is_some_and(|known| fail_alike(&known, &reply))
    }
}

/// Numbers do not count, since an edit moves a defect's line. Nor is the line enough: one
/// `unwrap` fails on a missing file and on a broken one.
pub fn fail_alike(one: &Reply, other: &Reply) -> bool {
    let outline = |reply: &Reply| -> String {
        without_numbers(&shorten(&reply.in_full(), KEPT_OF_FAILURE))
            .chars()
            .take(COMPARED_CHARS)
            .collect()
    };
    let has_no_line = one.cause.as_ref().is_some_and(|cause| !cause.contains(':'));
    one.is_error()
        && other.is_error()
        && one.is_defect() == other.is_defect()
        && (outline(one) == outline(other) || (has_no_line && one.cause == other.cause))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reply::ReplyKind::{Answer, Defect, Unmarked};

    #[test]
    fn a_failure_recurs_whatever_its_numbers_and_a_missing_file_is_another() {
        let sighting = |text: &str, cause: Option<&str>| Sighting {
            failure: Some(Symptom { text: text.into(), cause: cause.map(str::to_owned) }),
            ..Sighting::new("/w".into(), true)
        };
        let plain = sighting("bad byte at 12 of /w/a.csv", None);
        let panic = sighting("not UTF-8, at a.rs:7", Some("a.rs:7"));
        let killed = sighting("last words", Some("was killed"));
        for (known, kind, text, cause, recurs) in [
            (&plain, Unmarked, "bad byte at 40 of {workspace}/a.csv", None, true),
            (&plain, Unmarked, "no file {workspace}/a.csv", None, false),
            (&plain, Answer, "bad byte at 12 of /w/a.csv", None, false),
            (&panic, Defect, "not UTF-8, at a.rs:9", Some("a.rs:9"), true),
            (&panic, Defect, "no such file, at a.rs:7", Some("a.rs:7"), false),
            (&panic, Unmarked, "not UTF-8, at a.rs:7", None, false),
            (&killed, Defect, "other last words", Some("was killed"), true),
        ] {
            let reply = Reply { cause: cause.map(str::to_owned), ..Reply::new(kind, text) };
            assert_eq!(known.recurs_in(&reply), recurs, "{text}");
        }
    }
}
