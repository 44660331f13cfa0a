//! What the gate saw of a fix that it did not refuse, for its commit and for `toolmend show`.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::case::Case;
use crate::hold::Hold;
use crate::request::{Grants, Request};
use crate::text::spaced_line;
use crate::unconfirmed::Unconfirmed;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Receipt {
    /// `None` if the gate stopped before any call, and in format 1.
    pub proof: Option<ProvedBy>,
    /// Why that is not the reported call.
    pub unconfirmed: Option<Unconfirmed>,
    pub evidence: Vec<Proof>,
    /// Whether a call was proved outside the sandbox, so that no case shows it.
    pub proved_in_workspace: bool,
    /// A reported call with no right answer. It becomes no case, so the commit carries it.
    pub unchecked_call: Option<Case>,
    pub tests_passed: usize,
    pub new_tests: usize,
    pub cases_passed: usize,
    /// The folders that have tests of which none passes in the sandbox, before or after.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub untested: Vec<String>,
    /// `None` where there was no journal.
    pub calls_replayed: Option<usize>,
    pub answers_changed: usize,
    /// Examples from the journal. They stay out of commits.
    pub changed_answers: Vec<String>,
    pub nearby_calls: usize,
    /// Those whose answers changed. They stay out of commits too.
    pub nearby_changes: Vec<String>,
    pub binaries: Vec<Swap>,
    #[serde(flatten, with = "stored_holds")]
    pub holds: Vec<Hold>,
    pub request: Request,
    /// What its landing added to each pack's grants, and a rollback takes away.
    pub granted: BTreeMap<String, Grants>,
    pub author: String,
    pub cost_usd: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ProvedBy {
    ReportedCall,
    OwnCase,
}

/// One pack's release before and after a fix.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Swap {
    pub pack: String,
    /// The new release's key and hash, unless the fix removes the pack.
    pub key: Option<String>,
    pub sha256: Option<String>,
    pub predecessor: Option<String>,
}

/// Something that failed before a fix and does not now.
#[derive(Debug, Clone, PartialEq)]
pub enum Proof {
    ReportedCallPasses(Case),
    ReportedCallChanged(Case),
    /// It names only the tool, since the call and its answers are the user's data.
    PassesInWorkspace {
        tool: String,
    },
    OwnCase {
        place: String,
    },
    OwnTest {
        name: String,
        suite: String,
    },
    Starts {
        pack: String,
    },
    /// As a stored receipt has it.
    Recorded(String),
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
        let proof = self.proof.map(|proof| match (proof, &self.unconfirmed) {
            (ProvedBy::ReportedCall, _) => "reported_call".to_owned(),
            (ProvedBy::OwnCase, None) => "own_case".to_owned(),
            (ProvedBy::OwnCase, Some(why)) => {
                format!("own_case; the reporter's call is unconfirmed, since {why}")
            }
        });
        let mut lines = Vec::from_iter(proof.map(|proof| ("Proof", proof)));
        lines.extend(self.evidence.iter().map(|proof| ("Evidence", proof.to_string())));
        lines.push(("Tests", self.test_summary()));
        let untested = |folder| {
            format!("no test of {folder} passes in the sandbox, with the fix or without it")
        };
        lines.extend(self.untested.iter().map(|folder| ("Warning", untested(folder))));
        let journal = self.calls_replayed.map_or("none".to_owned(), |replayed| {
            format!("{replayed} calls replayed, {} answers changed", self.answers_changed)
        });
        lines.push(("Journal", journal));
        if self.nearby_calls > 0 {
            let (made, changed) = (self.nearby_calls, self.nearby_changes.len());
            lines.push(("Nearby", format!("{made} calls, {changed} answers changed")));
        }
        let built =
            self.binaries.iter().filter_map(|swap| Some((&swap.pack, swap.sha256.as_ref()?)));
        lines.extend(built.map(|(pack, hash)| ("Binary", format!("{pack} sha256:{hash}"))));
        lines.extend(self.holds.iter().map(|hold| ("Held", hold.to_string())));
        if !self.author.is_empty() {
            lines.push(("Author", format!("{}, ${:.4}", self.author, self.cost_usd)));
        }
        lines.into_iter().map(|(label, text)| (label, spaced_line(&text, 400))).collect()
    }
}

impl fmt::Display for Proof {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const CURED: &str = "failed before and passes now";
        match self {
            Self::ReportedCallPasses(case) => write!(formatter, "the reported call {case} {CURED}"),
            Self::ReportedCallChanged(case) => {
                write!(
                    formatter,
                    "the reported call {case} changed; the report gave no right answer"
                )
            }
            Self::PassesInWorkspace { tool } => {
                write!(formatter, "the reported call of `{tool}` {CURED}, in its own workspace")
            }
            Self::OwnCase { place } => write!(formatter, "the author's own case {place} {CURED}"),
            Self::OwnTest { name, suite } => {
                write!(formatter, "the author's own test {name} in {suite} {CURED}")
            }
            Self::Starts { pack } => {
                write!(formatter, "the {pack} pack did not start before, and lists its tools now")
            }
            Self::Recorded(text) => formatter.write_str(text),
        }
    }
}

impl Serialize for Proof {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Proof {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::Recorded)
    }
}

/// `holds` is the words, for programs that read the JSON, and `hold_details` is the types.
mod stored_holds {
    use super::*;

    #[derive(Default, Serialize, Deserialize)]
    #[serde(default)]
    struct Stored {
        holds: Vec<String>,
        hold_details: Option<Vec<Hold>>,
    }

    pub fn serialize<S: Serializer>(holds: &[Hold], serializer: S) -> Result<S::Ok, S::Error> {
        let words = holds.iter().map(Hold::to_string).collect();
        Stored { holds: words, hold_details: Some(holds.to_vec()) }.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Vec<Hold>, D::Error> {
        let Stored { holds, hold_details } = Stored::deserialize(input)?;
        let recorded = holds.into_iter().map(|text| Hold::Recorded { text });
        Ok(hold_details.unwrap_or_else(|| recorded.collect()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn holds_are_stored_as_words_and_as_types() {
        let receipt = Receipt { holds: vec![Hold::DetachedHead {}], ..Receipt::default() };
        assert_eq!(json!(receipt)["holds"], json!(["HEAD is detached"]));
        assert_eq!(Receipt::deserialize(json!(receipt)).unwrap().holds, receipt.holds);

        let first_format = Receipt::deserialize(json!({"holds": ["why"]})).unwrap();
        assert_eq!(first_format.holds, [Hold::Recorded { text: "why".into() }]);
    }
}
