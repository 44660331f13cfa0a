//! Where items stand on this machine now. The CLI and `feedback` both ask here.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use toolmend_core::item::{Event, Item};
use toolmend_core::outlook::{Conditions, Obstacle, Outlook};
use toolmend_model::Fixer;
use toolmend_runtime::release::Releases;
use toolmend_runtime::served::ServedNow;
use toolmend_runtime::settings::Config;
use toolmend_runtime::upgrade_trials::DueTrial;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::{Store, now};

pub struct Standing {
    toolbox: Toolbox,
    store: Store,
    /// The releases and settings that all fixes were last checked against.
    checked: Mutex<Option<(u64, Arc<Config>)>>,
}

impl Standing {
    pub fn new(toolbox: &Toolbox, store: &Store) -> Self {
        Self { toolbox: toolbox.clone(), store: store.clone(), checked: Mutex::default() }
    }

    /// Stalls each resolved item whose fix is no longer served, and resolves it again once it is.
    pub async fn check_fixes(&self) -> Result<()> {
        let (generation, config) =
            (Releases::of(&self.toolbox).generation(), self.toolbox.config());
        let checked = || self.checked.lock().unwrap_or_else(PoisonError::into_inner);
        if !checked()
            .as_ref()
            .is_some_and(|last| last.0 == generation && Arc::ptr_eq(&last.1, &config))
        {
            self.check(self.store.fixed(None).await?).await?;
            *checked() = Some((generation, config));
        }
        Ok(())
    }

    /// The same for one item, which is returned as it then is.
    pub async fn check_fix(&self, item: Item) -> Result<Item> {
        let (id, mut items) = (item.id, Vec::new());
        // Another item's fix may be older than this item.
        if let Some(fix) =
            item.fix.as_ref().and_then(|fix| fix.commit.as_ref()).filter(|fix| fix.item != id)
        {
            items.push(self.store.item(fix.item).await?);
        }
        self.check([items, vec![item]].concat()).await?;
        Ok(self.store.item(id).await?)
    }

    /// The items are read before the releases, since a landing writes them in the other order.
    async fn check(&self, mut items: Vec<Item>) -> Result<()> {
        items.retain(|item| item.fix.is_some());
        if items.is_empty() {
            return Ok(());
        }
        let toolbox = self.toolbox.clone();
        let find_changes = move || {
            let served = ServedNow::read(&toolbox, &items);
            let change = |item: &Item| {
                let fix = item.fix.clone()?;
                let event = Event::FixChecked { absence: served.absence(item, &fix), fix };
                let changes =
                    item.apply(event.clone(), now()).is_ok_and(|after| after.item != *item);
                changes.then_some((item.id, event))
            };
            items.iter().filter_map(change).collect::<Vec<_>>()
        };
        for (id, event) in tokio::task::spawn_blocking(find_changes).await? {
            self.store.apply(id, event).await?;
        }
        Ok(())
    }

    /// Why no repair would start. The watcher's variables decide that, and not this process's.
    pub fn obstacle(&self) -> Option<Obstacle> {
        let (config, watcher) = (self.toolbox.config(), self.toolbox.best_candidate());
        match (Fixer::obstacle(&config), watcher.map(|it| it.can_repair)) {
            (Some(Obstacle::NoModel(_)), Some(true)) => None,
            (None, Some(false)) if Fixer::is_equipped(&config) => Some(Obstacle::NoModel(
                "the watcher lacks the model's key, which only this shell has. Put it in .env"
                    .into(),
            )),
            (own, _) => own,
        }
    }

    pub fn outlook(&self, item: &Item) -> Outlook {
        let unwatched = || (!self.toolbox.is_watched()).then_some(Obstacle::NoWatcher);
        // Trying a newer release needs no model.
        let is_in_the_way = |obstacle: &Obstacle| {
            let watcher_has_one = || self.toolbox.best_candidate().is_some_and(|it| it.can_repair);
            !matches!(obstacle, Obstacle::NoModel(_))
                || (DueTrial::of(&self.toolbox, item).is_none() && !watcher_has_one())
        };
        let conditions = Conditions {
            obstacle: Fixer::obstacle(&self.toolbox.config())
                .filter(is_in_the_way)
                .or_else(unwatched),
            is_repairing: self.toolbox.is_locked(Lock::Repair),
            now: now(),
        };
        Outlook::of(item, &conditions)
    }
}
