//! Routes a call to its worker, and keeps the catalog in step with releases and settings.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use anyhow::Result;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolRequestParams, CallToolResult, ContentBlock, JsonObject, ProgressNotificationParam,
};
use tokio::sync::{mpsc, watch};
use tokio_util::sync::CancellationToken;
use toolmend_runtime::pool::Pool;
use toolmend_runtime::release::{Releases, is_read_only};
use toolmend_runtime::reply::{self, Kind, Reply};
use toolmend_runtime::settings::Config;
use toolmend_runtime::text::{shorten, suggestion};
use toolmend_runtime::worker::{CallControl, Worker};
use toolmend_runtime::{Toolbox, build};
use toolmend_store::Store;

use crate::catalog::{Catalog, Entry, Source};
use crate::feedback::RateLimit;
use crate::hosts::{Overflow, coerce, images};
use crate::journal::Journal;
use crate::mounts::Mounts;

/// How soon an idle client hears of a new tool.
const POLL: Duration = Duration::from_millis(100);

/// How long a call waits for a swap before the old worker takes it.
const SWAP_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy)]
pub struct Options {
    /// List every tool, whatever the settings say.
    pub all_tools: bool,
    /// Cut long answers and scale images, for a model's sake.
    pub fit_for_hosts: bool,
    /// Why no repair would start now, if that is so.
    pub obstacle: fn(&Toolbox) -> Option<String>,
}

pub struct Gateway {
    pub(crate) toolbox: Toolbox,
    pub(crate) store: Store,
    pub(crate) options: Options,
    pub(crate) journal: Journal,
    pub(crate) overflow: Overflow,
    pub(crate) reports: RateLimit,
    releases: Releases,
    pool: Pool,
    mounts: Mounts,
    catalog: watch::Sender<Arc<Catalog>>,
    /// The releases and settings that the catalog was made from.
    seen: Mutex<Option<(u64, Arc<Config>)>>,
    refreshing: tokio::sync::Mutex<()>,
    this: Weak<Self>,
}

impl Gateway {
    /// Ready at once: it reads the releases' tool lists and starts no worker.
    pub async fn open(toolbox: &Toolbox, store: &Store, options: Options) -> Arc<Self> {
        let gateway = Arc::new_cyclic(|this| Self {
            toolbox: toolbox.clone(),
            store: store.clone(),
            options,
            journal: Journal::start(toolbox, store),
            overflow: Overflow::default(),
            reports: RateLimit::default(),
            releases: Releases::of(toolbox),
            pool: Pool::new(toolbox),
            mounts: Mounts::new(toolbox),
            catalog: watch::Sender::default(),
            seen: Mutex::default(),
            refreshing: tokio::sync::Mutex::default(),
            this: this.clone(),
        });
        gateway.refresh().await;
        gateway
    }

    /// Follows releases, settings and mounted servers for as long as it runs.
    pub(crate) async fn keep_current(&self) {
        let packs = async {
            loop {
                tokio::time::sleep(POLL).await;
                if self.is_stale() {
                    self.refresh().await;
                }
            }
        };
        let mounts = async {
            loop {
                self.mount().await;
                tokio::time::sleep(POLL * 5).await;
            }
        };
        tokio::join!(packs, mounts);
    }

    /// Connects to the servers in `mcpServers`, and returns why any of them is not served.
    pub async fn mount(&self) -> Vec<String> {
        if self.mounts.follow_settings().await {
            self.refresh().await;
        }
        self.mounts.problems()
    }

    pub fn catalog(&self) -> Arc<Catalog> {
        self.catalog.borrow().clone()
    }

    pub(crate) fn subscribe(&self) -> watch::Receiver<Arc<Catalog>> {
        self.catalog.subscribe()
    }

    /// For a list request. Some hosts ask only once, so mounted servers get a while to start.
    pub(crate) async fn full_catalog(&self) -> Arc<Catalog> {
        if let (true, Some(this)) = (self.mounts.are_starting(), self.this.upgrade()) {
            let mounted = tokio::spawn(async move {
                this.mount().await;
                this.refresh().await;
            });
            let _ = tokio::time::timeout(Duration::from_secs(10), mounted).await;
        }
        self.current_catalog().await
    }

