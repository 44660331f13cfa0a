//! The words of the public interface, spelt the same in JSON, in the database and on screen.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A text that is not one of the expected words. It says what was expected.
#[derive(Debug)]
pub struct UnknownWord(String);

impl fmt::Display for UnknownWord {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for UnknownWord {}

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal $(| $alias:literal)*),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] $variant),*
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word),* })
            }
        }

        impl FromStr for $name {
            type Err = UnknownWord;

            fn from_str(text: &str) -> Result<Self, UnknownWord> {
                match text.trim().to_lowercase().replace([' ', '-'], "_").as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(UnknownWord(format!(
                        "{text:?} is not one of: {}", [$($word),*].join(", ")
                    ))),
                }
            }
        }
    };
}

words! {
    ItemKind { Bug = "bug", Feature = "feature_request" | "feature", Improvement = "improvement" }
}

words! {
    /// Who filed an item.
    Origin {
        Agent = "agent",
        Person = "person",
        /// A defect that filed itself.
        Defect = "defect",
        Import = "import",
    }
}

words! {
    Status {
        Open = "open",
        Approved = "approved",
        InProgress = "in_progress",
        NeedsReview = "needs_review",
        Resolved = "resolved",
        Reopened = "reopened",
        Rejected = "rejected",
        Stalled = "stalled",
    }
}

words! {
    /// How an attempt ended.
    Outcome {
        Resolved = "resolved",
        Held = "held",
        Refused = "refused",
        Repeated = "repeated",
        GaveUp = "gave_up",
        NotABug = "not_a_bug",
        OverBudget = "over_budget",
        Error = "error",
        Interrupted = "interrupted",
        RolledBack = "rolled_back",
    }
}

words! {
    /// A group of statuses, by who acts next.
    Lane {
        /// A person.
        Waiting = "waiting",
        /// The fixer.
        Working = "working",
        Resolved = "resolved",
        Rejected = "rejected",
    }
}

words! {
    /// Where a repair is.
    Step {
        Reproducing = "reproducing",
        TryingUpgrade = "trying_upgrade",
        Writing = "writing",
        Building = "building",
        Replaying = "replaying",
        Testing = "testing",
        Landing = "landing",
    }
}

words! {
    /// What `notify` calls an event.
    NoticeKind {
        NeedsApproval = "needs_approval",
        NeedsReview = "needs_review",
        Resolved = "resolved",
        Stalled = "stalled",
        RolledBack = "rolled_back",
    }
}

words! {
    /// A key of `notify`.
    Receiver { Command = "command", Url = "url" }
}

impl Receiver {
    pub const ALL: [Self; 2] = [Self::Command, Self::Url];
}

impl Step {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Reproducing => "reproducing the report",
            Self::TryingUpgrade => "trying the server's newest release",
            Self::Writing => "writing a fix",
            Self::Building => "checking and building the fix",
            Self::Replaying => "replaying calls on the old and new code",
            Self::Testing => "running the tests",
            Self::Landing => "making the fix live",
        }
    }
}

impl Status {
    pub const QUEUED: [Self; 3] = [Self::Open, Self::Reopened, Self::Approved];

    pub const UNFINISHED: [Self; 6] = [
        Self::Open,
        Self::Approved,
        Self::InProgress,
        Self::NeedsReview,
        Self::Reopened,
        Self::Stalled,
    ];

    /// Whether nothing more will happen unless someone acts.
    pub fn is_settled(self) -> bool {
        matches!(self, Self::NeedsReview | Self::Resolved | Self::Rejected | Self::Stalled)
    }
}

/// Shown as `FB-007`, and read from that, `fb7` or `7`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct ItemId(pub i64);

impl ItemId {
    /// `FB-007-1a2b3c4d`: unique among teammates, for branch and file names.
    pub fn slug(self, uuid: &str) -> String {
        let prefix: String = uuid.chars().filter(char::is_ascii_hexdigit).take(8).collect();
        format!("{self}-{prefix}")
    }
}

impl fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("FB-{:03}", self.0))
    }
}

impl FromStr for ItemId {
    type Err = UnknownWord;

    fn from_str(text: &str) -> Result<Self, UnknownWord> {
        let lower = text.trim().to_lowercase();
        let digits = lower.strip_prefix("fb").map_or(&*lower, |rest| rest.trim_start_matches('-'));
        let invalid = || UnknownWord(format!("{text:?} is not an id. Ids look like FB-007"));
        digits.parse::<u32>().map(|number| Self(number.into())).map_err(|_| invalid())
    }
}

impl Serialize for ItemId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for ItemId {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}
