//! Why a fix is not proved on its reporter's own call.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The most that is copied for one run of a call.
pub const MAX_COPIED_MEGABYTES: u64 = 500;
pub const MAX_COPIED_FILES: usize = 50_000;

// Every variant has braces, so that its name is stored as a key, which masking leaves alone.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Unconfirmed {
    NoCall {},
    NoCheck {},
    /// It runs once a person has approved what else holds the fix.
    AwaitsApproval {},

    SwitchedOff {
        pack: String,
    },
    NeedsNetwork {
        pack: String,
    },
    WritesOnline {
        pack: String,
    },
    NeedsSockets {},
    NoSandbox {},
    /// The item is from before workspaces were recorded.
    NoWorkspace {},
    WorkspaceGone {},
    OtherMachine {},
    TooLarge {
        pack: String,
    },
    Changing {},
    Changed {},
    DoesNotStart {},
    /// It ran, and did not go wrong as it did for its reporter.
    NotShown {},
    /// A review has only what is in git.
    ProvedElsewhere {},
}

impl Unconfirmed {
    /// Whether the fix waits for a person on this account.
    pub fn holds(&self) -> bool {
        !matches!(self, Self::NoCall {} | Self::NoCheck {} | Self::AwaitsApproval {})
    }

    /// Whether the call was kept from its workspace, as opposed to meeting trouble there.
    pub fn is_by_rule(&self) -> bool {
        matches!(
            self,
            Self::SwitchedOff { .. }
                | Self::NeedsSockets {}
                | Self::NoSandbox {}
                | Self::NoWorkspace {}
                | Self::OtherMachine {}
        )
    }
}

/// Words that follow "because", and then what would allow the run.
impl fmt::Display for Unconfirmed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        const OWN_WORLD: &str = "A report with `files`, `setup` or `calls` needs no workspace";
        formatter.write_str(&match self {
            Self::NoCall {} => "the report gave no call".into(),
            Self::NoCheck {} => "the report did not say what the right answer is".into(),
            Self::AwaitsApproval {} => "it is made only once the fix is approved".into(),
            Self::SwitchedOff { pack } => format!(
                "it needs its reporter's workspace, and `packs.{pack}.confirm` is false. \
                 \"offline\" allows the run"
            ),
            Self::NeedsNetwork { pack } => format!(
                "it needs the network or a key. Setting `packs.{pack}.confirm` to \"network\" \
                 allows the run"
            ),
            Self::WritesOnline { pack } => format!(
                "it needs the network or a key, and its tool may change things. If it does not, \
                 name it in `packs.{pack}.read_only` and set `packs.{pack}.confirm` to \"network\""
            ),
            Self::NeedsSockets {} => format!(
                "it needs Unix sockets, which no `confirm` setting gives beside a reporter's \
                 files. {OWN_WORLD}"
            ),
            Self::NoSandbox {} => "it needs its reporter's workspace, which nothing would protect \
                 while `sandbox` is \"off\". \"auto\" allows the run"
                .into(),
            Self::NoWorkspace {} => {
                "the item does not say which workspace it was made in. Report it again".into()
            }
            Self::WorkspaceGone {} => format!("its reporter's workspace is gone. {OWN_WORLD}"),
            Self::OtherMachine {} => format!("its reporter's workspace is on another machine. {OWN_WORLD}"),
            Self::TooLarge { pack } => format!(
                "what it may write is too large to copy: the limit is {MAX_COPIED_MEGABYTES} MB or \
                 {MAX_COPIED_FILES} files. A narrower `packs.{pack}.write` may allow the run. \
                 {OWN_WORLD}"
            ),
            Self::Changing {} => {
                format!("its reporter's workspace kept changing under the call. {OWN_WORLD}")
            }
            Self::Changed {} => format!(
                "its files are no longer as it found them, perhaps through its own writes. {OWN_WORLD}"
            ),
            Self::DoesNotStart {} => format!(
                "its server does not start in the reporter's workspace with what `confirm` allows. \
                 {OWN_WORLD}"
            ),
            Self::NotShown {} => format!(
                "it does not go wrong here as it did for its reporter, whose files or session may \
                 be gone. {OWN_WORLD}"
            ),
            Self::ProvedElsewhere {} => {
                "it was proved in its reporter's workspace, which a review does not have".into()
            }
        })
    }
}
