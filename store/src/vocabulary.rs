//! The words of the public interface, spelt the same in JSON, in the database and on screen.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Error;

macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$about:meta])* $variant:ident = $word:literal $(| $alias:literal)*),* $(,)? }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, sqlx::Type)]
        pub enum $name {
            $($(#[$about])* #[serde(rename = $word)] #[sqlx(rename = $word)] $variant),*
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(match self { $(Self::$variant => $word),* })
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self, Error> {
                match text.trim().to_lowercase().replace([' ', '-'], "_").as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(Error::NotAllowed(format!(
                        "{text:?} is not one of: {}", [$($word),*].join(", ")
                    ))),
                }
            }
        }
    };
}

words! {
    Kind { Bug = "bug", Feature = "feature_request" | "feature", Improvement = "improvement" }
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
        OverBudget = "over_budget",
        Error = "error",
        Interrupted = "interrupted",
        RolledBack = "rolled_back",
    }
}

impl Status {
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
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, sqlx::Type)]
#[sqlx(transparent)]
pub struct ItemId(pub i64);

impl fmt::Display for ItemId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("FB-{:03}", self.0))
    }
}

impl FromStr for ItemId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let lower = text.trim().to_lowercase();
        let digits = lower.strip_prefix("fb").map_or(&*lower, |rest| rest.trim_start_matches('-'));
        let invalid = || Error::NotAllowed(format!("{text:?} is not an id. Ids look like FB-007"));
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
