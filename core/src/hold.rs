//! Reasons to let a person decide on a fix, and what an approval waives.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::request::Grants;
use crate::text::one_line;
use crate::unconfirmed::Unconfirmed;
use crate::upgrade::Upgrade;

// Every variant has braces, so that its name is stored as a key, which masking leaves alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hold {
    TestEdited {
        name: String,
        path: String,
    },
    TestSilenced {
        name: String,
        suite: String,
    },
    Unparsed {
        path: String,
    },
    Construct {
        construct: String,
    },
    CopiedArgument {
        literal: String,
    },
    TunedNumber {
        path: String,
        before: u64,
        after: u64,
        rival: u64,
    },
    UnprovenImprovement {},
    /// It does not say which data, since holds are committed.
    CopiedData {
        path: String,
    },
    Unconfirmed {
        tool: String,
        why: Unconfirmed,
    },
    ReportedCallFails {
        tool: String,
    },
    ProvedElsewhere {},

    Dependency {
        registry: String,
        name: String,
        version: String,
    },
    NewPackages {
        packages: Vec<String>,
    },
    PackagesRemoved {
        packages: Vec<String>,
    },
    Grant {
        pack: String,
        grants: Grants,
    },

    ToolRemoved {
        tool: String,
    },
    ToolAddedByBugFix {
        tool: String,
    },
    NameTaken {
        tool: String,
        owner: String,
    },
    InterfaceChangedByBugFix {
        tool: String,
    },
    AnnotationsChanged {
        tool: String,
    },
    ArgumentRemoved {
        tool: String,
        argument: String,
    },
    ArgumentRetyped {
        tool: String,
        argument: String,
    },
    ArgumentRequired {
        tool: String,
        argument: String,
    },
    ResourceRemoved {
        uri: String,
    },
    PromptRemoved {
        name: String,
    },

    AnswersBecomeErrors {
        tool: String,
        count: usize,
    },
    OtherAnswersChange {
        tool: String,
        count: usize,
    },
    MuchSlower {
        pack: String,
    },

    /// `None` is the setting for all packs.
    DeployReview {
        pack: Option<String>,
    },
    DisabledPack {
        pack: String,
    },
    /// It failed without the pack's widest grants, which only an unheld fix is tried with.
    Untried {
        pack: String,
    },
    UncommittedEdits {
        path: String,
    },
    /// The server has rewritten a file that the fix changes. The path is that in the pack.
    Overwritten {
        pack: String,
        path: String,
    },
    DetachedHead {},
    MergeInProgress {},
    Conflict {
        branch: String,
    },
    LockDiffers {
        file: String,
    },

    /// No fix is held: a newer release passes the reported call.
    Upgrade(Upgrade),
    /// A package or script that is new with that release.
    UpgradeBrings {
        what: String,
    },

    /// From a receipt of format 1, which kept only the words.
    Recorded {
        text: String,
    },
}

impl Hold {
    /// Whether a person who approved this has thereby approved `found`.
    pub fn covers(&self, found: &Self) -> bool {
        use Hold::{AnswersBecomeErrors, OtherAnswersChange};
        match (self, found) {
            // No approval gives a fix a place to land.
            (_, Self::DetachedHead {} | Self::MergeInProgress {} | Self::Conflict { .. }) => false,
            // Nor would the server then read the fix.
            (_, Self::Overwritten { .. }) => false,
            (AnswersBecomeErrors { tool, count }, AnswersBecomeErrors { tool: t, count: c })
            | (OtherAnswersChange { tool, count }, OtherAnswersChange { tool: t, count: c }) => {
                tool == t && c <= count
            }
            (Self::Recorded { text }, _) => *text == found.to_string(),
            _ => self == found,
        }
    }
}

/// Those of the `found` holds that the person who saw `shown` has not approved.
pub fn unwaived<'a>(found: &'a [Hold], shown: &'a [Hold]) -> impl Iterator<Item = &'a Hold> {
    found.iter().filter(|hold| !shown.iter().any(|seen| seen.covers(hold)))
}

pub fn in_words<'a>(holds: impl IntoIterator<Item = &'a Hold>) -> String {
    holds.into_iter().map(Hold::to_string).collect::<Vec<_>>().join("; ")
}

