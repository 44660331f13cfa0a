//! A fix was proved on one machine. Each machine that reported its bug makes the call again.

use anyhow::Result;
use toolmend_core::item::Event;
use toolmend_runtime::Toolbox;
use toolmend_runtime::served::what_is_missing;
use toolmend_store::{Store, ToConfirm};

use super::check_has_teams_code;
use crate::repair::for_item;
use crate::reproduce::reproduce;

/// Reopens each item whose fix is served here, and whose call is still wrong.
pub async fn confirm_fixes(toolbox: &Toolbox, store: &Store) -> Result<()> {
    for ToConfirm { item, has_failed } in store.to_confirm().await? {
        if what_is_missing(toolbox, &item).is_some() {
            continue;
        }
        let Some(fix) = item.fix.clone() else {
            store.note_confirmation(&item, true).await?;
            continue;
        };
        let findings = reproduce(&for_item(toolbox, &item), store, &item).await?;
        let is_wrong = findings.is_binding() && !findings.is_right();
        // An edit that only this clone has says nothing about the fix.
        let counts = check_has_teams_code(toolbox, &item).is_ok();
        if counts && (is_wrong || (findings.is_right() && fix.unconfirmed.is_some())) {
            let person = store.person().unwrap_or_default();
            let fault =
                is_wrong.then(|| format!("its call is still wrong on the machine of {person}"));
            store
                .apply(item.id, Event::CallRepeated { fix, fault, is_second_time: has_failed })
                .await?;
        }
        store.note_confirmation(&item, !(counts && is_wrong)).await?;
    }
    Ok(())
}