    pub(crate) async fn current_catalog(&self) -> Arc<Catalog> {
        if let (true, Some(this)) = (self.is_stale(), self.this.upgrade()) {
            let _ = tokio::time::timeout(
                SWAP_PATIENCE,
                tokio::spawn(async move { this.refresh().await }),
            )
            .await;
        }
        self.catalog()
    }

    fn is_stale(&self) -> bool {
        let (generation, config) = (self.releases.generation(), self.toolbox.config());
        let seen = self.seen.lock().unwrap_or_else(PoisonError::into_inner);
        !seen.as_ref().is_some_and(|seen| seen.0 == generation && Arc::ptr_eq(&seen.1, &config))
    }

    /// Returns once the live releases take the calls.
    pub async fn refresh(&self) {
        let _one_at_a_time = self.refreshing.lock().await;
        let (generation, config) = (self.releases.generation(), self.toolbox.config());
        let (releases, mounted) = (self.pool.refresh().await, self.mounts.listings());
        let packs = releases.iter().map(|release| {
            (
                Source::Pack(release.pack.clone()),
                &release.listing,
                config.settings.pack(&release.pack).listed,
            )
        });
        let mounts = mounted
            .iter()
            .map(|(name, listing, listed)| (Source::Mount(name.clone()), listing, *listed));
        let sources = packs
            .chain(mounts)
            .map(|(source, listing, listed)| (source, listing, listed || self.options.all_tools));
        let before = self.catalog.send_replace(Arc::new(Catalog::new(sources)));
        for problem in
            self.catalog().left_out.iter().filter(|problem| !before.left_out.contains(problem))
        {
            tracing::warn!("{problem}");
        }
        *self.seen.lock().unwrap_or_else(PoisonError::into_inner) = Some((generation, config));
    }

    /// The worker for a source, and the key of its release.
    pub(crate) async fn worker(&self, source: &Source) -> Result<(Arc<Worker>, String)> {
        match source {
            Source::Mount(name) => Ok((Box::pin(self.mounts.worker(name)).await?, String::new())),
            _ => self
                .pool
                .serving(source.name())
                .await
                .map(|serving| (serving.worker, serving.release.key.clone())),
        }
    }

    /// A call that nobody follows or cancels.
    pub async fn call_plainly(&self, name: &str, arguments: JsonObject) -> Result<Reply> {
        self.call_until(name, arguments, CancellationToken::new()).await
    }

    /// A call that nobody follows, and that the token cancels.
    pub async fn call_until(
        &self,
        name: &str,
        arguments: JsonObject,
        cancellation: CancellationToken,
    ) -> Result<Reply> {
        let result = self
            .call(name, arguments, cancellation, None)
            .await
            .map_err(|error| anyhow::anyhow!(error.message))?;
        Ok(Reply::of(&result))
    }

    pub(crate) fn deadline(&self) -> Duration {
        Duration::from_secs(
            self.toolbox.last_config().settings.call_timeout_seconds.clamp(1, 86_400),
        )
    }

    /// Only an unknown tool is a protocol error. All else is a result that a model can read.
    pub(crate) async fn call(
        &self,
        name: &str,
        arguments: JsonObject,
        cancellation: CancellationToken,
        progress: Option<mpsc::Sender<ProgressNotificationParam>>,
    ) -> Result<CallToolResult, ErrorData> {
        let mut catalog = self.current_catalog().await;
        if catalog.get(name).is_none() {
            catalog = self.full_catalog().await;
        }
        let Some(entry) = catalog.get(name) else {
            return match self.unknown(&catalog, name) {
                (Kind::BadInput, message) => Err(ErrorData::invalid_params(message, None)),
                (kind, message) => Ok(reply::failure(kind, message)),
            };
        };
        let (entry, arguments) = match self.prepare(&catalog, entry, arguments) {
            Ok(prepared) => prepared,
            Err((kind, message)) => return Ok(reply::failure(kind, message)),
        };

        let control = CallControl { deadline: self.deadline(), cancellation, progress };
        let mut result = match entry.source {
            Source::Builtin => match control
                .cancellation
                // Boxed, or every call would carry room for the largest built-in tool.
                .run_until_cancelled(Box::pin(self.call_builtin(&entry.own_name, arguments)))
                .await
            {
                Some(Ok(text)) => CallToolResult::success(vec![ContentBlock::text(text)]),
                Some(Err(error)) => reply::failure(Kind::BadInput, format!("{error:#}")),
                None => reply::failure(Kind::BadInput, "The call was cancelled."),
            },
            _ => self.forward(entry, arguments, control).await,
        };
        if self.options.fit_for_hosts && entry.served.name != "read_output" {
            self.overflow.fit(&mut result, self.toolbox.last_config().settings.output_limit_bytes);
            images::fit(&mut result).await;
        }
        Ok(result)
    }

