//! What the gate saw, for the commit message and for `toolmend show`.

use serde::{Deserialize, Serialize};
use toolmend_runtime::case::Case;
use toolmend_runtime::text::one_line;

use super::{Pair, Request};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    pub evidence: Vec<String>,
    /// A reported call with no right answer. It becomes no case, so the commit carries it.
    pub unchecked_call: Option<Case>,
    pub tests_passed: usize,
    pub new_tests: usize,
    pub cases_passed: usize,
    /// `None` where there was no journal.
    pub calls_replayed: Option<usize>,
    pub answers_changed: usize,
    /// Examples from the journal. They stay out of commits.
    pub changed_answers: Vec<String>,
    pub binaries: Vec<Binary>,
    pub holds: Vec<String>,
    pub request: Request,
    pub author: String,
    pub cost_usd: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Binary {
    pub pack: String,
    /// The release's key and hash, unless the fix removes the pack.
    pub key: Option<String>,
    pub sha256: Option<String>,
    pub predecessor: Option<String>,
}

impl Binary {
    pub(super) fn of(pair: &Pair) -> Self {
        Self {
            pack: pair.pack.clone(),
            key: pair.new.as_ref().map(|release| release.key.clone()),
            sha256: pair.new.as_ref().map(|release| release.sha256.clone()),
            predecessor: pair.old.as_ref().map(|release| release.key.clone()),
        }
    }
}

impl Receipt {
    pub fn test_summary(&self) -> String {
        if self.binaries.is_empty() && self.tests_passed == 0 {
            return "not run".to_owned();
        }
        format!(
            "{} passed, {} of them new; {} cases passed",
            self.tests_passed, self.new_tests, self.cases_passed
        )
    }

    /// Labelled lines, each printable and on one line.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines: Vec<_> =
            self.evidence.iter().map(|proof| ("Evidence", proof.clone())).collect();
        lines.push(("Tests", self.test_summary()));
        lines.push((
            "Journal",
            match self.calls_replayed {
                Some(replayed) => {
                    format!("{replayed} calls replayed, {} answers changed", self.answers_changed)
                }
                None => "none".to_owned(),
            },
        ));
        let built =
            self.binaries.iter().filter_map(|binary| Some((&binary.pack, binary.sha256.as_ref()?)));
        lines.extend(built.map(|(pack, hash)| ("Binary", format!("{pack} sha256:{hash}"))));
        lines.extend(self.holds.iter().map(|hold| ("Held", hold.clone())));
        if !self.author.is_empty() {
            lines.push(("Author", format!("{}, ${:.4}", self.author, self.cost_usd)));
        }
        lines.into_iter().map(|(label, text)| (label, one_line(&text, 400))).collect()
    }
}
