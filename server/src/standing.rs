//! Where items stand on this machine now. The CLI and `feedback` both ask here.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Result;
use toolmend_core::Status;
use toolmend_core::item::{Event, Item};
use toolmend_core::outlook::{Arrival, Conditions, Obstacle, Outlook};
use toolmend_model::Fixer;
use toolmend_runtime::release::Releases;
use toolmend_runtime::served::ServedNow;
use toolmend_runtime::settings::{Config, Deploy};
use toolmend_runtime::team::Missing;
use toolmend_runtime::upgrade_trials::DueTrial;
use toolmend_runtime::{Lock, Toolbox};
use toolmend_store::{Store, is_unsent, now, unless_away};

pub struct Standing {
    toolbox: Toolbox,
    store: Store,
    /// The releases and settings that all fixes were last checked against.
    checked: Mutex<Option<(u64, Arc<Config>)>>,
    /// Whether a machine of the team that can repair was last seen watching.
    team_has_fixer: AtomicBool,
}

impl Standing {
    pub fn new(toolbox: &Toolbox, store: &Store) -> Self {
        let (toolbox, store) = (toolbox.clone(), store.clone());
        Self { toolbox, store, checked: Mutex::default(), team_has_fixer: true.into() }
    }

    /// Stalls each resolved item whose fix is no longer served, and resolves it again once it is.
    /// What one machine of a team serves changes no item.
    pub async fn check_fixes(&self) -> Result<()> {
        if self.store.is_shared() {
            return self.look_for_fixer().await;
        }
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
        if self.store.is_shared() {
            return Ok(item);
        }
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

    async fn look_for_fixer(&self) -> Result<()> {
        if let Some(teammates) = unless_away(self.store.teammates().await)? {
            self.team_has_fixer.store(teammates.iter().any(|it| it.can_repair), Ordering::Relaxed);
        }
        Ok(())
    }

    /// A team's item is not resolved on a machine that lacks its fix.
    pub fn as_here(&self, item: Item) -> Item {
        let may_lack_it = self.store.is_shared() && item.status == Status::Resolved;
        match may_lack_it.then(|| Missing::of(&self.toolbox, &item)).flatten() {
            Some(missing) => item.still_arriving(missing.to_string()),
            None => item,
        }
    }

    /// Nor is it for its reporter, until this machine has made the call again.
    pub async fn as_confirmed(&self, item: Item) -> Result<Item> {
        self.look_for_fixer().await?;
        let item = self.as_here(item);
        if item.status == Status::Resolved && self.store.awaits_confirmation(&item).await? {
            return Ok(item.still_arriving("this machine has yet to try its fix".into()));
        }
        Ok(item)
    }

    pub fn for_agent(&self, item: &Item) -> String {
        self.in_words(item, Outlook::for_agent)
    }

    pub fn for_person(&self, item: &Item) -> String {
        self.in_words(item, Outlook::for_person)
    }

    fn in_words(&self, item: &Item, words: fn(&Outlook, &Item) -> String) -> String {
        if is_unsent(item.id) {
            return "The team's store is away, so the report is kept on this machine and sent later."
                .into();
        }
        let item = self.as_here(item.clone());
        let (outlook, settings) = (self.outlook(&item), &self.toolbox.config().settings);
        let is_pushed =
            outlook == Outlook::Held && settings.follow && settings.deploy == Deploy::Review;
        let merge = is_pushed.then(|| format!(" A merge of {} lands it too.", item.branch()));
        words(&outlook, &item) + &merge.unwrap_or_default()
    }

    /// Why no repair would start. The watcher's variables decide that, and not this process's.
    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.store.is_shared() {
            return self.team_obstacle();
        }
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

    fn team_obstacle(&self) -> Option<Obstacle> {
        let settings = &self.toolbox.config().settings;
        let own = self.toolbox.best_candidate().is_some_and(|it| it.can_repair);
        let has_fixer =
            self.team_has_fixer.load(Ordering::Relaxed) || own && settings.feedback_agent;
        (!has_fixer).then_some(Obstacle::NoFixerInTeam)
    }

    /// What brings a fix that is not served here, or that has yet to be tried.
    fn arrival(&self, item: &Item) -> Arrival {
        let (is_watched, follows) =
            (self.toolbox.is_watched(), self.toolbox.config().settings.follow);
        match Missing::of(&self.toolbox, item) {
            None if is_watched => Arrival::ByItself,
            Some(Missing::NotYet) if is_watched && follows => Arrival::ByItself,
            None | Some(Missing::NotYet) => Arrival::ByCommand,
            Some(_) => Arrival::AsItsReasonSays,
        }
    }

    pub fn outlook(&self, item: &Item) -> Outlook {
        if self.store.is_shared() {
            let conditions =
                Conditions { obstacle: self.team_obstacle(), is_repairing: true, now: now() };
            return match item.is_arriving() {
                true => Outlook::Arriving(self.arrival(item)),
                false => Outlook::of(item, &conditions),
            };
        }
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
