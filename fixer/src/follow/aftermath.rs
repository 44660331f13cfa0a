//! What follows from the fixes and reverts that a new HEAD brings, whoever has moved it.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use git2::Oid;
use toolmend_core::fix::Absence;
use toolmend_core::history::{Commit, Trailers, standing_fixes, unreverted};
use toolmend_core::item::{Event, Item};
use toolmend_core::receipt::Swap;
use toolmend_runtime::build::{self, Progress};
use toolmend_runtime::release::Releases;
use toolmend_runtime::team::{Following, GrantsByPack};
use toolmend_runtime::{Toolbox, git};
use toolmend_store::{Store, now};

use super::truth;
use crate::land::grants;

/// Older fixes are not looked at.
const HISTORY_SECONDS: i64 = 2 * 365 * 86_400;

type Standing = BTreeMap<String, Commit>;

/// Makes HEAD's packs live, and brings grants, probations and the queue in line with it.
pub async fn settle(toolbox: &Toolbox, store: &Store, progress: &dyn Progress) -> Result<()> {
    let (head, known) = (git::head(toolbox)?, Following::read(toolbox));
    let earlier = known.settled.as_deref().and_then(|hash| hash.parse().ok());
    if earlier == Some(head) {
        return Ok(());
    }
    let after = standing(toolbox, head)?;
    // Another branch has other fixes, and reverts none.
    let earlier =
        earlier.filter(|it| git::open(toolbox).is_ok_and(|git| git::contains(&git, head, *it)));
    let before = earlier.map_or(Ok(after.clone()), |earlier| standing(toolbox, earlier))?;
    let only_in = |one: &Standing, other: &Standing| {
        Standing::from_iter(one.clone().into_iter().filter(|(uuid, _)| !other.contains_key(uuid)))
    };
    let (arrived, reverted) = (only_in(&after, &before), only_in(&before, &after));

    for granted in reverted.keys().filter_map(|uuid| known.granted.get(uuid)) {
        grants::change(toolbox, &GrantsByPack::new(), granted)?;
    }
    let asked =
        after.iter().map(|(uuid, fix)| (uuid.clone(), Trailers(&fix.message).request().grants));
    Following::change(toolbox, |it| {
        it.granted.retain(|uuid, _| !reverted.contains_key(uuid));
        it.asked = asked.filter(|(_, grants)| !grants.is_empty()).collect();
    })?;
    // A new clone on a runner builds only the packs that it comes to repair.
    let is_wanted = |pack: &str| earlier.is_some() || Releases::of(toolbox).live(pack).is_some();
    if earlier.is_some() || !Releases::of(toolbox).all_live().is_empty() {
        build::rebuild(toolbox, is_wanted, progress).await?;
    }
    if store.is_shared() && toolbox.config().settings.follow {
        let fixed = store.fixed(None).await?;
        note_reverts(toolbox, store, &fixed).await?;
        let is_new_here = |item: &&Item| earlier.is_none() || arrived.contains_key(&item.uuid);
        for item in fixed.iter().filter(is_new_here) {
            let swaps = item.fix.iter().flat_map(|fix| swaps_made_here(toolbox, &fix.swaps));
            store.start_probation(item.id, &Vec::from_iter(swaps)).await?;
        }
    }
    Following::change(toolbox, |it| it.settled = Some(head.to_string()))
}

fn standing(toolbox: &Toolbox, tip: Oid) -> Result<Standing> {
    git::standing_fixes(&git::open(toolbox)?, tip, now() - HISTORY_SECONDS)
}

/// Stalls each item whose fix the remote's branch has reverted, and resolves it if that is undone.
async fn note_reverts(toolbox: &Toolbox, store: &Store, fixed: &[Item]) -> Result<()> {
    let tip = truth(toolbox, store)?;
    let commits = git::commits_since(&git::open(toolbox)?, tip, now() - HISTORY_SECONDS)?;
    let known = BTreeSet::from_iter(commits.iter().map(|commit| &commit.hash));
    let kept = BTreeSet::from_iter(unreverted(&commits).into_iter().map(|commit| &commit.hash));
    let standing = standing_fixes(commits.clone());
    for (item, fix) in fixed.iter().filter_map(|item| Some((item, item.fix.clone()?))) {
        // One that this clone does not know may be newer than its last fetch.
        let Some(commit) = fix.commit.as_ref().filter(|it| known.contains(&it.hash)) else {
            continue;
        };
        let stands = kept.contains(&commit.hash) || standing.contains_key(&commit.uuid);
        let checked = Event::FixChecked { absence: (!stands).then_some(Absence::Reverted), fix };
        if item.apply(checked.clone(), now()).is_ok_and(|after| after.item != *item) {
            store.apply(item.id, checked).await?;
        }
    }
    Ok(())
}

/// Only where the fix alone lies between two releases can it be blamed for a new defect.
fn swaps_made_here(toolbox: &Toolbox, swaps: &[Swap]) -> Vec<Swap> {
    let releases = Releases::of(toolbox);
    let was_made = |swap: &&Swap| {
        releases.state(&swap.pack).live == swap.key
            && swap.predecessor.as_ref().is_some_and(|key| releases.get(&swap.pack, key).is_some())
    };
    swaps.iter().filter(was_made).cloned().collect()
}

/// Gives the fixes in HEAD what they ask for, as far as a person has agreed to it.
pub fn grant_wanted(toolbox: &Toolbox, is_agreed: impl Fn(&GrantsByPack) -> bool) -> Result<()> {
    for (uuid, wanted) in Following::read(toolbox).wanted(toolbox) {
        if is_agreed(&wanted) {
            grants::note_for(toolbox, &uuid, &wanted)?;
            grants::change(toolbox, &wanted, &GrantsByPack::new())?;
        }
    }
    Ok(())
}
