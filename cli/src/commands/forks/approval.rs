//! Approving an upgrade that was held for an item.

use anyhow::{Result, bail};
use toolmend_core::attempt::{Attempt, last_held};
use toolmend_core::case_files::add_report;
use toolmend_core::evidence::Evidence;
use toolmend_core::hold::Hold;
use toolmend_core::item::{Denied, Why};
use toolmend_core::text::one_line;
use toolmend_core::tree::Tree;
use toolmend_core::upgrade::Upgrade;
use toolmend_core::{ItemId, Status};
use toolmend_fixer::{RepairLock, newer_release};
use toolmend_languages::pack;
use toolmend_runtime::release::Release;

use super::consent::Consent;
use super::proof::Proof;
use super::upgrade::{Target, merge_release};
use crate::commands::App;
use crate::terminal::{coloured, indented};

/// `show` cuts a longer line, so a person has not read all of it.
const SHOWN_CHARS: usize = 300;

/// Makes this very upgrade, and returns whether its item is then resolved.
pub async fn run(app: &App, held: &Attempt, upgrade: &Upgrade) -> Result<bool> {
    let id = held.item;
    app.mention_running_repair();
    let lock = RepairLock::acquire(&app.toolbox, &app.store).await?;
    let is_held = app.store.item(id).await?.status == Status::NeedsReview;
    if !is_held || last_held(&app.store.attempts(id).await?).is_none_or(|last| last.id != held.id) {
        bail!(Denied { id, why: Why::ChangedMeanwhile });
    }
    // The pack may have been upgraded or removed while this waited for the lock.
    if !settle(app, &lock).await?.contains(&id) {
        let remedy = format!("Run `toolmend approve {id}` in a terminal");
        let consent = Consent::to(shown(held), remedy).asking_only_if(app.may_ask);
        if let Err(error) =
            merge_release(app, &lock, &upgrade.pack, Target::Held(upgrade), consent).await
        {
            say!("{id} is still held. `toolmend retry {id}` has the fixer repair it instead.");
            return Err(error);
        }
        settle(app, &lock).await?;
    }
    Ok(app.store.item(id).await?.status == Status::Resolved)
}

/// Makes cases of the calls that an upgrade was held for, so that no later one brings the bug back.
pub(super) async fn keep_cured_calls(
    app: &App,
    proof: &Proof<'_>,
    release: &Release,
    tree: &mut Tree,
) -> Result<()> {
    for item in app.store.items(Some(Status::NeedsReview), i64::MAX).await? {
        let attempts = app.store.attempts(item.id).await?;
        let is_held = Upgrade::held(&item, &attempts).is_some_and(|held| held.pack == release.pack);
        for case in item.evidence.iter().flat_map(Evidence::calls).filter(|_| is_held) {
            if proof.is_cured(case, release).await? {
                add_report(tree, &pack::folder_of(&release.pack), &item.slug(), case);
            }
        }
    }
    Ok(())
}

/// Settles the items that waited for an upgrade that has happened, and says what became of each.
pub async fn settle(app: &App, lock: &RepairLock) -> Result<Vec<ItemId>> {
    let settled = newer_release::settle(lock).await?;
    for item in &settled {
        say!("{} is {}:\n{}", item.id, coloured(item.status), indented(&item.reason));
        if item.status != Status::Resolved {
            say!("{}", app.next_step(item).await);
        }
    }
    Ok(settled.iter().map(|item| item.id).collect())
}

/// The packages and scripts that the hold has named.
fn shown(held: &Attempt) -> impl Iterator<Item = String> {
    held.receipt.iter().flat_map(|receipt| &receipt.holds).filter_map(|hold| match hold {
        Hold::UpgradeBrings { what } if one_line(what, SHOWN_CHARS) == *what => Some(what.clone()),
        _ => None,
    })
}
