//! What earlier releases say about a call: which change cured it, or which one broke it.

use std::time::Duration;

use toolmend_core::fault::Fault;
use toolmend_core::fix::Fix;
use toolmend_core::item::Item;
use toolmend_core::receipt::Swap;
use toolmend_core::text::shorten;
use toolmend_gate::{Place, ReportedCall};
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::replay::{Access, Reach, Replayer};
use toolmend_runtime::served::ServedNow;
use toolmend_store::Store;

use crate::commits;

/// An earlier release is only a clue, so none is waited for long.
const DEADLINE: Duration = Duration::from_secs(3);

/// `None` if the release cannot say. None but the live one is given the network.
async fn got_it_right(toolbox: &Toolbox, earlier: &Release, call: &ReportedCall) -> Option<bool> {
    let reply = match &call.place {
        Place::Workspace { workspace, .. } if workspace.access == Access::Online => return None,
        Place::Workspace { workspace, .. } if !call.runs_in_sandbox => {
            workspace.call(toolbox, earlier, &call.case, Some(DEADLINE)).await.ok()?.ok()?
        }
        _ => {
            let replayer = Replayer::new(toolbox, Some(earlier.clone()), toolbox.root());
            replayer.with_reach(Reach::Granted).call_within(&call.case, DEADLINE).await.ok()?
        }
    };
    let recurs = call.sighting.as_ref().is_some_and(|sighting| sighting.recurs_in(&reply));
    (!reply.broken_case)
        .then(|| call.case.accepts(&reply) && (call.case.states_answer() || !recurs))
}

/// The fix that made a call right: the item's own, or the one that followed the last release that
/// got it wrong.
pub async fn cure(
    toolbox: &Toolbox,
    store: &Store,
    item: &Item,
    live: &Release,
    call: &ReportedCall,
) -> Result<Option<Fix>, Fault> {
    let fixed = store.fixed(None).await?;
    let served = ServedNow::read(toolbox, &fixed);
    let is_served = |fix: &Fix| fix.absence(Some(&live.pack), &served).is_none();
    let by_an_edit = |predecessor: Option<String>| {
        let (pack, key) = (live.pack.clone(), Some(live.key.clone()));
        Fix { swaps: vec![Swap { pack, key, predecessor, sha256: None }], ..Fix::default() }
    };
    let unconfirmed = if let Place::Nowhere(why) = &call.place { Some(why.clone()) } else { None };
    if let Some(own) = item.fix.clone().filter(is_served) {
        return Ok(Some(Fix { unconfirmed: unconfirmed.and(own.unconfirmed.clone()), ..own }));
    }
    let mut first_right = live.key.clone();
    for earlier in Releases::of(toolbox).earlier(&live.pack) {
        if got_it_right(toolbox, &earlier, call).await != Some(false) {
            first_right = earlier.key;
            continue;
        }
        let brought_it =
            |fix: &Fix| fix.swaps.iter().any(|swap| swap.key.as_ref() == Some(&first_right));
        let mut fixes = fixed.iter().filter_map(|other| other.fix.clone());
        let found = fixes.find(|fix| brought_it(fix) && is_served(fix));
        return Ok(Some(Fix {
            unconfirmed,
            ..found.unwrap_or_else(|| by_an_edit(Some(earlier.key)))
        }));
    }
    Ok(item.fix.as_ref().map(|_| by_an_edit(None)))
}

pub async fn regression(toolbox: &Toolbox, live: &Release, call: &ReportedCall) -> Option<String> {
    let releases = Releases::of(toolbox);
    for earlier in releases.earlier(&live.pack) {
        if got_it_right(toolbox, &earlier, call).await == Some(true) {
            let (before, mut now) = (releases.sources(&earlier), releases.sources(live));
            // A release may have kept fewer kinds of file than this one did.
            let kind = |path: &str| std::path::Path::new(path).extension().map(ToOwned::to_owned);
            now.files.retain(|path, _| before.files.keys().any(|known| kind(known) == kind(path)));
            return Some(shorten(&commits::diff(&before, &now), 6000));
        }
    }
    None
}
