//! The repair lock. Whoever holds it may attempt, land and roll back, and first mends
//! whatever its last holder left unfinished.

use anyhow::Result;
use toolmend_core::attempt::AttemptResult;
use toolmend_core::item::Item;
use toolmend_runtime::disk::FileLock;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::{Store, unless_away};

use crate::land::intent;
use crate::step;

pub struct RepairLock {
    /// With settings that follow their files.
    pub(crate) toolbox: Toolbox,
    pub(crate) store: Store,
    _lock: FileLock,
}

impl RepairLock {
    pub async fn acquire(toolbox: &Toolbox, store: &Store) -> Result<Self> {
        Self::holding(toolbox.lock(Lock::Repair).await?, toolbox, store).await
    }

    /// Mends what a process that died left behind, if there is any such thing.
    pub async fn recover(toolbox: &Toolbox, store: &Store) -> Result<()> {
        let unfinished = toolbox.landing_path().exists()
            || !store.possibly_abandoned_attempts().await?.is_empty();
        if unfinished && let Some(lock) = toolbox.try_lock(Lock::Repair)? {
            Self::holding(lock, toolbox, store).await?;
        }
        Ok(())
    }

    pub(crate) fn patient(mut self) -> Self {
        self.store = self.store.patient();
        self
    }

    /// Gives up a landing that cannot finish, and returns its item where that is known.
    pub async fn abort_landing(toolbox: &Toolbox, store: &Store) -> Result<Option<Item>> {
        let _lock = toolbox.lock(Lock::Repair).await?;
        intent::abort(toolbox, store).await
    }

    async fn holding(lock: FileLock, toolbox: &Toolbox, store: &Store) -> Result<Self> {
        step::clear(toolbox);
        intent::finish(toolbox, store).await?;
        let stopped = AttemptResult::interrupted(match store.is_shared() {
            true => "its machine stopped or went silent during the attempt",
            false => "toolmend stopped during the attempt",
        });
        unless_away(store.end_abandoned_attempts(&stopped).await)?;
        Ok(Self { toolbox: toolbox.clone(), store: store.clone(), _lock: lock })
    }
}

impl Drop for RepairLock {
    fn drop(&mut self) {
        step::clear(&self.toolbox);
    }
}
