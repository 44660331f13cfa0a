//! A fix was proved on one machine. Each machine that reported its bug makes the call again.

use anyhow::Result;
use toolmend_core::item::Event;
use toolmend_runtime::Toolbox;
use toolmend_runtime::release::Releases;
use toolmend_runtime::team::{Following, Missing, check_is_teams};
use toolmend_store::{Store, ToConfirm};

use crate::repair::for_item;
use crate::reproduce::reproduce;

/// Reopens each item whose fix is served here, and whose call is still wrong.
pub async fn confirm_fixes(toolbox: &Toolbox, store: &Store) -> Result<()> {
    for ToConfirm { item, has_failed } in store.to_confirm().await? {
        if Missing::of(toolbox, &item).is_some() {
            continue;
        }
        let Some(fix) = item.fix.clone() else {
            store.note_confirmation(&item, true).await?;
            continue;
        };
        let findings = reproduce(&for_item(toolbox, &item), store, &item).await?;
        let is_wrong = findings.is_binding() && !findings.is_right();
        let is_teams = check_is_teams(toolbox, &item).is_ok();
        let live = Releases::of(toolbox).state(item.pack().unwrap_or_default()).live;
        let doubted = live.filter(|_| is_wrong && !is_teams);
        Following::change(toolbox, |it| {
            it.doubted.remove(&item.uuid);
            it.doubted.extend(doubted.map(|live| (item.uuid.clone(), live)));
        })?;
        if is_teams && (is_wrong || (findings.is_right() && fix.unconfirmed.is_some())) {
            let person = store.person().unwrap_or_default();
            let fault =
                is_wrong.then(|| format!("its call is still wrong on the machine of {person}"));
            store
                .apply(item.id, Event::CallRepeated { fix, fault, is_second_time: has_failed })
                .await?;
        }
        // A change that only this clone has says nothing against the fix.
        if is_teams || !is_wrong {
            store.note_confirmation(&item, !is_wrong).await?;
        }
    }
    Ok(())
}