    /// Coerces the arguments, and looks through `call_tool` to the tool that it names.
    fn prepare<'a>(
        &self,
        catalog: &'a Catalog,
        entry: &'a Entry,
        arguments: JsonObject,
    ) -> Result<(&'a Entry, JsonObject), (Kind, String)> {
        let bad_input = |message: String| (Kind::BadInput, message);
        let mut arguments = coerce::arguments(entry, arguments).map_err(bad_input)?;
        if entry.served.name != "call_tool" {
            return Ok((entry, arguments));
        }
        let inner = arguments.remove("arguments").unwrap_or_else(|| JsonObject::new().into());
        let (Some(name), serde_json::Value::Object(inner)) =
            (arguments.get("name").and_then(|name| name.as_str()), inner)
        else {
            return Err(bad_input(
                "call_tool needs a tool's `name`, and its `arguments` as an object.".into(),
            ));
        };
        let target = catalog.get(name).ok_or_else(|| self.unknown(catalog, name))?;
        if !is_read_only(&target.served) {
            return Err(bad_input(format!(
                "`{name}` can change things, so call it directly. It is in your tool list."
            )));
        }
        self.prepare(catalog, target, inner)
    }

    async fn forward(
        &self,
        entry: &Entry,
        arguments: JsonObject,
        control: CallControl,
    ) -> CallToolResult {
        let request =
            CallToolRequestParams::new(entry.own_name.clone()).with_arguments(arguments.clone());
        let cancellation = control.cancellation.clone();
        let (mut result, release) = match self.worker(&entry.source).await {
            Ok((worker, release)) => (worker.call(request, control).await, release),
            Err(error) => (reply::failure(Kind::Upstream, format!("{error:#}")), String::new()),
        };
        if !cancellation.is_cancelled() {
            self.journal.observe(entry, release, arguments, &mut result);
        }
        result
    }

    /// A name may be unknown only because its pack is not built yet.
    fn unknown(&self, catalog: &Catalog, name: &str) -> (Kind, String) {
        let known = catalog.entries().map(|entry| &*entry.served.name);
        let mut message =
            format!("There is no tool named `{}`.{}", shorten(name, 100), suggestion(name, known));
        let settings = &self.toolbox.config().settings;
        let packs =
            build::pack_folders(&self.toolbox).into_iter().filter(|pack| settings.is_enabled(pack));
        let missing = packs
            .map(|pack| (self.releases.state(&pack), pack))
            .filter(|(state, _)| state.live.is_none());
        let (broken, building): (Vec<_>, Vec<_>) = missing.partition(|(state, _)| {
            state.problem.is_some() || build::workspace_problem(&self.toolbox).is_some()
        });
        let names = |packs: &[(_, String)]| {
            packs.iter().map(|(_, pack)| &**pack).collect::<Vec<_>>().join(", ")
        };
        if !broken.is_empty() {
            message += &format!(
                " These packs do not build, and `toolmend status` says why: {}.",
                names(&broken)
            );
        }
        if building.is_empty() {
            return (Kind::BadInput, message + " `find_tools` shows every tool.");
        }
        (
            Kind::Upstream,
            format!(
                "{message} These packs are still being built, so try again shortly: {}.",
                names(&building)
            ),
        )
    }

    /// Writes out what the journal still holds.
    pub async fn close(&self) {
        self.journal.flush().await;
    }
}
