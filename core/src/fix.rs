//! The fix that resolved an item, and whether this machine serves it now.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::ItemId;
use crate::receipt::Swap;
use crate::unconfirmed::Unconfirmed;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Fix {
    /// `None` where a person's own edit cured the call.
    pub commit: Option<FixCommit>,
    pub swaps: Vec<Swap>,
    /// Why the item's own call is not known to be right under it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unconfirmed: Option<Unconfirmed>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FixCommit {
    /// The item that it was made for. It may have cured others too.
    pub item: ItemId,
    pub uuid: String,
    pub hash: String,
}

/// What a machine serves.
pub trait Served {
    /// The key of the pack's live release.
    fn key(&self, pack: &str) -> Option<String>;
    /// Whether the sources of that release descend from this fix, under whatever hash.
    fn descends_from(&self, pack: &str, commit: &FixCommit) -> bool;
}

/// Why a fix is not served.
#[derive(Debug, Clone, PartialEq)]
pub enum Absence {
    PackNotServed {
        pack: String,
    },
    OtherSources {
        pack: String,
    },
    /// On a team's branch.
    Reverted,
}

impl Fix {
    /// `None` if it is served. Where the report's own pack is among those that the fix changed,
    /// that one decides.
    pub fn absence(&self, reported: Option<&str>, served: &impl Served) -> Option<Absence> {
        if let Some(own) = self.swaps.iter().find(|swap| Some(&*swap.pack) == reported) {
            return self.absence_from(own, served);
        }
        let absences: Vec<_> = self.swaps.iter().map(|s| self.absence_from(s, served)).collect();
        // One of several packs may have been deleted or disabled since.
        let some_pack_has_it = absences.contains(&None);
        absences
            .into_iter()
            .flatten()
            .find(|absence| !some_pack_has_it || matches!(absence, Absence::OtherSources { .. }))
    }

    fn absence_from(&self, swap: &Swap, served: &impl Served) -> Option<Absence> {
        let (pack, live) = (swap.pack.clone(), served.key(&swap.pack));
        if live.is_none() {
            let removes_it = swap.key.is_none() && swap.predecessor.is_some();
            return (!removes_it).then_some(Absence::PackNotServed { pack });
        }
        let has_it = live == swap.key
            || (live != swap.predecessor
                && self.commit.as_ref().is_none_or(|commit| served.descends_from(&pack, commit)));
        (!has_it).then_some(Absence::OtherSources { pack })
    }
}

impl FixCommit {
    pub fn slug(&self) -> String {
        self.item.slug(&self.uuid)
    }
}

impl fmt::Display for Absence {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::PackNotServed { pack } => write!(
                formatter,
                "its fix is not live, because the {pack} pack is not served. \
                 `toolmend status` says why"
            ),
            Self::Reverted => formatter.write_str("its fix was reverted on the team's branch"),
            Self::OtherSources { pack } => write!(
                formatter,
                "its fix is not live: the {pack} pack is served from sources that lack it. \
                 It is resolved again once a branch with the fix is checked out and builds"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pack's live key, and whether the sources descend from the fix.
    struct Machine(&'static [(&'static str, &'static str)], bool);

    impl Served for Machine {
        fn key(&self, pack: &str) -> Option<String> {
            self.0.iter().find(|live| live.0 == pack).map(|live| live.1.to_owned())
        }

        fn descends_from(&self, _: &str, _: &FixCommit) -> bool {
            self.1
        }
    }

    #[test]
    fn a_fix_is_served_by_its_release_or_by_a_descendant() {
        let swap = |pack: &str| Swap {
            pack: pack.into(),
            key: Some("new".into()),
            predecessor: Some("old".into()),
            sha256: None,
        };
        let commit = FixCommit { item: ItemId(1), uuid: "u".into(), hash: "h".into() };
        let fix =
            Fix { commit: Some(commit), swaps: vec![swap("a"), swap("b")], unconfirmed: None };
        for (machine, reported, is_served) in [
            (Machine(&[("a", "new")], false), Some("a"), true),
            (Machine(&[("a", "later")], true), Some("a"), true),
            (Machine(&[("a", "later")], false), Some("a"), false),
            (Machine(&[("a", "old")], true), Some("a"), false),
            (Machine(&[("b", "new")], true), Some("a"), false),
            (Machine(&[("a", "new"), ("b", "old")], true), Some("a"), true),
            (Machine(&[("a", "new"), ("b", "old")], true), None, false),
            (Machine(&[("a", "new")], true), None, true),
            (Machine(&[], true), None, false),
        ] {
            let absence = fix.absence(reported, &machine);
            assert_eq!(absence.is_none(), is_served, "{:?} for {reported:?}", machine.0);
        }
    }
}