/// Fixes that were held in format 1 are approved by these words, so they stay as they are.
impl fmt::Display for Hold {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&match self {
            Self::TestEdited { name, path } => {
                format!("an existing test is edited, ignored or removed: {name} in {path}")
            }
            Self::TestSilenced { name, suite } => {
                format!("the test {name} in {suite} no longer runs")
            }
            Self::Unparsed { path } => format!("{path} could not be parsed, so it was not checked"),
            Self::Construct { construct } => format!("non-test code gains {construct}"),
            Self::CopiedArgument { literal } => format!(
                "non-test code gains the reported argument {:?} as a literal",
                one_line(literal, 60)
            ),
            Self::TunedNumber { path, before, after, rival } => format!(
                "it only changes {before} to {after} in {path}, and every case and test \
                 passes with {rival} as well"
            ),
            Self::UnprovenImprovement {} => "no test shows the improvement".into(),
            Self::CopiedData { path } => {
                format!("{path} gains text from an answer in the reporter's workspace")
            }
            Self::Unconfirmed { tool, why } => {
                format!("the reported call of `{tool}` is unconfirmed, since {why}")
            }
            Self::ProvedElsewhere {} => {
                "it was proved in its reporter's workspace, and no case here shows it".into()
            }
            Self::ReportedCallFails { tool } => format!(
                "the reported call of `{tool}` now gives an error, and the report did not ask for one"
            ),
            Self::Dependency { registry, name, version } => {
                format!("it asks for the {registry} dependency {name} {version}")
            }
            Self::NewPackages { packages } => {
                format!("it brings in packages that were not locked: {}", packages.join(", "))
            }
            Self::PackagesRemoved { packages } => {
                format!("it takes away packages that were locked: {}", packages.join(", "))
            }
            Self::Grant { pack, grants } => {
                format!("it asks for grants to the {pack} pack: {}", grants.brief())
            }
            Self::ToolRemoved { tool } => format!("it removes the tool `{tool}`"),
            Self::ToolAddedByBugFix { tool } => format!("a bug fix adds the tool `{tool}`"),
            Self::NameTaken { tool, owner } => {
                format!("it adds `{tool}`, which the {owner} pack has already")
            }
            Self::InterfaceChangedByBugFix { tool } => {
                format!("a bug fix changes the schema or annotations of `{tool}`")
            }
            Self::AnnotationsChanged { tool } => {
                format!("it changes the annotations of `{tool}`, by which hosts permit calls")
            }
            Self::ArgumentRemoved { tool, argument } => {
                format!("it removes the argument `{argument}` of `{tool}`")
            }
            Self::ArgumentRetyped { tool, argument } => {
                format!("it changes the type of the argument `{argument}` of `{tool}`")
            }
            Self::ArgumentRequired { tool, argument } => {
                format!("it makes the argument {argument:?} of `{tool}` required")
            }
            Self::ResourceRemoved { uri } => format!("it removes the resource `{uri}`"),
            Self::PromptRemoved { name } => format!("it removes the prompt `{name}`"),
            Self::AnswersBecomeErrors { tool, count } => {
                format!("it turns answers of `{tool}` into errors ({count} in the journal)")
            }
            Self::OtherAnswersChange { tool, count } => format!(
                "it changes answers of `{tool}`, which the report did not name \
                 ({count} in the journal)"
            ),
            Self::MuchSlower { pack } => {
                format!("it makes the journalled calls of the {pack} pack over ten times slower")
            }
            Self::DeployReview { pack: None } => "`deploy` is \"review\"".into(),
            Self::DeployReview { pack: Some(pack) } => {
                format!("`deploy` is \"review\" for the {pack} pack")
            }
            Self::DisabledPack { pack } => {
                format!("it edits the disabled {pack} pack, which was neither built nor tested")
            }
            Self::Untried { pack } => format!(
                "it is unproven without the {pack} pack's `sockets` grant or `sandbox` setting, \
                 and approving runs it with them"
            ),
            Self::UncommittedEdits { path } => {
                format!("an affected pack has uncommitted edits: {path}")
            }
            Self::Overwritten { pack, path } => format!(
                "the server would keep its own {path} in place of the fixed one. Move \
                 .toolmend/data/{pack}/app/{path} away, and then approve"
            ),
            Self::DetachedHead {} => "HEAD is detached".into(),
            Self::MergeInProgress {} => {
                "a merge, rebase or similar operation is in progress".into()
            }
            Self::Conflict { branch } => {
                format!("it conflicts with newer commits. Merge {branch} by hand, or start anew with `toolmend retry`")
            }
            Self::LockDiffers { file } => {
                format!("{file} is not what the package manager resolves for this change")
            }
            Self::Upgrade(upgrade) => {
                format!("it is {upgrade}, a release that gets the reported call right")
            }
            Self::UpgradeBrings { what } => format!("the upgrade brings {what}"),
            Self::Recorded { text } => text.clone(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_approval_waives_what_was_shown_and_no_more() {
        let errors = |count| Hold::AnswersBecomeErrors { tool: "t".into(), count };
        let removed = |tool: &str| Hold::ToolRemoved { tool: tool.into() };
        let recorded = Hold::Recorded { text: "it removes the tool `a`".into() };
        for (shown, found, is_waived) in [
            (removed("a"), removed("a"), true),
            (removed("a"), removed("b"), false),
            (errors(3), errors(2), true),
            (errors(3), errors(40), false),
            (recorded.clone(), removed("a"), true),
            (recorded, removed("b"), false),
            (Hold::DetachedHead {}, Hold::DetachedHead {}, false),
        ] {
            assert_eq!(shown.covers(&found), is_waived, "{shown} against {found}");
        }
    }
}
