//! The packs and mounted servers behind the gateway, and a catalog that keeps in step with them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use toolmend_core::text::{nearest, suggestion};
use toolmend_runtime::Toolbox;
use toolmend_runtime::alarm::Alarm;
use toolmend_runtime::pool::Pool;
use toolmend_runtime::release::{Release, Releases};
use toolmend_runtime::settings::Config;
use toolmend_runtime::worker::Worker;

use crate::catalog::{Catalog, Source};
use crate::mounts::Mounts;

/// How soon an idle client hears of a new tool.
const POLL: Duration = Duration::from_millis(100);

/// How long into a pack's swap its calls wait, before the old worker takes them.
const SWAP_PATIENCE: Duration = Duration::from_secs(2);

/// How long into a mounted server's start a call waits for a tool that is not known.
const MOUNT_PATIENCE: Duration = Duration::from_secs(30);

/// The same where the name is nearly a known one, and for the command line.
const TYPO_PATIENCE: Duration = Duration::from_secs(3);
const PERSONS_PATIENCE: Duration = Duration::from_secs(15);

/// What a catalog was made from.
struct Inputs {
    generation: u64,
    swaps_ended: u64,
    mounts: u64,
    config: Arc<Config>,
}

impl PartialEq for Inputs {
    fn eq(&self, other: &Self) -> bool {
        let versions = |it: &Self| (it.generation, it.swaps_ended, it.mounts);
        versions(self) == versions(other) && Arc::ptr_eq(&self.config, &other.config)
    }
}

#[derive(Default)]
struct Seen {
    inputs: Option<Inputs>,
    /// With it, a call need not look at the files.
    alarm: Option<Alarm>,
    /// Whether the files were found to match `inputs`, after the alarm last rang.
    is_confirmed: bool,
}

pub struct Sources {
    toolbox: Toolbox,
    /// List every tool, whatever the settings say.
    all_tools: bool,
    pool: Arc<Pool>,
    mounts: Mounts,
    catalog: watch::Sender<Arc<Catalog>>,
    /// The mounted servers that a client has been shown. A later one takes none of their names.
    shown_mounts: Mutex<Vec<String>>,
    seen: Mutex<Seen>,
    refreshing: tokio::sync::Mutex<()>,
}

impl Sources {
    /// Ready at once: it reads the releases' tool lists and starts no worker.
    pub async fn open(toolbox: &Toolbox, all_tools: bool) -> Arc<Self> {
        let sources = Arc::new(Self {
            toolbox: toolbox.clone(),
            all_tools,
            pool: Pool::new(toolbox),
            mounts: Mounts::new(toolbox),
            catalog: watch::Sender::default(),
            shown_mounts: Mutex::default(),
            seen: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
        });
        sources.current_catalog().await;
        sources
    }

    /// Follows releases, settings and mounted servers for as long as it runs.
    pub(crate) async fn keep_current(&self) {
        let packs = async {
            self.set_alarm();
            loop {
                tokio::time::sleep(POLL).await;
                self.current_catalog().await;
            }
        };
        let mounts = async {
            loop {
                self.mounts.follow_settings();
                tokio::time::sleep(POLL * 5).await;
            }
        };
        tokio::join!(packs, mounts);
    }

    /// Connects to the servers in `mcpServers`, and returns why any of them is not served.
    pub async fn mount(&self) -> Vec<String> {
        self.mount_within(Duration::MAX).await
    }

    /// The same for a person who wants the tools now. One that is slow is left to come later.
    pub async fn mount_soon(&self) -> Vec<String> {
        self.mount_within(PERSONS_PATIENCE).await
    }

    async fn mount_within(&self, patience: Duration) -> Vec<String> {
        self.mounts.follow_settings();
        self.mounts.settle(patience).await;
        self.remember_order(&*self.current_catalog().await);
        self.mounts.problems()
    }

    pub fn starting_mounts(&self) -> Vec<String> {
        self.mounts.starting_names()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// It waits for no worker.
    pub(crate) async fn current_catalog(&self) -> Arc<Catalog> {
        if self.compare_with_files().is_some() {
            Box::pin(self.refresh()).await;
        }
        self.catalog()
    }

    /// For a call. It waits a moment for the swap of that tool's pack, and for no other.
    pub(crate) async fn catalog_for(&self, tool: &str) -> Arc<Catalog> {
        let catalog =
            if self.is_known_current() { self.catalog() } else { self.current_catalog().await };
        match catalog.get(tool).map(|entry| &entry.source) {
            None => Box::pin(self.catalog_with(tool)).await,
            Some(Source::Pack(pack)) if self.pool.await_swap(Some(pack), SWAP_PATIENCE).await => {
                self.current_catalog().await
            }
            Some(_) => catalog,
        }
    }

    /// Waits for the mounted servers that are starting, until one of them has this tool.
    async fn catalog_with(&self, tool: &str) -> Arc<Catalog> {
        self.mounts.follow_settings();
        let catalog = self.catalog();
        let known = catalog.entries().map(|it| &*it.served.name);
        let is_typo = nearest(tool, known.filter(|it| it.len().abs_diff(tool.len()) < 2)).is_some();
        let patience = if is_typo { TYPO_PATIENCE } else { MOUNT_PATIENCE };
        while self.current_catalog().await.get(tool).is_none()
            && self.mounts.next_change(patience).await
        {}
        self.after_swaps().await
    }

    /// For a list request. Some hosts ask only once, so swaps and new mounted servers get a moment.
    pub async fn full_catalog(&self) -> Arc<Catalog> {
        self.mounts.follow_settings();
        self.mounts.await_first_listings().await;
        let catalog = self.after_swaps().await;
        self.remember_order(&catalog);
        catalog
    }

    fn remember_order(&self, shown: &Catalog) {
        let mut order = self.shown_mounts.lock().unwrap_or_else(PoisonError::into_inner);
        for entry in shown.entries() {
            if let Source::Mount(name) = &entry.source
                && !order.contains(name)
            {
                order.push(name.clone());
            }
        }
    }

    async fn after_swaps(&self) -> Arc<Catalog> {
        self.current_catalog().await;
        self.pool.await_swap(None, SWAP_PATIENCE).await;
        self.current_catalog().await
    }

    /// Whether these packs' next calls go to their live releases. It waits a moment for that.
    pub(crate) async fn serves_live(&self, packs: &[&str]) -> bool {
        self.current_catalog().await;
        for pack in packs {
            self.pool.await_swap(Some(pack), SWAP_PATIENCE).await;
        }
        self.current_catalog().await;
        packs.iter().all(|pack| self.pool.is_current(pack))
    }

    /// The worker for a source, and for a pack its release.
    pub(crate) async fn worker(
        &self,
        source: &Source,
    ) -> Result<(Arc<Worker>, Option<Arc<Release>>)> {
        match source {
            Source::Mount(name) => Ok((Box::pin(self.mounts.worker(name)).await?, None)),
            _ => self.pool.serving(source.name()).await.map(|own| (own.worker, Some(own.release))),
        }
    }

    fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set_alarm(&self) {
        let mut seen = self.seen();
        (seen.alarm, seen.is_confirmed) = (self.toolbox.alarm(), false);
    }

    fn inputs(&self, generation: u64, config: Arc<Config>) -> Inputs {
        Inputs {
            generation,
            swaps_ended: self.pool.swaps_ended(),
            mounts: self.mounts.version(),
            config,
        }
    }

    /// Looks at no file. A ring of the alarm counts until [`Self::compare_with_files`] has run.
    fn is_known_current(&self) -> bool {
        let mut seen = self.seen();
        seen.is_confirmed &= seen.alarm.as_mut().is_some_and(|alarm| !alarm.reset());
        let is_same =
            |then: &Inputs| *then == self.inputs(then.generation, self.toolbox.last_config());
        seen.is_confirmed && seen.inputs.as_ref().is_some_and(is_same)
    }

    /// The present inputs, if the catalog was made from others.
    fn compare_with_files(&self) -> Option<Inputs> {
        let mut seen = self.seen();
        let now = self.inputs(Releases::of(&self.toolbox).generation(), self.toolbox.config());
        seen.is_confirmed = seen.inputs.as_ref() == Some(&now);
        (!seen.is_confirmed).then_some(now)
    }

    async fn refresh(&self) {
        let _one_at_a_time = self.refreshing.lock().await;
        let Some(inputs) = self.compare_with_files() else { return };
        let (mut releases, mut mounted) = (self.pool.refresh().await, self.mounts.listings());
        let shown = self.shown_mounts.lock().unwrap_or_else(PoisonError::into_inner).clone();
        mounted
            .sort_by_key(|(name, ..)| shown.iter().position(|it| it == name).unwrap_or(usize::MAX));
        releases.sort_by_cached_key(|release| inputs.config.settings.pack(&release.pack).rank);
        let mut misspelt = Vec::new();
        let packs = releases.iter().map(|release| {
            let (pack, settings) = (&release.pack, inputs.config.settings.pack(&release.pack));
            misspelt.extend(release.listing.unknown_names(&settings).iter().map(|(key, name)| {
                let known = release.listing.tools.iter().map(|tool| &*tool.name);
                let hint = suggestion(name, known);
                format!("packs.{pack}.{key} names `{name}`, but the pack has no such tool.{hint}")
            }));
            (Source::Pack(pack.clone()), release.listing.as_served(&settings), settings.listed)
        });
        let mounts = mounted
            .into_iter()
            .map(|(name, listing, listed)| (Source::Mount(name), listing, listed));
        let sources = packs
            .chain(mounts)
            .map(|(source, listing, listed)| (source, listing, listed || self.all_tools));
        let mut catalog = Catalog::new(sources);
        if !self.all_tools {
            catalog.shorten_until_set_up(&inputs.config);
        }
        catalog.left_out.append(&mut misspelt);
        let before = self.catalog.send_replace(Arc::new(catalog));
        for problem in
            self.catalog().left_out.iter().filter(|known| !before.left_out.contains(known))
        {
            tracing::warn!("{problem}");
        }
        self.seen().inputs = Some(inputs);
    }
}
